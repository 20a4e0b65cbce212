"""What goes into a log, and what comes out of it."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

from streamgrade.store.incidents import Incident


class Stored(NamedTuple):
    position: int
    case_id: str
    received_at: int
    checksum: int
    message: bytes


class Message(NamedTuple):
    """Bytes from any producer."""

    value: bytes
    received_at: int
    # The time that the event's own must not be far ahead of.
    trusted_now: int


class Bookmark(NamedTuple):
    """How far a log has copied its Kafka partition."""

    topic_id: str
    next_offset: int
    end_offset: int
    # When it was last known to follow the topic; 0 before that, or once the partition moved away.
    synced_at: int

    @property
    def backlog(self) -> int:
        return self.end_offset - self.next_offset


class DeadLetter(NamedTuple):
    received_at: int
    case_id: str | None
    reason: str
    message: bytes

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(self.message).digest()


class DeadLetterCount(NamedTuple):
    letters: int
    newest_at: int


class Handover(NamedTuple):
    """The moment when a grader version took over, and the incidents that were open then."""

    number: int
    version: str
    position: int
    incidents: list[Incident]


class Erasing(NamedTuple):
    """How far a log's erasures have come, by the positions of their events."""

    noted: int
    # Out of the log, its views and the store's other files.
    removed: int
    # Whether the free space has been cleaned since anything was last removed.
    is_scrubbed: bool

    @property
    def is_done(self) -> bool:
        return self.removed >= self.noted and bool(self.is_scrubbed)


@dataclass
class Appended:
    new: int = 0
    already_had: int = 0
    dead_letters: int = 0
    # Dropped, since their case has been erased.
    erased: int = 0

    def add(self, other: "Appended") -> None:
        self.new += other.new
        self.already_had += other.already_had
        self.dead_letters += other.dead_letters
        self.erased += other.erased
