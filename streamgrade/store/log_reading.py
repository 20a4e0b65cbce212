"""Reading and decoding the events of one partition of the log."""

import heapq
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import groupby, repeat
from operator import itemgetter
from pathlib import Path
from typing import Any, cast

from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.events.codec import HEADER_BYTES, Decoder, own_schema
from streamgrade.events.models import (
    Event,
    EventT,
    TrialRecorded,
)
from streamgrade.events.problems import BadEventError
from streamgrade.events.times import DAY
from streamgrade.store.log_file import HEADER, IS_RARE, LogFile
from streamgrade.store.log_records import (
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
_CASE_ID, _MESSAGE = itemgetter(1), itemgetter(4)
_HISTORIES_BYTES = 1024 * 1024
# As Stored._make, without its Python frame.
as_stored: Callable[[Any], Stored] = partial(tuple.__new__, Stored)


class DamagedEventError(StreamgradeError):
    """An event that was once read can no longer be."""


class StoredDamageError(BadEventError):
    def __init__(self) -> None:
        super().__init__("the stored event is damaged; run `streamgrade verify`")


def require_intact(stored: Stored) -> bytes:
    if type(stored.message) is not bytes or zlib.crc32(stored.message) != stored.checksum:
        raise StoredDamageError
    return stored.message


class LogReader(LogFile):
    def __init__(self, path: Path, decoder: Decoder) -> None:
        super().__init__(path)
        self._decoder = decoder
        # By position, the events of the fresh batch or the histories that were just handed out.
        self._decoded_ahead: dict[int, Event | None] = {}

    def end(self) -> int:
        """Return the position of the last event, or 0."""
        return int(self._query("SELECT coalesce(max(position), 0) FROM events")[0][0])

    def read(self, after: int, up_to: int, max_events: int = BATCH_EVENTS) -> list[Stored]:
        """Return the next batch, bounded in number and in bytes."""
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
                batch += map(as_stored, some)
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
                    cases.append(history := sorted(map(as_stored, of_case)))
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

    def _stored(self, condition: str, *values: object) -> list[Stored]:
        return [Stored(*row) for row in self._query(f"{_SELECT_STORED} WHERE {condition}", *values)]
