"""Publishing events to the topic, keyed by case id."""

from collections.abc import Sequence
from contextlib import closing, suppress

from kafka import KafkaAdminClient, KafkaProducer, errors

from streamgrade.events.codec import Entry
from streamgrade.events.models import EVERY_CASE
from streamgrade.store.log_records import Appended
from streamgrade.stream.kafka import topic
from streamgrade.stream.kafka.clients import connect, explained
from streamgrade.stream.kafka.settings import load_settings
from streamgrade.stream.kafka.target import Target

_DELIVERY_SECONDS = 30
_BATCH_BYTES = 256 * 1024


class KafkaSink:
    def __init__(self, target: Target) -> None:
        self.target = target
        settings = load_settings(target.config_file)
        with closing(connect(KafkaAdminClient, target, settings)) as admin:
            try:
                topic.ensure(admin, target.topic, settings)
                self.max_event_bytes = topic.check_config(admin, target.topic)
            except errors.KafkaError as error:
                raise explained(error, target) from None
        self._producer = connect(
            KafkaProducer,
            target,
            settings,
            # A topic that the broker makes by itself would keep only a week.
            allow_auto_create_topics=False,
            max_request_size=topic.MAX_MESSAGE_BYTES,
            batch_size=min(_BATCH_BYTES, self.max_event_bytes),
            # `append` flushes, so this only lets its batches fill.
            linger_ms=1000,
            request_timeout_ms=10_000,
            max_block_ms=10_000,
            delivery_timeout_ms=_DELIVERY_SECONDS * 1000,
            metrics_enabled=False,
        )

    def append(self, entries: Sequence[Entry]) -> Appended:
        """Return once every in-sync replica has the events. The consumer spots the repeats."""
        name, send = self.target.topic, self._producer.send
        try:
            partitions = len(self._producer.partitions_for(name))
            everywhere = range(partitions)
            sent = [
                send(name, message, case.encode(), partition=partition)
                for case, _, message in entries
                for partition in (
                    everywhere if case == EVERY_CASE else (topic.partition_of(case, partitions),)
                )
            ]
            self._producer.flush(_DELIVERY_SECONDS + 5)
            for future in sent:
                if not future.succeeded():
                    future.get(timeout=1)
        except errors.KafkaError as error:
            raise explained(error, self.target) from None
        return Appended(len(entries))

    def close(self) -> None:
        # Whatever is still unsent has already been reported as failed.
        with suppress(errors.KafkaError):
            self._producer.close(timeout=1)
