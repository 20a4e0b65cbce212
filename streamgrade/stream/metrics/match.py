"""The metrics of the matching task."""

from collections.abc import Iterator

from prometheus_client import Metric

from streamgrade.analysis.match_counts import MatchCounts
from streamgrade.grading.config import MatchConfig
from streamgrade.grading.match.rules import CORRECT_MATCH, PENDING, WRONG_MATCH_AUTO
from streamgrade.stream.metrics.families import WINDOWED, gauge, trial_metrics
from streamgrade.stream.metrics.scrape import Scrape


def match_metrics(scrape: Scrape, config: MatchConfig) -> Iterator[Metric]:
    counts = {key: MatchCounts.of(by_code) for key, by_code in scrape.by_window().items()}
    yield from trial_metrics(
        {key: c.outcomes for key, c in counts.items()},
        {key: c.labelled for key, c in counts.items()},
    )
    yield gauge(
        "auto_applied_trials",
        "Matches that were or would be auto-applied, by outcome.",
        (*WINDOWED, "outcome"),
        (
            ((*key, outcome), c.auto_applied[outcome])
            for key, c in counts.items()
            for outcome in (CORRECT_MATCH, WRONG_MATCH_AUTO, PENDING)
        ),
    )
    yield gauge(
        "auto_applied_precision",
        "The correct share of the labelled auto-applied matches; absent while there are none.",
        WINDOWED,
        ((key, c.precision) for key, c in counts.items()),
    )
    yield gauge(
        "cost",
        "The config's cost of the graded trials, plus a review of each correct match that is not "
        "auto-applied.",
        WINDOWED,
        ((key, c.total_cost(config.costs)) for key, c in counts.items()),
    )
    yield gauge(
        "escalated_trials",
        "Trials in which the agent abstained, whether or not they have a label yet.",
        WINDOWED,
        ((key, c.escalated) for key, c in counts.items()),
    )
