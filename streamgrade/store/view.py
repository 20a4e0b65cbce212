"""One grader version's grades and counts for one partition. Deleting a view loses nothing."""

import sqlite3
import zlib
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from streamgrade.events import jsontext
from streamgrade.events.late_calls import with_late_calls
from streamgrade.events.models import CallsAdded, CaseOpened, TrialRecorded
from streamgrade.grading.casefile import CaseFile
from streamgrade.grading.config import Config
from streamgrade.grading.graders import grader_for
from streamgrade.store import database, incidents, names, rows, tallies
from streamgrade.store.inserting import insert_rows
from streamgrade.store.log import Log
from streamgrade.store.log_records import DeadLetter, DeadLetterCount

# A view of any other format is rebuilt from the log.
VIEW_FORMAT = 1

# The position of the last erasure that the view has been through. Not in the first release's views.
ERASED_TABLE = "CREATE TABLE erased AS SELECT 0 AS position"
_TABLES = f"""
PRAGMA user_version = {VIEW_FORMAT};
CREATE TABLE progress (
    position INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    trials INTEGER NOT NULL,
    cases INTEGER NOT NULL,
    handover INTEGER NOT NULL,
    last_label_at INTEGER NOT NULL
);
INSERT INTO progress VALUES (0, 0, 0, 0, 0, 0);
CREATE TABLE ungraded (position INTEGER PRIMARY KEY, received_at INTEGER, reason TEXT NOT NULL);
CREATE TABLE cases (case_id TEXT PRIMARY KEY, state BLOB NOT NULL) WITHOUT ROWID;
{names.TABLES}; {rows.TABLES}; {tallies.TABLES}; {incidents.TABLES}
"""


class Progress(NamedTuple):
    position: int
    # Of the event at `position`: it shows a log that was swapped or restored under the view.
    checksum: int
    trials: int
    cases: int
    # The number of the last handover that the view has taken in.
    handover: int
    # When a monitored trial last got a label; 0 if none has.
    last_label_at: int


def seal(position: object, checksum: object) -> int:
    """Kept in the file's header, so that damage to these two is not taken for the log's."""
    return zlib.crc32(b"%a:%a" % (position, checksum)) >> 1


class CaseState(CaseFile, array_like=True, gc=False):
    number: int = 0
    # Row numbers, by the set version that the trials are stamped with.
    trials: dict[str, list[int]] = msgspec.field(default_factory=dict)
    # Where the log has late calls, by their trial's identity. Few cases have any.
    late_calls: dict[int, list[int]] | None = None
    # The identities of trials that don't count.
    superseded: list[int] | None = None


_decode_case = msgspec.msgpack.Decoder(CaseState).decode
_encode_case = msgspec.msgpack.Encoder().encode


class View:
    """Has one writer, and any number of readers."""

    def __init__(self, path: Path, config: Config, log: Log) -> None:
        self.path = path
        self.config = config
        self.log = log
        self.grader = grader_for(config, lambda position: log.load(position, CaseOpened))
        self._db = database.connect(path, "NORMAL")
        self._inode = path.stat().st_ino
        self.names = names.StoredNames(self._db)
        self.rows = rows.TrialRows(self._db, self.grader.columns)
        self.tallies = tallies.Tallies(self._db)
        self.incidents = incidents.Incidents(self._db)

    @classmethod
    def open(cls, path: Path, config: Config, log: Log) -> Self | None:
        """Return the view, or None if it is absent, damaged, or not of this log and format."""
        if not path.exists():
            return None
        view = None
        try:
            view = cls(path, config, log)
            if view._fits_log():
                return view
        except sqlite3.DatabaseError as error:
            if not database.is_damage(error):
                raise
        if view:
            view.close()
        return None

    @classmethod
    def create(cls, path: Path, config: Config, log: Log) -> "View":
        """Start an empty view, in place of any that was there."""
        # With no view to tell, only the log's index knows of last rows that a damaged page hides.
        log.all_lost()
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        erased = f"{ERASED_TABLE}; UPDATE erased SET position = {log.erasing().removed}"
        database.create(path, f"{_TABLES}; {erased}")
        return cls(path, config, log)

    def copy_to(self, path: Path) -> "View":
        with closing(sqlite3.connect(path)) as copy:
            self._db.backup(copy)
        return View(path, self.config, self.log)

    def close(self) -> None:
        self._db.close()

    def release_memory(self) -> None:
        """Empty its cache of pages, and its log's."""
        self._db.execute("PRAGMA shrink_memory")
        self.log.release_memory()

    def _fits_log(self) -> bool:
        if self._db.execute("PRAGMA user_version").fetchone()[0] != VIEW_FORMAT:
            return False
        removed = self.log.erasing().removed
        if removed and (self._erased_through() or 0) < removed:
            return False
        progress = self.progress()
        if last := self.log.at(progress.position):
            return last.checksum == progress.checksum
        # Either it has graded nothing, or the last event that it graded has been erased.
        return progress.position < max(1, self.log.erasing().noted)

    def _erased_through(self) -> int | None:
        if not self._db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'erased'").fetchall():
            return None
        return int(self._db.execute("SELECT position FROM erased").fetchall()[0][0])

    def was_deleted(self) -> bool:
        return database.was_deleted(self.path, self._inode)

    def progress(self) -> Progress:
        return Progress(*self._db.execute("SELECT * FROM progress").fetchone())

    @contextmanager
    def snapshot(self) -> Iterator[Progress]:
        """Read one consistent state while the consumer goes on."""
        with database.transaction(self._db, "DEFERRED"):
            self.names.refresh()
            yield self.progress()

    @contextmanager
    def writing(self) -> Iterator[Progress]:
        """Change the view in one transaction. After a failure, close it and open it anew."""
        with database.transaction(self._db):
            self.names.refresh()
            progress = self.progress()
            self.rows.count = progress.trials
            yield progress

    def save_progress(self, progress: Progress) -> None:
        columns = ", ".join(f"{name} = ?" for name in Progress._fields)
        self._db.execute(f"UPDATE progress SET {columns}", progress)
        self._db.execute(f"PRAGMA application_id = {seal(progress.position, progress.checksum)}")

    def note_ungraded(self, position: int, known_at: int, reason: str) -> None:
        """Make a dead letter of an event that this version can't grade, or that the log lost."""
        self._db.execute("REPLACE INTO ungraded VALUES (?, ?, ?)", (position, known_at, reason))

    def ungraded(self) -> Iterator[DeadLetter]:
        for position, reason in self._db.execute(
            "SELECT position, reason FROM ungraded"
        ).fetchall():
            if stored := self.log.at(position):
                yield DeadLetter(stored.received_at, stored.case_id, reason, stored.message)
            elif self.log.lost(position - 1, position):
                # It came no later than the next event that is left.
                following = self.log.read(position, self.log.end(), 1)
                yield DeadLetter(following[0].received_at if following else 0, None, reason, b"")

    def dead_letter_count(self) -> DeadLetterCount:
        """Count the log's dead letters together with the view's."""
        query = "SELECT count(*), coalesce(max(received_at), 0) FROM ungraded"
        ungraded, newest_at = self._db.execute(query).fetchone()
        refused = self.log.dead_letter_count()
        return DeadLetterCount(refused.letters + ungraded, max(refused.newest_at, newest_at))

    def load_cases(self, case_ids: Collection[str]) -> dict[str, CaseState]:
        found = self._db.execute(
            "SELECT case_id, state FROM json_each(?) CROSS JOIN cases ON case_id = value",
            (jsontext.dump(sorted(case_ids)),),
        )
        return {case_id: _decode_case(state) for case_id, state in found}

    def whole(self, case: CaseState, trial: TrialRecorded) -> TrialRecorded:
        """Return the trial with its late calls."""
        positions = case.late_calls.get(trial.identity()) if case.late_calls else None
        if not positions:
            return trial
        return with_late_calls(trial, [self.log.load(at, CallsAdded) for at in positions])

    def save_cases(self, cases: dict[str, CaseState]) -> None:
        case_ids = sorted(cases)
        rows = zip(case_ids, map(_encode_case, map(cases.get, case_ids)), strict=True)
        insert_rows(self._db, "INSERT OR REPLACE INTO cases VALUES {}", 2, rows)
