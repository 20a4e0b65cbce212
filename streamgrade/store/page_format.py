"""Which bytes of a SQLite file hold nothing, by https://sqlite.org/fileformat2.html."""

import struct
from collections.abc import Callable
from itertools import pairwise

PAGE_BYTES = 4096
# By a b-tree page's first byte. Any other page starts with a page number, whose first byte is 0
# or 1 in a file of fewer than _MAX_PAGES.
_INNER_INDEX, _INNER_TABLE, _INDEX_LEAF, _TABLE_LEAF = 2, 5, 10, 13
_HEADER_BYTES = {_INNER_INDEX: 12, _INNER_TABLE: 12, _INDEX_LEAF: 8, _TABLE_LEAF: 8}
_MAX_PAGES = 2**25
# How much of a row stays on its page, before the rest overflows.
_MOST_OF_A_ROW, _MOST_OF_A_KEY, _LEAST_OF_EITHER = 4061, 1002, 489

Span = tuple[int, int]


def is_plain(header: bytes, pages: int) -> bool:
    """Whether the file has SQLite's default page size, no reserved bytes and no pointer maps."""
    return struct.unpack_from(">16xH2xB31xI", header) == (PAGE_BYTES, 0, 0) and pages < _MAX_PAGES


def gaps(page: bytes) -> list[Span]:
    """Return what a b-tree page claims is unused. Only `adds_up` says whether that is so."""
    kind, block, cells, content = struct.unpack_from(">BHHH", page)
    if kind not in _HEADER_BYTES:
        return []
    found = [(_HEADER_BYTES[kind] + 2 * cells, content)]
    while block and found[-1][1] <= block <= PAGE_BYTES - 4:
        following, size = struct.unpack_from(">HH", page, block)
        found.append((block + 4, block + max(size, 4)))
        block = following
    return found


def adds_up(page: bytes) -> bool:
    """Whether the cells, the gaps and the stray bytes fill the page exactly, with no overlap."""
    kind, cells, stray = struct.unpack_from(">B2xH2xB", page)
    (after_pointers, content), *blocks = gaps(page)
    try:
        starts = struct.unpack_from(f">{cells}H", page, _HEADER_BYTES[kind])
        spans = [(start, _cell_end(page, start, kind)) for start in starts]
    except (struct.error, IndexError):
        return False
    spans += [(start - 4, end) for start, end in blocks]
    spans = [(0, content), *sorted(spans), (PAGE_BYTES, PAGE_BYTES)]
    slack = [start - end for (_, end), (start, _) in pairwise(spans)]
    return bool(after_pointers <= content and min(slack) >= 0 and sum(slack) == stray)


def _cell_end(page: bytes, start: int, kind: int) -> int:
    size, at = _varint(page, start + (4 if kind in (_INNER_INDEX, _INNER_TABLE) else 0))
    if kind == _INNER_TABLE:
        return at
    most = _MOST_OF_A_KEY
    if kind == _TABLE_LEAF:
        most, at = _MOST_OF_A_ROW, _varint(page, at)[1]
    if size > most:
        kept = _LEAST_OF_EITHER + (size - _LEAST_OF_EITHER) % (PAGE_BYTES - 4)
        size = (kept if kept <= most else _LEAST_OF_EITHER) + 4
    return max(at + size, start + 4)


def _varint(page: bytes, start: int) -> tuple[int, int]:
    value = 0
    for at in range(start, start + 8):
        value = value << 7 | page[at] & 0x7F
        if page[at] < 0x80:
            return value, at + 1
    return value << 8 | page[start + 8], start + 9


def free_pages(read_page: Callable[[int], bytes], pages: int) -> dict[int, int] | None:
    """Return where each free page's unused bytes start; None if their list doesn't add up."""
    trunk, expected = struct.unpack_from(">II", read_page(1), 32)
    free: dict[int, int] = {}
    listed = 0
    while 1 < trunk <= pages and trunk not in free:
        page = read_page(trunk)
        following, leaves = struct.unpack_from(">II", page)
        if 8 + 4 * leaves > PAGE_BYTES:
            return None
        free[trunk] = 8 + 4 * leaves
        free |= dict.fromkeys(struct.unpack_from(f">{leaves}I", page, 8), 0)
        trunk, listed = following, listed + 1 + leaves
    is_inside = min(free, default=2) > 1 and max(free, default=0) <= pages
    return free if not trunk and is_inside and listed == len(free) == expected else None
