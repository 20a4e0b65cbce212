"""Measures that any task's alerts can build on: open incidents, and a jump in a share."""

from deploy.monitoring import settings
from deploy.monitoring.queries import COMPLETE, GROUP, of_task, open_count, total

WHERE = "category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }})"


def open_incidents(outcomes: str, *, of_plugins: bool = False) -> str:
    """Count the open incidents whose outcome fits a pattern, in a way that is fit to page on.

    A zero is believed only while every partition is served; until then the last count stands. The
    last, not the highest, which would bring back what was just acknowledged.

    The label `newest` changes with each new incident, which makes it a new alert and so notifies
    again. It adds up a time from each partition, since one that lags brings incidents older than
    another's. Each is the hour's highest, so that acknowledging one of several does not notify.
    They are added as whole microseconds, cut to 12 digits: floats add those exactly, in any order,
    for 9,000 partitions.

    Both are read at the same 5-second steps, and never in between: an evaluation that saw more than
    the steps do could be contradicted by the next. The last line gives calm groups a value.
    """
    count = open_count(outcomes, of_plugins=of_plugins)
    times = of_task("newest_incident_timestamp_seconds", outcomes, of_plugins=of_plugins)
    return f"""last_over_time((
  {count} > 0
  or {count}
    and on (job) ({COMPLETE})
)[{settings.INCIDENT_HOLD_MINUTES}m:5s])
* on ({GROUP}) group_right ()
count_values by ({GROUP}) (
  "newest",
  sum by ({GROUP}) (round(1e6 * max_over_time(
    max by ({GROUP}, partition) ({times})[{max(60, settings.INCIDENT_HOLD_MINUTES)}m:5s]
  )) % 1e12)
)
or on ({GROUP}) 0 * {count}"""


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
