"""Locks between processes. The system releases them when their holder dies."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamgrade.errors import StreamgradeError

WRITER_PATIENCE_SECONDS = 60


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class Lock:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    def acquire(self, wait_seconds: float = 0) -> bool:
        descriptor = os.open(self._path, os.O_CREAT | os.O_RDONLY, 0o600)
        deadline = time.monotonic() + wait_seconds
        while not try_lock(descriptor):
            if time.monotonic() >= deadline:
                os.close(descriptor)
                return False
            time.sleep(0.002)
        self._descriptor = descriptor
        return True

    def release(self) -> None:
        if self._descriptor is not None:
            # A forked child shares the descriptor, so closing alone would leave the lock held.
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
            os.close(self._descriptor)
            self._descriptor = None


@contextmanager
def turn_to_write(path: Path, patience_seconds: int = WRITER_PATIENCE_SECONDS) -> Iterator[None]:
    lock = Lock(path)
    if not lock.acquire(patience_seconds):
        raise StreamgradeError(
            f"Another process has held {path} for {patience_seconds} seconds. "
            "Resume or stop that process, then try again."
        )
    try:
        yield
    finally:
        lock.release()
