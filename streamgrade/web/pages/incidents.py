"""The page that alerts link to."""

import re
from typing import cast, get_args

from starlette.requests import Request
from starlette.responses import Response

from streamgrade.store.incidents import State
from streamgrade.web.pages.listing import listed
from streamgrade.web.pages.reading import NO_BOUND, PAGE_ROWS, broken_link, reading
from streamgrade.web.pages.rendering import page, render, url

_FILTERS = ("run", "mode", "category", "outcome")
_CURSOR = re.compile(r"(\d{1,18})-(\d{1,9})-(\d{1,18})-(.*)", re.ASCII)


def _before(cursor: str, partition: int) -> tuple[int, int, str]:
    """The list descends by time, partition, position and outcome. Say where a partition goes on."""
    if not cursor:
        return NO_BOUND, 0, ""
    if not (found := _CURSOR.fullmatch(cursor)):
        raise broken_link()
    known_at, last_partition, position = map(int, found.groups()[:3])
    if partition == last_partition:
        return known_at, position, found[4]
    return known_at, NO_BOUND if partition < last_partition else 0, ""


@page
def incidents(request: Request) -> Response:
    asked = request.query_params
    state, cursor = cast("State", asked.get("state") or "open"), asked.get("before", "")
    if state not in get_args(State):
        raise broken_link()
    having = {name: asked[name] for name in _FILTERS if asked.get(name)}
    with reading(request) as store:
        total = sum(view.incidents.count(state, having)[0] for view in store.views)
        found = sorted(
            (
                (
                    incident.known_at,
                    partition,
                    incident.position,
                    incident.outcome,
                    incident.category,
                )
                for partition, view in store.by_partition.items()
                for incident in view.incidents.newest(
                    state, having, _before(cursor, partition), PAGE_ROWS + 1
                )
            ),
            reverse=True,
        )
        rows = listed(
            [
                (store.by_partition[partition], position, outcome, category, known_at)
                for known_at, partition, position, outcome, category in found[:PAGE_ROWS]
            ]
        )
        runs, categories = store.choices()
    next_page = ""
    if len(found) > PAGE_ROWS:
        last = "-".join(map(str, found[PAGE_ROWS - 1][:4]))
        next_page = url("/incidents", state=state, **having, before=last)
    return render(
        request,
        "incidents.html",
        warnings=store.warnings,
        state=state,
        having=having,
        total=total,
        rows=rows,
        runs=runs,
        categories=categories,
        next_page=next_page,
    )
