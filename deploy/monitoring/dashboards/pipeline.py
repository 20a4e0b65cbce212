"""The dashboard of streamgrade itself, for every task."""

from functools import partial

from deploy.monitoring import settings
from deploy.monitoring.dashboards import panels
from deploy.monitoring.dashboards.panels import bad_from, graph, stat
from deploy.monitoring.queries import (
    ANY_OUTCOME,
    SECONDS_WITHOUT_LABELS,
    UNSERVED_PARTITIONS,
    grader_errors,
    open_count,
)

_CONSUMER = "{{job}} {{instance}}"
_PARTITION = "{{job}} {{partition}}"

# Whether the counts can be trusted. Each task's dashboard shows these too.
HEALTH = [
    stat(
        "Partitions unserved",
        "While this is above 0, the other counts are incomplete.",
        f"sum({UNSERVED_PARTITIONS})",
        bad_from(1),
    ),
    stat(
        "Events behind",
        "Published and not yet graded.",
        "sum(streamgrade_lag_events)",
        bad_from(settings.MAX_LAG_EVENTS),
    ),
    stat(
        "Without labels for",
        "How long trials have waited with no label arriving.",
        f"max({SECONDS_WITHOUT_LABELS})",
        bad_from(settings.MAX_HOURS_WITHOUT_LABELS * 3600),
        unit="s",
    ),
]

_CONSUMERS = [
    graph(
        "Consumers that answer",
        "1 while Prometheus can scrape the consumer.",
        f'up{{job=~"{settings.JOBS}"}}',
        _CONSUMER,
    ),
    graph(
        "Consumers that reach Kafka",
        "1 while the consumer can reach a broker.",
        "streamgrade_broker_up",
        _CONSUMER,
    ),
    graph(
        "Time since progress",
        "Since the consumer last graded something, or found nothing to grade.",
        "time() - min by (job, instance) (streamgrade_last_progress_timestamp_seconds)",
        _CONSUMER,
        unit="s",
    ),
]

_PARTITIONS = [
    graph(
        "Consumers serving each partition",
        "Should be 1. At 0 its consumer is catching up; a gap means that it has none.",
        "sum by (job, partition) (streamgrade_partition_served)",
        _PARTITION,
    ),
    graph(
        "Lag by partition",
        "Events that are published and not yet graded.",
        "max by (job, partition) (streamgrade_lag_events)",
        _PARTITION,
    ),
    graph(
        "Dead letters by partition",
        "`streamgrade dead-letters` lists them, with the reasons.",
        "max by (job, partition) (streamgrade_dead_letters)",
        _PARTITION,
    ),
]

_INPUTS = [
    graph(
        "Time without labels",
        "How long trials have waited with no label arriving.",
        SECONDS_WITHOUT_LABELS,
        "{{job}}",
        unit="s",
    ),
    graph(
        "Consumers by grader version",
        "Two versions in one job mean that its counts mix two sets of rules.",
        "count by (job, version) (streamgrade_grader_info)",
        "{{job}} {{version}}",
    ),
]

_PLUGINS = [
    graph(
        "Open incidents of plug-in tasks",
        "Of any outcome. `streamgrade incidents` lists the cases.",
        f"sum by (job) {open_count(ANY_OUTCOME, of_plugins=True)}",
        "{{job}}",
    ),
    graph(
        "Trials that the grader failed on",
        "Those of all time whose outcome is grader-error.",
        f"sum by (job) {grader_errors()}",
        "{{job}}",
    ),
]

DASHBOARD = panels.dashboard(
    "streamgrade-pipeline",
    "streamgrade: pipeline",
    [],
    {
        "Is anything wrong?": [HEALTH, [panels.firing_alerts()]],
        "Where, and since when?": [_CONSUMERS, _PARTITIONS, _INPUTS, _PLUGINS],
    },
)
link = partial(panels.link_to, DASHBOARD)
