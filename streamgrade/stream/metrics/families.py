"""Shorthand for the metric families that the collector and each task build."""

from collections.abc import Iterable, Sequence

from prometheus_client.core import GaugeMetricFamily

Samples = Iterable[tuple[Sequence[str], float | None]]


def gauge(name: str, meaning: str, labels: Sequence[str], samples: Samples) -> GaugeMetricFamily:
    """Build a gauge. An undefined value has no sample, since 0 would be a claim."""
    family = GaugeMetricFamily(f"streamgrade_{name}", meaning, labels=labels)
    for values, value in samples:
        if value is not None:
            family.add_metric(values, value)
    return family
