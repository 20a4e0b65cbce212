"""What `verify` can find."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple

from streamgrade.progress import progress_bar
from streamgrade.store import database

Kind = Literal[
    "log-missing",
    "log-corrupt",
    "events-damaged",
    "events-lost",
    "view-missing",
    "view-corrupt",
    "view-differs",
    "unchecked",
]
# Damaged bytes can give a value of any type or size, wherever it is used.
MISREAD = (ValueError, TypeError, LookupError, OverflowError, AttributeError)
_STEPS_A_TICK = 200_000


class Finding(NamedTuple):
    kind: Kind
    path: Path
    problem: str

    @property
    def is_of_view(self) -> bool:
        return self.kind.startswith("view")


def sqlite_complaint(path: Path) -> str | None:
    """Return the first thing that SQLite finds wrong with a file's pages and indexes."""
    try:
        with (
            closing(database.connect(path, "NORMAL")) as db,
            progress_bar(f"Checking {path.parent.name}/{path.name}", "steps") as bar,
        ):
            db.set_progress_handler(lambda: bar.update(_STEPS_A_TICK) and 0, _STEPS_A_TICK)
            (verdict,) = db.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        if not database.is_damage(error):
            raise
        verdict = database.sign_of(error)
    return None if verdict == "ok" else str(verdict).splitlines()[-1]
