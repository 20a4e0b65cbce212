"""Copying all that can still be read of a damaged embedded log into a new store."""

import json
import sqlite3
import uuid
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path
from typing import Any

from streamgrade.clock import now_micros
from streamgrade.errors import StreamgradeError
from streamgrade.events.codec import encode
from streamgrade.events.models import EVERY_CASE, CasesErased
from streamgrade.progress import progress_bar
from streamgrade.replay.verifying.findings import MISREAD
from streamgrade.store.directory import Store
from streamgrade.store.incidents import Incident
from streamgrade.store.log import Log
from streamgrade.store.log_records import DeadLetter, Handover, Message
from streamgrade.store.losses import LOST_END

_ROWS_A_READ = 200
# Where the log's last page is damaged, it is taken to end after this many positions with nothing.
_BLIND_POSITIONS = 100_000
_DIGESTS_AN_EVENT = 2000


def require_salvageable(store: Store, root: Path) -> None:
    if store.settings().get("kafka"):
        raise StreamgradeError("This store is fed from Kafka, so read its topic again instead.")
    if root.exists() and any(root.iterdir()):
        raise StreamgradeError(f"{root} is not empty. Pass --salvage with a new folder.")


def salvage(store: Store, root: Path, is_damaged: bool) -> int:
    """Return how many events the new store has. The old one is only read."""
    new = Store.open_for_writing(root)
    for text in store.schema_texts():
        new.add_schema(text)
    for version in store.versions():
        new.add_version(store.config_of(version), version)
    if live := store.settings().get("live_version"):
        new.update_settings(live_version=live)
    with closing(new.open_log()) as log:
        if store.partitions():
            uri = f"{store.log_path(0).absolute().as_uri()}?mode=ro"
            with closing(sqlite3.connect(uri, uri=True)) as db:
                _copy(_Wreck(db), log, store.versions())
        if is_damaged:
            reason = "this store was salvaged from a damaged log, so events may be missing"
            log.add_dead_letter(DeadLetter(now_micros(), None, reason, uuid.uuid4().hex.encode()))
        return log.end()


class _Wreck:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        # With this, SQLite reads a file that is shorter than its header says.
        self.query("PRAGMA writable_schema = ON")

    def query(self, query: str, *values: object) -> list[Any] | None:
        try:
            return self._db.execute(query, values).fetchall()
        except (sqlite3.DatabaseError, UnicodeDecodeError):
            return None

    def batches(self, table: str, columns: str) -> Iterator[list[Any]]:
        """Yield the rows, each after its number, going around the pages that can't be read."""
        end = self.query(f"SELECT coalesce(max(rowid), 0) FROM {table}")
        select = f"SELECT rowid, {columns} FROM {table} WHERE rowid BETWEEN ? AND ?"
        after = last_found = 0
        while not end or after < end[0][0]:
            numbers = range(after + 1, after + _ROWS_A_READ + 1)
            rows = self.query(select, numbers[0], numbers[-1])
            if rows is None or len(rows) < len(numbers):
                rows = [row for n in numbers for row in self.query(select, n, n) or ()]
            after = numbers[-1]
            if rows:
                last_found = after
                yield rows
            elif following := self.query(f"SELECT min(rowid) FROM {table} WHERE rowid > ?", after):
                if following[0][0] is None:
                    return
                after = max(after, following[0][0] - 1)
            elif after - last_found > _BLIND_POSITIONS:
                return


def _copy(wreck: _Wreck, log: Log, versions: list[str]) -> None:
    handover, now = _last_handover(wreck), now_micros()
    # Positions start again at 1, so those that the handover names are followed.
    named = {incident.position for incident in handover.incidents}
    moved, handed_at = {}, 0
    with progress_bar("Salvaging", "events") as bar:
        for rows in wreck.batches("events", "received_at, checksum, CAST(message AS BLOB)"):
            whole = [row for row in rows if row[3] and zlib.crc32(row[3]) == row[2]]
            for (is_earlier, position), some in groupby(
                whole, lambda row: (row[0] <= handover.position, row[0] in named and row[0])
            ):
                log.append_messages(
                    [
                        Message(message, at if type(at) is int and 0 < at <= now else now, now)
                        for _, at, _, message in some
                    ]
                )
                moved[position] = log.end()
                handed_at = log.end() if is_earlier else handed_at
            bar.update(len(rows))
    if handover.version in versions:
        kept = [i._replace(position=moved[i.position]) for i in handover.incidents if i[0] in moved]
        log.add_handover(handover.version, handed_at, kept)
    # In case the event that erased a case is among the lost.
    digests = [digest for (digest,) in wreck.query("SELECT digest FROM erased") or ()]
    for start in range(0, len(digests), _DIGESTS_AN_EVENT):
        with suppress(*MISREAD):
            part = digests[start : start + _DIGESTS_AN_EVENT]
            erasure = CasesErased(id=uuid.uuid4().hex, case_id=EVERY_CASE, at=now, digests=part)
            log.append([encode(erasure)])
    for rows in wreck.batches("dead_letters", "received_at, case_id, reason, message"):
        with suppress(*MISREAD):
            letters = [DeadLetter(*row[1:]) for row in rows if not row[-1].startswith(LOST_END)]
            log.add_dead_letter(*letters)


def _last_handover(wreck: _Wreck) -> Handover:
    query = "SELECT version, position, incidents FROM handovers ORDER BY number DESC LIMIT 1"
    with suppress(*MISREAD):
        for version, position, text in wreck.query(query) or ():
            return Handover(0, version, int(position), [Incident(**i) for i in json.loads(text)])
    return Handover(0, "", 0, [])
