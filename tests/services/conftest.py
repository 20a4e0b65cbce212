import json
import subprocess
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest
from services.deployed import INSTALL_PROMETHEUS, PROMETHEUS_RULES
from services.pager import Pager

from support.services import require


def annotations_of(rule, labels, summary):
    """Every alert on open incidents, which has the label `newest`, links to their page."""
    annotations = rule["annotations"] | {"summary": summary}
    if '"newest"' in rule["expr"]:
        query = {key: labels[key] for key in ("mode", "run", "category") if labels[key] != "other"}
        annotations["incidents_url"] = f"http://127.0.0.1:9787/incidents?{urlencode(query)}"
    return annotations


@pytest.fixture
def check(tmp_path):
    """Check which instances of an alert fire, as (labels, summary), at each given time."""
    promtool = require("promtool", INSTALL_PROMETHEUS)

    def check(name, inputs, expected, interval="1m"):
        rule = PROMETHEUS_RULES[name]
        moments = [
            {
                "eval_time": at,
                "alertname": name,
                "exp_alerts": [
                    {
                        "exp_labels": rule["labels"] | labels,
                        "exp_annotations": annotations_of(rule, labels, summary),
                    }
                    for labels, summary in firing
                ],
            }
            for at, firing in expected.items()
        ]
        test = {"interval": interval, "input_series": inputs, "alert_rule_test": moments}
        suite = {"rule_files": ["rules.yml"], "evaluation_interval": interval, "tests": [test]}
        (tmp_path / "rules.yml").write_text(
            json.dumps({"groups": [{"name": "g", "rules": [rule]}]})
        )
        (tmp_path / "test.yml").write_text(json.dumps(suite))
        done = subprocess.run(
            [promtool, "test", "rules", "test.yml"], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr

    return check


@pytest.fixture
def pager(tmp_path):
    with ExitStack() as resources:
        yield Pager(tmp_path, resources)
