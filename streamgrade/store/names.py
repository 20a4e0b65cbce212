"""Numbers for the tuples of names that many trials share, so that a trial's row stays small."""

import json
import sqlite3

TABLES = "CREATE TABLE names (number INTEGER PRIMARY KEY, names TEXT NOT NULL)"


class Names:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.by_number: list[tuple[str, ...]] = []
        self._numbers: dict[tuple[str, ...], int] = {}

    def refresh(self) -> None:
        query = "SELECT names FROM names WHERE number >= ? ORDER BY number"
        for (text,) in self._db.execute(query, (len(self.by_number),)).fetchall():
            self._remember(tuple(json.loads(text)))

    def number(self, names: tuple[str, ...]) -> int:
        try:
            return self._numbers[names]
        except KeyError:
            number = self._remember(names)
            self._db.execute("INSERT INTO names VALUES (?, ?)", (number, json.dumps(names)))
            return number

    def _remember(self, names: tuple[str, ...]) -> int:
        number = self._numbers[names] = len(self.by_number)
        self.by_number.append(names)
        return number
