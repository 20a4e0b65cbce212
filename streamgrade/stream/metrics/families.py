"""Shorthand for the metric families that the collector and each task build."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from prometheus_client.core import GaugeMetricFamily

from streamgrade.analysis.statistics import ratio
from streamgrade.stream.metrics.scrape import ALL, GROUP_LABELS, Group

WINDOWED = ("window", *GROUP_LABELS)
Samples = Iterable[tuple[Sequence[str], float | None]]


def gauge(name: str, meaning: str, labels: Sequence[str], samples: Samples) -> GaugeMetricFamily:
    """Build a gauge. An undefined value has no sample, since 0 would be a claim."""
    family = GaugeMetricFamily(f"streamgrade_{name}", meaning, labels=labels)
    for values, value in samples:
        if value is not None:
            family.add_metric(values, value)
    return family


def trial_metrics(
    by_outcome: Mapping[Group, Mapping[str, int]], labelled: Mapping[Group, int]
) -> Iterator[GaugeMetricFamily]:
    """Build the counts of trials that every task has, from counts by window and group."""
    outcomes = [((*key, name), n) for key, c in by_outcome.items() for name, n in c.items()]
    yield gauge(
        "trials",
        "Trials of all time, by outcome. A corrected label moves a trial to another outcome.",
        (*GROUP_LABELS, "outcome"),
        ((key[1:], trials) for key, trials in outcomes if key[0] == ALL),
    )
    yield gauge(
        "window_trials",
        "Trials that happened in the window, by outcome.",
        (*WINDOWED, "outcome"),
        ((key, trials) for key, trials in outcomes if key[0] != ALL),
    )
    yield gauge(
        "labelled_trials",
        "Trials whose case has a label.",
        WINDOWED,
        labelled.items(),
    )
    yield gauge(
        "label_coverage",
        "The share of trials whose case has a label; absent while there are no trials.",
        WINDOWED,
        ((key, ratio(n, sum(by_outcome[key].values()))) for key, n in labelled.items()),
    )
