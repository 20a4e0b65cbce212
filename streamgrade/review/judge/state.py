"""What the judge remembers between runs: its place in the log, its queue and what it has spent.

Cases are known here by a hash or a position. Only the outbox holds content, until it is sent.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from streamgrade.errors import StreamgradeError
from streamgrade.events.codec import Entry
from streamgrade.events.erasing import ErasedAmong
from streamgrade.store import database
from streamgrade.store.locks import turn_to_write

_TABLES = """
CREATE TABLE cursors (partition INTEGER PRIMARY KEY, plan TEXT NOT NULL, position INTEGER NOT NULL);
CREATE TABLE queue (
    draw INTEGER PRIMARY KEY,
    partition INTEGER NOT NULL,
    position INTEGER NOT NULL,
    outages INTEGER NOT NULL DEFAULT 0,
    due_at INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE spending (day INTEGER PRIMARY KEY, calls INTEGER NOT NULL, usd REAL NOT NULL);
CREATE TABLE results (key TEXT PRIMARY KEY, failure TEXT NOT NULL, passed INTEGER NOT NULL);
CREATE TABLE outbox (case_id TEXT NOT NULL, identity INTEGER NOT NULL, message BLOB NOT NULL)
"""


class Queued(NamedTuple):
    """A case that has changed since it was last judged."""

    draw: int
    partition: int
    # Of one of its events.
    position: int
    outages: int = 0


class Result(NamedTuple):
    failure: str
    passed: bool


class JudgeState:
    def __init__(self, root: Path) -> None:
        self._lock_path = root / "locks" / "judge-state"
        with turn_to_write(self._lock_path):
            if not _path(root).exists():
                database.create(_path(root), _TABLES)
        self._db = database.connect(_path(root), "FULL")

    def close(self) -> None:
        self._db.close()

    def follow(self, plan: str, start_over: bool) -> None:
        """Another plan wants other texts, so it reads the log from the start."""
        with self._writing() as db:
            if start_over or self._one("SELECT 1 FROM cursors WHERE plan != ?", plan):
                db.execute("DELETE FROM cursors")
                db.execute("DELETE FROM queue")

    def cursor(self, partition: int) -> int:
        found = self._one("SELECT position FROM cursors WHERE partition = ?", partition)
        return int(found[0]) if found else 0

    def enqueue(self, cases: Iterable[Queued], partition: int, plan: str, position: int) -> None:
        with self._writing() as db:
            db.executemany("INSERT OR IGNORE INTO queue VALUES (?, ?, ?, ?, 0)", cases)
            db.execute("REPLACE INTO cursors VALUES (?, ?, ?)", (partition, plan, position))

    def due(self, now: int, after_draw: int, limit: int) -> list[Queued]:
        """By their draw, so that a budget which runs out has still bought a random sample."""
        query = f"SELECT {', '.join(Queued._fields)} FROM queue WHERE draw > ? AND due_at <= ?"
        rows = self._db.execute(f"{query} ORDER BY draw LIMIT ?", (after_draw, now, limit))
        return [Queued(*row) for row in rows]

    def queued(self) -> int:
        return int(self._one("SELECT count(*) FROM queue")[0])

    def dequeue(self, cases: Iterable[Queued]) -> None:
        with self._writing() as db:
            db.executemany("DELETE FROM queue WHERE draw = ?", ((case.draw,) for case in cases))

    def postpone(self, case: Queued, until: int) -> None:
        with self._writing() as db:
            query = "UPDATE queue SET outages = outages + 1, due_at = ? WHERE draw = ?"
            db.execute(query, (until, case.draw))

    def spent(self, day: int) -> tuple[int, float]:
        calls, usd = self._one("SELECT calls, usd FROM spending WHERE day = ?", day) or (0, 0.0)
        return calls, usd

    def reserve(self, day: int, usd: float, max_calls: int, max_usd: float) -> bool:
        """Charge a call before it is made, so that no crash makes one free."""
        with self._writing() as db:
            calls, spent = self.spent(day)
            if calls >= max_calls or spent + usd > max_usd:
                return False
            db.execute("REPLACE INTO spending VALUES (?, ?, ?)", (day, calls + 1, spent + usd))
        return True

    def result(self, key: str) -> Result | None:
        found = self._one("SELECT failure, passed FROM results WHERE key = ?", key)
        return Result(found[0], bool(found[1])) if found else None

    def keep(self, key: str, result: Result, entry: Entry, day: int, refund_usd: float) -> None:
        """The result is known from here on, even while its event is on its way through Kafka."""
        with self._writing() as db:
            db.execute("REPLACE INTO results VALUES (?, ?, ?)", (key, *result))
            db.execute("INSERT INTO outbox VALUES (?, ?, ?)", entry)
            db.execute("UPDATE spending SET usd = usd - ? WHERE day = ?", (refund_usd, day))

    def outbox(self) -> list[Entry]:
        return [Entry(*row) for row in self._db.execute("SELECT * FROM outbox ORDER BY rowid")]

    def mark_sent(self, entries: Iterable[Entry]) -> None:
        with self._writing() as db:
            db.executemany(
                "DELETE FROM outbox WHERE identity = ?", ((e.identity,) for e in entries)
            )

    def scrub(self) -> bool:
        """Leave no copy of what was sent; False if a reader is in the way."""
        with turn_to_write(self._lock_path):
            self._db.execute("VACUUM")
            return not self._one("PRAGMA wal_checkpoint(TRUNCATE)")[0]

    def _one(self, query: str, *values: object) -> Any:
        return next(iter(self._db.execute(query, values).fetchall()), None)

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with turn_to_write(self._lock_path), database.transaction(self._db):
            yield self._db


def _path(root: Path) -> Path:
    return root / "judge.db"


def forget(root: Path, erased_among: ErasedAmong, before: int | None) -> None:
    """Drop the unsent scores of erased cases, and what the file still has of sent ones."""
    if not _path(root).exists():
        return
    with closing(JudgeState(root)) as state:
        unsent = state.outbox()
        erased = erased_among({entry.case_id for entry in unsent})
        state.mark_sent(entry for entry in unsent if entry.case_id in erased)
        if not state.scrub():
            raise StreamgradeError(f"{_path(root)} is being read. Try again.")
