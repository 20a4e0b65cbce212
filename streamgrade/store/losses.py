"""Telling that a log has lost its end. It can't know that itself, but a view that got further can.

An append is on disk before any view sees it, so no crash leaves a view ahead of its log.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

from streamgrade.clock import now_micros
from streamgrade.store import database
from streamgrade.store.directory import Store
from streamgrade.store.log import Log
from streamgrade.store.log_records import DeadLetter
from streamgrade.store.view import seal

# How the message of such a dead letter starts.
LOST_END = b"lost end:"


def last_graded(view_path: Path) -> tuple[int, int]:
    """Return the position and the checksum of a view's last event; zeros if it can't say."""
    if not view_path.exists():
        return 0, 0
    query = "SELECT position, checksum, application_id FROM progress, pragma_application_id"
    try:
        with closing(database.connect(view_path, "NORMAL")) as db:
            found = db.execute(query).fetchone()
    except sqlite3.DatabaseError:
        return 0, 0
    # The first release's views have no seal.
    is_sound = found and type(found[0]) is int and found[2] in (0, seal(*found[:2]))
    return found[:2] if is_sound else (0, 0)


def unnoted_loss(store: Store, version: str, partition: int, log: Log) -> DeadLetter | None:
    """Return a dead letter to stand for events that a view has graded and the log lacks."""
    # A log's Kafka offset goes back with it, so those events are read from the topic again.
    if store.settings().get("kafka"):
        return None
    position, checksum = last_graded(store.view_path(version, partition))
    stored = log.at(position)
    is_lost = stored.checksum != checksum if stored else position > log.end()
    if not is_lost:
        return None
    reason = (
        f"the log has lost its end: it once had {position:,} events, and no longer has the last "
        "of them. Send the latest records again; see `streamgrade verify`"
    )
    letter = DeadLetter(now_micros(), None, reason, b"%b%d:%a" % (LOST_END, position, checksum))
    return None if log.has_dead_letter(letter) else letter
