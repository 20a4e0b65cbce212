"""The metrics of a plug-in task."""

from collections.abc import Iterator

from prometheus_client import Metric

from streamgrade.grading.plugin.config import PluginConfig
from streamgrade.stream.metrics.families import WINDOWED, gauge, trial_metrics
from streamgrade.stream.metrics.scrape import Scrape


def plugin_metrics(scrape: Scrape, config: PluginConfig) -> Iterator[Metric]:
    counts = {
        key: {outcome: by_code[code] for code, outcome in enumerate(config.all_outcomes)}
        for key, by_code in scrape.by_window().items()
    }
    graded = {key: sum(map(c.__getitem__, config.outcomes)) for key, c in counts.items()}
    yield from trial_metrics(counts, graded)
    yield gauge(
        "cost",
        "The config's cost of the graded trials.",
        WINDOWED,
        (
            (key, sum(cost * c[outcome] for outcome, cost in config.costs.items()))
            for key, c in counts.items()
            if graded[key]
        ),
    )
