"""One partition of the log: events as they were published, in the order that they came."""

import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from streamgrade.clock import now_micros
from streamgrade.events.codec import Decoder, Entry
from streamgrade.events.contents import check_contents
from streamgrade.events.limits import MAX_EVENT_BYTES
from streamgrade.events.models import (
    EVERY_CASE,
    CasesErased,
    Event,
    is_resend,
)
from streamgrade.events.problems import BadEventError, quote
from streamgrade.events.times import DAY
from streamgrade.store.inserting import insert_rows
from streamgrade.store.log_reading import BATCH_EVENTS, LogReader, as_stored
from streamgrade.store.log_records import (
    Appended,
    Bookmark,
    DeadLetter,
    Message,
    Stored,
)

_ENTRY_CASE = itemgetter(0)
_as_entry: Callable[[Any], Entry] = partial(tuple.__new__, Entry)
_INSERT_EVENT = (
    "INSERT OR IGNORE INTO events (case_id, identity, received_at, checksum, message) VALUES {}"
)


class _Fresh(NamedTuple):
    changes: tuple[int, int]
    stored: list[Stored]
    events: list[Event]

    def is_next(self, after: int, up_to: int, max_events: int) -> bool:
        fits = len(self.stored) <= min(up_to - after, max_events)
        return fits and self.stored[0].position == after + 1


class Log(LogReader):
    """Any number of processes may append and read at once."""

    max_event_bytes = MAX_EVENT_BYTES

    def __init__(
        self, path: Path, decoder: Decoder, before_erasure: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__(path, decoder)
        self._before_erasure = before_erasure
        # What `append_messages` last wrote, since a consumer grades the same events next.
        self._fresh: _Fresh | None = None

    def append(self, entries: Sequence[Entry]) -> Appended:
        """Append events; return once they are on disk. One that the log has counts once."""
        with self._writing():
            return self._insert(entries, [now_micros()] * len(entries))

    def append_messages(
        self,
        messages: Sequence[Message],
        bookmark: Bookmark | None = None,
        strays_among: Callable[[Collection[str]], Mapping[str, str]] = lambda case_ids: {},
    ) -> Appended:
        """Append messages together with their bookmark. One that is unfit becomes a dead letter.

        `strays_among` gives the cases that do not belong in this partition, each with the reason.
        """
        entries, times, letters, fit = [], [], [], []
        self._fresh = None
        events = self._decoder.decode_each([message.value for message in messages])
        strays = strays_among([e.case_id for e in events if not isinstance(e, str)])
        for (value, received_at, trusted_now), event in zip(messages, events, strict=True):
            case_id = None
            try:
                if isinstance(event, str):
                    raise BadEventError(event)
                case_id = event.case_id
                check_contents(event, trusted_now)
                if case_id in strays:
                    raise BadEventError(strays[case_id])
            except BadEventError as error:
                letters.append(DeadLetter(received_at, case_id, str(error), value))
                continue
            fit.append(event)
            entries.append(_as_entry((case_id, event.identity(), value)))
            # Replays rely on this to skip old trials unread.
            times.append(max(received_at, event.at - DAY))
        with self._writing():
            filed = self._file(letters)
            appended = self._insert(entries, times)
            if bookmark:
                self._db.execute("REPLACE INTO bookmark VALUES (1, ?, ?, ?, ?)", bookmark)
            end, changes = self.end(), self._changes()
        if entries and appended.new == len(entries):
            case_ids, _, values = zip(*entries, strict=True)
            positions = range(end + 1 - len(entries), end + 1)
            rows = zip(positions, case_ids, times, map(zlib.crc32, values), values, strict=True)
            self._fresh = _Fresh(changes, list(map(as_stored, rows)), fit)
        appended.add(Appended(dead_letters=filed, erased=len(letters) - filed))
        return appended

    def release_memory(self) -> None:
        self._fresh = None
        self._db.execute("PRAGMA shrink_memory")

    def _changes(self) -> tuple[int, int]:
        """Return a pair that changes with any write to the file, by this connection or another."""
        return self._db.total_changes, self._query("PRAGMA data_version")[0][0]

    def _insert(self, entries: Sequence[Entry], times: Sequence[int]) -> Appended:
        """Nothing of an erased case gets in, so its erasure stays later than all that is deleted.

        That is why no position is ever used twice.
        """
        erasures = self._note_erasures(entries) if EVERY_CASE in map(_ENTRY_CASE, entries) else []
        if not erasures and not self.erasing().noted:
            return self._insert_all(entries, times)
        # Set first, since a log without it is taken to have erased nothing.
        self._db.execute("UPDATE erasing SET noted = 1 WHERE noted = 0")
        erased = self.erased_among(set(map(_ENTRY_CASE, entries)))
        kept = [n for n, entry in enumerate(entries) if entry.case_id not in erased]
        appended = self._insert_all([entries[n] for n in kept], [times[n] for n in kept])
        appended.erased = len(entries) - len(kept)
        for stored in filter(None, (self.find(EVERY_CASE, identity) for identity in erasures)):
            self._db.execute("UPDATE erasing SET noted = max(noted, ?)", (stored.position,))
        return appended

    def _note_erasures(self, entries: Sequence[Entry]) -> list[int]:
        """Take in the hashes of the new erasures among these, and return their identities."""
        identities = []
        for case_id, identity, message in entries:
            if case_id == EVERY_CASE and not self.find(case_id, identity):
                event = self._decoder.decode(message)
                if type(event) is CasesErased and identity not in identities:
                    self._before_erasure()
                    insert = "INSERT OR IGNORE INTO erased VALUES (?)"
                    self._db.executemany(insert, zip(event.digests))
                    identities.append(identity)
        return identities

    def _insert_all(self, entries: Sequence[Entry], times: Sequence[int]) -> Appended:
        rows = [
            (case_id, identity, at, zlib.crc32(message), message)
            for (case_id, identity, message), at in zip(entries, times, strict=True)
        ]
        new = insert_rows(self._db, _INSERT_EVENT, 5, rows)
        if new == len(entries):
            return Appended(new)
        letters = [
            DeadLetter(at, entry.case_id, reason, entry.message)
            for entry, at in zip(entries, times, strict=True)
            if (reason := self._conflict(entry))
        ]
        self._file(letters)
        return Appended(new, len(entries) - new - len(letters), len(letters))

    def _conflict(self, entry: Entry) -> str | None:
        first = self.find(entry.case_id, entry.identity)
        if first is None or first.message == entry.message:
            return None
        event = self._decoder.decode(entry.message)
        try:
            if is_resend(self.decode(first), event):
                return None
        except BadEventError as error:
            return f"the log has an event with id {quote(event.id)} that can't be read: {error}"
        return f"id {quote(event.id)} was sent before with other content; the first stands"

    def read(self, after: int, up_to: int, max_events: int = BATCH_EVENTS) -> list[Stored]:
        fresh, self._fresh = self._fresh, None
        if fresh and fresh.is_next(after, up_to, max_events) and fresh.changes == self._changes():
            self._decoded_ahead = dict(enumerate(fresh.events, after + 1))
            return fresh.stored
        return super().read(after, up_to, max_events)

    def recoverable(self, letter: DeadLetter) -> Entry | None:
        """Return the letter's event, if it is fit to be sent again."""
        try:
            event = self._decoder.decode(letter.message)
            check_contents(event, now_micros())
        except BadEventError:
            return None
        entry = Entry(event.case_id, event.identity(), letter.message)
        return None if self._conflict(entry) else entry
