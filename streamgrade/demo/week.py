"""Streaming the synthetic week through a real log and consumer, a day at a time."""

import shutil
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from streamgrade.clock import now_micros
from streamgrade.demo.traffic import CASE_PREFIX, Record, traffic
from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.events.times import DAY
from streamgrade.grading.match.grader import TALLIES
from streamgrade.intake.records import Defaults, convert
from streamgrade.store.directory import Store
from streamgrade.store.tallies import ALL_TIME
from streamgrade.store.view import View
from streamgrade.stream.consumer import Consumer
from streamgrade.stream.feeds import EmbeddedFeed
from streamgrade.stream.waiting import has_consumer

PAYMENTS = 7000
SEED = 7


class Day(NamedTuple):
    number: int
    trials: int
    pending: int
    open_incidents: int


def stream_week(root: Path) -> Iterator[Day]:
    """Start a demo store, or raise. The result then yields the totals after each day."""
    store = claim_for_demo(root)
    if has_consumer(store, 0):
        raise StreamgradeError(f"A consumer is grading {root}. Stop it, or pass another --store.")
    for folder in ("log", "views"):
        shutil.rmtree(root / folder)
    Store.open_for_writing(root).update_settings(live_version=None, wanted_version=None)
    now = now_micros()
    records = list(traffic(PAYMENTS, now - 7 * DAY, now, SEED))
    return _days(store, records, now)


def _days(store: Store, records: list[tuple[int, Record]], now: int) -> Iterator[Day]:
    defaults = Defaults(now)
    with (
        closing(store.open_log()) as log,
        closing(Consumer(store, None, EmbeddedFeed())) as consumer,
    ):
        for day, of_day in groupby(records, lambda record: (record[0] - now) // DAY + 8):
            log.append([convert(jsontext.dump(record), defaults).entry for _, record in of_day])
            while consumer.graded < log.end():
                consumer.step()
            with closing(
                View(store.view_path(consumer.version.name, 0), consumer.version.config, log)
            ) as view:
                counts = view.tallies.counts(ALL_TIME, now)
                pending = sum(n for (_, c), n in counts.items() if TALLIES[c].outcome == "pending")
                yield Day(day, sum(counts.values()), pending, len(view.incidents.in_state("open")))


def claim_for_demo(root: Path) -> Store:
    """Open the store, unless it has any case but the demo's."""
    if root.exists() and not Store.exists(root) and any(root.iterdir()):
        raise _not_ours(root)
    if Store.exists(root) and Store(root).settings().get("kafka"):
        raise _not_ours(root)
    store = Store.open_for_writing(root)
    with closing(store.open_log()) as log:
        position, end = 0, log.end()
        while batch := log.read(position, end):
            if not all(stored.case_id.startswith(CASE_PREFIX) for stored in batch):
                raise _not_ours(root)
            position = batch[-1].position
    return store


def _not_ours(root: Path) -> StreamgradeError:
    return StreamgradeError(
        f"{root} holds more than the demo, and synthetic trials must not mix with real ones. "
        "Pass --store with a new folder."
    )
