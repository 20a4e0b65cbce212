"""The files under deploy/, as the services read them."""

import json

from ruamel.yaml import YAML

from support.records import ROOT

DEPLOY = ROOT / "deploy"
PROVISIONING = DEPLOY / "grafana" / "provisioning"
INSTALL_PROMETHEUS = "install Prometheus (apt-get install prometheus)"


def read_yaml(path):
    return YAML(typ="safe").load(path)


def _rules(path, key):
    return {rule[key]: rule for group in read_yaml(path)["groups"] for rule in group["rules"]}


PROMETHEUS_RULES = _rules(DEPLOY / "prometheus" / "rules.yml", "alert")
GRAFANA_RULES = _rules(PROVISIONING / "alerting" / "rules.yml", "title")
DASHBOARDS = {
    path.stem: json.loads(path.read_text())
    for path in sorted((DEPLOY / "grafana" / "dashboards").glob("*.json"))
}
