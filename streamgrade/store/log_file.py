"""A partition's SQLite file, and what it keeps beside the events."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any

from streamgrade.errors import StreamgradeError
from streamgrade.events.erasing import case_digest, cases_named_in
from streamgrade.store import database
from streamgrade.store.incidents import Incident
from streamgrade.store.locks import turn_to_write
from streamgrade.store.log_records import (
    Bookmark,
    DeadLetter,
    DeadLetterCount,
    Erasing,
    Handover,
)

# Released: a change goes in _ADDITIONS.
_TABLES = """
CREATE TABLE events (
    position INTEGER PRIMARY KEY,
    case_id TEXT NOT NULL,
    identity INTEGER NOT NULL,
    received_at INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    message BLOB NOT NULL,
    UNIQUE (case_id, identity)
);
CREATE TABLE dead_letters (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    digest BLOB NOT NULL UNIQUE,
    received_at INTEGER NOT NULL,
    case_id TEXT,
    reason TEXT NOT NULL,
    message BLOB NOT NULL
);
CREATE TABLE handovers (
    number INTEGER PRIMARY KEY,
    version TEXT NOT NULL,
    position INTEGER NOT NULL,
    incidents TEXT NOT NULL
);
CREATE TABLE bookmark (
    only_row INTEGER PRIMARY KEY CHECK (only_row = 1),
    topic_id TEXT NOT NULL,
    next_offset INTEGER NOT NULL,
    end_offset INTEGER NOT NULL,
    synced_at INTEGER NOT NULL
)
"""
_EVENTS_TABLE = _TABLES.partition(";")[0].strip()
HEADER = "substr(message, 1, 10)"
# Anything but a case, a trial or a label in its first schema. SQLite uses the index only for a
# query that repeats these very words.
IS_RARE = (
    f"{HEADER} NOT IN (x'c301bd1faa2abd54e8ea', x'c30148ed90a555bbc6ef', x'c3011c766d35c9551264')"
)
# In the order that they were released. A file's user_version says how many it has.
_ADDITIONS = (
    f"CREATE INDEX rare_events ON events ({HEADER}) WHERE {IS_RARE}",
    "CREATE TABLE erased (digest TEXT PRIMARY KEY) WITHOUT ROWID",
    "CREATE TABLE erasing AS SELECT 0 AS noted, 0 AS removed, 1 AS is_scrubbed",
    # The positions of erased events. Any other that is empty has been lost.
    "CREATE TABLE holes (position INTEGER PRIMARY KEY)",
    "WITH RECURSIVE every (position) AS (SELECT 1 UNION ALL SELECT position + 1 FROM every "
    "WHERE position < (SELECT noted FROM erasing)) INSERT INTO holes SELECT position FROM every "
    "WHERE position < (SELECT noted FROM erasing) "
    "AND position NOT IN (SELECT position FROM events)",
)


class DamagedLogError(StreamgradeError):
    """The file itself can't be read."""

    def __init__(self, path: Path, sign: str) -> None:
        # Both, so that it can be pickled on its way back from a worker.
        super().__init__(path, sign)
        self.sign = sign

    def __str__(self) -> str:
        return f"The log {self.args[0]} is damaged ({self.sign}). Run `streamgrade verify`."


class LogFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock_path = path.with_suffix(".lock")
        if not path.exists():
            with turn_to_write(self._lock_path):
                if not path.exists():
                    database.create(path, _TABLES)
        with self._naming_damage():
            self._db = database.connect(path, "FULL")
        self._inode = path.stat().st_ino
        try:
            # With a changed byte there, its columns could be read as other ones.
            if not self._query("SELECT 1 FROM sqlite_schema WHERE sql = ?", _EVENTS_TABLE):
                raise self.damaged("the definition of its events has changed")
            self._add_what_is_missing()
        except BaseException:
            self.close()
            raise

    def _add_what_is_missing(self) -> None:
        if self._missing_additions():
            with self._writing():
                for statement in self._missing_additions():
                    self._db.execute(statement)
                    self._db.execute(f"PRAGMA user_version = {_ADDITIONS.index(statement) + 1}")

    def _missing_additions(self) -> Sequence[str]:
        return _ADDITIONS[self._query("PRAGMA user_version")[0][0] :]

    def close(self) -> None:
        self._db.close()

    def has_released_tables(self) -> bool:
        """A changed byte can leave a table's definition valid, and meaning something else."""
        query = "SELECT sql FROM sqlite_schema"
        with closing(sqlite3.connect(":memory:")) as new:
            new.executescript(";".join((_TABLES, *_ADDITIONS)))
            return set(new.execute(query)) <= set(self._query(query))

    def require_in_place(self) -> None:
        """A deleted file still takes writes, which nobody would ever read."""
        if database.was_deleted(self.path, self._inode):
            raise self.damaged("it was deleted or replaced while in use")

    def lost(self, after: int, up_to: int) -> list[tuple[int, int]]:
        """Return the first and last position of each stretch that is empty, and was not erased."""
        within = "WHERE position > ?1 AND position <= ?2"
        query = (
            "SELECT previous + 1, position - 1 FROM ("
            "SELECT position, lag(position, 1, ?1) OVER (ORDER BY position) AS previous FROM ("
            f"SELECT position FROM events {within} UNION SELECT position FROM holes {within} "
            "UNION SELECT ?2 + 1)) WHERE position > previous + 1"
        )
        return self._query(query, after, up_to)

    def count_holes(self, after: int, up_to: int) -> int:
        query = "SELECT count(*) FROM holes WHERE position > ? AND position <= ?"
        return int(self._query(query, after, up_to)[0][0])

    def all_lost(self) -> list[tuple[int, int]]:
        """As `lost` for the whole log. If it has lost nothing, only its index of cases is read."""
        end, known = self._query(
            "SELECT (SELECT coalesce(max(position), 0) FROM events), "
            "(SELECT count(*) FROM events) + (SELECT count(*) FROM holes)"
        )[0]
        lost = [] if known == end else self.lost(0, end)
        if known + sum(last - first + 1 for first, last in lost) != end:
            raise self.damaged("its index and its events differ")
        return lost

    def bookmark(self) -> Bookmark | None:
        rows = self._query(f"SELECT {', '.join(Bookmark._fields)} FROM bookmark")
        return Bookmark(*rows[0]) if rows else None

    def erasing(self) -> Erasing:
        for row in self._query("SELECT noted + 0, removed + 0, is_scrubbed FROM erasing"):
            if None not in row:
                return Erasing(*row)
        raise self.damaged("its note of erasures can't be read")

    def erased_among(self, case_ids: Collection[str]) -> set[str]:
        if not self.erasing().noted:
            return set()
        by_digest = {case_digest(case_id): case_id for case_id in case_ids if case_id}
        query = "SELECT digest FROM json_each(?) CROSS JOIN erased ON digest = value"
        return {by_digest[digest] for (digest,) in self._query(query, json.dumps([*by_digest]))}

    def not_erased(self, incidents: list[Incident]) -> list[Incident]:
        erased = self.erased_among({incident.case_id for incident in incidents})
        return [incident for incident in incidents if incident.case_id not in erased]

    def _is_erased(self, letter: DeadLetter) -> bool:
        named = cases_named_in(letter.message) if letter.case_id is None else [letter.case_id]
        return bool(self.erased_among(named))

    def _file(self, letters: Sequence[DeadLetter]) -> int:
        """Keep messages that the log can't take, each once. Return how many were not erased."""
        if letters and self.erasing().noted:
            letters = [letter for letter in letters if not self._is_erased(letter)]
        self._db.executemany(
            "INSERT OR IGNORE INTO dead_letters "
            "(digest, received_at, case_id, reason, message) VALUES (?, ?, ?, ?, ?)",
            [(letter.digest, *letter) for letter in letters],
        )
        return len(letters)

    def dead_letters(self) -> Iterator[tuple[int, DeadLetter]]:
        """Yield each dead letter with its number, one at a time since each may be large."""
        number = 0
        while rows := self._query(
            "SELECT number, received_at, case_id, reason, message FROM dead_letters "
            "WHERE number > ? ORDER BY number LIMIT 1",
            number,
        ):
            number, *letter = rows[0]
            yield number, DeadLetter(*letter)

    def has_dead_letter(self, letter: DeadLetter) -> bool:
        return bool(self._query("SELECT 1 FROM dead_letters WHERE digest = ?", letter.digest))

    def dead_letter_count(self) -> DeadLetterCount:
        query = "SELECT count(*), coalesce(max(received_at), 0) FROM dead_letters"
        return DeadLetterCount(*self._query(query)[0])

    def add_dead_letter(self, *letters: DeadLetter) -> int:
        """Return how many are kept: those of erased cases are dropped."""
        with self._writing():
            return self._file(letters)

    def remove_dead_letter(self, number: int) -> None:
        with self._writing():
            self._db.execute("DELETE FROM dead_letters WHERE number = ?", (number,))

    def remove_dead_letters(self, digests: Iterable[bytes]) -> None:
        rows = [(digest,) for digest in digests]
        with self._writing():
            self._db.executemany("DELETE FROM dead_letters WHERE digest = ?", rows)

    def last_handover(self) -> Handover | None:
        for number, version, position, incidents in self._query(
            "SELECT number, version, position, incidents FROM handovers "
            "ORDER BY number DESC LIMIT 1"
        ):
            try:
                carried = [Incident(**incident) for incident in json.loads(incidents)]
                return Handover(number, version, int(position), carried)
            except (ValueError, TypeError):
                raise self.damaged("its note of the last switch can't be read") from None
        return None

    def add_handover(self, version: str, position: int, incidents: list[Incident]) -> Handover:
        with self._writing():
            incidents = self.not_erased(incidents)
            added = self._db.execute(
                "INSERT INTO handovers (version, position, incidents) VALUES (?, ?, ?)",
                (version, position, json.dumps([incident._asdict() for incident in incidents])),
            )
        return Handover(added.lastrowid or 0, version, position, incidents)

    def _query(self, query: str, *values: object) -> list[Any]:
        try:
            return self._db.execute(query, values).fetchall()
        except sqlite3.DatabaseError:
            with self._naming_damage():
                raise

    @contextmanager
    def _writing(self) -> Iterator[None]:
        # Older SQLite can corrupt a WAL when two connections write and checkpoint at once.
        with self.turn(), self._naming_damage(), database.transaction(self._db):
            yield
        self.require_in_place()

    def turn(self) -> AbstractContextManager[None]:
        """Keep every other writer out."""
        return turn_to_write(self._lock_path)

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        """Keep the log's damage apart from a view's, which is mended by rebuilding."""
        try:
            yield
        except sqlite3.DatabaseError as error:
            if database.is_damage(error):
                raise self.damaged(database.sign_of(error)) from None
            raise

    def damaged(self, sign: str) -> DamagedLogError:
        return DamagedLogError(self.path, sign)
