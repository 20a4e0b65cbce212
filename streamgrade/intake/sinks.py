"""Where writers send events."""

from collections.abc import Sequence
from typing import Protocol

from streamgrade.events.codec import Entry
from streamgrade.store.directory import Store
from streamgrade.store.log import Appended


class Sink(Protocol):
    def append(self, entries: Sequence[Entry]) -> Appended:
        """Return once the events are durable."""

    def close(self) -> None: ...


def open_sink(store: Store) -> Sink:
    return store.open_log()
