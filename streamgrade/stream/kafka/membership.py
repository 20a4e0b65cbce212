"""A consumer's place in its group: which partitions it has, and reading from them."""

import threading
import time
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition, errors

from streamgrade.store.log_reading import BACKLOG_READ_EVENTS, BATCH_BYTES, BLOCK_EVENTS
from streamgrade.stream.kafka.clients import connect
from streamgrade.stream.kafka.copying import READER_OPTIONS
from streamgrade.stream.kafka.settings import KafkaSettings
from streamgrade.stream.kafka.target import Target


def records_in_a_batch(recent: Sequence[Any]) -> int:
    """Bound a poll in bytes too. The fetch's own limit counts them before they are decompressed."""
    size = sum(map(attrgetter("serialized_value_size"), recent))
    return max(1, min(BACKLOG_READ_EVENTS, BATCH_BYTES * len(recent) // max(size, 1)))


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """kafka-python calls the `on_` methods from its I/O thread, so they only take notes."""

    def __init__(self, target: Target, settings: KafkaSettings, group: str) -> None:
        # It outlasts a rebalance, so that partitions which stay have no gap in their metrics.
        self.assigned: set[int] | None = None
        self.assigned_at = 0.0
        self.is_settled = False
        self._topic = target.topic
        self._session_seconds = settings.session_timeout_ms / 1000
        self._knows_topic = False
        self._reading: set[int] = set()
        self._most_records = BLOCK_EVENTS
        self._lock = threading.Lock()
        self._consumer = connect(
            KafkaConsumer,
            target,
            settings,
            group_id=group,
            session_timeout_ms=settings.session_timeout_ms,
            heartbeat_interval_ms=min(1000, settings.session_timeout_ms // 3),
            **READER_OPTIONS,
        )
        self._consumer.subscribe([target.topic], listener=self)

    def on_partitions_revoked(self, revoked: Iterable[Any]) -> None:
        with self._lock:
            self.is_settled = False

    def on_partitions_lost(self, lost: Iterable[Any]) -> None:
        with self._lock:
            self.is_settled, self.assigned = False, None

    def on_partitions_assigned(self, assigned: Iterable[Any]) -> None:
        with self._lock:
            # Nothing is read until the partition's log has said where it ends.
            for partition in assigned:
                self._consumer.pause(partition)
                self._consumer.seek(partition, 0)
            self._reading.clear()
            self.assigned_at = time.monotonic()
            self.assigned = {partition.partition for partition in assigned}
            self.is_settled = True

    def is_reading(self, number: int) -> bool:
        return self.is_settled and number in self._reading

    def read_from(self, number: int, offset: int) -> None:
        with self._lock:
            if self.is_settled and number in (self.assigned or ()):
                self._consumer.seek(self._partition(number), offset)
                self._consumer.resume(self._partition(number))
                self._reading.add(number)

    def stop_reading(self, number: int) -> None:
        with self._lock:
            if self.is_reading(number):
                self._consumer.pause(self._partition(number))
                self._reading.discard(number)

    def has_lapsed(self) -> bool:
        """Whether the group has had time to give up on this member. Any thread may ask."""
        # kafka-python calls no listener while it can't reach the broker, and has no public word.
        heard_at = max(self._consumer._coordinator.heartbeat.last_receive, self.assigned_at)
        return bool(time.monotonic() - heard_at > self._session_seconds)

    def poll(self, wait_seconds: float) -> dict[int, list[Any]]:
        # A group's leader that joins before it knows the partitions assigns none to anyone.
        self._knows_topic = self._knows_topic or bool(
            self._consumer.partitions_for_topic(self._topic)
        )
        if not self._knows_topic:
            time.sleep(0.1)
            return {}
        try:
            polled = self._consumer.poll(wait_seconds * 1000, self._most_records)
        except errors.NoOffsetForPartitionError:
            # A new assignment whose listener has yet to run.
            return {}
        if polled:
            self._most_records = records_in_a_batch([*chain.from_iterable(polled.values())])
        return {partition.partition: records for partition, records in polled.items()}

    def progress(self, number: int) -> tuple[int, int] | None:
        """Return the next offset and the partition's end; None during a rebalance.

        Transaction markers take offsets too, so the last record's offset would not do.
        """
        try:
            position = self._consumer.position(self._partition(number), timeout_ms=0)
            end = self._consumer.highwater(self._partition(number)) or 0
        except (errors.KafkaError, KeyError):
            return None
        return (position, end) if self.is_reading(number) and position is not None else None

    def first_offset(self, number: int) -> int:
        partition = self._partition(number)
        return int(self._consumer.beginning_offsets([partition])[partition])

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=2000)

    def _partition(self, number: int) -> Any:
        return TopicPartition(self._topic, number)
