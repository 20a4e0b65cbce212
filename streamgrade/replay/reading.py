"""Reading a range of trials from a store's views."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from streamgrade.analysis.held_out import nameable
from streamgrade.analysis.trials import Trials
from streamgrade.clock import now_micros
from streamgrade.errors import StreamgradeError
from streamgrade.events.problems import quote
from streamgrade.events.times import SECOND
from streamgrade.grading.config import Config
from streamgrade.replay.gaps import Gaps
from streamgrade.replay.scope import Selection
from streamgrade.replay.units import as_trials
from streamgrade.replay.what_if import WhatIf
from streamgrade.store.directory import Store
from streamgrade.store.log import Log
from streamgrade.store.losses import unnoted_loss
from streamgrade.store.view import View
from streamgrade.stream.status import Version

_LATELY = 60 * SECOND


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
    # Labels after this time were left out.
    as_of: int | None = None
    what_if: WhatIf = False
    # Of the views that were read, if a regrade is to take its labels from them.
    view_copies: Sequence[Path] = ()

    @property
    def graded_under(self) -> Version:
        return Version(self.version, self.config)

    def without_held_out(self) -> "Graded":
        """Whatever lists single cases or trials must list from these."""
        return replace(self, trials=nameable(self.trials))

    def case_id(self, index: int) -> str:
        if not self.logs:
            return str(self.trials["case_id"][index])
        stored = self.logs[self.trials["log"][index]].at(int(self.trials["position"][index]))
        return stored.case_id if stored else ""


class Workspace:
    """Opens a store's views, and scratch ones, and removes the scratch ones afterwards."""

    def __init__(self, store: Store, resources: ExitStack, workers: int | None = None) -> None:
        self.store = store
        # For a regrade; every core by default.
        self.workers = workers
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
            views.append(
                self._closed_later(view or View.create(self._scratch_path(), self.config, log))
            )
        return views

    def scratch_copy(self, view: View) -> View:
        return self._closed_later(view.copy_to(self._scratch_path()))

    def gaps(self, positions: Sequence[int]) -> Gaps:
        """Return what is left out by views that have come to these positions."""
        behind = sum(max(0, end - at) for end, at in zip(self.ends, positions, strict=True))
        kafka = self.store.settings().get("kafka")
        if not kafka or not kafka["partitions"]:
            logs = zip(self.partitions, self.logs, strict=True)
            has_lost_end = any(unnoted_loss(self.store, self.version, *each) for each in logs)
            return Gaps(behind, [], 1, None, has_lost_end)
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
        for index, view in enumerate(views):
            with view.snapshot() as progress:
                parts.append(as_trials(view.rows.between(*selection.span), view.names, index))
                dead_letters += view.dead_letter_count().letters
            positions.append(progress.position)
        trials, gaps, config = Trials.joined(parts), self.gaps(positions), views[0].config
        if selection.run is not None:
            trials = trials.of_run(selection.run)
        return require_run(
            Graded(trials, version, config, selection, self.logs, positions, gaps, dead_letters)
        )

    def blank(self, selection: Selection) -> Graded:
        """Return no trials, as of the logs' ends: what a regrade without a view starts from."""
        trials, gaps = Trials({"position": np.array([])}, []), self.gaps(self.ends)
        return Graded(trials, self.version, self.config, selection, self.logs, self.ends, gaps, 0)

    def restrict_to(self, positions: Mapping[int, int]) -> None:
        """See the store as it was when these partitions had come this far."""
        ends = {n: log.end() for n, log in zip(self.partitions, self.logs, strict=True)}
        if any(ends.get(partition, -1) < end for partition, end in positions.items()):
            raise StreamgradeError("The log no longer has this replay's events. Drop the replay.")
        self.logs = [self.logs[self.partitions.index(partition)] for partition in positions]
        self.partitions, self.ends = list(positions), list(positions.values())

    def _closed_later(self, view: View) -> View:
        return self._resources.enter_context(closing(view))

    def _scratch_path(self) -> Path:
        if self._scratch_folder is None:
            folder = TemporaryDirectory(prefix="streamgrade-")
            self._scratch_folder = Path(self._resources.enter_context(folder))
        self._scratch_files += 1
        return self._scratch_folder / f"{self._scratch_files}.db"


@contextmanager
def open_workspace(store: Store, workers: int | None = None) -> Iterator[Workspace]:
    with ExitStack() as resources:
        workspace = Workspace(store, resources, workers)
        if not workspace.logs and any(store.root.glob("views/*/*.db")):
            raise StreamgradeError(
                f"The store {store.root} has lost its log. Run `streamgrade verify`."
            )
        if not workspace.logs:
            raise StreamgradeError(
                f"The store {store.root} has no events yet. Add some with `streamgrade ingest "
                "FILE`, or run `streamgrade consume`."
            )
        yield workspace


def require_run(graded: Graded) -> Graded:
    """Refuse a run that has no trial at all, which is most likely a typing mistake."""
    run, since, until = astuple(graded.selection)
    is_whole = since is None and until is None and not graded.gaps.warnings()
    if run is not None and is_whole and not len(graded.trials):
        raise StreamgradeError(f"There is no run {quote(run)}. `streamgrade runs` lists them.")
    return graded
