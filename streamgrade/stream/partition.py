"""One partition in a consumer's hands: its lock, its log and its live view."""

import logging
from contextlib import ExitStack, closing

from streamgrade.store.directory import Store
from streamgrade.store.locks import Lock
from streamgrade.store.view import View
from streamgrade.stream.batch import catch_up
from streamgrade.stream.handover import advance_past, hand_over, has_missed
from streamgrade.stream.lane import Lane
from streamgrade.stream.status import Version

logger = logging.getLogger(__name__)


class LivePartition:
    """While a new version's view is built, the outgoing one's is kept going beside it."""

    def __init__(
        self, store: Store, number: int, lock: Lock, version: Version, outgoing: Version | None
    ) -> None:
        """The caller hands over the partition's consumer lock."""
        self._store = store
        self._number = number
        with ExitStack() as resources:
            resources.callback(lock.release)
            self.log = resources.enter_context(closing(store.open_log(number)))
            self._open_lanes(version, outgoing)
            self._resources = resources.pop_all()

    def close(self) -> None:
        self._close_lanes()
        self._resources.close()

    def _close_lanes(self) -> None:
        for lane in filter(None, (self.lane, self.outgoing)):
            lane.view.close()

    def _open_lanes(self, version: Version, outgoing: Version | None) -> None:
        last = self.log.last_handover()
        handover = hand_over(self._store, self._number, self.log, version.name)
        path = self._store.view_path(version.name, self._number)
        view = View.open(path, version.config, self.log)
        if view is None and path.exists():
            logger.warning("The view %s doesn't fit its log; rebuilding it.", path)
        if view is not None and has_missed(handover, view):
            view.close()
            view = None
        self.lane = Lane(view or View.create(path, version.config, self.log), handover)

        self.outgoing: Lane | None = None
        if outgoing and last and last.version in (outgoing.name, version.name):
            path = self._store.view_path(outgoing.name, self._number)
            if view := View.open(path, outgoing.config, self.log):
                self.outgoing = Lane(view, None)
        # Its rules are gone, so its last counts stand until the new ones are ready.
        self._is_outgoing_frozen = bool(outgoing and not outgoing.is_reproducible())

    def switch(self, version: Version, outgoing: Version) -> None:
        complete_from = self.lane.complete_from
        self._close_lanes()
        self._open_lanes(version, outgoing)
        if self.outgoing:
            self.outgoing.complete_from = complete_from

    def note_whole_history(self) -> None:
        """The log now holds all that was published before the partition was taken."""
        for lane in filter(None, (self.lane, self.outgoing)):
            if lane.complete_from is None:
                is_frozen = lane is self.outgoing and self._is_outgoing_frozen
                lane.complete_from = lane.position if is_frozen else self.log.end()

    def step(self) -> int:
        if self.outgoing and not self._is_outgoing_frozen:
            self.outgoing.step()
        return self.lane.step()

    @property
    def is_caught_up(self) -> bool:
        served = self.outgoing.position if self.outgoing else 0
        return self.lane.is_complete and self.lane.position >= served

    def retire_outgoing(self) -> None:
        """Whatever the outgoing version paged for while this one was built stays open too."""
        outgoing, self.outgoing, lane = self.outgoing, None, self.lane
        if outgoing is None:
            return
        with closing(outgoing.view) as view:
            if self._is_outgoing_frozen or lane.handover is None:
                return
            catch_up(view, lane.position)
            theirs, ours = (
                {i[:2]: i for i in v.incidents.in_state("open")} for v in (view, lane.view)
            )
        if theirs.keys() - ours.keys():
            still_open = list((theirs | ours).values())
            lane.handover = self.log.add_handover(lane.handover.version, lane.position, still_open)
            advance_past(lane.handover, lane.view, lane.position)
