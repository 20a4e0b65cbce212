"""Deleting from a log's file. A case must leave the views before it leaves the log."""

import json
from collections.abc import Collection, Iterator

from streamgrade.events.codec import own_schema
from streamgrade.events.erasing import NO_CASE, ErasedAmong, cases_named_in
from streamgrade.events.models import EVERY_CASE, CasesErased, RetentionSet
from streamgrade.store.incidents import Incident
from streamgrade.store.log_file import HEADER, LogFile

_AMONG = "IN (SELECT value FROM json_each(?))"
_SLICE_CASES = 10_000
_SLICE_EVENTS = 50_000


class LogEraser(LogFile):
    def case_ids(self) -> Iterator[list[str]]:
        """Yield every case's id, a slice at a time."""
        query = "SELECT DISTINCT case_id FROM events WHERE case_id > ? ORDER BY case_id LIMIT ?"
        last = EVERY_CASE
        while rows := self._query(query, last, _SLICE_CASES):
            yield [case_id for (case_id,) in rows]
            (last,) = rows[-1]

    def cases_received_before(self, time: int, up_to: int) -> Iterator[set[str]]:
        query = (
            "SELECT case_id FROM events WHERE position > ? AND position <= ? AND received_at < ?"
        )
        for after in range(0, up_to, _SLICE_EVENTS):
            rows = self._query(query, after, after + _SLICE_EVENTS, time)
            yield {case_id for (case_id,) in rows} - {EVERY_CASE}

    def cases_at(self, positions: list[int]) -> set[str]:
        query = f"SELECT case_id FROM events WHERE position {_AMONG}"
        return {case_id for (case_id,) in self._query(query, json.dumps(positions))}

    def positions_of(self, case_ids: Collection[str]) -> list[int]:
        query = f"SELECT position FROM events WHERE case_id {_AMONG}"
        return [position for (position,) in self._query(query, json.dumps(list(case_ids)))]

    def has_digests(self, digests: list[str]) -> bool:
        query = "SELECT 1 FROM json_each(?) WHERE value NOT IN erased"
        return not self._query(query, json.dumps(digests))

    def announcements(self) -> list[int]:
        """Return the identities of the events that go to every partition."""
        query = "SELECT identity FROM events WHERE case_id = ?"
        return [identity for (identity,) in self._query(query, EVERY_CASE)]

    def unread_announcements(self) -> list[tuple[int, int, bytes]]:
        """Return the dead letters that a release without erasure made of such events."""
        query = f"SELECT number, received_at, message FROM dead_letters WHERE {HEADER} IN (?, ?)"
        return self._query(query, *(own_schema(m).header for m in (CasesErased, RetentionSet)))

    def remove_events(self, positions: Collection[int]) -> None:
        # The last one stays, or SQLite would give its position to the next. It is the erasure or
        # a later event, unless a writer of an earlier release has got past the erasure.
        self._delete(positions, "AND position < (SELECT max(position) FROM events)")

    def remove_from_copy(self, erased_among: ErasedAmong) -> None:
        """Remove erased cases at once, from a log that no view follows."""
        for case_ids in self.case_ids():
            self._delete(self.positions_of(erased_among(case_ids)))

    def _delete(self, positions: Collection[int], condition: str = "") -> None:
        chosen = f"FROM events WHERE position {_AMONG} {condition}"
        with self._writing():
            for verb in ("INSERT OR IGNORE INTO holes SELECT position", "DELETE"):
                self._db.execute(f"{verb} {chosen}", (json.dumps(list(positions)),))

    def remove_erased_letters(self) -> Iterator[None]:
        for count, (number, letter) in enumerate(self.dead_letters(), 1):
            if self._is_erased(letter):
                self.remove_dead_letter(number)
            if count % 200 == 0:
                yield

    def remove_letters_before(self, time: int) -> int:
        return self._remove_letters("received_at < ?", time)

    def remove_nameless_letters_before(self, time: int) -> int:
        query = "SELECT number, message FROM dead_letters WHERE case_id IS NULL AND received_at < ?"
        old = self._db.execute(query, (time,))
        numbers = [number for number, message in old if NO_CASE in cases_named_in(message)]
        return self._remove_letters(f"number {_AMONG}", json.dumps(numbers))

    def _remove_letters(self, condition: str, value: object) -> int:
        with self._writing():
            removed = self._db.execute(f"DELETE FROM dead_letters WHERE {condition}", (value,))
            if removed.rowcount:
                self._db.execute("UPDATE erasing SET is_scrubbed = 0")
        return removed.rowcount

    def finish_removal(self, through: int) -> None:
        """Take the erased cases out of the handovers too, and note how far removal has come."""
        with self._writing():
            for number, text in self._query("SELECT number, incidents FROM handovers"):
                kept = self.not_erased([Incident(**incident) for incident in json.loads(text)])
                self._db.execute(
                    "UPDATE handovers SET incidents = ? WHERE number = ?",
                    (json.dumps([incident._asdict() for incident in kept]), number),
                )
            self._db.execute(
                "UPDATE erasing SET removed = max(removed, ?), is_scrubbed = 0", (through,)
            )

    def note_scrubbed(self, through: int) -> None:
        with self._writing():
            self._db.execute("UPDATE erasing SET is_scrubbed = 1 WHERE removed = ?", (through,))
