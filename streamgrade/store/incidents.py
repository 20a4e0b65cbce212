"""A view's incidents: trials that someone should be paged for."""

import sqlite3
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

# `historic` is what a new grader version found in the past. It is listed, and pages nobody.
State = Literal["open", "acknowledged", "historic"]

TABLES = """
CREATE TABLE incidents (
    position INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    case_id TEXT NOT NULL,
    run TEXT NOT NULL,
    mode TEXT NOT NULL,
    category TEXT NOT NULL,
    known_at INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT 'open',
    PRIMARY KEY (position, outcome)
) WITHOUT ROWID;
CREATE INDEX open_incidents ON incidents (run, mode, category, outcome, known_at)
    WHERE state = 'open'
"""


class Incident(NamedTuple):
    # The trial's position in the log.
    position: int
    outcome: str
    case_id: str
    run: str
    mode: str
    category: str
    known_at: int


class OpenCount(NamedTuple):
    run: str
    mode: str
    category: str
    outcome: str
    incidents: int
    newest_known_at: int


_COLUMNS = ", ".join(Incident._fields)


def _having(values: Mapping[str, str]) -> str:
    """The plus keeps SQLite from the index, which would cost a lookup for each open incident."""
    assert values.keys() <= set(Incident._fields)
    return " AND ".join(["+state = ?", *(f"{column} = ?" for column in values)])


class Incidents:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def open(self, incident: Incident) -> None:
        self._db.execute(
            f"INSERT OR REPLACE INTO incidents ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)", incident
        )

    def close(self, position: int, outcome: str) -> None:
        """Forget an incident and its acknowledgement, so that a relapse pages again."""
        self._db.execute(
            "DELETE FROM incidents WHERE position = ? AND outcome = ?", (position, outcome)
        )

    def acknowledge(self, position: int, outcome: str) -> None:
        self._db.execute(
            "UPDATE incidents SET state = 'acknowledged' WHERE position = ? AND outcome = ?",
            (position, outcome),
        )

    def recategorise(self, position: int, category: str) -> None:
        self._db.execute(
            "UPDATE incidents SET category = ? WHERE position = ?", (category, position)
        )

    def take_over(self, carried: Iterable[Incident]) -> None:
        """Leave open exactly what the previous grader version had open."""
        self._db.execute("UPDATE incidents SET state = 'historic' WHERE state = 'open'")
        for incident in carried:
            self.open(incident)

    def in_state(self, state: State) -> list[Incident]:
        query = f"SELECT {_COLUMNS} FROM incidents WHERE state = ? ORDER BY known_at, position"
        return [Incident(*row) for row in self._db.execute(query, (state,))]

    def newest(
        self, state: State, having: Mapping[str, str], before: tuple[int, int, str], limit: int
    ) -> list[Incident]:
        """Return those with these values, in descending order of (known_at, position, outcome)."""
        query = (
            f"SELECT {_COLUMNS} FROM incidents WHERE +known_at >= ? AND {_having(having)} "
            "AND (known_at, position, outcome) < (?, ?, ?) ORDER BY {} LIMIT ?"
        )

        def select(since: int, order: str) -> list[Incident]:
            values = (since, state, *having.values(), *before, limit)
            return [Incident(*row) for row in self._db.execute(query.format(order), values)]

        # The last trials' incidents are nearly the newest, and no older one needs to be sorted.
        since = min((incident.known_at for incident in select(0, "position DESC")), default=None)
        if since is None:
            return []
        return select(since, "known_at DESC, position DESC, outcome DESC")

    def count(self, state: State, having: Mapping[str, str]) -> tuple[int, int]:
        """Return how many have these values, and when the newest became known."""
        query = (
            f"SELECT count(*), coalesce(max(known_at), 0) FROM incidents WHERE {_having(having)}"
        )
        count, newest = self._db.execute(query, (state, *having.values())).fetchone()
        return count, newest

    def states_of(self, position: int) -> dict[str, State]:
        query = "SELECT outcome, state FROM incidents WHERE position = ?"
        return dict(self._db.execute(query, (position,)).fetchall())

    def open_counts(self) -> list[OpenCount]:
        rows = self._db.execute(
            "SELECT run, mode, category, outcome, count(*), max(known_at) FROM incidents "
            "WHERE state = 'open' GROUP BY run, mode, category, outcome"
        )
        return [OpenCount(*row) for row in rows]
