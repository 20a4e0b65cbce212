"""Where writers send events: a store's own log, or the topic that feeds it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from streamgrade.events.codec import Entry
from streamgrade.store.directory import Store
from streamgrade.store.log_records import Appended
from streamgrade.stream.kafka.target import Target, choose_target


class Sink(Protocol):
    @property
    def max_event_bytes(self) -> int: ...

    def append(self, entries: Sequence[Entry]) -> Appended:
        """Return once the events are durable."""

    def close(self) -> None: ...


def target_of(
    root: Path, hosts: str | None = None, topic: str | None = None, config_file: Path | None = None
) -> Target | None:
    """Return the topic that was named, or that the store remembers; None for the embedded log."""
    remembered = Store(root).settings().get("kafka") if Store.exists(root) else None
    return choose_target(hosts, topic, config_file, remembered)


def open_sink(
    root: Path,
    target: Target | None,
    may_read_log: bool = True,
    other_schemas: Callable[[], Iterable[str]] = tuple,
) -> Sink:
    if target is None:
        return Store.open_for_writing(root).open_log()
    from streamgrade.stream.kafka.sink import KafkaSink

    sink = KafkaSink(target, other_schemas)
    return _Screened(sink, root) if may_read_log else sink


class _Screened:
    """Keeps the records of cases that this store knows to be erased out of the topic."""

    def __init__(self, sink: Sink, root: Path) -> None:
        self.max_event_bytes = sink.max_event_bytes
        self.close = sink.close
        self._sink = sink
        self._root = root

    def append(self, entries: Sequence[Entry]) -> Appended:
        if not (Store.exists(self._root) and (store := Store(self._root)).has_erasures()):
            return self._sink.append(entries)
        erased = store.erased_among({entry.case_id for entry in entries})
        kept = [entry for entry in entries if entry.case_id not in erased]
        return replace(self._sink.append(kept), erased=len(entries) - len(kept))
