"""Measures that any task's alerts can build on: open incidents, and a jump in a share."""

from deploy.monitoring import settings
from deploy.monitoring.queries import COMPLETE, GROUP, total

WHERE = "category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }})"


def open_incidents(outcome: str) -> str:
    """Count the open incidents of an outcome, in a way that is fit to page on.

    While a partition is unserved, the last complete count stands in. The last, not the highest,
    which would bring back what was just acknowledged.

    The label `newest` changes with each new incident, which makes it a new alert and so notifies
    again. It is the hour's highest, so that acknowledging one of several does not.
    """
    matcher = f'outcome="{outcome}"'
    now = total("open_incidents", matcher)
    newest = f"max_over_time(streamgrade_newest_incident_timestamp_seconds{{{matcher}}}[1h])"
    return f"""count_values by ({GROUP}) (
  "newest",
  max by ({GROUP}) ({newest})
)
* on ({GROUP}) group_left ()
max by ({GROUP}) (
  {now}
  or label_replace(
    last_over_time((
      {now}
      and on (job) ({COMPLETE})
    )[{settings.INCIDENT_HOLD}:5s])
    unless on (job) ({COMPLETE}),
    "held", "yes", "", ""
  )
)
or on ({GROUP}) {now}"""


def jump(metric: str, *matchers: str, usual_is_zero: bool = False) -> str:
    """Return how far a share of the last hour's trials is above that of the rest of the week.

    The week is taken over all runs: a deployment starts a new run, which has no past of its own.
    With too short a past there is no value, unless `usual_is_zero`.
    """
    hour, week, peers = 'window="1h"', 'window="7d"', "job, mode, category"
    enough = f">= {settings.JUMP_MIN_TRIALS}"

    def earlier(name: str, *more: str) -> str:
        return f"{total(name, week, *more, by=peers)}\n   - {total(name, hour, *more, by=peers)}"

    usual = f"({earlier(metric, *matchers)})\n  / ({earlier('window_trials')} {enough})"
    if usual_is_zero:
        usual += f"\n  or 0 * {total('window_trials', hour, by=peers)}"
    return f"""{total(metric, hour, *matchers)}
/ ({total("window_trials", hour)} {enough})
- on ({peers}) group_left () (
  {usual}
)"""
