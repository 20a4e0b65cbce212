"""The collector: what every task exports, around the task's own metrics."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import accumulate

from prometheus_client import Metric
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

from streamgrade.clock import now_micros
from streamgrade.events.times import SECOND
from streamgrade.grading.config import Config, MatchConfig
from streamgrade.grading.match.grader import INCIDENT_OUTCOMES
from streamgrade.grading.plugin.config import PluginConfig
from streamgrade.store.log_records import DeadLetterCount
from streamgrade.store.tallies import BUCKETS
from streamgrade.store.view import View
from streamgrade.stream.consumer import Consumer
from streamgrade.stream.metrics.families import gauge
from streamgrade.stream.metrics.match import match_metrics
from streamgrade.stream.metrics.plugin import plugin_metrics
from streamgrade.stream.metrics.scrape import GROUP_LABELS, PartitionReading, Scrape
from streamgrade.stream.status import Status

# For each measure: the metric, what it means, and what to divide by to get the metric's unit.
_HISTOGRAMS = {
    "latency_ms": ("trial_latency_seconds", "How long the agent took.", 1000),
    "cost_usd": ("trial_spend_usd", "What a trial cost to run, in US dollars.", 1),
    "confidence": ("match_confidence", "The confidence of valid, permitted matches.", 1),
}


class ViewCollector(Collector):
    def __init__(self, consumer: Consumer) -> None:
        self._consumer = consumer

    def collect(self) -> Iterator[Metric]:
        consumer, now = self._consumer, now_micros()
        status = consumer.status
        version, config = status.version
        readings, dead_letters, last_label_at = {}, {}, 0
        for number, partition in status.partitions.items():
            with closing(consumer.store.open_log(number)) as log:
                path = consumer.store.view_path(version, number)
                view = View.open(path, config, log)
                if view is None:
                    continue
                with closing(view), view.snapshot() as progress:
                    complete_from = partition.complete_from
                    if complete_from is not None and progress.position >= complete_from:
                        readings[number] = PartitionReading.of(view, now)
                        dead_letters[number] = view.dead_letter_count()
                        last_label_at = max(last_label_at, progress.last_label_at)

        scrape = Scrape(readings)
        # Kept even beside a new owner's, or an outage of the broker would resolve their pages.
        yield from _incidents(scrape, _incident_outcomes(config))
        if status.may_be_replaced:
            readings, dead_letters, scrape = {}, {}, Scrape({})
        yield from _task_metrics(scrape, config)
        yield from _histograms(scrape)
        oldest = min((r.oldest_pending or now for r in readings.values()), default=None)
        yield gauge(
            "oldest_pending_age_seconds",
            "The age of the oldest trial that waits for a label; 0 if none does.",
            (),
            [((), oldest and max(0, now - oldest) / SECOND)],
        )
        yield gauge(
            "last_label_timestamp_seconds",
            "When a trial last got a label; 0 if none has.",
            (),
            [((), last_label_at / SECOND if readings else None)],
        )
        yield from _health(status, dead_letters)
        yield gauge(
            "grader_info",
            "The grader version that the counts come from.",
            ("version", "task"),
            [((version, config.task), 1)],
        )


def _task_metrics(scrape: Scrape, config: Config) -> Iterator[Metric]:
    if isinstance(config, MatchConfig):
        yield from match_metrics(scrape, config)
    elif isinstance(config, PluginConfig):
        yield from plugin_metrics(scrape, config)
    else:
        from streamgrade.stream.metrics.extract import extract_metrics

        yield from extract_metrics(scrape, config)


def _incident_outcomes(config: Config) -> Iterable[str]:
    if isinstance(config, MatchConfig):
        return INCIDENT_OUTCOMES
    if isinstance(config, PluginConfig):
        return config.incidents
    from streamgrade.grading.extract.grader import incident_kinds

    return incident_kinds(config)


def _incidents(scrape: Scrape, outcomes: Iterable[str]) -> Iterator[Metric]:
    none_open = {(*group, outcome): 0 for group in scrape.counts for outcome in outcomes}
    yield gauge(
        "open_incidents",
        "Incidents that are neither acknowledged nor regraded, however old their trials are.",
        (*GROUP_LABELS, "outcome"),
        (none_open | scrape.open_incidents).items(),
    )
    yield gauge(
        "newest_incident_timestamp_seconds",
        "When the newest of the open incidents became known.",
        (*GROUP_LABELS, "outcome", "partition"),
        ((key, at / SECOND) for key, at in scrape.newest_incident_at.items()),
    )


def _histograms(scrape: Scrape) -> Iterator[Metric]:
    for measure, (name, meaning, divisor) in _HISTOGRAMS.items():
        family = HistogramMetricFamily(f"streamgrade_{name}", meaning, labels=GROUP_LABELS[:2])
        bounds = [str(bound / divisor) for bound in BUCKETS[measure]] + ["+Inf"]
        for labels, histogram in scrape.histograms[measure].items():
            up_to = accumulate(histogram.buckets[bucket] for bucket in range(len(bounds)))
            family.add_metric(
                labels, list(zip(bounds, up_to, strict=True)), histogram.total / divisor
            )
        yield family


def _health(status: Status, exported: dict[int, DeadLetterCount]) -> Iterator[Metric]:
    def per_partition(name: str, meaning: str, values: dict[int, float]) -> Metric:
        return gauge(name, meaning, ("partition",), (((str(n),), v) for n, v in values.items()))

    owned = status.partitions
    yield gauge(
        "broker_up",
        "0 while the consumer can't reach Kafka. Always 1 on the embedded log.",
        (),
        [((), status.is_up("broker"))],
    )
    yield gauge(
        "registry_up",
        "0 while the consumer is paused for a schema that the registry won't give it.",
        (),
        [((), status.is_up("registry"))],
    )
    yield gauge(
        "partitions", "How many partitions there are to serve.", (), [((), status.partition_count)]
    )
    yield per_partition(
        "partition_served",
        "1 if this consumer exports the partition; 0 while it is still catching up on it.",
        {number: number in exported for number in owned},
    )
    yield per_partition(
        "lag_events",
        "Events that are published and not yet graded.",
        {number: partition.lag for number, partition in owned.items()},
    )
    yield per_partition(
        "last_progress_timestamp_seconds",
        "When the consumer last graded something, or found nothing left to grade.",
        {number: partition.progressed_at for number, partition in owned.items()},
    )
    yield per_partition(
        "dead_letters",
        "Messages that could not be graded.",
        {number: count.letters for number, count in exported.items()},
    )
    yield per_partition(
        "newest_dead_letter_timestamp_seconds",
        "When the newest dead letter arrived; 0 if there is none.",
        {number: count.newest_at / SECOND for number, count in exported.items()},
    )
