"""Watching the topic from a thread, so that a silent broker never holds up the consumer."""

import logging
import threading
import time
from contextlib import closing
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, errors

from streamgrade.errors import StreamgradeError
from streamgrade.stream.kafka import topic
from streamgrade.stream.kafka.clients import BrokerDownError, connect, explained
from streamgrade.stream.kafka.settings import KafkaSettings
from streamgrade.stream.kafka.target import Target

logger = logging.getLogger(__name__)

_LOOK_SECONDS = 1
# A broker that has just started may not know its topics yet.
_LOOKS_BEFORE_DELETED = 5


class Sighting(NamedTuple):
    # On the monotonic clock, just before asking.
    asked_at: float
    topic: topic.Topic
    # For each partition, the offset that a reader of committed events can reach.
    ends: dict[int, int]


class TopicWatcher:
    def __init__(self, target: Target, settings: KafkaSettings, may_create: bool) -> None:
        self.latest: Sighting | None = None
        self.outage: BrokerDownError | None = None
        # What waiting won't mend.
        self.failure: StreamgradeError | None = None
        self._target = target
        self._settings = settings
        self._may_create = may_create
        self._absences = 0
        self._is_stopped = False
        self._wake = threading.Event()
        threading.Thread(target=self._run, name="topic-watcher", daemon=True).start()

    def look_now(self) -> None:
        self._wake.set()

    def stop(self) -> None:
        self._is_stopped = True
        self._wake.set()

    def _run(self) -> None:
        while not self._is_stopped and self.failure is None:
            try:
                self._watch()
            except Exception as error:
                problem = (
                    error if isinstance(error, StreamgradeError) else explained(error, self._target)
                )
                if not isinstance(problem, BrokerDownError):
                    self.failure = problem
                elif self.outage is None and not self._is_stopped:
                    logger.warning("%s Waiting for it.", problem)
                    self.outage = problem
            self._pause()

    def _watch(self) -> None:
        admin = connect(KafkaAdminClient, self._target, self._settings, request_timeout_ms=10_000)
        with closing(admin):
            while not self._is_stopped:
                self._look(admin)
                self._pause()

    def _pause(self) -> None:
        self._wake.wait(_LOOK_SECONDS)
        self._wake.clear()

    def _look(self, admin: Any) -> None:
        name, asked_at = self._target.topic, time.monotonic()
        if self.latest is None and self._may_create:
            topic.ensure(admin, name, self._settings)
        found = topic.describe(admin, name)
        self._absences = 0 if found else self._absences + 1
        if found is None:
            if self._absences < _LOOKS_BEFORE_DELETED:
                return
            raise StreamgradeError(
                f"The topic {name} was deleted, or {self._target.hosts} is another cluster. Check "
                "--kafka. To go on with a new, empty topic, pass --accept-data-loss."
            )
        if self.latest is None:
            topic.check_config(admin, name)
        try:
            ends = topic.committed_ends(admin, name, found.partitions)
        except errors.UnknownTopicOrPartitionError:
            return
        self.latest = Sighting(asked_at, found, ends)
        if self.outage:
            logger.info("Kafka is reachable again.")
        self.outage = None
