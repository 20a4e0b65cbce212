"""Where a consumer's events come from."""

import time
from collections.abc import Mapping
from typing import Protocol

from streamgrade.store.log import Log
from streamgrade.stream.status import Outage


class Feed(Protocol):
    # Whether other consumers may have other partitions of the same store.
    is_shared: bool

    def partition_count(self) -> int: ...

    def assigned(self) -> set[int] | None:
        """Return this consumer's partitions, or None until they are known. Any thread may ask."""

    def pull(self, logs: Mapping[int, Log], wait_seconds: float) -> None:
        """Bring new events into the partitions' logs."""

    def backlog(self, partition: int) -> int:
        """Return how many events have yet to reach the log."""

    def has_history(self, partition: int) -> bool:
        """Whether the log holds all that was published before the partition was taken."""

    def may_be_replaced(self) -> bool:
        """Whether another consumer may have the assigned partitions by now."""

    def outage(self) -> Outage | None:
        """Say why new events can't be seen, if they can't."""

    def close(self) -> None: ...


class EmbeddedFeed:
    """Producers append to the log themselves, so there is nothing to bring in."""

    is_shared = False

    def partition_count(self) -> int:
        return 1

    def assigned(self) -> set[int]:
        return {0}

    def pull(self, logs: Mapping[int, Log], wait_seconds: float) -> None:
        time.sleep(wait_seconds)

    def backlog(self, partition: int) -> int:
        return 0

    def has_history(self, partition: int) -> bool:
        return True

    def may_be_replaced(self) -> bool:
        return False

    def outage(self) -> None:
        return None

    def close(self) -> None:
        pass
