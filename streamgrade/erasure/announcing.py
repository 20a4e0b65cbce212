"""Writing the events that erase cases or set the retention rule."""

import uuid
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import islice

from streamgrade.clock import now_micros
from streamgrade.events.codec import Entry, encode
from streamgrade.events.erasing import case_digest
from streamgrade.events.models import EVERY_CASE, CasesErased, RetentionSet
from streamgrade.intake.sinks import open_sink
from streamgrade.store.directory import Store
from streamgrade.store.log import Log
from streamgrade.store.log_erasing import LogEraser
from streamgrade.store.log_records import Message
from streamgrade.stream.kafka.target import Target

# Well within the smallest message size that a topic is likely to have.
_CASES_AN_EVENT = 2000


def erasures(case_ids: Iterable[str]) -> list[Entry]:
    digests, entries = map(case_digest, case_ids), []
    while some := list(islice(digests, _CASES_AN_EVENT)):
        event = CasesErased(id=uuid.uuid4().hex, case_id=EVERY_CASE, at=now_micros(), digests=some)
        entries.append(encode(event))
    return entries


def retention_rule(keep_seconds: int) -> Entry:
    return encode(
        RetentionSet(
            id=uuid.uuid4().hex, case_id=EVERY_CASE, at=now_micros(), keep_seconds=keep_seconds
        )
    )


def announce(store: Store, target: Target | None, entries: Sequence[Entry]) -> None:
    """Return once the topic and every log in this store have the events."""
    with closing(open_sink(store.root, target)) as sink:
        sink.append(entries)
    # No consumer may be running here. When one copies them from the topic, they count once.
    for partition in store.partitions() if target else ():
        with closing(store.open_log(partition)) as log:
            log.append(entries)


def relay(source: Log, destination: Log) -> None:
    """Pass such events on to the log of a partition that no longer follows the topic here."""
    with closing(LogEraser(source.path)) as has, closing(LogEraser(destination.path)) as lacks:
        missing = set(has.announcements()) - set(lacks.announcements())
    for stored in filter(None, (source.find(EVERY_CASE, identity) for identity in missing)):
        destination.append_messages([Message(stored.message, stored.received_at, now_micros())])


def take_in_unread(log: Log) -> None:
    """A release without erasure made dead letters of the events that it met."""
    with closing(LogEraser(log.path)) as eraser:
        for number, received_at, message in eraser.unread_announcements():
            if not log.append_messages([Message(message, received_at, now_micros())]).dead_letters:
                log.remove_dead_letter(number)
