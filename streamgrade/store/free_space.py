"""Zeroing the bytes of a database that hold no row, where copies of deleted rows linger.

SQLite's secure_delete misses those that rebalancing leaves inside a page, and whatever was freed
before it was on. VACUUM gets them all, but stops every writer for as long as it takes to copy the
file. This works a slice at a time, and changes no byte that SQLite reads. It writes only with
SQLite's write lock and an empty WAL, when the file is the whole database and stands still.
"""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from functools import partial
from pathlib import Path

from streamgrade.errors import StreamgradeError
from streamgrade.store import database, page_format
from streamgrade.store.page_format import PAGE_BYTES

_SLICE_PAGES = 4096
_READER_PATIENCE_MS = 200
_ZEROS = bytes(PAGE_BYTES)

# Closing any descriptor of a file drops all of this process's locks on it, SQLite's among them.
_descriptors: list[int] = []


class DamagedFileError(StreamgradeError):
    """All was cleaned but the pages that don't add up."""


def scrub(path: Path, turn: Callable[[], AbstractContextManager[object]]) -> Iterator[bool]:
    """Clean the file and empty its WAL. Yield between slices: False if someone is in the way.

    Nobody else should write during a `turn`, or deleted bytes may come back from their cache.
    """
    first, is_sound, is_rewritten = 2, True, False
    # A view may be deleted, or built anew, between two slices.
    while path.exists():
        descriptor = _descriptor_of(path)
        with turn(), closing(database.connect(path, "FULL")) as db:
            has_moved = _empty_wal(db)
            with database.transaction(db):
                has_moved = has_moved and _is_whole_database(descriptor, path)
                pages = os.fstat(descriptor).st_size // PAGE_BYTES
                is_plain = page_format.is_plain(_read_page(descriptor, 1), pages)
                if has_moved and is_plain:
                    numbers = range(first, min(first + _SLICE_PAGES, pages + 1))
                    is_sound &= _zero_unused(descriptor, numbers, pages)
            if not (is_plain or is_rewritten):
                db.execute("VACUUM")
                is_rewritten = True
            # Again, since it makes the others drop the pages that they have read meanwhile.
            has_moved = has_moved and _empty_wal(db)
        first += _SLICE_PAGES * has_moved
        if has_moved and (first > pages or not is_plain):
            os.fsync(descriptor)
            break
        yield has_moved
    if not is_sound:
        raise DamagedFileError(
            f"{path} has damaged pages, which may still hold erased bytes. Export the events with "
            "`streamgrade export --events`, and ingest them into a new store."
        )


def release_deleted() -> None:
    """Let the system free the files that were scrubbed once and have been deleted since."""
    for descriptor in [each for each in _descriptors if not os.fstat(each).st_nlink]:
        _descriptors.remove(descriptor)
        os.close(descriptor)


def _descriptor_of(path: Path) -> int:
    for descriptor in _descriptors:
        if os.path.samestat(os.fstat(descriptor), path.stat()):
            return descriptor
    _descriptors.append(os.open(path, os.O_RDWR))
    return _descriptors[-1]


def _empty_wal(db: sqlite3.Connection) -> bool:
    (patience,) = db.execute("PRAGMA busy_timeout").fetchone()
    db.execute(f"PRAGMA busy_timeout = {_READER_PATIENCE_MS}")
    is_busy = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]
    db.execute(f"PRAGMA busy_timeout = {patience}")
    return not is_busy


def _is_whole_database(descriptor: int, path: Path) -> bool:
    """Whether this is the file that was locked, and no writer has got in before the lock."""
    wal = Path(f"{path.resolve()}-wal")
    is_empty = not wal.exists() or not wal.stat().st_size
    return is_empty and os.path.samestat(os.fstat(descriptor), path.stat())


def _read_page(descriptor: int, number: int) -> bytes:
    return os.pread(descriptor, PAGE_BYTES, (number - 1) * PAGE_BYTES)


def _zero_unused(descriptor: int, numbers: range, pages: int) -> bool:
    """Return False if any page was left alone, since it doesn't add up."""
    free = page_format.free_pages(partial(_read_page, descriptor), pages)
    if free is None:
        return False
    is_sound = True
    for number in numbers:
        page = _read_page(descriptor, number)
        unused = [(free[number], PAGE_BYTES)] if number in free else page_format.gaps(page)
        dirty = [(start, end) for start, end in unused if page[start:end] != _ZEROS[start:end]]
        if dirty and number not in free and not page_format.adds_up(page):
            is_sound = False
            continue
        for start, end in dirty:
            os.pwrite(descriptor, _ZEROS[start:end], (number - 1) * PAGE_BYTES + start)
    return is_sound
