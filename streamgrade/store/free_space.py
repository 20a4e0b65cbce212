"""Zeroing the bytes of a database that hold no row, where copies of deleted rows linger.

SQLite's secure_delete misses those that rebalancing leaves inside a page, and whatever was freed
before it was on. VACUUM gets them all, but stops every writer for as long as it takes to copy the
file. This works a slice at a time, on the regions that https://sqlite.org/fileformat2.html calls
unallocated, freeblocks and the freelist, and it changes no byte that SQLite reads.
"""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from pathlib import Path

from streamgrade.store import database

_SLICE_PAGES = 8192
_READER_PATIENCE_MS = 200
# By a b-tree page's first byte. Any other page starts with a page number, whose first byte is 0
# or 1 in a file of fewer than _MAX_PAGES.
_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}
_MAX_PAGES = 2**25
_PAGE_BYTES = 4096
_ZEROS = bytes(_PAGE_BYTES)

# Closing any descriptor of a file drops all of this process's locks on it, SQLite's among them.
_descriptors: dict[tuple[int, int], int] = {}


def scrub(path: Path, turn: Callable[[], AbstractContextManager[object]]) -> Iterator[bool]:
    """Clean the file and empty its WAL. Yield between slices: False if a reader is in the way.

    Nobody else may write during a `turn`.
    """
    first = 2
    is_rewritten = False
    # A view may be deleted, or built anew, between two slices.
    while path.exists():
        with turn(), closing(database.connect(path, "FULL")) as db:
            descriptor = _descriptor_of(path)
            if not is_rewritten and not _has_plain_pages(descriptor):
                db.execute("VACUUM")
                is_rewritten = True
            db.execute(f"PRAGMA busy_timeout = {_READER_PATIENCE_MS}")
            # This also makes every other connection drop the pages that it has cached.
            is_busy = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]
            if not is_busy:
                end = 0 if is_rewritten else os.fstat(descriptor).st_size // _PAGE_BYTES + 1
                _zero_unused(descriptor, range(first, min(first + _SLICE_PAGES, end)))
                first += _SLICE_PAGES
                if first >= end:
                    return os.fsync(descriptor)
        yield not is_busy


def release_deleted() -> None:
    """Let the system free the files that were scrubbed once and have been deleted since."""
    for key, descriptor in list(_descriptors.items()):
        if not os.fstat(descriptor).st_nlink:
            os.close(_descriptors.pop(key))


def _descriptor_of(path: Path) -> int:
    status = path.stat()
    key = (status.st_dev, status.st_ino)
    if key not in _descriptors:
        _descriptors[key] = os.open(path, os.O_RDWR)
    return _descriptors[key]


def _has_plain_pages(descriptor: int) -> bool:
    """Whether the file has SQLite's default page size, no reserved bytes and no pointer maps."""
    layout = struct.unpack(">16xH2xB31xI", os.pread(descriptor, 56, 0))
    is_small = os.fstat(descriptor).st_size < (_MAX_PAGES - _SLICE_PAGES) * _PAGE_BYTES
    return layout == (_PAGE_BYTES, 0, 0) and is_small


def _zero_unused(descriptor: int, numbers: range) -> None:
    if not numbers:
        return
    base = (numbers.start - 1) * _PAGE_BYTES
    data = os.pread(descriptor, len(numbers) * _PAGE_BYTES, base)
    free = _freelist(descriptor, numbers)
    for number, page in zip(numbers, range(0, len(data), _PAGE_BYTES), strict=True):
        unused = [(free[number], _PAGE_BYTES)] if number in free else _gaps(data, page)
        for start, end in unused:
            if start < end <= _PAGE_BYTES and not data.startswith(
                zeros := _ZEROS[start:end], page + start
            ):
                os.pwrite(descriptor, zeros, base + page + start)


def _gaps(data: bytes, page: int) -> list[tuple[int, int]]:
    kind, block, cells, content = struct.unpack_from(">BHHH", data, page)
    if kind not in _HEADER_BYTES:
        return []
    gaps = [(_HEADER_BYTES[kind] + 2 * cells, content)]
    while gaps[-1][1] <= block <= _PAGE_BYTES - 4 and block:
        following, size = struct.unpack_from(">HH", data, page + block)
        gaps.append((block + 4, block + max(size, 4)))
        block = following
    return gaps


def _freelist(descriptor: int, numbers: range) -> dict[int, int]:
    """Return the free pages among these, each with the offset where its unused bytes start."""
    free, seen = {}, set()
    trunk = int.from_bytes(os.pread(descriptor, 4, 32))
    while trunk and trunk not in seen:
        seen.add(trunk)
        page = os.pread(descriptor, _PAGE_BYTES, (trunk - 1) * _PAGE_BYTES)
        following, leaves = struct.unpack_from(">II", page)
        free[trunk] = 8 + 4 * leaves
        free |= {n: 0 for n in struct.unpack_from(f">{leaves}I", page, 8) if n in numbers}
        trunk = following
    return free
