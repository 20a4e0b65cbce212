"""The generated files, and Grafana's against its documented formats. Grafana itself is not run."""

import re
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import pytest
from services.deployed import (
    DASHBOARDS,
    DEPLOY,
    GRAFANA_RULES,
    INSTALL_PROMETHEUS,
    PROMETHEUS_RULES,
    PROVISIONING,
    read_yaml,
)

from support.records import ROOT
from support.services import require

EACH_RULE = pytest.mark.parametrize("name", GRAFANA_RULES)
EACH_DASHBOARD = pytest.mark.parametrize("uid", DASHBOARDS)
DURATION = r"\d+[smh]"
UID = r"[\w-]{1,40}"
# Grafana ignores a key that it doesn't know, so a misspelt one would go unnoticed there.
RULE_KEYS = {
    *("uid", "title", "condition", "data", "for", "keepFiringFor", "noDataState", "execErrState"),
    *("missing_series_evals_to_resolve", "dashboardUid", "panelId", "labels", "annotations"),
    "notification_settings",
}


def datasource_uid():
    [source] = read_yaml(PROVISIONING / "datasources" / "streamgrade.yml")["datasources"]
    assert source["type"] == "prometheus"
    return source["uid"]


def test_generated_files_are_current(tmp_path):
    command = [sys.executable, "-m", "deploy.monitoring", "--into", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    written = {path.relative_to(tmp_path) for path in tmp_path.rglob("*") if path.is_file()}
    assert {path.stem for path in written} == {"rules", *DASHBOARDS}
    stale = [p for p in written if (DEPLOY / p).read_text() != (tmp_path / p).read_text()]
    assert not stale, "run `make monitoring`"


def test_promtool_accepts_the_config_and_the_rules():
    config = DEPLOY / "prometheus" / "prometheus.yml"
    command = [require("promtool", INSTALL_PROMETHEUS), "check", "config", "--lint-fatal", config]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{len(PROMETHEUS_RULES)} rules found" in done.stdout


def test_every_alert_has_a_runbook_and_a_promtool_test():
    headings = re.findall(r"^### (\w+)$", (ROOT / "docs" / "alerts.md").read_text(), re.MULTILINE)
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*_rules.py"))
    assert sorted(headings) == sorted(PROMETHEUS_RULES) == sorted(GRAFANA_RULES)
    for name, rule in PROMETHEUS_RULES.items():
        assert rule["annotations"]["runbook"] == f"docs/alerts.md#{name.lower()}"
        assert f'"{name}"' in tests


@EACH_RULE
def test_grafana_rule_fires_when_the_prometheus_rule_does(name):
    ours, theirs = GRAFANA_RULES[name], PROMETHEUS_RULES[name]
    query, threshold = (item["model"] for item in ours["data"])
    [condition] = threshold["conditions"]
    sign = {"gt": ">", "lt": "<"}[condition["evaluator"]["type"]]
    [limit] = condition["evaluator"]["params"]
    assert theirs["expr"] == f"(\n{query['expr']}\n) {sign} {limit}"
    assert ours["for"] == theirs.get("for", "0m")
    assert ours["keepFiringFor"] == theirs.get("keep_firing_for", "0m")
    assert ours["labels"] == theirs["labels"]
    for key, text in theirs["annotations"].items():
        assert ours["annotations"][key] == text.replace(".Value", ".Values.A.Value")


def test_provisioning_files_have_a_version_and_leave_the_notification_policies_alone():
    sections = {
        "alerting": {"groups", "contactPoints"},
        "dashboards": {"providers"},
        "datasources": {"datasources"},
    }
    assert {path.name for path in PROVISIONING.iterdir()} == sections.keys()
    for path in PROVISIONING.glob("*/*"):
        content = read_yaml(path)
        assert content.pop("apiVersion") == 1
        assert content.keys() <= sections[path.parent.name]


def test_grafana_groups_have_what_grafana_requires():
    groups = read_yaml(PROVISIONING / "alerting" / "rules.yml")["groups"]
    for group in groups:
        assert group.keys() == {"orgId", "name", "folder", "interval", "rules"}
        assert re.fullmatch(r"[1-9]\d*0s", group["interval"])
    uids = [rule["uid"] for group in groups for rule in group["rules"]]
    assert len(set(uids)) == len(uids) == len(GRAFANA_RULES)


@EACH_RULE
def test_grafana_rule_has_the_documented_shape(name):
    rule = GRAFANA_RULES[name]
    assert rule.keys() == RULE_KEYS
    assert re.fullmatch(UID, rule["uid"])
    assert re.fullmatch(DURATION, rule["for"])
    assert rule["noDataState"] in {"NoData", "Alerting", "OK"}
    assert rule["execErrState"] in {"Error", "Alerting", "OK", "KeepLast"}
    assert all(isinstance(text, str) for text in (rule["labels"] | rule["annotations"]).values())

    query, threshold = rule["data"]
    for item in rule["data"]:
        assert item.keys() == {"refId", "datasourceUid", "relativeTimeRange", "model"}
        assert item["model"]["refId"] == item["refId"]
    assert query["datasourceUid"] == datasource_uid()
    assert query["relativeTimeRange"]["from"] > query["relativeTimeRange"]["to"]
    # A threshold can't be the condition over a range of samples.
    assert (query["model"]["instant"], query["model"]["range"]) == (True, False)
    assert (threshold["datasourceUid"], threshold["model"]["type"]) == ("__expr__", "threshold")
    assert threshold["model"]["expression"] == query["refId"]
    assert rule["condition"] == threshold["refId"]


@EACH_RULE
def test_grafana_rule_names_a_contact_point_and_a_panel_that_exist(name):
    rule = GRAFANA_RULES[name]
    points = read_yaml(PROVISIONING / "alerting" / "contact-point.yml")["contactPoints"]
    assert rule["notification_settings"]["receiver"] in [point["name"] for point in points]
    assert rule["panelId"] in [panel["id"] for panel in DASHBOARDS[rule["dashboardUid"]]["panels"]]


def test_grafana_groups_notifications_as_alertmanager_does():
    route = read_yaml(DEPLOY / "alertmanager" / "alertmanager.yml")["route"]
    del route["receiver"]
    route["group_by"].insert(0, "grafana_folder")
    for rule in GRAFANA_RULES.values():
        assert route.items() <= rule["notification_settings"].items()


def test_grafana_rules_hold_nothing_that_it_would_fill_in_from_the_environment():
    assert "$" not in (PROVISIONING / "alerting" / "rules.yml").read_text().replace("$$", "")


def test_outage_of_prometheus_pages_once_and_resolves_nothing():
    states = {name: rule["execErrState"] for name, rule in GRAFANA_RULES.items()}
    assert states.pop("MetricsMissing") == "Alerting"
    assert set(states.values()) == {"KeepLast"}


@EACH_DASHBOARD
def test_dashboard_has_the_documented_shape(uid):
    board = DASHBOARDS[uid]
    assert board["uid"] == uid
    assert re.fullmatch(UID, uid)
    assert board["panels"][0]["title"] == "Is anything wrong?"
    variables = {variable["name"]: variable for variable in board["templating"]["list"]}
    for panel in board["panels"]:
        assert panel["type"] in {"row", "stat", "table", "bargauge", "timeseries", "alertlist"}
        assert 0 < panel["gridPos"]["x"] + panel["gridPos"]["w"] <= 24
        for target in panel.get("targets", ()):
            assert target["datasource"]["uid"] == datasource_uid()
            # Only there does Grafana escape a value, so that a category stays text.
            for before, name in re.findall(r"(...)\$(\w+)", target["expr"]):
                assert (before, variables[name]["multi"]) == ('=~"', True)


@EACH_DASHBOARD
def test_panels_have_their_own_id_and_their_own_place(uid):
    def cells(panel):
        x, y, w, h = (panel["gridPos"][key] for key in "xywh")
        return {(column, row) for column in range(x, x + w) for row in range(y, y + h)}

    for one, other in combinations(DASHBOARDS[uid]["panels"], 2):
        assert one["id"] != other["id"]
        assert not cells(one) & cells(other)
