"""A view's running counts, kept so that a scrape costs the same however many trials there are.

Each window has a total. Rolling it forward subtracts the seconds that have left it.
"""

import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from streamgrade.events.times import SECOND
from streamgrade.grading.task import Rows, Weighted
from streamgrade.store.inserting import insert_rows
from streamgrade.store.rows import Changes

TABLES = """
CREATE TABLE totals (
    span INTEGER, counter INTEGER, trials INTEGER NOT NULL, PRIMARY KEY (span, counter)
) WITHOUT ROWID;
CREATE TABLE seconds (
    second INTEGER, counter INTEGER, trials INTEGER NOT NULL, PRIMARY KEY (second, counter)
) WITHOUT ROWID;
CREATE TABLE histograms (
    measure TEXT, grp INTEGER, bucket INTEGER, trials INTEGER NOT NULL, total REAL NOT NULL,
    PRIMARY KEY (measure, grp, bucket)
) WITHOUT ROWID;
CREATE TABLE rolled (second INTEGER NOT NULL);
INSERT INTO rolled VALUES (0)
"""

ALL_TIME = 0
HOUR = 3600
WINDOW_SECONDS = {"5m": 300, "1h": HOUR, "24h": 24 * HOUR, "7d": 7 * 24 * HOUR}
# A producer's clock may run a little ahead. A trial dated later than this waits for its time.
_CLOCK_SKEW_SECONDS = 60
_CODE_BITS = 16

# The upper bounds of each histogram's buckets. They are part of the view's format.
BUCKETS = {
    "latency_ms": (50, 100, 250, 500, 1000, 2000, 4000, 8000, 15_000, 30_000, 60_000, 120_000),
    "cost_usd": (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 5),
    "confidence": (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 0.999, 1),
}

Integers = NDArray[np.int64]


def _first_second(span: int, now: int) -> int:
    """Long windows start on a whole minute, so that old trials can be counted by the minute."""
    start = now - span + 1
    return start if span <= HOUR else start - start % 60


def _sum_by(weights: Integers, *keys: Integers) -> Iterator[tuple[int, ...]]:
    """Yield each distinct combination of keys with its sum of weights, unless that is zero."""
    if len(weights):
        order = np.lexsort(keys[::-1])
        stacked = np.stack(keys)[:, order]
        starts = np.flatnonzero(np.append(True, (stacked[:, 1:] != stacked[:, :-1]).any(axis=0)))
        sums = np.add.reduceat(weights[order], starts)
        yield from zip(*np.vstack([stacked[:, starts], sums])[:, sums != 0].tolist(), strict=True)


class Tallies:
    """Counts monitored trials by group and by the grader's tally code."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def roll(self, now_micros: int) -> int:
        """Move the windows forward, and return the second that they now end at."""
        rolled = self._rolled()
        now = now_micros // SECOND
        if now <= rolled:
            return rolled
        for span in WINDOW_SECONDS.values():
            expired = self._between(_first_second(span, rolled), _first_second(span, now))
            self._add_to_totals(span, [(counter, -trials) for counter, trials in expired])
        oldest = _first_second(WINDOW_SECONDS["7d"], now)
        self._db.execute("DELETE FROM seconds WHERE second < ?", (oldest,))
        self._db.execute("UPDATE rolled SET second = ?", (now,))
        return now

    def apply(
        self, changes: Changes, codes_of: Callable[[Rows], Integers | Weighted], now: int
    ) -> None:
        """Count a batch's changes, with the windows rolled to the second `now`."""
        self._add_to_histograms(changes.created[changes.created["monitored"]])
        if "confidence" in (changes.created.dtype.names or ()):
            # A late forbidden call takes a trial's confidence away, and an erasure must find it so.
            old, new = changes.regraded_from, changes.regraded_to
            moved = old["monitored"] & (np.isnan(old["confidence"]) != np.isnan(new["confidence"]))
            if moved.any():
                self._add_to_histograms(old[moved], -1)
                self._add_to_histograms(new[moved])
        self._count(changes, codes_of, now)

    def _count(
        self, changes: Changes, codes_of: Callable[[Rows], Integers | Weighted], now: int
    ) -> None:
        rows = np.concatenate(changes)
        signs = np.repeat([1, -1, 1], [len(part) for part in changes])[rows["monitored"]]
        rows = rows[rows["monitored"]]
        counted = codes_of(rows)
        codes, weights = counted if isinstance(counted, Weighted) else (counted, 1)
        counters = ((rows["group"].astype(np.int64) << _CODE_BITS)[:, None] | codes).ravel()
        signs = np.repeat(signs, codes.shape[1]) * np.ravel(weights)
        seconds = np.repeat(rows["at"] // SECOND, codes.shape[1])

        self._add_to_totals(ALL_TIME, _sum_by(signs, counters))
        for span in WINDOW_SECONDS.values():
            inside = seconds >= _first_second(span, now)
            self._add_to_totals(span, _sum_by(signs[inside], counters[inside]))
        seconds = np.where(seconds < _first_second(HOUR, now), seconds - seconds % 60, seconds)
        inside = seconds >= _first_second(WINDOW_SECONDS["7d"], now)
        insert_rows(
            self._db,
            "INSERT INTO seconds VALUES {} "
            "ON CONFLICT DO UPDATE SET trials = trials + excluded.trials",
            3,
            _sum_by(signs[inside], seconds[inside], counters[inside]),
        )

    def remove(self, rows: Rows, codes_of: Callable[[Rows], Integers | Weighted], now: int) -> None:
        self._count(Changes(rows[:0], rows, rows[:0]), codes_of, now)
        self._add_to_histograms(rows[rows["monitored"]], -1)

    def groups(self) -> set[int]:
        query = f"SELECT counter >> {_CODE_BITS} FROM totals WHERE span = {ALL_TIME}"
        return {group for (group,) in self._db.execute(query)}

    def drop_groups(self, heirs: Mapping[int, int | None]) -> None:
        """Forget groups that have no trials. Each one's histograms go to its heir, if any."""
        self._db.executemany(
            "INSERT INTO histograms SELECT measure, ?2, bucket, trials, total FROM histograms "
            "WHERE grp = ?1 AND ?2 IS NOT NULL ON CONFLICT DO UPDATE "
            "SET trials = trials + excluded.trials, total = total + excluded.total",
            heirs.items(),
        )
        group = f"counter >> {_CODE_BITS}"
        for table, column in (("totals", group), ("seconds", group), ("histograms", "grp")):
            self._db.execute(
                f"DELETE FROM {table} WHERE {column} IN (SELECT value FROM json_each(?))",
                (json.dumps([*heirs]),),
            )

    def _add_to_totals(self, span: int, deltas: Iterable[tuple[int, ...]]) -> None:
        self._db.executemany(
            f"INSERT INTO totals VALUES ({span}, ?, ?) "
            "ON CONFLICT DO UPDATE SET trials = trials + excluded.trials",
            deltas,
        )

    def _add_to_histograms(self, rows: Rows, sign: int = 1) -> None:
        for measure, bounds in BUCKETS.items():
            if measure not in (rows.dtype.names or ()):
                continue
            known = ~np.isnan(rows[measure])
            values, groups = rows[measure][known], rows["group"][known].astype(np.int64)
            width = len(bounds) + 1
            cells, cell_of, counts = np.unique(
                groups * width + np.searchsorted(bounds, values),
                return_inverse=True,
                return_counts=True,
            )
            sums = np.bincount(cell_of, values)
            columns = (cells // width, cells % width, sign * counts, sign * sums)
            self._db.executemany(
                f"INSERT INTO histograms VALUES ('{measure}', ?, ?, ?, ?) ON CONFLICT DO UPDATE "
                "SET trials = trials + excluded.trials, total = total + excluded.total",
                zip(*(column.tolist() for column in columns), strict=True),
            )

    def counts(self, span: int, now_micros: int) -> dict[tuple[int, int], int]:
        """Return the trials in a window, or of all time, by (group, tally code)."""
        query = "SELECT counter, trials FROM totals WHERE span = ?"
        totals = Counter(dict(self._db.execute(query, (span,)).fetchall()))
        if span != ALL_TIME:
            rolled = self._rolled()
            now = max(rolled, now_micros // SECOND)
            expired = self._between(_first_second(span, rolled), _first_second(span, now))
            totals.subtract(dict(expired))
            totals.subtract(dict(self._between(now + _CLOCK_SKEW_SECONDS, 2**62)))
        return {divmod(counter, 1 << _CODE_BITS): trials for counter, trials in totals.items()}

    def histograms(self) -> list[tuple[str, int, int, int, float]]:
        """Return (measure, group, bucket, trials, sum of values) for each bucket in use."""
        return self._db.execute("SELECT * FROM histograms").fetchall()

    def minutes(self) -> list[tuple[int, int, int, int]]:
        """Return (minute, group, tally code, trials) of all that has yet to leave a window."""
        return self._db.execute(
            f"SELECT second / 60, counter >> {_CODE_BITS}, counter % {1 << _CODE_BITS}, "
            "sum(trials) FROM seconds GROUP BY 1, counter HAVING sum(trials)"
        ).fetchall()

    def _rolled(self) -> int:
        return int(self._db.execute("SELECT second FROM rolled").fetchone()[0])

    def _between(self, first: int, end: int) -> list[tuple[int, int]]:
        return self._db.execute(
            "SELECT counter, sum(trials) FROM seconds WHERE second >= ? AND second < ? "
            "GROUP BY counter",
            (first, end),
        ).fetchall()
