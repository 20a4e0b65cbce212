"""The topic: creating it, checking that it keeps history, and where a case belongs in it."""

import logging
import time
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from kafka import IsolationLevel, OffsetSpec, TopicPartition, errors
from kafka.admin import ConfigResource
from kafka.partitioner import murmur2

from streamgrade.errors import StreamgradeError
from streamgrade.events.limits import MAX_EVENT_BYTES
from streamgrade.stream.kafka.settings import KafkaSettings

logger = logging.getLogger(__name__)

# For the key and Kafka's own framing.
FRAMING_BYTES = 4096
MAX_MESSAGE_BYTES = MAX_EVENT_BYTES + FRAMING_BYTES
# On a dead letter that was sent again: its digest, so that every store drops the letter.
RECOVERS_HEADER = "streamgrade-recovers"

_CONFIG = {
    # Labels come days late, and a replay may go back to the first trial.
    "retention.ms": "-1",
    "retention.bytes": "-1",
    "cleanup.policy": "delete",
    "max.message.bytes": str(MAX_MESSAGE_BYTES),
    # So that every consumer agrees on when an incident became known.
    "message.timestamp.type": "LogAppendTime",
}


class Topic(NamedTuple):
    id: str
    partitions: int


@lru_cache(4096)
def partition_of(case_id: str, partitions: int) -> int:
    """Hash as the Java client does. librdkafka needs `partitioner=murmur2_random` to agree."""
    return int((murmur2(case_id.encode()) & 0x7FFFFFFF) % partitions)


def describe(admin: Any, name: str) -> Topic | None:
    """Return None if there is no such topic, or raise kafka-python's error."""
    (found,) = admin.describe_topics([name])
    error = errors.for_code(found["error_code"])
    if error is errors.UnknownTopicOrPartitionError:
        return None
    if error is not errors.NoError:
        raise error(name)
    return Topic(str(found.get("topic_id")), len(found["partitions"]))


def committed_ends(admin: Any, name: str, partitions: int) -> dict[int, int]:
    """Return, for each partition, the offset that a reader of committed events can reach."""
    wanted = {TopicPartition(name, number): OffsetSpec.LATEST for number in range(partitions)}
    ends = admin.list_partition_offsets(wanted, IsolationLevel.READ_COMMITTED)
    return {partition.partition: end.offset for partition, end in ends.items()}


def ensure(admin: Any, name: str, settings: KafkaSettings) -> Topic:
    """Return the topic, creating it if need be."""
    if topic := describe(admin, name):
        return topic
    wanted = {
        "num_partitions": settings.partitions,
        "replication_factor": settings.replication_factor,
        "configs": _CONFIG,
    }
    try:
        with suppress(errors.TopicAlreadyExistsError):
            admin.create_topics({name: wanted})
    except (errors.InvalidReplicationFactorError, errors.PolicyViolationError) as error:
        raise StreamgradeError(
            f"Can't create the topic {name} ({error.message}). Change replication_factor in the "
            "Kafka settings, or create the topic yourself with unlimited retention."
        ) from None
    admin.wait_for_topics([name])
    while not (topic := describe(admin, name)):
        time.sleep(0.1)
    return topic


def check_config(admin: Any, name: str) -> int:
    """Say if the topic would lose history, and return the largest event that it takes."""
    try:
        described = admin.describe_configs([ConfigResource("topic", name)], config_filter="all")
    except errors.AuthorizationError:
        described = {}
    config = {k: v["value"] for k, v in described.get("topic", {}).get(name, {}).items()}
    if not config:
        logger.warning("No right to read the config of topic %s; check its retention.", name)
        return MAX_EVENT_BYTES
    if "compact" in config["cleanup.policy"]:
        raise StreamgradeError(
            f"The topic {name} is compacted, which keeps only the last event of each case. "
            "Set its cleanup.policy to delete, or pass another --topic."
        )
    if limits := [
        f"{k}={config[k]}" for k in ("retention.ms", "retention.bytes") if config[k] != "-1"
    ]:
        logger.warning(
            "The topic %s will lose history (%s), so a new consumer can't rebuild from it. "
            "Set retention.ms and retention.bytes to -1.",
            name,
            ", ".join(limits),
        )
    largest = int(config["max.message.bytes"])
    if largest < MAX_MESSAGE_BYTES:
        logger.warning(
            "The topic %s refuses large traces (max.message.bytes=%d). Set that to %d.",
            name,
            largest,
            MAX_MESSAGE_BYTES,
        )
    return min(largest - FRAMING_BYTES, MAX_EVENT_BYTES)
