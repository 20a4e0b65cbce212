"""One partition in a consumer's hands: its lock, its log and its live view."""

import logging
import sqlite3
import time
from contextlib import ExitStack, closing

from streamgrade.grading.config import Config
from streamgrade.store import database
from streamgrade.store.directory import Store
from streamgrade.store.locks import Lock
from streamgrade.store.log_records import Handover
from streamgrade.store.view import View
from streamgrade.stream.batch import advance, catch_up

logger = logging.getLogger(__name__)

# While nothing arrives, the windows are still rolled, so that a scrape has little left to do.
_ROLL_SECONDS = 15


class LivePartition:
    """Keeps the live view up with the log. The caller hands over the partition's consumer lock."""

    def __init__(self, store: Store, number: int, version: str, config: Config, lock: Lock) -> None:
        self.number = number
        self._store = store
        self._path = store.view_path(version, number)
        self._config = config
        self._rolled_at = -float("inf")
        with ExitStack() as resources:
            resources.callback(lock.release)
            self.log = resources.enter_context(closing(store.open_log(number)))
            self._handover = self._hand_over_to(version)
            self.view = self._open_view()
            self._resources = resources.pop_all()
        self.position = self.view.progress().position
        # The view shows the partition truly from this position on; None until that is known.
        self.complete_from: int | None = None

    @property
    def is_complete(self) -> bool:
        return self.complete_from is not None and self.position >= self.complete_from

    def close(self) -> None:
        self.view.close()
        self._resources.close()

    def step(self) -> int:
        """Grade one batch, and return its number of events."""
        try:
            return self._step()
        except sqlite3.DatabaseError as error:
            if not database.is_damage(error):
                raise
            self._rebuild("is damaged")
            return 0

    def _step(self) -> int:
        if self.view.was_deleted():
            self._rebuild("was deleted")
        end = self.log.end()
        if self.position >= end and time.monotonic() < self._rolled_at + _ROLL_SECONDS:
            return 0
        graded = _advance_past(self._handover, self.view, end)
        self.position = self.view.progress().position
        if self.is_complete:
            self.complete_from = self.position
        self._rolled_at = time.monotonic()
        return graded

    def _rebuild(self, reason: str) -> None:
        logger.warning("The view %s %s; rebuilding it from the log.", self._path, reason)
        self.view.close()
        self.view = View.create(self._path, self._config, self.log)
        self.position = 0
        self._rolled_at = -float("inf")

    def _open_view(self) -> View:
        view = View.open(self._path, self._config, self.log)
        if view is not None:
            progress = view.progress()
            missed_handover = progress.handover != self._handover.number
            if not (missed_handover and progress.position > self._handover.position):
                return view
            view.close()
        elif self._path.exists():
            logger.warning("The view %s doesn't fit its log; rebuilding it.", self._path)
        return View.create(self._path, self._config, self.log)

    def _hand_over_to(self, version: str) -> Handover:
        """Note in the log what the outgoing version had open, so that a rebuild knows it too."""
        last = self.log.last_handover()
        # Another task's incidents mean nothing here: that is a first start too.
        if last is None or self._store.config_of(last.version).task != self._config.task:
            self.log.add_handover(version, 0, [])
        elif last.version != version:
            with closing(self._outgoing_view(last)) as view:
                still_open = view.incidents.in_state("open")
                self.log.add_handover(version, view.progress().position, still_open)
        handover = self.log.last_handover()
        assert handover is not None
        return handover

    def _outgoing_view(self, handover: Handover) -> View:
        path = self._store.view_path(handover.version, self.number)
        config = self._store.config_of(handover.version)
        view = View.open(path, config, self.log)
        if view is not None and view.progress().handover == handover.number:
            return view
        # Nobody knows how far a lost view had come, so all that it could have paged for counts.
        end = handover.position if view else self.log.end()
        if view is not None:
            view.close()
        view = View.create(path, config, self.log)
        catch_up(view, handover.position)
        _advance_past(handover, view, handover.position)
        catch_up(view, end)
        return view


def _advance_past(handover: Handover, view: View, end: int) -> int:
    """Grade a batch, stopping where this version took over to adopt the open incidents."""
    if view.progress().handover == handover.number:
        return advance(view, end)
    graded = advance(view, handover.position)
    with view.writing() as progress:
        if progress.position >= handover.position:
            view.incidents.take_over(handover.incidents)
            view.save_progress(progress._replace(handover=handover.number))
    return graded or advance(view, end)
