"""What a consumer knows of itself that is in no view."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from streamgrade.errors import StreamgradeError
from streamgrade.grading.config import Config, version_of

STUCK_AFTER_SECONDS = 60


class Version(NamedTuple):
    name: str
    config: Config

    def is_reproducible(self) -> bool:
        """False once the built-in rules or a plug-in's source have changed."""
        try:
            return version_of(self.config) == self.name
        except StreamgradeError:
            return False


class PartitionStatus(NamedTuple):
    lag: int
    # When the consumer last graded something, or found that there was nothing to grade.
    progressed_at: float
    # A view short of this position is still being rebuilt, and is not exported.
    complete_from: int | None


class Outage(NamedTuple):
    service: Literal["broker", "registry"]
    reason: str

    def __str__(self) -> str:
        return self.reason


class Status(NamedTuple):
    # The one whose views are exported.
    version: Version
    partition_count: int
    partitions: Mapping[int, PartitionStatus]
    # Why new events can't be read, if they can't.
    outage: Outage | None
    # Whether the group may have given the partitions to another consumer, unheard by this one.
    may_be_replaced: bool

    def is_up(self, service: str) -> bool:
        return self.outage is None or self.outage.service != service

    def problem(self, now: float) -> str | None:
        if self.outage and self.outage.service == "registry":
            return self.outage.reason
        for number, partition in self.partitions.items():
            if (idle := now - partition.progressed_at) > STUCK_AFTER_SECONDS:
                return f"partition {number} has made no progress for {idle:.0f} seconds"
        return None
