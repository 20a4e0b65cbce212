"""Checking one log: every event, and whether any is gone."""

from collections.abc import Iterator, Sequence
from contextlib import closing

from streamgrade.events.models import CasesErased, Event
from streamgrade.events.times import DAY
from streamgrade.progress import progress_bar
from streamgrade.replay.verifying.findings import Finding
from streamgrade.store.directory import Store
from streamgrade.store.log import Log
from streamgrade.store.log_erasing import LogEraser
from streamgrade.store.log_reading import BLOCK_EVENTS
from streamgrade.store.log_records import Stored
from streamgrade.store.losses import LOST_END, unnoted_loss

_NAMED = 10


def log_findings(store: Store, partition: int, log: Log) -> Iterator[Finding]:
    if not log.has_released_tables():
        raise log.damaged("the definition of a table has changed")
    handover = log.last_handover()
    if handover and handover.version not in store.versions():
        yield Finding("log-corrupt", log.path, "It names a grader version that the store lacks.")
    if damaged := _damaged_events(log):
        problem = f"Events that are damaged or can't be read: {_at(damaged)}."
        yield Finding("events-damaged", log.path, problem)
    if lost := log.all_lost():
        yield Finding(
            "events-lost", log.path, f"Events that are gone, and not erased: {_at(lost)}."
        )
    letters = (unnoted_loss(store, version, partition, log) for version in store.versions())
    reasons = [letter.reason for letter in letters if letter]
    reasons += [x.reason for _, x in log.dead_letters() if x.message.startswith(LOST_END)]
    if reasons:
        yield Finding("events-lost", log.path, f"{reasons[0].partition('.')[0].capitalize()}.")
    if not all(log.has_dead_letter(letter) for _, letter in log.dead_letters()):
        yield Finding("log-corrupt", log.path, "A dead letter is damaged.")
    with closing(LogEraser(log.path)) as eraser:
        erasures = log.all_of(CasesErased, log.end())
        if not all(eraser.has_digests(erasure.digests) for erasure in erasures):
            yield Finding("log-corrupt", log.path, "Its list of erased cases is damaged.")


def _damaged_events(log: Log) -> list[tuple[int, int]]:
    damaged, position, end = [], 0, log.end()
    with progress_bar(f"Reading log/{log.path.name}", "events", end) as bar:
        while (block := log.read(position, end, BLOCK_EVENTS)) and block[-1].position > position:
            identities = log.identities(position, block[-1].position)
            for stored, event in zip(block, log.decode_all(block), strict=True):
                if not _is_whole(stored, event, identities.get(stored.position)):
                    damaged.append((stored.position, stored.position))
            bar.update(block[-1].position - position)
            position = block[-1].position
    return damaged


def _is_whole(stored: Stored, event: Event | None, identity: int | None) -> bool:
    """The identity is what makes a resend count once, and replays skip trials by their arrival."""
    if event is None:
        return False
    # Without an identity, it has been erased just now.
    return identity in (None, event.identity()) and stored.received_at >= event.at - DAY


def _at(stretches: Sequence[tuple[int, int]]) -> str:
    named = [f"{first}" if first == last else f"{first}-{last}" for first, last in stretches]
    total = sum(last - first + 1 for first, last in stretches)
    more = ", ..." if len(named) > _NAMED else ""
    return f"{total:,} (position {', '.join(named[:_NAMED])}{more})"
