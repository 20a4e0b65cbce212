"""The consumer's loop: take partitions, grade what arrives, and say how far it has come."""

import logging
import time

from streamgrade.errors import StreamgradeError
from streamgrade.grading.config import Config
from streamgrade.store.directory import Store
from streamgrade.stream.feeds import Feed
from streamgrade.stream.partition import LivePartition
from streamgrade.stream.status import PartitionStatus, Status

logger = logging.getLogger(__name__)

_IDLE_SECONDS = 0.02


class Consumer:
    def __init__(self, store: Store, config: Config | None, feed: Feed) -> None:
        """Without a config, keep the store's current one."""
        self.store = store
        self.config = config or store.live_version()[1]
        self.version = store.add_version(self.config)
        # Replaced whole, so that the metrics thread can read it at any time.
        self._statuses: dict[int, PartitionStatus] = {}
        self.graded = 0
        self._feed = feed
        self._partitions: dict[int, LivePartition] = {}
        self._is_live = False
        self._is_idle = False

    def close(self) -> None:
        self._statuses = {}
        while self._partitions:
            self._partitions.popitem()[1].close()
        self._feed.close()

    @property
    def status(self) -> Status:
        """Leaves out a partition the moment that it is reassigned, so that none counts twice."""
        assigned = self._feed.assigned() or set()
        owned = {number: s for number, s in self._statuses.items() if number in assigned}
        return Status(self._feed.partition_count(), owned, self._feed.outage())

    @property
    def is_caught_up(self) -> bool:
        """Whether all that had been published when the partitions were taken is graded."""
        return self._feed.assigned() == self._partitions.keys() and all(
            partition.is_complete for partition in self._partitions.values()
        )

    def step(self) -> None:
        self.follow_assignment()
        logs = {number: partition.log for number, partition in self._partitions.items()}
        self._feed.pull(logs, _IDLE_SECONDS if self._is_idle else 0)
        graded, statuses, is_blind = 0, {}, self._feed.outage() is not None
        for number, partition in self._partitions.items():
            if partition.complete_from is None and self._feed.has_history(number):
                partition.complete_from = partition.log.end()
            advanced = partition.step()
            graded += advanced
            lag = partition.log.end() - partition.position + self._feed.backlog(number)
            previous = self._statuses.get(number)
            stalled = previous if (lag or is_blind) and not advanced else None
            progressed_at = stalled.progressed_at if stalled else time.time()
            statuses[number] = PartitionStatus(lag, progressed_at, partition.complete_from)
        self._statuses = statuses
        self.graded += graded
        self._is_idle = not graded
        self._go_live()

    def follow_assignment(self) -> None:
        assigned = self._feed.assigned() or set()
        for number in self._partitions.keys() - assigned:
            self._statuses = {n: status for n, status in self._statuses.items() if n != number}
            self._partitions.pop(number).close()
        for number in sorted(assigned - self._partitions.keys()):
            lock = self.store.consumer_lock(number)
            if not lock.acquire(self._feed.lock_patience_seconds):
                raise StreamgradeError(
                    f"Another consumer is grading the store {self.store.root}. Stop it first, or "
                    "leave it running: `streamgrade report` and `replay` work beside it."
                )
            self._partitions[number] = LivePartition(
                self.store, number, self.version, self.config, lock
            )

    def _go_live(self) -> None:
        """Point readers at this version: the first one at once, a later one when it is built."""
        if self._is_live or not self._partitions:
            return
        previous = self.store.settings().get("live_version")
        if previous in (None, self.version) or self.is_caught_up:
            self._is_live = True
            if previous != self.version:
                self.store.update_settings(live_version=self.version)
            if previous not in (None, self.version):
                logger.info(
                    "Switched from grader version %s to %s. Open incidents stay open; "
                    "`streamgrade incidents --historic` lists what it newly found in the past.",
                    previous,
                    self.version,
                )
