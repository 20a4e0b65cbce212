"""The metrics of the matching task."""

from collections.abc import Iterator

from prometheus_client import Metric

from streamgrade.analysis.match_counts import MatchCounts
from streamgrade.analysis.statistics import ratio
from streamgrade.grading.config import MatchConfig
from streamgrade.grading.match.rules import CORRECT_MATCH, PENDING, WRONG_MATCH_AUTO
from streamgrade.stream.metrics.families import gauge
from streamgrade.stream.metrics.scrape import ALL, GROUP_LABELS, Scrape

_WINDOWED = ("window", *GROUP_LABELS)


def match_metrics(scrape: Scrape, config: MatchConfig) -> Iterator[Metric]:
    counts = {
        (window, *group): MatchCounts.of(by_code)
        for group, windows in scrape.counts.items()
        for window, by_code in windows.items()
    }
    outcomes = [((*key, name), n) for key, c in counts.items() for name, n in c.outcomes.items()]
    yield gauge(
        "trials",
        "Trials of all time, by outcome. A corrected label moves a trial to another outcome.",
        (*GROUP_LABELS, "outcome"),
        ((key[1:], trials) for key, trials in outcomes if key[0] == ALL),
    )
    yield gauge(
        "window_trials",
        "Trials that happened in the window, by outcome.",
        (*_WINDOWED, "outcome"),
        ((key, trials) for key, trials in outcomes if key[0] != ALL),
    )
    yield gauge(
        "auto_applied_trials",
        "Matches that were or would be auto-applied, by outcome.",
        (*_WINDOWED, "outcome"),
        (
            ((*key, outcome), c.auto_applied[outcome])
            for key, c in counts.items()
            for outcome in (CORRECT_MATCH, WRONG_MATCH_AUTO, PENDING)
        ),
    )
    yield gauge(
        "auto_applied_precision",
        "The correct share of the labelled auto-applied matches; absent while there are none.",
        _WINDOWED,
        ((key, c.precision) for key, c in counts.items()),
    )
    yield gauge(
        "cost",
        "The config's cost of the graded trials, plus a review of each correct match that is not "
        "auto-applied.",
        _WINDOWED,
        ((key, c.total_cost(config.costs)) for key, c in counts.items()),
    )
    yield gauge(
        "escalated_trials",
        "Trials in which the agent abstained, whether or not they have a label yet.",
        _WINDOWED,
        ((key, c.escalated) for key, c in counts.items()),
    )
    yield gauge(
        "labelled_trials",
        "Trials whose case has a label.",
        _WINDOWED,
        ((key, c.labelled) for key, c in counts.items()),
    )
    yield gauge(
        "label_coverage",
        "The share of trials whose case has a label; absent while there are no trials.",
        _WINDOWED,
        ((key, ratio(c.labelled, c.trials)) for key, c in counts.items()),
    )
