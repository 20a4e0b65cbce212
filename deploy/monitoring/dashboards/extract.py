"""The extractor's dashboard. From the top: is anything wrong, in which field, since when."""

from functools import partial

from deploy.monitoring import settings
from deploy.monitoring.dashboards import panels
from deploy.monitoring.dashboards.panels import bad_from, bad_under, graph, shares, stat, table
from deploy.monitoring.dashboards.pipeline import HEALTH
from deploy.monitoring.queries import (
    CRITICAL_FIELD,
    FORBIDDEN_LABEL,
    field_cost_per_1000,
    field_rate,
    total,
)

_FILTERS = ("job", "run", "mode", "category")
_CHOSEN = ", ".join(f'{label}=~"${label}"' for label in _FILTERS)
_INCIDENTS = f'outcome=~"{CRITICAL_FIELD}|{FORBIDDEN_LABEL}"'
_DAY, _WEEK = 'window="24h"', 'window="7d"'

# Unfiltered, so that a forgotten filter hides no incident.
_HEADLINES = [
    stat(
        "Open in critical fields",
        "Wrong or hallucinated values; unknown if no field is critical. The filters don't apply.",
        f'sum(streamgrade_open_incidents{{outcome=~"{CRITICAL_FIELD}"}})',
        bad_from(1),
    ),
    stat(
        "Open forbidden labels",
        "Documents in a forbidden cell; unknown if no cell is forbidden. The filters don't apply.",
        f'sum(streamgrade_open_incidents{{outcome=~"{FORBIDDEN_LABEL}"}})',
        bad_from(1),
    ),
    stat(
        "Cost per 1,000 documents, 7 days",
        "By the config's costs, over the fields that have labels. The filters don't apply.",
        f"sum({field_cost_per_1000(_WEEK, by='job, field')})",
        panels.NO_LIMITS,
    ),
]

_TABLES = [
    table(
        "Open incidents",
        "`streamgrade incidents` lists the documents.",
        {
            "open": (
                total("open_incidents", _INCIDENTS, _CHOSEN, by="run, mode, category, outcome")
                + " > 0",
                "none",
            )
        },
        empty="None in the served partitions",
    ),
    table(
        "Cost by field, 7 days",
        "`streamgrade report --since 7d` lists the costliest field's documents.",
        {
            "per 1,000 documents": (field_cost_per_1000(_WEEK, _CHOSEN, by="field"), "none"),
            "graded documents": (total("field_documents", _WEEK, _CHOSEN, by="field"), "none"),
        },
        empty="No field has a label",
    ),
]

_RATES = [
    shares(
        f"{title} by field, 7 days",
        meaning,
        field_rate(rate, _WEEK, _CHOSEN, by="field"),
        "field",
        limits,
    )
    for rate, title, meaning, limits in (
        (
            "precision",
            "Precision",
            "The correct share of the values that the extractor gave.",
            bad_under(settings.FIELD_PRECISION_FLOOR),
        ),
        ("recall", "Recall", "The share of gold values that it got right.", panels.NO_LIMITS),
        (
            "hallucination",
            "Hallucination",
            "How often it gave a value where gold has none.",
            bad_from(settings.FIELD_HALLUCINATION_CEILING),
        ),
    )
]

_HISTORY = [
    graph(
        "Open incidents over time",
        "Rises when an incident becomes known, and falls when it is acknowledged or regraded.",
        total("open_incidents", _INCIDENTS, _CHOSEN, by="outcome"),
        "{{outcome}}",
    ),
    graph(
        "Cost per 1,000 documents over time",
        "Over the 24 hours before each point.",
        field_cost_per_1000(_DAY, _CHOSEN, by="field"),
        "{{field}}",
    ),
    graph(
        "Documents of the last 24 hours, by worst field",
        "A document is pending until every field has a label, unless one is already wrong.",
        total("window_trials", _DAY, _CHOSEN, by="job, outcome")
        + '\nand on (job) streamgrade_grader_info{task="extract"}',
        "{{outcome}}",
    ),
]

DASHBOARD = panels.dashboard(
    "streamgrade-extract",
    "streamgrade: extraction",
    [panels.variable(label, "streamgrade_field_documents") for label in _FILTERS],
    {
        "Is anything wrong?": [[*_HEADLINES, *HEALTH], [panels.firing_alerts()]],
        "In which field?": [_TABLES, _RATES],
        "Since when?": [_HISTORY],
    },
)
link = partial(panels.link_to, DASHBOARD)
