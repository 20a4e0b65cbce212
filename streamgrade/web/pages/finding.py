"""Finding trials, the last recorded first, with no index but that of the words."""

import heapq
from collections.abc import Collection, Generator, Mapping
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgrade.analysis.held_out import HELD_OUT
from streamgrade.grading.graders import outcomes_of
from streamgrade.grading.task import Rows
from streamgrade.store.view import View
from streamgrade.web.pages.listing import Listed, listed
from streamgrade.web.pages.reading import NO_BOUND, groups_of


class Filters(NamedTuple):
    run: str = ""
    category: str = ""
    outcome: str = ""
    modes: Collection[str] = ("shadow", "live", "offline")
    since: int = 0
    until: int = NO_BOUND


class _Found(NamedTuple):
    at: int
    partition: int
    number: int
    position: int
    outcome: str
    category: str


def find_trials(
    views: Mapping[int, View],
    filters: Filters,
    cases: Mapping[int, Collection[str]] | None,
    before: Mapping[int, int],
    limit: int,
) -> tuple[list[Listed], dict[int, int] | None]:
    """Return a page of trials, among those of `cases` if given, and the next page's `before`."""
    streams = [
        _trials_in(
            view,
            partition,
            filters,
            None if cases is None else cases.get(partition, ()),
            before.get(partition, NO_BOUND),
        )
        for partition, view in views.items()
    ]
    try:
        found = list(islice(heapq.merge(*streams, reverse=True), limit + 1))
    finally:
        for stream in streams:
            stream.close()
    shown = found[:limit]
    rows = listed([(views[f.partition], f.position, f.outcome, f.category, f.at) for f in shown])
    return rows, {**before, **{f.partition: f.number for f in shown}} if found[limit:] else None


def _trials_in(
    view: View, partition: int, filters: Filters, cases: Collection[str] | None, before: int
) -> Generator[_Found, None, None]:
    outcomes, names = outcomes_of(view.config), view.names.by_number
    in_groups = np.zeros(len(names), bool)
    for number, (run, mode, category) in groups_of(view).items():
        in_groups[number] = (
            filters.run in ("", run)
            and mode in filters.modes
            and filters.category in ("", category)
            and category != HELD_OUT
        )
    if not in_groups.any() or filters.outcome not in ("", *outcomes):
        return

    def is_wanted(rows: Rows) -> NDArray[np.bool_]:
        wanted: NDArray[np.bool_] = in_groups[rows["group"]]
        if filters.outcome:
            wanted &= rows["outcome"] == outcomes.index(filters.outcome)
        return wanted

    among = None
    if cases is not None:
        of_cases = (n for case in view.load_cases(cases).values() for n in case.trials.values())
        among = np.fromiter(chain.from_iterable(of_cases), np.int64)
    span = filters.since, filters.until
    for number, row in view.rows.newest_first(is_wanted, span, before, among):
        outcome, category = outcomes[row["outcome"]], names[row["group"]][2]
        yield _Found(int(row["at"]), partition, number, int(row["position"]), outcome, category)
