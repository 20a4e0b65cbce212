"""Turning a partition's records into a log, as a consumer does and as a one-off copy."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from importlib.resources import files
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition, errors

from streamgrade.clock import now_micros
from streamgrade.errors import StreamgradeError
from streamgrade.events.codec import MARKER
from streamgrade.events.problems import BadEventError
from streamgrade.store.directory import Store
from streamgrade.store.log import Log
from streamgrade.store.log_reading import BATCH_EVENTS
from streamgrade.store.log_records import Bookmark, DeadLetter, Message
from streamgrade.stream.kafka import topic
from streamgrade.stream.kafka.clients import connect, explained
from streamgrade.stream.kafka.confluent import SCHEMA_HEADER, Reframer, keep_schema
from streamgrade.stream.kafka.placing import misplaced
from streamgrade.stream.kafka.settings import KafkaSettings, load_settings
from streamgrade.stream.kafka.target import Target

_FETCH_BYTES = 7 * 1024 * 1024
READER_OPTIONS = {
    # The offset is kept in the log, in the same transaction as the events.
    "enable_auto_commit": False,
    # Any other value would jump past lost offsets without a word.
    "auto_offset_reset": "none",
    "isolation_level": "read_committed",
    "allow_auto_create_topics": False,
    "fetch_max_wait_ms": 100,
    # Equal, so that a backlog comes as large batches of one partition at a time.
    "fetch_max_bytes": _FETCH_BYTES,
    "max_partition_fetch_bytes": _FETCH_BYTES,
    "metrics_enabled": False,
}
_LOG_APPEND_TIME = 1
_STALL_SECONDS = 60
# As Message._make, without its Python frame.
_as_message: Callable[[Any], Message] = partial(tuple.__new__, Message)


class Copier:
    """Appends a topic's records to a store's logs, in whichever wire format they came."""

    def __init__(self, store: Store, settings: KafkaSettings) -> None:
        # The topic outlives releases, and a new store has only this one's schemas.
        for released in (files("streamgrade") / "schemas" / "released").iterdir():
            keep_schema(store, released.read_text(encoding="utf-8"))
        self.reframer = Reframer(store, settings)

    def append(
        self, log: Log, records: Sequence[Any], partitions: int, bookmark: Bookmark | None = None
    ) -> None:
        """Raise RegistryDownError with nothing written. Appending records twice is harmless."""
        now = now_micros()
        messages, refused, resent = [], [], []
        self.reframer.forget_refusals()
        for record in records:
            value = record.value or b""
            published_at = record.timestamp * 1000
            if not 0 < published_at < now:
                published_at = now
            if record.headers or not value.startswith(MARKER):
                headers = dict(record.headers)
                value = (headers.get(SCHEMA_HEADER) or b"") + value
                try:
                    value = self.reframer.reframed(value)
                except BadEventError as error:
                    refused.append(DeadLetter(published_at, None, str(error), value))
                    continue
                if digest := headers.get(topic.RECOVERS_HEADER):
                    resent.append((digest, DeadLetter(now, None, "", value)))
            # The broker's clock gives every rebuild the same verdict; a producer's would not.
            trusted_now = published_at if record.timestamp_type == _LOG_APPEND_TIME else now
            messages.append(_as_message((value, published_at, trusted_now)))
        # The bookmark goes last, so that a crash on the way only has these records read again.
        if refused:
            log.add_dead_letter(*refused)
        strays_among = partial(misplaced, records[0].partition if records else 0, partitions)
        log.append_messages(messages, None if resent else bookmark, strays_among)
        if resent:
            log.remove_dead_letters(
                digest
                for original, copy in resent
                if log.recoverable(copy)
                for digest in (original, copy.digest)
            )
            log.append_messages([], bookmark)


def partition_ends(target: Target) -> dict[int, int]:
    with closing(connect(KafkaAdminClient, target, load_settings(target.config_file))) as admin:
        try:
            if found := topic.describe(admin, target.topic):
                return topic.committed_ends(admin, target.topic, found.partitions)
        except errors.KafkaError as error:
            raise explained(error, target) from None
    raise StreamgradeError(f"There is no topic {target.topic} at {target.hosts}. Check --topic.")


def copy_partition(target: Target, number: int, end: int, store: Store) -> None:
    """Copy the offsets below `end`, outside any consumer group."""
    partition = TopicPartition(target.topic, number)
    partitions = len(partition_ends(target))
    settings = load_settings(target.config_file)
    copier = Copier(store, settings)
    with (
        closing(store.open_log(number)) as log,
        closing(connect(KafkaConsumer, target, settings, **READER_OPTIONS)) as consumer,
    ):
        consumer.assign([partition])
        consumer.seek(partition, 0)
        position, moved_at = 0, time.monotonic()
        try:
            while position < end:
                records = consumer.poll(500, BATCH_EVENTS).get(partition, ())
                copier.append(log, [r for r in records if r.offset < end], partitions)
                if (reached := consumer.position(partition, 1000) or 0) > position:
                    position, moved_at = reached, time.monotonic()
                elif time.monotonic() - moved_at > _STALL_SECONDS:
                    raise errors.KafkaTimeoutError(f"no answer for {_STALL_SECONDS} seconds")
        except errors.OffsetOutOfRangeError:
            raise StreamgradeError(
                f"Partition {number} of {target.topic} has lost its first events. Replay from a "
                "store that has them, without --dask."
            ) from None
        except errors.KafkaError as error:
            raise explained(error, target) from None
