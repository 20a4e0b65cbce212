"""Erasing from the copies that unfinished runs keep while they publish to Kafka."""

from contextlib import closing
from pathlib import Path

from streamgrade.errors import StreamgradeError
from streamgrade.events.erasing import ErasedAmong
from streamgrade.store import database, free_space
from streamgrade.store.line_files import is_older
from streamgrade.store.log_erasing import LogEraser


def forget(root: Path, erased_among: ErasedAmong, before: int | None) -> None:
    for path in sorted(root.glob("runs/*.db")):
        if all(is_older(file, before) for file in path.parent.glob(f"{path.name}*")):
            database.remove(path)
            continue
        with closing(LogEraser(path)) as journal:
            journal.remove_from_copy(erased_among)
            # Whether or not any was found: the last try may have ended here.
            if not all(free_space.scrub(path, journal.turn)):
                raise StreamgradeError(f"Another process is still reading {path}. Let it finish.")
