"""Inserting many rows. A statement costs as much to start as a row does to write."""

import sqlite3
from collections.abc import Iterable
from itertools import chain, islice

_ROWS_AT_ONCE = 64


def insert_rows(
    db: sqlite3.Connection, statement: str, width: int, rows: Iterable[Iterable[object]]
) -> int:
    """Run a statement that has `VALUES {}`, on rows in order. Return how many it wrote."""
    values, one = list(chain.from_iterable(rows)), f"({', '.join('?' * width)})"
    remaining, written = iter(values), 0
    # What is left over goes a row at a time, so that only two statements are ever prepared.
    groups, left_over = divmod(len(values) // width, _ROWS_AT_ONCE)
    for size, count in ((_ROWS_AT_ONCE, groups), (1, left_over)):
        if count:
            together = islice(zip(*[remaining] * (size * width), strict=False), count)
            written += db.executemany(statement.format(", ".join([one] * size)), together).rowcount
    return written
