"""A regrade, cut into units of work: ranges of cases, which share nothing with each other."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamgrade.analysis.trials import Trials
from streamgrade.events.problems import BadEventError
from streamgrade.grading.config import Config
from streamgrade.grading.task import Columns
from streamgrade.pool import cores, worker_pool
from streamgrade.progress import progress_bar
from streamgrade.replay.scope import CaseReader, Selection
from streamgrade.store.directory import Store
from streamgrade.store.log import Log
from streamgrade.store.names import Names
from streamgrade.store.rows import row_layout, trial_row

R = TypeVar("R")
U = TypeVar("U", bound="OfPartition")

UNIT_EVENTS = 20_000
# So that a live consumer on the same machine goes first.
_NICENESS = 10


class OfPartition(Protocol):
    @property
    def partition(self) -> int: ...


class Unit(NamedTuple):
    partition: int
    # The cases with `after_case < id <= last_case`, as of a position of the log.
    after_case: str
    last_case: str
    up_to: int


class Job(NamedTuple):
    root: Path
    config: Config
    selection: Selection
    as_of: int | None


class Regraded(NamedTuple):
    trials: Trials
    unreadable: int


def plan_units(partition: int, log: Log, up_to: int) -> list[Unit]:
    bounds = ["", *log.case_bounds(UNIT_EVENTS)]
    return [Unit(partition, *pair, up_to) for pair in pairwise(bounds)]


def run_units(
    function: Callable[[U], R], units: Sequence[U], label: str, workers: int | None = None
) -> Iterator[tuple[U, R]]:
    # Starting the workers takes about as long as one unit, and each partition's last may be tiny.
    workers = min(workers or cores(), len(units) - len({unit.partition for unit in units}))
    with worker_pool(workers, _NICENESS) as pool, progress_bar(label, "parts", len(units)) as bar:
        for done in pool.map(function, units):
            bar.update()
            yield done


def regrade_unit(job: Job, unit: Unit) -> Regraded:
    with closing(Store(job.root).open_log(unit.partition)) as log:
        reader, names = CaseReader(log, job.config, job.selection, job.as_of), Names()
        dtype, layout = row_layout(reader.grader.columns)
        grade, pack, packed = reader.grader.grade, layout.pack, bytearray()
        for number, history in enumerate(log.histories(*unit[1:], job.selection.span[0])):
            case, trials = reader.read(history)
            for position, trial in trials:
                facts = case.facts_for(trial.set_version)
                try:
                    packed += pack(
                        *trial_row(position, trial, number, facts, names), *grade(trial, facts)
                    )
                except BadEventError:
                    reader.unreadable += 1
    rows = np.frombuffer(packed, dtype)
    columns = {name: np.ascontiguousarray(rows[name]) for name in dtype.names or ()}
    return Regraded(as_trials(columns, names, 0), reader.unreadable)


def as_trials(columns: Columns, names: Names, log_index: int) -> Trials:
    logs = np.full(len(columns["position"]), log_index, np.uint16)
    return Trials(columns | {"log": logs}, names.by_number)


def in_log_order(parts: list[Regraded], log_indices: Sequence[int]) -> Regraded:
    """Join the parts, using them up, into the order that the live views have."""
    unreadable = sum(part.unreadable for part in parts)
    for part, index in zip(parts, log_indices, strict=True):
        part.trials["log"].fill(index)
    trials = Trials.joined([part.trials for part in parts])
    parts.clear()
    order = np.argsort(trial_keys(trials))
    # A column at a time, so that there are never two whole copies.
    for name, column in trials.columns.items():
        trials.columns[name] = column[order]
    return Regraded(trials, unreadable)


def trial_keys(trials: Trials) -> NDArray[np.int64]:
    return np.asarray((trials["log"].astype(np.int64) << 47) | trials["position"])
