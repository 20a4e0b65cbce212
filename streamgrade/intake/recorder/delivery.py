"""Moving spooled records into the log or the topic."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

from streamgrade.clock import now_micros
from streamgrade.intake.converting import Census, chunked, convert_here, entry_batches
from streamgrade.intake.files import read_records
from streamgrade.intake.recorder.spool import claim_files, spool_folder
from streamgrade.intake.records import Defaults
from streamgrade.intake.rejects import Rejects
from streamgrade.intake.sinks import Sink, open_sink, target_of
from streamgrade.intake.sources import Source
from streamgrade.store.locks import turn_to_write
from streamgrade.store.log import Log
from streamgrade.store.log_records import Appended
from streamgrade.stream.kafka.target import Target

logger = logging.getLogger("streamgrade.recorder")

_BUSY_LOG_SECONDS = 5
# Kept so that they are never finalised.
_inherited: list[Sink | None] = []


class Delivery:
    def __init__(self, root: Path, target: Target | None, topic_named: bool = True) -> None:
        """Without a target, records go wherever the store's events go."""
        self.folder = spool_folder(root, target.topic if target and topic_named else None)
        self.rejected = 0
        self._root = root
        self._target = target
        self._sink: Sink | None = None

    def wait_for_log(self) -> None:
        """Wait out another writer now, before there is an open connection to hold up a fork."""
        lock_path = self._root / "log" / "0.lock"
        if self._target is None and lock_path.exists():
            with turn_to_write(lock_path, _BUSY_LOG_SECONDS):
                pass

    def deliver(self, held: Sequence[bytes] = ()) -> None:
        """Deliver every file that is free to take, then the records `held` in memory."""
        try:
            with closing(claim_files(self.folder)) as paths:
                for path in paths:
                    self._send(read_records(Source(path.name, path, "utf-8")))
            if held:
                self._send(enumerate((line.decode() for line in held), 1))
        except BaseException:
            self.close()
            raise
        # SQLite connections must not cross a fork, so only a producer stays open in between.
        if isinstance(self._sink, Log):
            self.close()

    def close(self) -> None:
        sink, self._sink = self._sink, None
        if sink is not None:
            sink.close()

    def forget_connection(self) -> None:
        """In a forked child, the parent's producer has no threads, and its sockets are in use."""
        _inherited.append(self._sink)
        self._sink = None

    def _send(self, records: Iterable[tuple[int, str]]) -> None:
        if self._sink is None:
            # A fork doesn't wait for a delivery to Kafka, so that must open no SQLite file.
            target = self._target or target_of(self._root)
            self._sink = open_sink(self._root, target, may_read_log=self._target is None)
        sink, rejects, appended = self._sink, Rejects(), Appended()
        defaults = Defaults(now_micros(), max_event_bytes=sink.max_event_bytes)
        for batch in entry_batches(
            convert_here(chunked(records), defaults),
            defaults,
            lambda _, text, reason: rejects.add("Recorder", text, reason),
            Census(),
        ):
            appended.add(sink.append(batch))
        if kept_in := rejects.save(self._root):
            # The reasons quote the values, which may be payment data.
            logger.error(
                "streamgrade: Invalid records: %d. They are kept in %s, beside their reasons.",
                rejects.count,
                kept_in,
            )
        if appended.erased:
            logger.warning("streamgrade: Records of erased cases, dropped: %d.", appended.erased)
        if conflicts := appended.dead_letters:
            logger.error(
                "Trials that reuse a trial_id with other content: %d. The first of each stands; "
                "see `streamgrade dead-letters`.",
                conflicts,
            )
        self.rejected += rejects.count + conflicts
