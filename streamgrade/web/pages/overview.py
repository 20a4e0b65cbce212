"""The first page: monitored trials by category, from the counts that /metrics reads."""

from collections import Counter, defaultdict
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from streamgrade.analysis.match_counts import MatchCounts
from streamgrade.clock import now_micros
from streamgrade.grading.config import Config, MatchConfig
from streamgrade.grading.graders import outcomes_of
from streamgrade.grading.match.rules import CORRECT_MATCH, PENDING
from streamgrade.store.tallies import ALL_TIME, WINDOW_SECONDS
from streamgrade.web.pages.listing import tone_of
from streamgrade.web.pages.reading import broken_link, reading
from streamgrade.web.pages.rendering import page, render

WINDOWS = {"": "All time", "7d": "Last 7 days", "24h": "Last 24 hours", "1h": "Last hour"}
MAX_CATEGORIES = 200
_WORST_FIRST = ("danger", "caution", "fine", "unknown")


class Figures(NamedTuple):
    outcomes: dict[str, int]
    trials: int
    incidents: int
    # Of the matching task: the correct and the labelled among auto-applied matches.
    auto_applied: tuple[int, int] | None
    unlabelled_auto: int = 0


def trial_outcomes(config: Config) -> dict[str, str]:
    """Return the outcomes that a whole trial can have, the worst first, each with its tone."""
    tones = {name: tone_of(name, config) for name in outcomes_of(config)}
    if config.task == "extract":
        del tones["abstain_ok"]
    return dict(sorted(tones.items(), key=lambda item: _WORST_FIRST.index(item[1])))


def _figures(tally: Counter[int], incidents: int, config: Config) -> Figures:
    if isinstance(config, MatchConfig):
        counts = MatchCounts.of(tally)
        auto_applied = counts.auto_applied[CORRECT_MATCH], counts.auto_labelled
        unlabelled = counts.auto_applied[PENDING]
        return Figures(counts.outcomes, counts.trials, incidents, auto_applied, unlabelled)
    outcomes = {name: tally[code] for code, name in enumerate(outcomes_of(config))}
    return Figures(outcomes, sum(outcomes.values()), incidents, None)


@page
def overview(request: Request) -> Response:
    window, run = (request.query_params.get(name, "") for name in ("window", "run"))
    if window not in WINDOWS:
        raise broken_link()
    tallies: dict[str, Counter[int]] = defaultdict(Counter)
    incidents: Counter[str] = Counter()
    with reading(request) as store:
        for view in store.views:
            counts = view.tallies.counts(WINDOW_SECONDS.get(window, ALL_TIME), now_micros())
            for (group, code), trials in counts.items():
                of_run, _, category = view.names.by_number[group]
                if trials and run in ("", of_run):
                    tallies[category][code] += trials
            for count in view.incidents.open_counts():
                if run in ("", count.run):
                    incidents[count.category] += count.incidents
        runs = store.choices()[0]
    everything: Counter[int] = Counter()
    for tally in tallies.values():
        everything.update(tally)
    tones = trial_outcomes(store.config)
    dangers = [name for name, tone in tones.items() if tone == "danger"]
    categories = sorted(
        (
            (name, _figures(tallies[name], incidents[name], store.config))
            for name in {*tallies, *incidents}
        ),
        key=lambda row: (
            -row[1].incidents,
            -sum(map(row[1].outcomes.__getitem__, dangers)),
            row[0],
        ),
    )
    return render(
        request,
        "overview.html",
        warnings=store.warnings,
        store=store,
        total=_figures(everything, incidents.total(), store.config),
        categories=categories[:MAX_CATEGORIES],
        left_out=max(0, len(categories) - MAX_CATEGORIES),
        tones=tones,
        windows=WINDOWS,
        window=window,
        runs=runs,
        run=run,
    )
