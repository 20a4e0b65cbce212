"""The search page."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

from streamgrade.clock import now_micros
from streamgrade.errors import StreamgradeError
from streamgrade.events.times import parse_time_or_age
from streamgrade.store.view import View
from streamgrade.store.word_index import WordIndex
from streamgrade.store.words import words_in
from streamgrade.web.pages.finding import Filters, find_trials
from streamgrade.web.pages.listing import Listed
from streamgrade.web.pages.overview import trial_outcomes
from streamgrade.web.pages.reading import (
    NO_BOUND,
    PAGE_ROWS,
    as_bounds,
    bounds_in,
    broken_link,
    reading,
)
from streamgrade.web.pages.rendering import page, render, url
from streamgrade.web.site import site_of

# Of the records with the words, and of the cases with the prefix. A link leads to older records.
MAX_HITS = 2000
MAX_WORDS = 20
# A page indexes this many events itself, so that what was just recorded is found.
_FRESH_EVENTS = 1000
_ASKED = ("q", "case", "run", "category", "outcome", "mode", "since", "until")
_MODES = {
    "": Filters().modes,
    "monitored": ("shadow", "live"),
    **{mode: (mode,) for mode in Filters().modes},
}


@dataclass
class _Hits:
    cases: dict[int, set[str]] = field(default_factory=dict)
    # Where the words' older records start, in each partition that has more.
    older: dict[int, int] = field(default_factory=dict)
    has_more_ids: bool = False
    unindexed: int = 0


def _hits(root: Path, views: Mapping[int, View], text: str, older: Mapping[int, int]) -> _Hits:
    hits, words = _Hits(), list(dict.fromkeys(words_in(text)))
    if len(words) > MAX_WORDS:
        raise StreamgradeError(f"A search takes up to {MAX_WORDS} words. Leave some out.")
    limit, fresh = (max(50, n // max(1, len(views))) for n in (MAX_HITS, _FRESH_EVENTS))
    for partition, view in views.items():
        by_id = [] if older else view.log.case_ids_from(text, limit + 1)
        hits.has_more_ids |= len(by_id) > limit
        hits.cases[partition] = set(by_id[:limit])
        before = older.get(partition, 0) if older else NO_BOUND
        if not words or not before:
            continue
        index = WordIndex(root, view.log)
        if 0 < (backlog := index.backlog()) <= fresh:
            index.advance(fresh, wait_seconds=0.05)
            backlog = index.backlog()
        hits.unindexed += backlog
        positions = index.find(words, before, limit + 1)
        hits.cases[partition].update(view.log.case_ids_at(positions[:limit]))
        if positions[limit:]:
            hits.older[partition] = positions[limit - 1]
    return hits


def _time(name: str, text: str, default: int) -> int:
    try:
        return parse_time_or_age(text, now_micros()) if text.strip() else default
    except ValueError:
        raise StreamgradeError(
            f'"{name}" is not a time. Write 2026-04-03, 2026-04-03 09:30, or an age such as 7d.'
        ) from None


@page
def search(request: Request) -> Response:
    asked = {name: request.query_params.get(name, "") for name in _ASKED}
    before, older = bounds_in(request, "before"), bounds_in(request, "older")
    if asked["mode"] not in _MODES:
        raise broken_link()
    hits, problem, next_before = _Hits(), "", None
    rows: list[Listed] = []
    with reading(request) as store:
        views, cases = store.by_partition, None
        try:
            since, until = (
                _time("From", asked["since"], 0),
                _time("Before", asked["until"], NO_BOUND),
            )
            if asked["case"]:
                cases = {partition: {asked["case"]} for partition in views}
            elif text := asked["q"].strip():
                hits = _hits(site_of(request).store.root, views, text, older)
                cases = hits.cases
        except StreamgradeError as error:
            problem = str(error)
        else:
            modes = _MODES[asked["mode"]]
            filters = Filters(
                asked["run"], asked["category"], asked["outcome"], modes, since, until
            )
            rows, next_before = find_trials(views, filters, cases, before, PAGE_ROWS)
        runs, categories = store.choices()
    next_page = ""
    if next_before:
        next_page = url("/search", **asked, older=as_bounds(older), before=as_bounds(next_before))
    elif hits.older:
        next_page = url("/search", **asked, older=as_bounds(hits.older))
    return render(
        request,
        "search.html",
        400 if problem else 200,
        warnings=store.warnings,
        asked=asked,
        problem=problem,
        hits=hits,
        rows=rows,
        runs=runs,
        categories=categories,
        outcomes=trial_outcomes(store.config),
        modes=[mode for mode in _MODES if mode],
        next_page=next_page,
    )
