"""Publishing events to the topic, keyed by case id."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from kafka import KafkaAdminClient, KafkaProducer, errors

from streamgrade.events.codec import Entry
from streamgrade.events.models import EVERY_CASE
from streamgrade.store.log_records import Appended, DeadLetter
from streamgrade.stream.kafka import topic
from streamgrade.stream.kafka.clients import connect, explained
from streamgrade.stream.kafka.confluent import Framer
from streamgrade.stream.kafka.settings import load_settings
from streamgrade.stream.kafka.target import Target

_DELIVERY_SECONDS = 30
_BATCH_BYTES = 256 * 1024


class KafkaSink:
    def __init__(self, target: Target, other_schemas: Callable[[], Iterable[str]] = tuple) -> None:
        """`other_schemas` are those of any events that this release did not encode."""
        self.target = target
        settings = load_settings(target.config_file)
        self._framer = (
            Framer(target.topic, settings, other_schemas) if settings.writes_confluent else None
        )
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
        if self._framer:
            # All first, so that an outage of the registry leaves nothing half sent.
            entries = [Entry(case, i, self._framer.framed(message)) for case, i, message in entries]
        with self._delivering() as (partitions, sent):
            everywhere = range(partitions)
            sent.extend(
                send(name, message, case.encode(), partition=partition)
                for case, _, message in entries
                for partition in (
                    everywhere if case == EVERY_CASE else (topic.partition_of(case, partitions),)
                )
            )
        return Appended(len(entries))

    def resend(self, letters: Sequence[DeadLetter], came_in: int) -> None:
        """Publish letters to their cases, and have every reader of `came_in` drop them."""
        name, send, framer = self.target.topic, self._producer.send, self._framer
        values = [framer.framed(each.message) if framer else each.message for each in letters]
        # The event must be at home before a copy tells another partition to drop its letter.
        for is_notice in (False, True):
            with self._delivering() as (partitions, sent):
                for letter, value in zip(letters, values, strict=True):
                    case = letter.case_id or ""
                    home = topic.partition_of(case, partitions)
                    if is_notice:
                        headers = [(topic.RECOVERS_HEADER, letter.digest)]
                        sent.append(send(name, value, case.encode(), headers, came_in))
                    elif home != came_in:
                        sent.append(send(name, value, case.encode(), partition=home))

    @contextmanager
    def _delivering(self) -> Iterator[tuple[int, list[Any]]]:
        """Yield the number of partitions, and a list for the sends to wait for."""
        sent: list[Any] = []
        try:
            yield len(self._producer.partitions_for(self.target.topic)), sent
            self._producer.flush(_DELIVERY_SECONDS + 5)
            for future in sent:
                if not future.succeeded():
                    future.get(timeout=1)
        except errors.KafkaError as error:
            raise explained(error, self.target) from None

    def close(self) -> None:
        # Whatever is still unsent has already been reported as failed.
        with suppress(errors.KafkaError):
            self._producer.close(timeout=1)
