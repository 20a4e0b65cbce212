"""The store as one request sees it, and the values in a page's address."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from http import HTTPStatus
from typing import NamedTuple

from starlette.requests import Request

from streamgrade.analysis.trials import CATEGORY
from streamgrade.grading.config import Config
from streamgrade.replay.gaps import dead_letter_warnings
from streamgrade.replay.reading import Workspace
from streamgrade.store.view import View
from streamgrade.store.word_index import FOLDER
from streamgrade.stream.waiting import has_consumer
from streamgrade.web.refusals import Refusal
from streamgrade.web.site import site_of

PAGE_ROWS = 50
NO_BOUND = 2**62
# A running consumer is nearly always a moment behind.
_USUAL_LAG_EVENTS = 1000
_MAX_CHOICES = 300


class Reading(NamedTuple):
    # By partition.
    by_partition: dict[int, View]
    config: Config
    version: str
    # What the pages leave out.
    warnings: list[str]

    @property
    def views(self) -> list[View]:
        return list(self.by_partition.values())

    def choices(self) -> tuple[list[str], list[str]]:
        """Return the latest runs and categories to filter by."""
        groups = [names for view in self.views for names in groups_of(view).values()]
        runs, categories = (
            sorted(list(dict.fromkeys(group[part] for group in reversed(groups)))[:_MAX_CHOICES])
            for part in (0, CATEGORY)
        )
        return runs, categories


def groups_of(view: View) -> dict[int, tuple[str, ...]]:
    """Return each (run, mode, category) by its number."""
    return {number: names for number, names in enumerate(view.names.by_number) if len(names) == 3}


@contextmanager
def reading(request: Request) -> Iterator[Reading]:
    """Read one state of each live view."""
    store = site_of(request).store
    # From the first visit on, the words are indexed. A server that only takes records never pays.
    (store.root / FOLDER).mkdir(0o700, exist_ok=True)
    with ExitStack() as resources:
        workspace = Workspace(store, resources)
        views = dict(zip(workspace.partitions, workspace.live_views(), strict=True))
        gaps = workspace.gaps(
            [resources.enter_context(view.snapshot()).position for view in views.values()]
        )
        if 0 < gaps.events_behind < _USUAL_LAG_EVENTS and any(
            has_consumer(store, partition) for partition in views
        ):
            gaps = gaps._replace(events_behind=0)
        letters = sum(view.dead_letter_count().letters for view in views.values())
        warnings = gaps.warnings() + dead_letter_warnings(letters)
        yield Reading(views, workspace.config, workspace.version, warnings)


def bounds_in(request: Request, name: str) -> dict[int, int]:
    """Read where a listing goes on in each partition."""
    text = request.query_params.get(name, "")
    if not re.fullmatch(r"(\d{1,9}-\d{1,19}(_|$))*", text, re.ASCII):
        raise broken_link()
    pairs = (pair.split("-") for pair in text.split("_") if pair)
    return {int(partition): min(int(bound), NO_BOUND) for partition, bound in pairs}


def as_bounds(bounds: Mapping[int, int]) -> str:
    return "_".join(f"{partition}-{bound}" for partition, bound in bounds.items())


def broken_link() -> Refusal:
    return Refusal(HTTPStatus.BAD_REQUEST, "This link is damaged. Start again from the menu.")
