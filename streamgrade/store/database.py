"""SQLite connections and transactions, as both the log and the views use them."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from streamgrade.store.locks import WRITER_PATIENCE_SECONDS

_CACHE_KIB = 32 * 1024
_CHECKPOINT_PAGES = 8000
# Of an emptied file, or a changed byte in its schema or in a text. They have no code of their own.
_SIGNS = (
    "malformed database",
    "no such table",
    "no such column",
    "unknown function",
    "already exists",
    "unsupported file format",
    "Could not decode to UTF-8",
)


def connect(path: Path, synchronous: Literal["FULL", "NORMAL"]) -> sqlite3.Connection:
    """Open a database that exists."""
    connection = sqlite3.connect(
        f"{path.absolute().as_uri()}?mode=rw",
        uri=True,
        isolation_level=None,
        timeout=WRITER_PATIENCE_SECONDS,
    )
    try:
        connection.execute(f"PRAGMA synchronous = {synchronous}")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute(f"PRAGMA wal_autocheckpoint = {_CHECKPOINT_PAGES}")
        connection.execute(f"PRAGMA journal_size_limit = {_CHECKPOINT_PAGES * 4096}")
        # A damaged name of a column is found here, and not in whichever query returns it.
        connection.execute("SELECT sql FROM sqlite_schema").fetchall()
    except sqlite3.Error:
        connection.close()
        raise
    except UnicodeDecodeError:
        # SQLite's complaint quotes the damaged bytes, and Python can't make a message of them.
        connection.close()
        raise sqlite3.DatabaseError("malformed database schema") from None
    return connection


def create(path: Path, script: str) -> None:
    """Create a database, so that others see either all of its tables or no file."""
    draft = path.with_suffix(".new")
    remove(draft)
    remove(path)
    draft.touch(0o600)
    connection = sqlite3.connect(draft, isolation_level=None)
    try:
        connection.executescript(f"BEGIN; {script}; COMMIT; PRAGMA journal_mode = WAL")
    finally:
        connection.close()
    draft.rename(path)


def was_deleted(path: Path, inode: int) -> bool:
    """Whether the file that was opened is gone, or another has taken its place."""
    try:
        return path.stat().st_ino != inode
    except FileNotFoundError:
        return True


def remove(path: Path) -> None:
    for suffix in ("", "-wal", "-shm", "-journal"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)


@contextmanager
def transaction(
    connection: sqlite3.Connection, kind: Literal["IMMEDIATE", "DEFERRED"] = "IMMEDIATE"
) -> Iterator[None]:
    """Write all or nothing; with DEFERRED, read one snapshot."""
    if kind == "IMMEDIATE":
        # Only for writers: a reader passes each page once, and would pay to fill the cache.
        connection.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
    connection.execute(f"BEGIN {kind}")
    try:
        yield
        connection.execute("COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")


@contextmanager
def mapped(connection: sqlite3.Connection) -> Iterator[None]:
    """Read without a system call for each page. Only for a while: the pages count as memory."""
    connection.execute(f"PRAGMA mmap_size = {2**40}")
    try:
        yield
    finally:
        connection.execute("PRAGMA mmap_size = 0")


def is_damage(error: sqlite3.Error) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    has_sign = any(sign in str(error) for sign in _SIGNS)
    return has_sign or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def sign_of(error: sqlite3.Error) -> str:
    """Python's own message goes on to quote the text, which may be payment data."""
    return str(error).partition(" with text")[0]
