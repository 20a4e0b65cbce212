"""Keeping the records that were refused, so that they can be fixed and taken in again."""

import shutil
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from streamgrade.clock import now_micros
from streamgrade.events.times import format_time
from streamgrade.intake.files import is_too_large
from streamgrade.store.root import make_root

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
        paths = [root / "rejects" / f"{stem}{suffix}" for suffix in (".jsonl", ".reasons.txt")]
        for file, path in zip(self._files, paths, strict=True):
            with file, path.open("wb") as kept:
                file.seek(0)
                shutil.copyfileobj(file, kept)
        return paths[0]
