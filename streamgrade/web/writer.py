"""Making requests' events durable. Those that wait together share one commit."""

import asyncio
import logging
import sqlite3
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

from streamgrade.errors import StreamgradeError
from streamgrade.events.codec import Entry
from streamgrade.intake.sinks import Sink, open_sink
from streamgrade.present.text import counted
from streamgrade.store.directory import Store
from streamgrade.store.log_reading import BATCH_EVENTS
from streamgrade.store.log_records import Appended
from streamgrade.stream.kafka.target import Target
from streamgrade.web.refusals import RETRY_AFTER_OUTAGE, RETRY_SOON, Refusal

logger = logging.getLogger(__name__)

MAX_WAITING_EVENTS = 100_000
PATIENCE_SECONDS = 20


class Writer:
    def __init__(self, store: Store, target: Target | None) -> None:
        self._store, self._target = store, target
        self._sink: Sink | None = None
        # A SQLite connection belongs to the thread that opened it.
        self._thread = ThreadPoolExecutor(1, "writer")
        self.max_event_bytes = self._thread.submit(self._open_sink).result().max_event_bytes
        # Why the last commit failed, if it did.
        self.outage: str | None = None
        self._waiting: dict[asyncio.Future[bool], Sequence[Entry]] = {}
        self._waiting_events = 0
        self._committing: asyncio.Task[None] | None = None

    def close(self) -> None:
        self._thread.submit(self._close_sink).result()
        self._thread.shutdown()

    async def append(self, entries: Sequence[Entry]) -> None:
        """Return once the events are durable. After a Refusal they may be, and can be resent."""
        if not entries:
            return
        if self._waiting and self._waiting_events + len(entries) > MAX_WAITING_EVENTS:
            raise Refusal(
                HTTPStatus.TOO_MANY_REQUESTS,
                "Records are arriving faster than they can be stored. Send these again.",
                RETRY_SOON,
            )
        stored = asyncio.get_running_loop().create_future()
        self._waiting[stored] = entries
        self._waiting_events += len(entries)
        if self._committing is None or self._committing.done():
            self._committing = asyncio.create_task(self._commit_waiting())
        try:
            await asyncio.wait([stored], timeout=PATIENCE_SECONDS)
        finally:
            self._waiting_events -= len(self._waiting.pop(stored, ()))
        if not (stored.done() and stored.result()):
            raise Refusal(
                HTTPStatus.SERVICE_UNAVAILABLE,
                f"{self.outage or 'The store or Kafka is slow to answer.'} Send this again; "
                "what was already stored counts once.",
                RETRY_AFTER_OUTAGE,
            )

    async def _commit_waiting(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            group, self._waiting, self._waiting_events = self._waiting, {}, 0
            entries = [entry for entries in group.values() for entry in entries]
            is_stored = False
            try:
                is_stored = await loop.run_in_executor(self._thread, self._commit, entries)
            finally:
                for stored in group:
                    stored.set_result(is_stored)

    def _open_sink(self) -> Sink:
        # This also fails once the store is deleted, when an open log would still take events.
        if self._target is None and self._store.settings().get("kafka"):
            raise StreamgradeError("the store is now fed from Kafka. Restart `streamgrade serve`")
        if self._sink is None:
            self._sink = open_sink(self._store.root, self._target)
        return self._sink

    def _close_sink(self) -> None:
        sink, self._sink = self._sink, None
        if sink is not None:
            sink.close()

    def _commit(self, entries: Sequence[Entry]) -> bool:
        appended = Appended()
        try:
            sink = self._open_sink()
            # In short batches, so that other writers get their turns.
            for start in range(0, len(entries), BATCH_EVENTS):
                appended.add(sink.append(entries[start : start + BATCH_EVENTS]))
        except (StreamgradeError, OSError, sqlite3.Error) as error:
            outage = f"Can't store records: {str(error).rstrip('.')}."
            if outage != self.outage:
                logger.warning("%s", outage)
            self.outage = outage
            # A producer that has given up on a message may refuse every later one.
            self._close_sink()
            return False
        if self.outage:
            logger.info("Records are being stored again.")
        self.outage = None
        if appended.dead_letters:
            logger.warning(
                "%s repeated an earlier trial with other content. The first of each stands; "
                "see `streamgrade dead-letters`.",
                counted(appended.dead_letters, "record"),
            )
        if appended.erased:
            logger.warning("Dropped %s of erased cases.", counted(appended.erased, "record"))
        return True
