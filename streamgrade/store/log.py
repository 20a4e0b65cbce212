"""One partition of the log: events as they were published, in the order that they came."""

import heapq
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import groupby, repeat
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, cast

from streamgrade.clock import now_micros
from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.events.codec import HEADER_BYTES, Decoder, Entry, own_schema
from streamgrade.events.contents import check_contents
from streamgrade.events.limits import MAX_EVENT_BYTES
from streamgrade.events.models import (
    EVERY_CASE,
    CasesErased,
    Event,
    EventT,
    TrialRecorded,
    is_resend,
)
from streamgrade.events.problems import BadEventError, quote
from streamgrade.events.times import DAY
from streamgrade.store.inserting import insert_rows
from streamgrade.store.log_file import HEADER, IS_RARE, LogFile
from streamgrade.store.log_records import (
    Appended,
    Bookmark,
    DeadLetter,
    Message,
    Stored,
)

BATCH_EVENTS = 5000
BACKLOG_READ_EVENTS = 20_000
# Few enough for the decoded events to stay in the processor's cache.
BLOCK_EVENTS = 2000
BATCH_BYTES = 16 * 1024 * 1024

# One flipped bit makes a blob of a text.
_STORED = ", ".join(Stored._fields).replace("case_id", "CAST(case_id AS TEXT)")
_SELECT_STORED = f"SELECT {_STORED} FROM events"
_ROWS_AT_ONCE = 8
_POSITION = itemgetter(0)
_CASE_ID, _MESSAGE, _ENTRY_CASE = itemgetter(1), itemgetter(4), itemgetter(0)
_HISTORIES_BYTES = 1024 * 1024
# As Stored._make, without its Python frame.
_as_stored: Callable[[Any], Stored] = partial(tuple.__new__, Stored)
_as_entry: Callable[[Any], Entry] = partial(tuple.__new__, Entry)
_INSERT_EVENT = (
    "INSERT OR IGNORE INTO events (case_id, identity, received_at, checksum, message) VALUES {}"
)


class DamagedEventError(StreamgradeError):
    """An event that was once read can no longer be."""


class StoredDamageError(BadEventError):
    def __init__(self) -> None:
        super().__init__("the stored event is damaged; run `streamgrade verify`")


def require_intact(stored: Stored) -> bytes:
    if type(stored.message) is not bytes or zlib.crc32(stored.message) != stored.checksum:
        raise StoredDamageError
    return stored.message


class _Fresh(NamedTuple):
    changes: tuple[int, int]
    stored: list[Stored]
    events: list[Event]

    def is_next(self, after: int, up_to: int, max_events: int) -> bool:
        fits = len(self.stored) <= min(up_to - after, max_events)
        return fits and self.stored[0].position == after + 1


class Log(LogFile):
    """Any number of processes may append and read at once."""

    max_event_bytes = MAX_EVENT_BYTES

    def __init__(
        self, path: Path, decoder: Decoder, before_erasure: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__(path)
        self._decoder = decoder
        self._before_erasure = before_erasure
        # What `append_messages` last wrote, since a consumer grades the same events next.
        self._fresh: _Fresh | None = None
        # By position, the events of the fresh batch or the histories that were just handed out.
        self._decoded_ahead: dict[int, Event | None] = {}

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
            self._fresh = _Fresh(changes, list(map(_as_stored, rows)), fit)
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

    def end(self) -> int:
        """Return the position of the last event, or 0."""
        return int(self._query("SELECT coalesce(max(position), 0) FROM events")[0][0])

    def read(self, after: int, up_to: int, max_events: int = BATCH_EVENTS) -> list[Stored]:
        """Return the next batch, bounded in number and in bytes."""
        fresh, self._fresh = self._fresh, None
        if fresh and fresh.is_next(after, up_to, max_events) and fresh.changes == self._changes():
            self._decoded_ahead = dict(enumerate(fresh.events, after + 1))
            return fresh.stored
        query = f"{_SELECT_STORED} WHERE position > ? AND position <= ? ORDER BY position LIMIT ?"
        return self._bounded(query, after, up_to, max_events)

    def read_at(self, positions: Sequence[int]) -> list[Stored]:
        """Return the first batch of those that the log has, in the order given."""
        query = f"SELECT {_STORED} FROM json_each(?) CROSS JOIN events ON position = value"
        return self._bounded(query, jsontext.dump(positions))

    def _bounded(self, query: str, *values: object) -> list[Stored]:
        batch: list[Stored] = []
        size = 0
        with self._naming_damage(), closing(self._db.execute(query, values)) as rows:
            while size < BATCH_BYTES and (some := rows.fetchmany(_ROWS_AT_ONCE)):
                batch += map(_as_stored, some)
                size += self._size_of(some)
        return batch

    def _size_of(self, rows: Sequence[Any]) -> int:
        try:
            return sum(map(len, map(_MESSAGE, rows)))
        except TypeError:
            raise self.damaged("a row has no message") from None

    def decode_all(self, batch: Sequence[Stored]) -> list[Event | None]:
        """Return each event, or None where `decode` would say why not."""
        if batch and batch[0].position in self._decoded_ahead:
            ahead = list(map(self._decoded_ahead.pop, map(_POSITION, batch), repeat(None)))
            if all(ahead):
                return ahead
        intact = [b"" if zlib.crc32(s.message) != s.checksum else s.message for s in batch]
        events = self._decoder.decode_together(intact, was_checked=True)
        for place in [
            place
            for place, event in enumerate(events)
            if event is None or event.case_id != batch[place].case_id
        ]:
            events[place] = None
            with suppress(BadEventError):
                events[place] = self.decode(batch[place])
        return events

    def identities(self, after: int, up_to: int) -> dict[int, int]:
        query = "SELECT position, identity FROM events WHERE position > ? AND position <= ?"
        return dict(self._query(query, after, up_to))

    def at(self, position: int) -> Stored | None:
        return next(iter(self._stored("position = ?", position)), None)

    def find(self, case_id: str, identity: int) -> Stored | None:
        return next(iter(self._stored("case_id = ? AND identity = ?", case_id, identity)), None)

    def history(self, case_id: str) -> list[Stored]:
        return self._stored("case_id = ? ORDER BY position", case_id)

    def headers_of(self, case_id: str) -> list[tuple[int, bytes]]:
        """Return the position and the schema's header of each of a case's events, in order."""
        query = f"SELECT position, {HEADER} FROM events WHERE case_id = ? ORDER BY position"
        return self._query(query, case_id)

    def case_ids_from(self, prefix: str, limit: int) -> list[str]:
        query = (
            "SELECT DISTINCT case_id FROM events "
            "WHERE case_id >= ?1 AND case_id < ?1 || x'ff' ORDER BY case_id LIMIT ?2"
        )
        return [case_id for (case_id,) in self._query(query, prefix, limit)]

    def case_ids_at(self, positions: Sequence[int]) -> list[str]:
        query = "SELECT case_id FROM json_each(?) CROSS JOIN events ON position = value"
        return [case_id for (case_id,) in self._query(query, str(list(positions)))]

    def all_of(self, model: type[EventT], up_to: int, after: int = 0) -> Iterator[EventT]:
        """Yield the readable events of a rare kind (not cases, trials or labels), with no scan."""
        headers = [h for h in self._rare_headers() if self._decoder.model_of(h) is model]
        for stored in heapq.merge(*(self._with_header(h, after, up_to) for h in headers)):
            with suppress(BadEventError):
                yield cast("EventT", self.decode(stored))

    def model_of(self, stored: Stored) -> type[Event] | None:
        """Return the event's kind, without decoding it."""
        return self._decoder.model_of(stored.message[:HEADER_BYTES])

    def _rare_headers(self) -> Iterator[bytes]:
        """One kind has several if an earlier release or another producer wrote it."""
        query = f"SELECT {HEADER} FROM events WHERE {IS_RARE} AND {HEADER} > ? ORDER BY 1 LIMIT 1"
        header = b""
        while rows := self._query(query, header):
            yield (header := rows[0][0])

    def _with_header(self, header: bytes, after: int, up_to: int) -> Iterator[Stored]:
        condition = (
            f"{IS_RARE} AND {HEADER} = ? AND position > ? AND position <= ? "
            f"ORDER BY position LIMIT {BATCH_EVENTS}"
        )
        while batch := self._stored(condition, header, after, up_to):
            after = batch[-1].position
            yield from batch

    def received_after(self, time: int, first: int, last: int) -> list[int]:
        """Return the positions, from `first` to `last`, of the events that came after a time."""
        query = "SELECT position FROM events WHERE position BETWEEN ? AND ? AND received_at > ?"
        return [position for (position,) in self._query(query, first, last, time)]

    def count(self, up_to: int, after: int = 0) -> int:
        query = "SELECT count(*) FROM events WHERE position > ? AND position <= ?"
        return int(self._query(query, after, up_to)[0][0])

    def case_bounds(self, events: int) -> list[str]:
        """Return the last case id of each stretch of about this many events, in the ids' order."""
        query = "SELECT case_id FROM events WHERE case_id > ? ORDER BY case_id LIMIT 1 OFFSET ?"
        bounds = [""]
        while rows := self._query(query, bounds[-1], events):
            bounds.append(rows[0][0])
        (last,) = self._query("SELECT coalesce(max(case_id), '') FROM events")[0]
        return bounds[1:] if len(bounds) > 1 and bounds[-1] == last else [*bounds[1:], last]

    def histories(
        self, after_case: str, last_case: str, up_to: int, trials_since: int = 0
    ) -> Iterator[list[Stored]]:
        """Yield each case's events in order. Reads are short, so that checkpoints can go on."""
        # No event is dated more than a day after it came, so older trials need no decoding.
        condition = (
            "case_id > ? AND case_id <= ? AND +position <= ? "
            f"AND (received_at >= ? OR {HEADER} != ?) ORDER BY case_id"
        )
        skipped = (trials_since - DAY, own_schema(TrialRecorded).header)
        while True:
            cases, size, values = [], 0, (after_case, last_case, up_to, *skipped)
            with (
                self._naming_damage(),
                closing(self._db.execute(f"{_SELECT_STORED} WHERE {condition}", values)) as rows,
            ):
                for _, of_case in groupby(rows, _CASE_ID):
                    cases.append(history := sorted(map(_as_stored, of_case)))
                    size += self._size_of(history)
                    if size >= _HISTORIES_BYTES:
                        break
            if not cases:
                return
            batch = [stored for history in cases for stored in history]
            self._decoded_ahead = dict(
                zip(map(_POSITION, batch), self.decode_all(batch), strict=True)
            )
            yield from cases
            after_case = cases[-1][0].case_id

    def decode(self, stored: Stored) -> Event:
        if (event := self._decoded_ahead.pop(stored.position, None)) is not None:
            return event
        event = self._decoder.decode(require_intact(stored), was_checked=True)
        # The checksum doesn't cover the column, and a label must not go to another case.
        if event.case_id != stored.case_id:
            raise StoredDamageError
        return event

    def load(self, position: int, model: type[EventT]) -> EventT:
        """Return an event that was readable when a view noted its position."""
        stored = self.at(position)
        try:
            event = self.decode(stored) if stored else None
        except BadEventError as error:
            raise DamagedEventError(f"{self.path}, position {position}: {error}.") from None
        if stored is None and position < self.erasing().noted:
            raise DamagedEventError("A case was erased while it was being read. Try again.")
        if not isinstance(event, model):
            raise DamagedEventError(
                f"{self.path} has lost the event at position {position}. Run `streamgrade verify`."
            )
        return event

    def recoverable(self, letter: DeadLetter) -> Entry | None:
        """Return the letter's event, if it is fit to be sent again."""
        try:
            event = self._decoder.decode(letter.message)
            check_contents(event, now_micros())
        except BadEventError:
            return None
        entry = Entry(event.case_id, event.identity(), letter.message)
        return None if self._conflict(entry) else entry

    def _stored(self, condition: str, *values: object) -> list[Stored]:
        return [Stored(*row) for row in self._query(f"{_SELECT_STORED} WHERE {condition}", *values)]
