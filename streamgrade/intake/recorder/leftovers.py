"""Erasing from the records that still wait in a store's spools."""

import logging
from contextlib import suppress
from pathlib import Path

from streamgrade.events.erasing import ErasedAmong
from streamgrade.store.line_files import blank_lines, erased_lines, is_older
from streamgrade.store.locks import try_lock

logger = logging.getLogger(__name__)


def forget(root: Path, erased_among: ErasedAmong, before: int | None) -> None:
    for path in sorted(root.glob("spool*/*.jsonl")):
        # It may be delivered, and so deleted, at any moment.
        with suppress(FileNotFoundError), path.open("rb") as file:
            if is_older(path, before) and try_lock(file.fileno()):
                records = sum(not line.isspace() for line in file)
                path.unlink()
                logger.warning(
                    "Undelivered records in %s that the retention rule removed: %d.",
                    path.parent,
                    records,
                )
            else:
                blank_lines(path, erased_lines(path, erased_among))
