"""Alerts as a Prometheus rule file."""

from collections.abc import Mapping, Sequence
from typing import Any

from deploy.monitoring.alert import Alert


def rule_file(groups: Mapping[str, Sequence[Alert]]) -> dict[str, Any]:
    return {
        "groups": [
            {"name": name, "rules": [_rule(alert) for alert in alerts]}
            for name, alerts in groups.items()
        ]
    }


def _rule(alert: Alert) -> dict[str, Any]:
    waits = {"for": alert.for_minutes, "keep_firing_for": alert.keep_firing_minutes}
    return {
        "alert": alert.name,
        "expr": f"(\n{alert.measure}\n) {alert.fires_when} {alert.threshold}",
        **{key: f"{minutes}m" for key, minutes in waits.items() if minutes},
        "labels": alert.labels,
        "annotations": alert.annotations(".Value"),
    }
