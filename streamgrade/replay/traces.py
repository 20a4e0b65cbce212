"""Regrading every trace of a view under another config, with the labels that the view has joined.

A case's other events are most of a log, and another config would mostly file them just the same.
"""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgrade.analysis.trials import Trials
from streamgrade.events.models import CaseOpened, Event, TrialRecorded
from streamgrade.events.problems import BadEventError
from streamgrade.grading.config import Config
from streamgrade.grading.graders import grader_for
from streamgrade.grading.task import Rows
from streamgrade.replay.units import UNIT_EVENTS, Regraded, run_units
from streamgrade.store.directory import Store
from streamgrade.store.log import Log
from streamgrade.store.log_reading import BLOCK_EVENTS, DamagedEventError
from streamgrade.store.rows import TrialRow, packing
from streamgrade.store.view import CaseState, View


class Stretch(NamedTuple):
    partition: int
    # A copy, which no consumer moves on.
    view_path: Path
    positions: NDArray[np.int64]


def regrade_traces(
    root: Path,
    views: Sequence[tuple[int, Path]],
    trials: Trials,
    config: Config,
    workers: int | None,
) -> Regraded:
    """`views` has the partition and the view that each value of the column `log` stands for."""
    stretches = [
        Stretch(partition, path, positions[start : start + UNIT_EVENTS])
        for index, (partition, path) in enumerate(views)
        for positions in [trials["position"][trials["log"] == index]]
        for start in range(0, max(1, len(positions)), UNIT_EVENTS)
    ]
    regrade = partial(_regrade_stretch, root, config)
    parts = [part for _, part in run_units(regrade, stretches, "Regrading", workers)]
    is_graded = np.concatenate([graded for graded, _ in parts])
    kept = trials.only((*TrialRow._fields, "log"))
    kept = kept if is_graded.all() else kept.take(is_graded)
    names = parts[0][1].dtype.names or ()
    grades = {name: np.concatenate([rows[name] for _, rows in parts]) for name in names}
    return Regraded(kept.with_columns(grades), len(trials) - len(kept))


def _regrade_stretch(
    root: Path, config: Config, stretch: Stretch
) -> tuple[NDArray[np.bool_], Rows]:
    """Return which of the trials could be graded, and their grades."""
    with (
        closing(Store(root).open_log(stretch.partition)) as log,
        closing(View(stretch.view_path, config, log)) as view,
    ):
        openings = _Openings(log)
        grader = grader_for(config, openings.at)
        dtype, layout = packing(grader.columns)
        positions, done, graded, packed = stretch.positions, 0, [], bytearray()
        while done < len(positions):
            block = log.read_at(positions[done : done + BLOCK_EVENTS].tolist())
            # An erased trial is not in the block.
            done = (
                int(positions.searchsorted(block[-1].position)) + 1
                if block
                else done + BLOCK_EVENTS
            )
            cases = openings.cases = view.load_cases({stored.case_id for stored in block})
            for stored, trial in zip(block, log.decode_all(block), strict=True):
                if type(trial) is not TrialRecorded:
                    continue
                case = cases[stored.case_id]
                try:
                    whole = view.whole(case, trial) if case.late_calls else trial
                    packed += layout.pack(*grader.grade(whole, case.facts_for(trial.set_version)))
                except (BadEventError, DamagedEventError):
                    continue
                graded.append(stored.position)
    return np.isin(positions, graded), np.frombuffer(packed, dtype)


class _Openings:
    """Once a grader asks for one case's payment or ledger, those of the block are read together."""

    def __init__(self, log: Log) -> None:
        self.cases: dict[str, CaseState] = {}
        self._log = log
        self._read: dict[int, Event | None] = {}

    def at(self, position: int) -> CaseOpened:
        if self.cases:
            files, self.cases = self.cases.values(), {}
            wanted = [each.opening[1].position for case in files for each in case.openings.values()]
            block = self._log.read_at(sorted(wanted))
            self._read = {
                s.position: e for s, e in zip(block, self._log.decode_all(block), strict=True)
            }
        found = self._read.get(position)
        return found if type(found) is CaseOpened else self._log.load(position, CaseOpened)
