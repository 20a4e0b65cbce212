"""The consumer's loop: take partitions, grade what arrives, and say how far it has come."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Protocol

from streamgrade.errors import StreamgradeError
from streamgrade.grading.config import Config
from streamgrade.store.directory import Store
from streamgrade.stream.partition import LivePartition
from streamgrade.stream.status import PartitionStatus, Status

logger = logging.getLogger(__name__)

_IDLE_SECONDS = 0.02
# Long enough for a command that holds a view briefly, or a consumer that is shutting down.
_LOCK_PATIENCE_SECONDS = 3


class Feed(Protocol):
    """Where a consumer's events come from."""

    def partition_count(self) -> int: ...

    def assigned(self) -> set[int] | None:
        """Return this consumer's partitions; None until that is settled."""

    def pull(self, partitions: Mapping[int, LivePartition], wait_seconds: float) -> None:
        """Bring new events into the partitions' logs."""

    def backlog(self, partition: int) -> int:
        """Return how many events have yet to reach the log."""

    def has_history(self, partition: int) -> bool:
        """Whether the log holds all that was published before the partition was taken."""


class EmbeddedFeed:
    """Producers append to the log themselves, so only abandoned spools are left to bring in."""

    def __init__(self, deliver_spools: Callable[[], object] = tuple) -> None:
        self._deliver_spools = deliver_spools
        self._next_look = 0.0

    def partition_count(self) -> int:
        return 1

    def assigned(self) -> set[int]:
        return {0}

    def pull(self, partitions: Mapping[int, LivePartition], wait_seconds: float) -> None:
        time.sleep(wait_seconds)
        if time.monotonic() >= self._next_look:
            self._deliver_spools()
            self._next_look = time.monotonic() + 1

    def backlog(self, partition: int) -> int:
        return 0

    def has_history(self, partition: int) -> bool:
        return True


class Consumer:
    def __init__(self, store: Store, config: Config | None, feed: Feed) -> None:
        """Without a config, keep the store's current one."""
        self.store = store
        self.config = config or store.live_version()[1]
        self.version = store.add_version(self.config)
        # Replaced whole, so that the metrics thread can read it at any time.
        self.status = Status(feed.partition_count(), {})
        self.graded = 0
        self._feed = feed
        self._partitions: dict[int, LivePartition] = {}
        self._is_live = False
        self._is_idle = False

    def close(self) -> None:
        self.status = Status(self.status.partition_count, {})
        while self._partitions:
            self._partitions.popitem()[1].close()

    @property
    def is_caught_up(self) -> bool:
        """Whether all that had been published when the partitions were taken is graded."""
        return self._feed.assigned() == self._partitions.keys() and all(
            partition.is_complete for partition in self._partitions.values()
        )

    def step(self) -> None:
        self.follow_assignment()
        self._feed.pull(self._partitions, _IDLE_SECONDS if self._is_idle else 0)
        graded, statuses = 0, {}
        for number, partition in self._partitions.items():
            if partition.complete_from is None and self._feed.has_history(number):
                partition.complete_from = partition.log.end()
            advanced = partition.step()
            graded += advanced
            lag = partition.log.end() - partition.position + self._feed.backlog(number)
            previous = self.status.partitions.get(number)
            stalled = previous if lag and not advanced else None
            progressed_at = stalled.progressed_at if stalled else time.time()
            statuses[number] = PartitionStatus(lag, progressed_at, partition.complete_from)
        self.status = Status(self._feed.partition_count(), statuses)
        self.graded += graded
        self._is_idle = not graded
        self._go_live()

    def follow_assignment(self) -> None:
        assigned = self._feed.assigned() or set()
        for number in self._partitions.keys() - assigned:
            self._partitions.pop(number).close()
        for number in sorted(assigned - self._partitions.keys()):
            lock = self.store.consumer_lock(number)
            if not lock.acquire(_LOCK_PATIENCE_SECONDS):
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
