"""The matching agent's dashboard. From the top: is anything wrong, where, since when."""

from functools import partial

from deploy.monitoring import settings
from deploy.monitoring.dashboards import panels
from deploy.monitoring.dashboards.panels import bad_from, bad_under, graph, shares, stat, table
from deploy.monitoring.dashboards.pipeline import HEALTH
from deploy.monitoring.queries import precision, total

_FILTERS = ("job", "run", "mode", "category")
_CHOSEN = ", ".join(f'{label}=~"${label}"' for label in _FILTERS)
_INCIDENTS = 'outcome=~"wrong-match-auto|forbidden"'
_INCIDENT_GROUP = "run, mode, category, outcome"
_HOUR, _WEEK = 'window="1h"', 'window="7d"'
_FLOOR = bad_under(settings.PRECISION_FLOOR)


def _share(metric: str, window: str, *matchers: str) -> str:
    trials = total("window_trials", window, _CHOSEN, by="category")
    return f"{total(metric, window, _CHOSEN, *matchers, by='category')}\n/ ({trials} > 0)"


# Unfiltered, so that a forgotten filter hides no incident.
_HEADLINES = [
    stat(
        "Open wrong-match-auto",
        "Wrong matches that were, or would be, applied without review. The filters don't apply.",
        'sum(streamgrade_open_incidents{outcome="wrong-match-auto"})',
        bad_from(1),
    ),
    stat(
        "Open policy violations",
        "Trials in which the agent tried what it may not do. The filters don't apply.",
        'sum(streamgrade_open_incidents{outcome="forbidden"})',
        bad_from(1),
    ),
    stat(
        "Auto-applied precision, 7 days",
        "The correct share of the labelled auto-applied matches. The filters don't apply.",
        precision(_WEEK, by="window"),
        _FLOOR,
        unit="percentunit",
    ),
]

_OPEN = table(
    "Open incidents",
    "`streamgrade incidents` lists the cases.",
    {
        "open": (f"{total('open_incidents', _INCIDENTS, _CHOSEN, by=_INCIDENT_GROUP)} > 0", "none"),
        "newest": (
            f"1000 * max by ({_INCIDENT_GROUP}) "
            f"(streamgrade_newest_incident_timestamp_seconds{{{_INCIDENTS}, {_CHOSEN}}})",
            "dateTimeFromNow",
        ),
    },
    empty="None in the served partitions",
)

_BY_CATEGORY = [
    shares(
        "Auto-applied precision by category, 7 days",
        f"The alert waits for {settings.PRECISION_MIN_LABELS} labels; these bars don't.",
        precision(_WEEK, _CHOSEN, by="category"),
        "category",
        _FLOOR,
    ),
    shares(
        "Labelled trials by category, 7 days",
        "A wrong match shows only once its case has a label.",
        _share("labelled_trials", _WEEK),
        "category",
        panels.NO_LIMITS,
    ),
]

_HISTORY = [
    graph(
        "Open incidents over time",
        "Rises when an incident becomes known, and falls when it is acknowledged or regraded.",
        total("open_incidents", _INCIDENTS, _CHOSEN, by="category, outcome"),
        "{{category}} {{outcome}}",
    ),
    graph(
        "Precision over time",
        "Auto-applied precision over the 7 days before each point.",
        precision(_WEEK, _CHOSEN, by="category"),
        "{{category}}",
        unit="percentunit",
    ),
]

_LAST_HOUR = [
    graph(
        "Trials of the last hour, by outcome",
        "Most are pending until their labels arrive.",
        total("window_trials", _HOUR, _CHOSEN, by="outcome"),
        "{{outcome}}",
    ),
    graph(
        "Invalid output, share of the last hour",
        "Answers that could not be read.",
        _share("window_trials", _HOUR, 'outcome="invalid-output"'),
        "{{category}}",
        unit="percentunit",
    ),
    graph(
        "Abstention, share of the last hour",
        "Payments that the agent handed to a person, labelled or not.",
        _share("escalated_trials", _HOUR),
        "{{category}}",
        unit="percentunit",
    ),
]

DASHBOARD = panels.dashboard(
    "streamgrade-match",
    "streamgrade: matching",
    [panels.variable(label, "streamgrade_trials") for label in _FILTERS],
    {
        "Is anything wrong?": [[*_HEADLINES, *HEALTH], [panels.firing_alerts()]],
        "Where?": [[_OPEN], _BY_CATEGORY],
        "Since when?": [_HISTORY, _LAST_HOUR],
    },
)
link = partial(panels.link_to, DASHBOARD)
