"""Sending dead letters in again, once their cause is mended."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

from streamgrade.events.problems import BadEventError
from streamgrade.store.directory import Store
from streamgrade.store.log import Log
from streamgrade.store.log_reading import BATCH_BYTES, BATCH_EVENTS
from streamgrade.store.log_records import DeadLetter
from streamgrade.stream.kafka.target import Target


def retry_dead_letters(store: Store, logs: Sequence[Log], target: Target | None) -> int:
    """Resend those that can now be read, and return how many there were."""
    return _republish(store, logs, target) if target else sum(map(_append_again, logs))


def _append_again(log: Log) -> int:
    recovered = 0
    for number, letter in log.dead_letters():
        if entry := log.recoverable(letter):
            log.append([entry])
            log.remove_dead_letter(number)
            recovered += 1
    return recovered


def _republish(store: Store, logs: Sequence[Log], target: Target) -> int:
    from streamgrade.stream.kafka.confluent import Reframer
    from streamgrade.stream.kafka.settings import load_settings
    from streamgrade.stream.kafka.sink import KafkaSink

    reframer, recovered = Reframer(store, load_settings(target.config_file)), 0

    def batches(log: Log) -> Iterator[list[DeadLetter]]:
        batch: list[DeadLetter] = []
        size = 0
        for _, letter in log.dead_letters():
            with suppress(BadEventError):
                readable = letter._replace(message=reframer.reframed(letter.message))
                entry = log.recoverable(readable)
                if entry and not log.erased_among([entry.case_id]):
                    batch.append(letter._replace(case_id=entry.case_id))
                    size += len(letter.message)
            if len(batch) >= BATCH_EVENTS or size >= BATCH_BYTES:
                yield batch
                batch, size = [], 0
        yield batch

    with closing(KafkaSink(target, store.schema_texts)) as sink:
        for log in logs:
            for batch in filter(None, batches(log)):
                sink.resend(batch, int(log.path.stem))
                log.remove_dead_letters(letter.digest for letter in batch)
                recovered += len(batch)
    return recovered
