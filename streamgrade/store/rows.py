"""A view's trials: fixed-width rows, packed a page at a time.

The consumer changes single rows, and a report reads millions of them straight into NumPy.
"""

import math
import sqlite3
import struct
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgrade.errors import StreamgradeError
from streamgrade.events.models import TrialRecorded
from streamgrade.grading.casefile import Facts
from streamgrade.grading.task import Columns, Rows
from streamgrade.store import database
from streamgrade.store.names import Names

TABLES = """
CREATE TABLE pages (
    number INTEGER PRIMARY KEY,
    earliest INTEGER NOT NULL,
    latest INTEGER NOT NULL,
    oldest_pending INTEGER,
    rows BLOB NOT NULL
);
CREATE INDEX pending_pages ON pages (oldest_pending) WHERE oldest_pending IS NOT NULL
"""
# With its other columns, a page of rows fills one SQLite page.
_PAGE_BYTES = 4000
# Few enough to stay in the processor's cache while their columns are copied out one by one.
_PAGES_IN_CACHE = 128
_PAGES_AT_ONCE = 512
NEVER = 2**63 - 1


class TrialRow(NamedTuple):
    """What every task records of a trial. In a row, the grader's own columns follow."""

    position: int
    at: int
    case: int
    # Not offline.
    monitored: bool
    latency_ms: float
    cost_usd: float
    # These three stand for tuples of names: (run, mode, category), (set version, prompt version,
    # model, tool schema version) and (currency,).
    group: int
    versions: int
    currency: int
    amount_minor: int
    # Unstamped, and its case has several set versions.
    version_unclear: bool


GRADE_STARTS = len(TrialRow._fields)
Row = tuple[Any, ...]


def row_layout(
    grade_columns: tuple[tuple[str, str], ...],
) -> tuple[np.dtype[np.void], struct.Struct]:
    return packing((*zip(TrialRow._fields, "qqI?ddIIIq?", strict=True), *grade_columns))


def packing(columns: tuple[tuple[str, str], ...]) -> tuple[np.dtype[np.void], struct.Struct]:
    types = [(name, f"S{code[:-1]}" if code[-1] == "s" else f"<{code}") for name, code in columns]
    return np.dtype(types), struct.Struct("<" + "".join(code for _, code in columns))


def trial_row(position: int, trial: TrialRecorded, case: int, facts: Facts, names: Names) -> Row:
    """Return the values of a TrialRow, as a plain tuple since there is one for every trial."""
    latency, cost = trial.latency_ms, trial.cost_usd
    agent = (trial.prompt_version, trial.model, trial.tool_schema_version)
    return (
        position,
        trial.at,
        case,
        trial.mode != "offline",
        math.nan if latency is None else latency,
        math.nan if cost is None else cost,
        *_from_facts(facts, (trial.run, trial.mode), agent, names),
    )


def under_facts(row: TrialRow, facts: Facts, names: Names) -> Row:
    run_and_mode, agent = names.by_number[row.group][:2], names.by_number[row.versions][1:]
    changed = _from_facts(facts, run_and_mode, agent, names)
    return (*row[: -len(changed)], *changed)


def _from_facts(facts: Facts, run_and_mode: Row, agent: Row, names: Names) -> Row:
    opening, number = facts.opening, names.number
    return (
        number((*run_and_mode, facts.category)),
        number((facts.set_version, *agent)),
        number((opening.currency if opening else "",)),
        opening.amount_minor if opening else 0,
        bool(facts.ambiguous_between),
    )


def _empty_columns(dtype: np.dtype[np.void], rows: int) -> Columns:
    """Allocate once, which gets huge pages. Memory that is never written to is never taken."""
    aligned = -(-rows // 8) * 8
    memory = np.empty(aligned * dtype.itemsize, np.uint8)
    return {
        name: np.frombuffer(memory.data, kind, rows, offset * aligned)
        for name, (kind, offset, *_) in (dtype.fields or {}).items()
    }


def page_bounds(pages: Rows, is_pending: Callable[[Rows], NDArray[np.bool_]]) -> list[list[int]]:
    """Return the times of each page's earliest, latest and oldest pending trial."""
    times = pages["at"]
    earliest = times.min(axis=1, where=pages["position"] > 0, initial=NEVER)
    pending = times.min(axis=1, where=pages["monitored"] & is_pending(pages), initial=NEVER)
    return [earliest.tolist(), times.max(axis=1, initial=0).tolist(), pending.tolist()]


class Changes(NamedTuple):
    created: Rows
    regraded_from: Rows
    regraded_to: Rows


class TrialRows:
    def __init__(self, db: sqlite3.Connection, grade_columns: tuple[tuple[str, str], ...]) -> None:
        # An older group_concat cuts a page short at its first zero byte.
        if sqlite3.sqlite_version_info < (3, 37):
            raise StreamgradeError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and grading needs 3.37 or "
                "newer. Use a newer Python, such as one from `uv python install`."
            )
        self.dtype, self._struct = row_layout(grade_columns)
        self.count = 0
        self._db = db
        self.per_page = max(1, _PAGE_BYTES // self._struct.size)
        self._created: list[Row] = []
        self._regraded: dict[int, Row] = {}

    def append(self, row: Row) -> int:
        self._created.append(row)
        return self.count + len(self._created) - 1

    def get(self, number: int) -> Row:
        if number >= self.count:
            return self._created[number - self.count]
        if number in self._regraded:
            return self._regraded[number]
        page, place = divmod(number, self.per_page)
        size, query = self._struct.size, "SELECT substr(rows, ?, ?) FROM pages WHERE number = ?"
        found = self._db.execute(query, (place * size + 1, size, page)).fetchone()
        return self._struct.unpack(found[0] if found else bytes(size))

    def put(self, number: int, row: Row) -> None:
        if number >= self.count:
            self._created[number - self.count] = row
        else:
            self._regraded[number] = row

    def remove(self, numbers: list[int], is_pending: Callable[[Rows], NDArray[np.bool_]]) -> Rows:
        """Empty these rows' places, which are never taken again, and return what they held."""
        self._regraded = dict.fromkeys(numbers, self._struct.unpack(bytes(self._struct.size)))
        return self.flush(is_pending).regraded_from

    def blocks(self) -> Iterator[Rows]:
        stored = self._db.execute("SELECT rows FROM pages WHERE latest > 0")
        with closing(stored):
            while block := stored.fetchmany(_PAGES_IN_CACHE):
                rows = np.frombuffer(b"".join([page for (page,) in block]), self.dtype)
                yield rows[rows["position"] > 0]

    def flush(self, is_pending: Callable[[Rows], NDArray[np.bool_]]) -> Changes:
        """Write what changed since the last flush, and return it."""
        regraded = len(self._regraded)
        numbers = [*self._regraded, *range(self.count, self.count + len(self._created))]
        packed = starmap(self._struct.pack, [*self._regraded.values(), *self._created])
        after = np.frombuffer(b"".join(packed), self.dtype)
        page_numbers, places = np.divmod(np.array(numbers, np.int64), self.per_page)
        touched, page_of_row = np.unique(page_numbers, return_inverse=True)
        before = np.empty_like(after)
        # Labels may touch every page of the view, and those must not all be in memory at once.
        for first in range(0, len(touched), _PAGES_AT_ONCE):
            some = touched[first : first + _PAGES_AT_ONCE].tolist()
            rows = np.flatnonzero(page_of_row // _PAGES_AT_ONCE == first // _PAGES_AT_ONCE)
            pages, cells = self._read(some), (page_of_row[rows] - first, places[rows])
            before[rows], pages[cells] = pages[cells], after[rows]
            self._write(some, pages, is_pending)
        self.count += len(self._created)
        self._created, self._regraded = [], {}
        return Changes(after[regraded:], before[:regraded], after[:regraded])

    def _read(self, numbers: list[int]) -> Rows:
        query = "SELECT number, rows FROM json_each(?) CROSS JOIN pages ON number = value"
        stored = dict(self._db.execute(query, (str(numbers),)))
        # A position of 0 marks a place that no trial has taken yet, or an erased trial's.
        empty = bytes(self.per_page * self._struct.size)
        buffer = bytearray().join([stored.get(number, empty) for number in numbers])
        return np.frombuffer(buffer, self.dtype).reshape(len(numbers), self.per_page)

    def _write(
        self, numbers: list[int], pages: Rows, is_pending: Callable[[Rows], NDArray[np.bool_]]
    ) -> None:
        self._db.executemany(
            f"INSERT INTO pages VALUES (?1, ?2, ?3, nullif(?4, {NEVER}), ?5) ON CONFLICT DO UPDATE "
            f"SET earliest = ?2, latest = ?3, oldest_pending = nullif(?4, {NEVER}), rows = ?5",
            zip(numbers, *page_bounds(pages, is_pending), pages.view(np.uint8), strict=True),
        )

    def between(self, since: int, until: int) -> Columns:
        """Return the trials with `since <= at < until`, in the log's order."""
        (pages,) = self._db.execute("SELECT coalesce(max(number), -1) + 1 FROM pages").fetchone()
        columns, count = _empty_columns(self.dtype, pages * self.per_page), 0
        # SQLite joins a block's pages much faster than Python fetches them.
        query = (
            "SELECT CAST(coalesce(group_concat(rows, ''), '') AS BLOB) FROM pages "
            "WHERE number >= ?1 AND number < ?1 + ?2 AND latest >= ?3 AND earliest < ?4"
        )
        with database.mapped(self._db):
            for first in range(0, pages, _PAGES_IN_CACHE):
                [(block,)] = self._db.execute(query, (first, _PAGES_IN_CACHE, since, until))
                rows = np.frombuffer(block, self.dtype)
                times = np.ascontiguousarray(rows["at"])
                # An empty place has the time 0.
                wanted = (times >= max(since, 1)) & (times < until)
                rows = rows if wanted.all() else rows[wanted]
                for name, column in columns.items():
                    column[count : count + len(rows)] = rows[name]
                count += len(rows)
        return {name: column[:count] for name, column in columns.items()}

    def newest_first(
        self,
        is_wanted: Callable[[Rows], NDArray[np.bool_]],
        span: tuple[int, int],
        before: int,
        among: NDArray[np.int64] | None = None,
    ) -> Iterator[tuple[int, np.void]]:
        """Yield the wanted rows with their numbers, going down from the number `before`."""
        query = "SELECT number, rows FROM pages WHERE number <= ? AND latest >= ? AND earliest < ?"
        values: list[object] = [before // self.per_page, *span]
        if among is not None:
            query += " AND number IN (SELECT value FROM json_each(?))"
            values.append(str(np.unique(among // self.per_page).tolist()))
            among = np.sort(among)
        with closing(self._db.execute(f"{query} ORDER BY number DESC", values)) as stored:
            while block := stored.fetchmany(_PAGES_IN_CACHE):
                pages, packed = zip(*reversed(block), strict=True)
                rows = np.frombuffer(b"".join(packed), self.dtype)
                if not len(found := np.flatnonzero(is_wanted(rows))):
                    continue
                page, place = np.divmod(found, self.per_page)
                numbers, at = np.array(pages)[page] * self.per_page + place, rows["at"][found]
                kept = (rows["position"][found] > 0) & (numbers < before)
                kept &= (at >= span[0]) & (at < span[1])
                if among is not None:
                    kept &= among.take(among.searchsorted(numbers), mode="clip") == numbers
                yield from zip(numbers[kept][::-1].tolist(), rows[found[kept]][::-1], strict=True)

    def oldest_pending(self) -> int | None:
        """Return the time of the oldest monitored trial that has no label."""
        query = "SELECT min(oldest_pending) FROM pages WHERE oldest_pending IS NOT NULL"
        oldest: int | None = self._db.execute(query).fetchone()[0]
        return oldest
