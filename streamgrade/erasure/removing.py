"""Carrying out a partition's erasures. Each step is short, and can be done again after a crash."""

import sqlite3
from collections.abc import Callable, Collection, Generator
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path

import msgspec

from streamgrade.errors import StreamgradeError
from streamgrade.store import database, free_space
from streamgrade.store.directory import Store
from streamgrade.store.log import Log
from streamgrade.store.log_erasing import LogEraser
from streamgrade.store.view_erasing import ViewEraser

# Yields between steps, with what is in the way if it has to wait. The partition's consumer lock
# must be held during each step.
Job = Generator[str | None, None, None]

_CASES_A_STEP = 1000


def finish_erasures(store: Store, partition: int, in_use: Collection[str] = ()) -> Job:
    """`in_use` has the caller's own grader versions, whose views it needs."""
    with closing(store.open_log(partition)) as log, closing(LogEraser(log.path)) as eraser:
        while not (state := log.erasing()).is_done:
            if state.removed < state.noted:
                views = _Views(store, partition, log, in_use)
                yield from _remove(eraser, views, state.noted)
                continue
            for obstacle in _clean_up(store, partition, log):
                yield obstacle
                # A slow reader must not keep the next case in the counts.
                if obstacle and log.erasing().noted > state.noted:
                    break
            else:
                eraser.note_scrubbed(state.removed)


class _Views:
    """The views that are worth mending. Any other is deleted, as it can be built again."""

    def __init__(self, store: Store, partition: int, log: Log, in_use: Collection[str]) -> None:
        self._store = store
        self._partition = partition
        self._log = log
        self._in_use = in_use

    def mend(self, change: Callable[[ViewEraser], None]) -> None:
        settings, handover = self._store.settings(), self._log.last_handover()
        needed = {settings.get("live_version"), settings.get("wanted_version"), *self._in_use}
        needed.add(handover and handover.version)
        for path in _view_paths(self._store, self._partition):
            if path.parent.name not in needed or not self._try(path, change):
                database.remove(path)

    def _try(self, path: Path, change: Callable[[ViewEraser], None]) -> bool:
        """Return False if the view is damaged, or doesn't fit the log."""
        view = ViewEraser.open(path, self._store.config_of(path.parent.name), self._log)
        if view is None:
            return False
        try:
            with closing(view):
                change(view)
        except msgspec.DecodeError:
            return False
        except sqlite3.DatabaseError as error:
            if not database.is_damage(error):
                raise
            return False
        return True


def _view_paths(store: Store, partition: int) -> list[Path]:
    """A WAL that has lost its database counts too."""
    folders = {path.parent for path in store.root.glob(f"views/*/{partition}.db*")}
    return [store.view_path(folder.name, partition) for folder in sorted(folders)]


def _remove(eraser: LogEraser, views: _Views, through: int) -> Job:
    for case_ids in eraser.case_ids():
        erased = sorted(eraser.erased_among(case_ids))
        for start in range(0, len(erased), _CASES_A_STEP):
            some = erased[start : start + _CASES_A_STEP]
            positions = eraser.positions_of(some)
            # The views first: only the log can say which cases the hashes stand for.
            views.mend(partial(ViewEraser.remove_cases, case_ids=some, positions=positions))
            eraser.remove_events(positions)
            yield None
        yield None
    yield from eraser.remove_erased_letters()
    views.mend(lambda view: view.finish_removal(through))
    eraser.finish_removal(through)


def _clean_up(store: Store, partition: int, log: Log) -> Job:
    from streamgrade.erasure.holders import forget_everywhere

    free_space.release_deleted()
    damage = None
    for path in (log.path, *_view_paths(store, partition)):
        try:
            for moved in free_space.scrub(path, log.turn if path == log.path else nullcontext):
                yield None if moved else f"Another process is still reading {path}. Let it finish."
        except free_space.DamagedFileError as error:
            if path == log.path:
                damage = error
            else:
                database.remove(path)
    while True:
        try:
            forget_everywhere(store.root, log.erased_among, None)
            break
        except StreamgradeError as error:
            obstacle = str(error)
        yield obstacle
    if damage:
        raise damage
