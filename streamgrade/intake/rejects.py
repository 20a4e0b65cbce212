"""Keeping the records that were refused, so that they can be fixed and taken in again."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from streamgrade.clock import now_micros
from streamgrade.events.erasing import ErasedAmong
from streamgrade.events.times import format_time
from streamgrade.intake.files import is_too_large
from streamgrade.store.directory import Store
from streamgrade.store.line_files import blank_lines, erased_lines, is_older
from streamgrade.store.root import make_root

logger = logging.getLogger(__name__)

_REASONS = ".reasons.txt"
_SHOWN = 5
_OVERSIZED_CHARS = 1000


class Rejects:
    def __init__(self) -> None:
        self.count = 0
        self.first_reasons: list[str] = []
        self._files: list[IO[bytes]] = []

    def add(self, where: str, text: str, reason: str) -> None:
        self._files = self._files or [TemporaryFile(), TemporaryFile()]  # noqa: SIM115
        self.count += 1
        if self.count <= _SHOWN:
            self.first_reasons.append(f"{where}: {reason}.")
        kept = text[:_OVERSIZED_CHARS] if is_too_large(text) else text
        for file, line in zip(self._files, (kept, f"{where}: {reason}."), strict=True):
            file.write(line.replace("\n", " ").encode(errors="surrogateescape") + b"\n")

    def save(self, root: Path) -> Path | None:
        """Write the records as JSON Lines, beside a file that has the reason for each line."""
        if not self._files:
            return None
        make_root(root)
        (root / "rejects").mkdir(0o700, exist_ok=True)
        stem = format_time(now_micros(), "microseconds").replace(":", "")
        paths = [root / "rejects" / f"{stem}{suffix}" for suffix in (".jsonl", _REASONS)]
        for file, path in zip(self._files, paths, strict=True):
            with file, path.open("wb") as kept:
                file.seek(0)
                shutil.copyfileobj(file, kept)
        # Or sending an erased case again, with a mistake in it, would bring it back.
        if Store.exists(root) and (store := Store(root)).has_erasures():
            blank_erased(paths[0], store.erased_among)
        return paths[0]


def forget(root: Path, erased_among: ErasedAmong, before: int | None) -> None:
    for path in sorted(root.glob("rejects/*.jsonl")):
        if is_older(path, before):
            path.with_suffix(_REASONS).unlink(missing_ok=True)
            path.unlink()
            logger.warning("The retention rule removed the refused records in %s.", path)
        else:
            blank_erased(path, erased_among)
    # Their records were fixed and deleted, so nothing says which cases they quote.
    for path in root.glob(f"rejects/*{_REASONS}"):
        if not path.with_name(path.name.removesuffix(_REASONS) + ".jsonl").exists():
            path.unlink()


def blank_erased(path: Path, erased_among: ErasedAmong) -> int:
    """The reasons first, since only the records say which lines to blank."""
    numbers = erased_lines(path, erased_among)
    with suppress(FileNotFoundError):
        blank_lines(path.with_suffix(_REASONS), numbers)
    blank_lines(path, numbers)
    return len(numbers)
