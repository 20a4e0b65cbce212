"""Reading a range of trials from a store's views."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from streamgrade.analysis.trials import RUN, Trials
from streamgrade.clock import now_micros
from streamgrade.errors import StreamgradeError
from streamgrade.events.problems import quote
from streamgrade.events.times import SECOND
from streamgrade.grading.config import Config
from streamgrade.replay.gaps import Gaps
from streamgrade.store.directory import Store
from streamgrade.store.log import Log
from streamgrade.store.view import View

_LATELY = 60 * SECOND


@dataclass(frozen=True)
class Selection:
    run: str | None = None
    since: int | None = None
    until: int | None = None


@dataclass(frozen=True)
class Graded:
    """Trials under one grader version. The column `log` indexes `logs`."""

    trials: Trials
    version: str
    config: Config
    selection: Selection
    logs: Sequence[Log]
    # How far each view had come when it was read.
    positions: Sequence[int]
    gaps: Gaps
    dead_letters: int

    def case_id(self, index: int) -> str:
        stored = self.logs[self.trials["log"][index]].at(int(self.trials["position"][index]))
        return stored.case_id if stored else ""


class Workspace:
    """Opens a store's views, and scratch ones, and removes the scratch ones afterwards."""

    def __init__(self, store: Store, resources: ExitStack) -> None:
        self.store = store
        self.version, self.config = store.live_version()
        self._resources = resources
        self._scratch_files = 0
        self._scratch_folder: Path | None = None
        self.partitions = store.partitions()
        self.logs = [resources.enter_context(closing(store.open_log(n))) for n in self.partitions]
        self.ends = [log.end() for log in self.logs]

    def live_views(self) -> list[View]:
        """Return each partition's live view, with an empty one where there is none to read."""
        views = []
        for partition, log in zip(self.partitions, self.logs, strict=True):
            view = View.open(self.store.view_path(self.version, partition), self.config, log)
            views.append(self._closed_later(view) if view else self.scratch_view(self.config, log))
        return views

    def scratch_view(self, config: Config, log: Log) -> View:
        return self._closed_later(View.create(self._scratch_path(), config, log))

    def scratch_copy(self, view: View) -> View:
        return self._closed_later(view.copy_to(self._scratch_path()))

    def gaps(self, positions: Sequence[int]) -> Gaps:
        """Return what is left out by views that have come to these positions."""
        behind = sum(max(0, end - at) for end, at in zip(self.ends, positions, strict=True))
        kafka = self.store.settings().get("kafka")
        if not kafka or not kafka["partitions"]:
            return Gaps(behind, [], 1, None)
        followed = {
            partition: bookmark
            for partition, log in zip(self.partitions, self.logs, strict=True)
            if (bookmark := log.bookmark()) and bookmark.synced_at
        }
        synced_at = min((bookmark.synced_at for bookmark in followed.values()), default=0)
        return Gaps(
            behind + sum(bookmark.backlog for bookmark in followed.values()),
            [partition for partition in range(kafka["partitions"]) if partition not in followed],
            kafka["partitions"],
            synced_at if 0 < synced_at < now_micros() - _LATELY else None,
        )

    def read(self, views: Sequence[View], version: str, selection: Selection) -> Graded:
        parts, positions, dead_letters = [], [], 0
        since = 0 if selection.since is None else selection.since
        until = 2**62 if selection.until is None else selection.until
        for index, view in enumerate(views):
            with view.snapshot() as progress:
                rows = view.rows.between(since, until)
                dead_letters += view.dead_letter_count().letters
            positions.append(progress.position)
            columns = {name: np.ascontiguousarray(rows[name]) for name in rows.dtype.names or ()}
            columns["log"] = np.full(len(rows), index, np.uint16)
            parts.append(Trials(columns, view.names.by_number))
        trials, gaps = Trials.joined(parts), self.gaps(positions)
        if selection.run is not None:
            if not gaps.warnings():
                _require_run(selection.run, trials.names)
            trials = trials.of_run(selection.run)
        config = views[0].config
        return Graded(trials, version, config, selection, self.logs, positions, gaps, dead_letters)

    def _closed_later(self, view: View) -> View:
        return self._resources.enter_context(closing(view))

    def _scratch_path(self) -> Path:
        if self._scratch_folder is None:
            folder = TemporaryDirectory(prefix="streamgrade-")
            self._scratch_folder = Path(self._resources.enter_context(folder))
        self._scratch_files += 1
        return self._scratch_folder / f"{self._scratch_files}.db"


@contextmanager
def open_workspace(store: Store) -> Iterator[Workspace]:
    with ExitStack() as resources:
        workspace = Workspace(store, resources)
        if not workspace.logs:
            raise StreamgradeError(
                f"The store {store.root} has no events yet. Add some with `streamgrade ingest "
                "FILE`, or run `streamgrade consume`."
            )
        yield workspace


def _require_run(run: str, names: Sequence[tuple[str, ...]]) -> None:
    # Of the tuples of names, the groups are those of three.
    runs = sorted({group[RUN] for group in names if len(group) == 3})
    if run not in runs:
        known = ", ".join(map(quote, runs[:20])) or "none"
        raise StreamgradeError(f"There is no run {quote(run)}. The store's runs: {known}.")
