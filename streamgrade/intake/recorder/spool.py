"""The files that records wait in on their way to the log. They outlive a killed agent.

A file is JSON Lines, as `ingest` takes it. Its writer holds a lock on it; once that is released,
any process may deliver it.
"""

import fcntl
import os
import time
import uuid
from collections.abc import Generator
from pathlib import Path

from streamgrade.store.locks import try_lock
from streamgrade.store.root import make_root


def spool_folder(root: Path, topic: str | None) -> Path:
    """Records for a named topic wait apart from those that go wherever the store's events go."""
    return root / (f"spool-{topic}" if topic else "spool")


class SpoolWriter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._descriptor: int | None = None
        self._size = 0
        self._path: Path | None = None

    def write(self, line: bytes) -> None:
        """Hand a whole line to the operating system, or raise OSError."""
        if self._descriptor is None:
            self._descriptor, self._size = self._start_file(), 0
        unwritten = memoryview(line + b"\n")
        try:
            while unwritten:
                unwritten = unwritten[os.write(self._descriptor, unwritten) :]
        except OSError:
            os.ftruncate(self._descriptor, self._size)
            raise
        self._size += len(line) + 1

    def _start_file(self) -> int:
        folder = self._folder
        if not folder.is_dir():
            make_root(folder.parent)
            folder.mkdir(0o700, exist_ok=True)
        draft = folder / f"{time.time_ns()}-{uuid.uuid4().hex[:12]}.new"
        descriptor = os.open(draft, os.O_CREAT | os.O_EXCL | os.O_WRONLY | os.O_APPEND, 0o600)
        # Locked before it has its name, so that nobody takes it for an abandoned file.
        try_lock(descriptor)
        self._path = draft.rename(draft.with_suffix(".jsonl"))
        return descriptor

    def seal(self) -> Path | None:
        """Release the current file for delivery, and return it."""
        if self._descriptor is None:
            return None
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        self.forget()
        return self._path

    def forget(self) -> None:
        """Close the file without unlocking it, as a forked child must."""
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


def has_files(folder: Path) -> bool:
    try:
        return any(folder.glob("*.jsonl"))
    except OSError:
        return False


def claim_files(folder: Path) -> Generator[Path, None, None]:
    """Yield each file that nobody is writing or delivering, and delete it once that is done."""
    for path in sorted(folder.glob("*.jsonl")):
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            continue
        try:
            if try_lock(descriptor) and path.exists():
                yield path
                # Last: a crash before this only causes a resend, which counts once.
                path.unlink()
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)
