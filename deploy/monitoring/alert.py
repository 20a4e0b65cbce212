"""What an alert is, apart from the system that evaluates it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from deploy.monitoring import settings

# The metrics count the runs and categories past their limit as `other`, which names none.
_INCIDENTS_URL = settings.PAGES_URL.rstrip("/") + (
    "/incidents?mode={{ .Labels.mode }}"
    '{{ if ne .Labels.run "other" }}&run={{ .Labels.run | urlquery }}{{ end }}'
    '{{ if ne .Labels.category "other" }}&category={{ .Labels.category | urlquery }}{{ end }}'
)


class PanelLink(NamedTuple):
    dashboard_uid: str
    title: str


@dataclass(frozen=True)
class Alert:
    name: str
    severity: Literal["critical", "warning"]
    # PromQL that has a value in good times too, so that an empty answer is a sign of a fault.
    measure: str
    fires_when: Literal[">", "<"]
    threshold: float
    # Go templates. `.Labels.category` is a label, and VALUE is the measure's value.
    summary: str
    action: str
    panel: PanelLink
    for_minutes: int = 0
    # Bridges the gap that a restart or a rebalance leaves in the metrics.
    keep_firing_minutes: int = 0
    # Whether Grafana fires this alert when it can't query Prometheus. One alert should.
    fires_when_blind: bool = False
    links_to_incidents: bool = False

    @property
    def labels(self) -> dict[str, str]:
        return {"app": "streamgrade", "severity": self.severity}

    def annotations(self, value: str) -> dict[str, str]:
        """Return the texts, given how the evaluating system's templates name the value."""
        return {
            "summary": self.summary.replace("VALUE", value),
            "description": self.action,
            "runbook": f"docs/alerts.md#{self.name.lower()}",
            **({"incidents_url": _INCIDENTS_URL} if self.links_to_incidents else {}),
        }
