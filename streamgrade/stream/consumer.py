"""The consumer's loop: take partitions, grade what arrives, and say how far it has come."""

import logging
import time

from streamgrade.errors import StreamgradeError
from streamgrade.grading.config import Config, plugins_of, reads_same_labels
from streamgrade.store.directory import Store
from streamgrade.store.log import Log
from streamgrade.stream.feeds import Feed
from streamgrade.stream.partition import LivePartition
from streamgrade.stream.status import PartitionStatus, Status, Version

logger = logging.getLogger(__name__)

_IDLE_SECONDS = 0.02
_SETTINGS_SECONDS = 0.5
# Long enough for a command that holds a view briefly, or a consumer that is shutting down.
_LOCK_PATIENCE_SECONDS = 3
# Consumers that share a store hand its files over during a rebalance.
_SHARED_LOCK_PATIENCE_SECONDS = 20


class Consumer:
    def __init__(
        self, store: Store, config: Config | None, feed: Feed, serves: bool = True
    ) -> None:
        """Without a config, keep the store's. One that `serves` metrics leaves no gap in them."""
        self.store = store
        self.graded = 0
        # Set while another process holds a partition that is assigned to this one.
        self.obstacle: str | None = None
        config = config or store.wanted_config()
        self.version = Version(store.add_version(config), config)
        self._feed = feed
        self._serves = serves
        self._outgoing = self._version_to_serve_meanwhile()
        self._partitions: dict[int, LivePartition] = {}
        self._waiting_since: dict[int, float] = {}
        # Replaced whole, so that the metrics thread can read it at any time.
        self._shown: tuple[Version, dict[int, PartitionStatus]] = (self._exported, {})
        self._is_live = self._is_announced = self._is_idle = False
        self._next_look = 0.0

    def close(self) -> None:
        self._shown = (self.version, {})
        while self._partitions:
            self._partitions.popitem()[1].close()
        self._feed.close()

    @property
    def status(self) -> Status:
        """Leaves out a partition the moment that it is reassigned, so that none counts twice."""
        (version, statuses), assigned = self._shown, self._feed.assigned() or set()
        owned = {number: status for number, status in statuses.items() if number in assigned}
        feed = self._feed
        return Status(version, feed.partition_count(), owned, feed.outage(), feed.may_be_replaced())

    @property
    def is_caught_up(self) -> bool:
        """Whether all that had been published when the partitions were taken is graded."""
        return self._feed.assigned() == self._partitions.keys() and all(
            partition.is_caught_up for partition in self._partitions.values()
        )

    @property
    def logs(self) -> dict[int, Log]:
        """The logs of the partitions whose locks it holds."""
        return {number: partition.log for number, partition in self._partitions.items()}

    @property
    def backlog(self) -> int:
        return sum(self._lag(n, p.lane.position) for n, p in self._partitions.items())

    @property
    def _exported(self) -> Version:
        return self._outgoing or self.version

    def step(self) -> None:
        self.follow_assignment()
        self._feed.pull(self.logs, _IDLE_SECONDS if self._is_idle else 0)
        graded = {}
        for number, partition in self._partitions.items():
            if self._feed.has_history(number):
                partition.note_whole_history()
            graded[number] = partition.step()
            # Each file has a cache of its own, and all of them together would have no bound.
            if graded[number] and len(self._partitions) > 1:
                partition.release_memory()
        self.graded += sum(graded.values())
        self._is_idle = not any(graded.values())
        if self._is_live:
            self._finish_switches()
            self._follow_wanted_version()
        elif self._partitions:
            self._go_live()
        self._shown = (self._exported, {n: self._status_of(n, graded[n]) for n in graded})

    def _lag(self, number: int, position: int) -> int:
        return self._partitions[number].log.end() - position + self._feed.backlog(number)

    def _status_of(self, number: int, graded: int) -> PartitionStatus:
        partition = self._partitions[number]
        served = partition.lane_of(self._exported.name)
        lag = self._lag(number, (served or partition.lane).position)
        is_stalled = (lag or self._feed.outage()) and not graded
        previous = self._shown[1].get(number)
        progressed_at = previous.progressed_at if previous and is_stalled else time.time()
        return PartitionStatus(lag, progressed_at, served.complete_from if served else None)

    def follow_assignment(self) -> None:
        assigned = self._feed.assigned() or set()
        for number in self._partitions.keys() - assigned:
            version, statuses = self._shown
            self._shown = (version, {n: status for n, status in statuses.items() if n != number})
            self._partitions.pop(number).close()
        for number in sorted(assigned - self._partitions.keys()):
            lock = self.store.consumer_lock(number)
            if lock.acquire(0 if self._feed.is_shared else _LOCK_PATIENCE_SECONDS):
                try:
                    self._announce()
                except BaseException:
                    lock.release()
                    raise
                self._partitions[number] = LivePartition(
                    self.store, number, lock, self.version, self._serves
                )
            elif not self._feed.is_shared:
                raise StreamgradeError(
                    f"Another consumer is grading the store {self.store.root}. Stop it first, or "
                    "leave it running: `streamgrade report` and `replay` work beside it."
                )
        self._note_obstacles(assigned - self._partitions.keys())

    def _note_obstacles(self, held_by_others: set[int]) -> None:
        """The other partitions are served meanwhile."""
        now = time.monotonic()
        self._waiting_since = {n: self._waiting_since.get(n, now) for n in held_by_others}
        if now - min(self._waiting_since.values(), default=now) < _SHARED_LOCK_PATIENCE_SECONDS:
            self.obstacle = None
        elif self.obstacle is None:
            self.obstacle = (
                f"Another consumer holds partitions {sorted(held_by_others)} of {self.store.root}. "
                "Stop it if it hangs. If it is in another group, give each its own --store."
            )
            logger.warning("%s", self.obstacle)

    def _announce(self) -> None:
        """Once, and only with a partition in hand: a refused consumer must change nothing."""
        if not self._is_announced:
            self.store.update_settings(wanted_version=self.version.name)
            self._is_announced = True

    def _version_to_serve_meanwhile(self) -> Version | None:
        live = Version(*self.store.live_version())
        is_switch = live.name != self.version.name and reads_same_labels(
            live.config, self.version.config
        )
        has_views = any(
            self.store.view_path(live.name, n).exists() for n in self.store.partitions()
        )
        return live if self._serves and is_switch and has_views else None

    def _go_live(self) -> None:
        """Point readers at this version: the first one at once, a later one when it is built."""
        previous = self.store.settings().get("live_version")
        is_switch = self._outgoing or previous not in (None, self.version.name)
        if is_switch and not self.is_caught_up:
            return
        self._finish_switches()
        self._outgoing, self._is_live = None, True
        if previous != self.version.name:
            self.store.update_settings(live_version=self.version.name)
        if is_switch:
            logger.info(
                "Switched to grader version %s. Open incidents stay open; "
                "`streamgrade incidents --historic` lists what it newly found in the past.",
                self.version.name,
            )

    def _finish_switches(self) -> None:
        """A partition that comes from another consumer may still be under an earlier version."""
        for partition in self._partitions.values():
            if partition.is_switching and partition.is_caught_up:
                partition.finish_switch()

    def _follow_wanted_version(self) -> None:
        """Start on the version that a later `consume --config` on this store has asked for."""
        if time.monotonic() < self._next_look or not self._serves:
            return
        self._next_look = time.monotonic() + _SETTINGS_SECONDS
        name = self.store.settings().get("wanted_version")
        if name in (None, self.version.name):
            return
        wanted = Version(name, self.store.config_of(name))
        if can_switch_in_place(self.version.config, wanted.config) and wanted.is_reproducible():
            logger.info("Building the view of grader version %s.", name)
            self._outgoing, self.version, self._is_live = self.version, wanted, False
            for partition in self._partitions.values():
                partition.switch(wanted)


def can_switch_in_place(old: Config, new: Config) -> bool:
    """A running process would keep the plug-in's code as it first imported it."""
    return reads_same_labels(old, new) and not plugins_of(new)
