"""Checking a view, by building another from the log and comparing what the two say.

Erasures leave gaps in a view's own numbers, so those are replaced by what they stand for.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import count, zip_longest
from math import isclose
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamgrade.clock import now_micros
from streamgrade.grading.config import Config
from streamgrade.progress import progress_bar
from streamgrade.store import database
from streamgrade.store.log import Log
from streamgrade.store.rows import NEVER, page_bounds
from streamgrade.store.tallies import ALL_TIME, WINDOW_SECONDS
from streamgrade.store.view import CaseState, View
from streamgrade.store.view_erasing import NAME_COLUMNS
from streamgrade.stream.handover import advance_past


class ViewContents(View):
    """Reads all that a view holds. It must be a copy that nobody else writes to."""

    def load(self, now: int) -> None:
        with self.writing():
            self.tallies.roll(now)
        packed = bytearray()
        for (page,) in self._db.execute("SELECT rows FROM pages"):
            packed += page
        # By row number, with the empty places.
        self.places = np.frombuffer(packed, self.rows.dtype)

    def columns(self) -> Iterator[Any]:
        is_taken = self.places["position"] > 0
        for name in self.places.dtype.names or ():
            column = self.places[name][is_taken]
            if name in NAME_COLUMNS:
                column = np.array(list(map(hash, self.names.by_number)), np.int64)[column]
            elif name == "case":
                column = np.unique(column, return_inverse=True)[1]
            yield column.tobytes()

    def cases(self) -> Iterator[Any]:
        progress, positions, owners = self.progress(), self.places["position"], self.places["case"]
        for case_id, state in self._db.execute("SELECT * FROM cases WHERE case_id != ''"):
            case = msgspec.msgpack.decode(state, type=CaseState)
            # A number that is not below the view's count would be given out again.
            trials = {
                set_version: [
                    (positions[n], owners[n] == case.number < progress.cases, n < progress.trials)
                    for n in numbers
                ]
                for set_version, numbers in case.trials.items()
            }
            yield case_id, msgspec.structs.replace(case, number=0, trials=trials)

    def counts(self) -> Iterator[Any]:
        names = self.names.by_number
        for span in (ALL_TIME, *WINDOW_SECONDS.values()):
            counts = self.tallies.counts(span, 0)
            yield {(names[group], code): n for (group, code), n in counts.items() if n}
        yield {(minute, names[group], code): n for minute, group, code, n in self.tallies.minutes()}

    def histograms(self) -> tuple[Counter[Any], dict[Any, float]]:
        """They are only read by run and mode."""
        trials: Counter[Any] = Counter()
        totals: dict[Any, float] = {}
        for measure, group, bucket, number, total in self.tallies.histograms():
            key = (measure, self.names.by_number[group][:2], bucket)
            trials[key] += number
            totals[key] = totals.get(key, 0) + total
        return trials, totals

    def has_true_page_bounds(self) -> bool:
        """A report skips pages by these."""
        bounds = page_bounds(self.places.reshape(-1, self.rows.per_page), self.grader.is_pending)
        stored = self._db.execute(
            f"SELECT number, earliest, latest, coalesce(oldest_pending, {NEVER}) FROM pages"
        )
        return stored.fetchall() == list(zip(count(), *bounds))

    def tables(self) -> list[Any]:
        query = "SELECT sql FROM sqlite_schema WHERE name != 'erased' ORDER BY name"
        return self._db.execute(query).fetchall()

    def ungraded_positions(self) -> list[Any]:
        return self._db.execute("SELECT position FROM ungraded").fetchall()


def differences(path: Path, config: Config, log: Log, scratch: Path) -> list[str]:
    """Name the parts of a view that are not what the log gives."""
    with (
        closing(database.connect(path, "NORMAL")) as source,
        closing(sqlite3.connect(scratch / "copy.db")) as copy,
    ):
        source.backup(copy)
    with (
        closing(ViewContents(scratch / "copy.db", config, log)) as found,
        closing(View.create(scratch / "rebuilt.db", config, log)) as view,
        closing(ViewContents(view.path, config, log)) as wanted,
    ):
        progress, handover = found.progress(), log.last_handover()
        # Another version's open incidents are set anew when it next takes over.
        if handover and (handover.version, handover.number) != (
            path.parent.name,
            progress.handover,
        ):
            handover = None
        with progress_bar(f"Regrading {path.parent.name}", "events", progress.position) as bar:
            while graded := advance_past(handover, view, progress.position):
                bar.update(graded)
        now = now_micros()
        found.load(now)
        wanted.load(now)
        is_same = {
            "tables": found.tables() == wanted.tables(),
            "grades": _are_equal(found.columns(), wanted.columns())
            and found.has_true_page_bounds(),
            "cases": _are_equal(found.cases(), wanted.cases()),
            "counts": _are_equal(found.counts(), wanted.counts()),
            "histograms": _have_same_histograms(found, wanted),
            "dead letters": found.ungraded_positions() == wanted.ungraded_positions(),
            "incidents": handover is None
            or found.incidents.in_state("open") == wanted.incidents.in_state("open"),
        }
    return [part for part, same in is_same.items() if not same]


def _are_equal(found: Iterator[Any], wanted: Iterator[Any]) -> bool:
    return all(one == other for one, other in zip_longest(found, wanted))


def _have_same_histograms(found: ViewContents, wanted: ViewContents) -> bool:
    (trials, totals), (wanted_trials, wanted_totals) = found.histograms(), wanted.histograms()
    # A sum's last digits depend on where batches ended.
    return trials == wanted_trials and all(
        isclose(totals.get(key, 0), wanted_totals.get(key, 0), rel_tol=1e-6, abs_tol=1e-6)
        for key in totals.keys() | wanted_totals.keys()
    )
