"""Alerts as a Grafana provisioning file."""

from collections.abc import Mapping, Sequence
from typing import Any

from deploy.monitoring import settings
from deploy.monitoring.alert import Alert
from deploy.monitoring.dashboards.panels import DATASOURCE, panel_id

_INTERVAL_SECONDS = 10


def rule_file(groups: Mapping[str, Sequence[Alert]]) -> dict[str, Any]:
    return {
        "apiVersion": 1,
        "groups": [
            {
                "orgId": 1,
                "name": name,
                "folder": _literal(settings.FOLDER),
                "interval": f"{_INTERVAL_SECONDS}s",
                "rules": [_rule(alert) for alert in alerts],
            }
            for name, alerts in groups.items()
        ],
    }


def _literal(text: str) -> str:
    """Keep Grafana from reading `$NAME` as an environment variable."""
    return text.replace("$", "$$")


def _rule(alert: Alert) -> dict[str, Any]:
    dashboard, panel = alert.panel.dashboard_uid, panel_id(alert.panel.title)
    return {
        "uid": f"streamgrade-{alert.name}",
        "title": alert.name,
        "condition": "B",
        "data": [_query(alert), _threshold(alert)],
        "for": f"{alert.for_minutes}m",
        "keepFiringFor": f"{alert.keep_firing_minutes}m",
        # Grafana has a second wait, for a series that vanishes rather than recovers.
        "missing_series_evals_to_resolve": max(
            1, alert.keep_firing_minutes * 60 // _INTERVAL_SECONDS
        ),
        "noDataState": "Alerting" if alert.fires_when_blind else "OK",
        # An outage of Prometheus pages once, and resolves nothing.
        "execErrState": "Alerting" if alert.fires_when_blind else "KeepLast",
        "dashboardUid": dashboard,
        "panelId": panel,
        "labels": {name: _literal(value) for name, value in alert.labels.items()},
        "annotations": {
            **alert.annotations(".Values.A.Value"),
            "__dashboardUid__": dashboard,
            "__panelId__": str(panel),
        },
        # On the rule, because provisioning `policies` would replace the user's own.
        "notification_settings": {
            "receiver": _literal(settings.CONTACT_POINT),
            "group_by": ["grafana_folder", "alertname", "job", "run", "mode", "category"],
            "group_wait": "10s",
            "group_interval": "1m",
            "repeat_interval": "4h",
        },
    }


def _query(alert: Alert) -> dict[str, Any]:
    return {
        "refId": "A",
        "datasourceUid": _literal(settings.DATASOURCE_UID),
        "relativeTimeRange": {"from": 600, "to": 0},
        "model": {
            "refId": "A",
            "datasource": DATASOURCE,
            "expr": alert.measure,
            "instant": True,
            "range": False,
        },
    }


def _threshold(alert: Alert) -> dict[str, Any]:
    evaluator = {"type": {">": "gt", "<": "lt"}[alert.fires_when], "params": [alert.threshold]}
    return {
        "refId": "B",
        "datasourceUid": "__expr__",
        "relativeTimeRange": {"from": 0, "to": 0},
        "model": {
            "refId": "B",
            "datasource": {"type": "__expr__", "uid": "__expr__"},
            "type": "threshold",
            "expression": "A",
            "conditions": [{"evaluator": evaluator}],
        },
    }
