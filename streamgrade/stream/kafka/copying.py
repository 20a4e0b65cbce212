"""Turning a partition's records into a log, as a consumer does and as a one-off copy."""

import time
from contextlib import closing
from functools import partial
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition, errors

from streamgrade.clock import now_micros
from streamgrade.errors import StreamgradeError
from streamgrade.store.log import BATCH_EVENTS, Log
from streamgrade.store.log_records import Message
from streamgrade.stream.kafka import topic
from streamgrade.stream.kafka.clients import connect, explained
from streamgrade.stream.kafka.settings import load_settings
from streamgrade.stream.kafka.target import Target

READER_OPTIONS = {
    # The offset is kept in the log, in the same transaction as the events.
    "enable_auto_commit": False,
    # Any other value would jump past lost offsets without a word.
    "auto_offset_reset": "none",
    "isolation_level": "read_committed",
    "allow_auto_create_topics": False,
    "fetch_max_wait_ms": 100,
    "fetch_max_bytes": 16 * 1024 * 1024,
    "metrics_enabled": False,
}
_LOG_APPEND_TIME = 1
_STALL_SECONDS = 60


def as_message(record: Any, now: int) -> Message:
    published_at = min(record.timestamp * 1000, now) if record.timestamp > 0 else now
    # The broker's clock gives every rebuild the same verdict; a producer's can't be trusted.
    trusted_now = published_at if record.timestamp_type == _LOG_APPEND_TIME else now
    return Message(record.value or b"", published_at, trusted_now)


def misplacement(partition: int, partitions: int, case_id: str) -> str | None:
    home = topic.partition_of(case_id, partitions)
    if home == partition:
        return None
    return (
        f"it came in partition {partition}, but its case belongs in {home}. Key messages by case "
        "id with murmur2 (librdkafka: partitioner=murmur2_random), then run "
        "`streamgrade dead-letters --retry`"
    )


def partition_ends(target: Target) -> dict[int, int]:
    with closing(connect(KafkaAdminClient, target, load_settings(target.config_file))) as admin:
        try:
            if found := topic.describe(admin, target.topic):
                return topic.committed_ends(admin, target.topic, found.partitions)
        except errors.KafkaError as error:
            raise explained(error, target) from None
    raise StreamgradeError(f"There is no topic {target.topic} at {target.hosts}. Check --topic.")


def copy_partition(target: Target, number: int, end: int, log: Log) -> None:
    """Copy the offsets below `end`, outside any consumer group."""
    partition = TopicPartition(target.topic, number)
    is_misplaced = partial(misplacement, number, len(partition_ends(target)))
    settings = load_settings(target.config_file)
    with closing(connect(KafkaConsumer, target, settings, **READER_OPTIONS)) as consumer:
        consumer.assign([partition])
        consumer.seek(partition, 0)
        position, moved_at = 0, time.monotonic()
        try:
            while position < end:
                records, now = consumer.poll(500, BATCH_EVENTS).get(partition, ()), now_micros()
                messages = [as_message(record, now) for record in records if record.offset < end]
                log.append_messages(messages, None, is_misplaced)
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
