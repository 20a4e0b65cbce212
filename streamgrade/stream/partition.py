"""One partition in a consumer's hands: its lock, its log and its live view."""

import logging
from contextlib import ExitStack, closing

from streamgrade.grading.config import reads_same_labels
from streamgrade.store.directory import Store
from streamgrade.store.locks import Lock
from streamgrade.store.losses import unnoted_loss
from streamgrade.store.view import View
from streamgrade.stream.batch import catch_up
from streamgrade.stream.handover import advance_past, has_missed, outgoing_view, provisional
from streamgrade.stream.lane import Lane
from streamgrade.stream.status import Version

logger = logging.getLogger(__name__)


class LivePartition:
    """While a new version's view is built, the outgoing one's is kept going beside it."""

    def __init__(
        self, store: Store, number: int, lock: Lock, version: Version, serves: bool
    ) -> None:
        """The caller hands over the partition's consumer lock."""
        self._store = store
        self._number = number
        self._serves = serves
        with ExitStack() as resources:
            resources.callback(lock.release)
            self.log = resources.enter_context(closing(store.open_log(number)))
            self._open_lanes(version)
            self._resources = resources.pop_all()

    def close(self) -> None:
        self._close_lanes()
        self._resources.close()

    def _close_lanes(self) -> None:
        for lane in filter(None, (self.lane, self._outgoing)):
            lane.view.close()

    def _open_lanes(self, version: Version) -> None:
        store, last = self._store, self.log.last_handover()
        # Before any view is rebuilt, since nothing else would tell afterwards.
        for name in dict.fromkeys((store.settings().get("live_version"), version.name)):
            if name and (loss := unnoted_loss(store, name, self._number, self.log)):
                logger.warning("In %s, %s.", store.root, loss.reason)
                self.log.add_dead_letter(loss)
        # Another task's incidents mean nothing here: that is a first start too.
        if last is None or not reads_same_labels(store.config_of(last.version), version.config):
            last = self.log.add_handover(version.name, 0, [])
        self._version, self._holder = version.name, last.version
        self._outgoing: Lane | None = None
        self._grades_outgoing = False
        handover = last
        if self.is_switching:
            old = outgoing_view(store, self._number, self.log, last)
            handover = provisional(version.name, old)
            if old is not None:
                self._outgoing = Lane(old, last)
                # Once its rules are gone, its last counts stand until the new ones are ready.
                is_current = Version(last.version, old.config).is_reproducible()
                self._grades_outgoing = self._serves and is_current

        path = store.view_path(version.name, self._number)
        view = View.open(path, version.config, self.log)
        if view is None and path.exists():
            logger.warning("The view %s doesn't fit its log; rebuilding it.", path)
        if view is not None and has_missed(handover, view):
            view.close()
            view = None
        self.lane = Lane(view or View.create(path, version.config, self.log), handover)

    @property
    def is_switching(self) -> bool:
        return self._holder != self._version

    def lane_of(self, version: str) -> Lane | None:
        """Return the lane to export for this version, if it is the one that has the partition."""
        if version != self._holder:
            return None
        return self._outgoing if self.is_switching else self.lane

    def switch(self, version: Version) -> None:
        complete_from = self.lane.complete_from
        self._close_lanes()
        self._open_lanes(version)
        if self._outgoing:
            self._outgoing.complete_from = complete_from

    def note_whole_history(self) -> None:
        """The log now holds all that was published before the partition was taken."""
        for lane in filter(None, (self.lane, self._outgoing)):
            if lane.complete_from is None:
                is_frozen = lane is self._outgoing and not self._grades_outgoing
                lane.complete_from = lane.position if is_frozen else self.log.end()

    def step(self) -> int:
        self.log.require_in_place()
        if self._outgoing and self._grades_outgoing:
            self._outgoing.step()
        return self.lane.step()

    def release_memory(self) -> None:
        for lane in filter(None, (self.lane, self._outgoing)):
            lane.view.release_memory()

    @property
    def is_caught_up(self) -> bool:
        served = self._outgoing.position if self._outgoing else 0
        return self.lane.is_complete and self.lane.position >= served

    def finish_switch(self) -> None:
        """Whatever the outgoing version paged for while this one was built stays open too."""
        lane, outgoing = self.lane, self._outgoing
        views = [lane.view]
        if outgoing and self._grades_outgoing:
            catch_up(outgoing.view, lane.position)
            views.insert(0, outgoing.view)
        still_open = {i[:2]: i for view in views for i in view.incidents.in_state("open")}
        lane.handover = self.log.add_handover(self._version, lane.position, [*still_open.values()])
        advance_past(lane.handover, lane.view, lane.position)
        if outgoing:
            outgoing.view.close()
        self._holder, self._outgoing = self._version, None
