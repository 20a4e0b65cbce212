"""Moving spooled records into the log."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

from streamgrade.clock import now_micros
from streamgrade.intake.converting import Census, chunked, convert_here, entry_batches
from streamgrade.intake.files import Source, read_records
from streamgrade.intake.recorder.spool import claim_files
from streamgrade.intake.records import Defaults
from streamgrade.intake.rejects import Rejects
from streamgrade.intake.sinks import Sink, open_sink
from streamgrade.store.directory import Store

logger = logging.getLogger("streamgrade.recorder")


class Delivery:
    def __init__(self, root: Path) -> None:
        self.rejected = 0
        self._root = root
        self._sink: Sink | None = None

    def deliver(self, held: Sequence[bytes] = ()) -> None:
        """Deliver every file that is free to take, then the records `held` in memory."""
        try:
            with closing(claim_files(self._root)) as paths:
                for path in paths:
                    self._send(read_records(Source(path.name, path, "utf-8")))
            if held:
                self._send(enumerate((line.decode() for line in held), 1))
        finally:
            # SQLite connections must not cross a fork, so none stays open between deliveries.
            if self._sink is not None:
                self._sink.close()
                self._sink = None

    def _send(self, records: Iterable[tuple[int, str]]) -> None:
        sink = self._sink = self._sink or open_sink(Store.open_for_writing(self._root))
        defaults, rejects, conflicts = Defaults(now_micros()), Rejects(), 0
        for batch in entry_batches(
            convert_here(chunked(records), defaults),
            defaults,
            lambda _, text, reason: rejects.add("Recorder", text, reason),
            Census(),
        ):
            conflicts += sink.append(batch).dead_letters
        if kept_in := rejects.save(self._root):
            logger.error(
                "%s Records refused: %d, kept in %s.",
                rejects.first_reasons[0],
                rejects.count,
                kept_in,
            )
        if conflicts:
            logger.error(
                "Trials that reuse a trial_id with other content: %d. The first of each stands; "
                "see `streamgrade dead-letters`.",
                conflicts,
            )
        self.rejected += rejects.count + conflicts
