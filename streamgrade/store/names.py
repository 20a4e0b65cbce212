"""Numbers for the tuples of names that many trials share, so that a trial's row stays small."""

import json
import sqlite3
from collections.abc import Iterable

TABLES = "CREATE TABLE names (number INTEGER PRIMARY KEY, names TEXT NOT NULL)"


class Names:
    def __init__(self) -> None:
        self.by_number: list[tuple[str, ...]] = []
        self._numbers: dict[tuple[str, ...], int] = {}

    def number(self, names: tuple[str, ...]) -> int:
        try:
            return self._numbers[names]
        except KeyError:
            self._numbers[names] = len(self.by_number)
            self.by_number.append(names)
            return self._numbers[names]


class StoredNames(Names):
    def __init__(self, db: sqlite3.Connection) -> None:
        super().__init__()
        self._db = db
        self._stored = 0
        self._data_version: int | None = None

    def refresh(self) -> None:
        (changed,) = self._db.execute("PRAGMA data_version").fetchone()
        if changed != self._data_version:
            # Another connection has written, and it may have blanked names.
            self._data_version, self._stored = changed, 0
            self.by_number, self._numbers = [], {}
        query = "SELECT names FROM names WHERE number >= ? ORDER BY number"
        for (text,) in self._db.execute(query, (self._stored,)).fetchall():
            try:
                self.number(tuple(json.loads(text)))
            except (ValueError, TypeError):
                raise sqlite3.DatabaseError("malformed database row") from None
        self._stored = len(self.by_number)

    def blank(self, numbers: Iterable[int]) -> None:
        """Replace names that no row uses, each by a pair, which no column of a row stands for."""
        self._db.executemany(
            "UPDATE names SET names = ? WHERE number = ?",
            [(json.dumps(["", str(number)]), number) for number in numbers],
        )
        self._data_version = None

    def flush(self) -> None:
        new = enumerate(map(json.dumps, self.by_number[self._stored :]), self._stored)
        self._db.executemany("INSERT INTO names VALUES (?, ?)", new)
        self._stored = len(self.by_number)
