"""Running the queries in Grafana's files against a real Prometheus."""

import json
import math
import re
import time

from services.deployed import DASHBOARDS, GRAFANA_RULES

PANELS = {
    f"{uid}: {panel['title']}": panel
    for uid, board in DASHBOARDS.items()
    for panel in board["panels"]
    if "targets" in panel
}
# These have data only where a consumer grades an extractor.
EXTRACT = "streamgrade-extract"
EXTRACT_RULES = [name for name, rule in GRAFANA_RULES.items() if rule["dashboardUid"] == EXTRACT]
EXTRACT_PANELS = [title for title in PANELS if title.startswith(EXTRACT)]


def assert_numbers(values):
    assert values
    assert all(math.isfinite(value) for value in values)


def assert_rule_returns_data(prometheus, name):
    rule = GRAFANA_RULES[name]
    result = prometheus.query(rule["data"][0]["model"]["expr"])
    assert_numbers([float(series["value"][1]) for series in result])
    named = set(re.findall(r"\.Labels\.(\w+)", json.dumps(rule["annotations"])))
    assert all(named <= series["metric"].keys() for series in result)


def assert_panel_returns_data(prometheus, title):
    for target in PANELS[title]["targets"]:
        # What Grafana puts in for "All".
        query, now = re.sub(r"\$\w+", ".*", target["expr"]), time.time()
        if target["range"]:
            found = prometheus.get("query_range", query=query, start=now - 5, end=now, step=1)
            result = found["result"]
            values = [value for series in result for _, value in series["values"]]
        else:
            result = prometheus.query(query)
            values = [series["value"][1] for series in result]
        assert_numbers([float(value) for value in values])
        named = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
        assert all(named <= series["metric"].keys() for series in result)
        assert PANELS[title]["type"] != "stat" or len(result) == 1


def assert_filters_have_values(prometheus, uids):
    variables = [v for uid in uids for v in DASHBOARDS[uid]["templating"]["list"]]
    assert variables
    for variable in variables:
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        assert prometheus.get(f"label/{label}/values", **{"match[]": metric})
