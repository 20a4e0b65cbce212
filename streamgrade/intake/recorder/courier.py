"""The Recorder's background half: it spools each line at once, and delivers from a thread."""

import atexit
import logging
import os
import threading
import time
import weakref
from contextlib import suppress
from pathlib import Path

from streamgrade.intake.recorder.spool import SpoolWriter, has_files
from streamgrade.stream.kafka.target import Target

logger = logging.getLogger("streamgrade.recorder")

EXIT_PATIENCE_SECONDS = 10
# How long records gather, so that they share one write to the log.
_LINGER_SECONDS = 0.05
_MAX_RETRY_SECONDS = 5
_UNTHREADED_SECONDS = 1
# For when the spool can't be written.
_MAX_HELD_BYTES = 64 * 1024 * 1024
_COMPLAINT_SECONDS = 60

_couriers: "weakref.WeakSet[Courier]" = weakref.WeakSet()
_has_exited = threading.Event()
_forking = threading.local()


class Courier:
    def __init__(self, root: Path, target: Target | None) -> None:
        # Imported here, so that importing the Recorder stays quick.
        from streamgrade.intake.recorder.delivery import Delivery

        self.root = root
        self.delivery = Delivery(root, target)
        self.dropped = 0
        self.is_for_kafka = target is not None
        self._may_deliver = True
        self._reset()
        _couriers.add(self)
        self.take_on_leftovers()

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._delivering = threading.Lock()
        self._hurry = threading.Event()
        self._spool = SpoolWriter(self.delivery.folder)
        self._held: list[bytes] = []
        self._held_bytes = 0
        self._accepted = self._delivered = 0
        self._is_running = False
        self._complained_at: dict[str, float] = {}
        self._finished_with = 0
        self._sealed: list[Path] = []
        self._next_unthreaded = 0.0

    def send(self, line: bytes) -> None:
        """Never raises, and never waits for the log while a thread can."""
        with self._changed:
            try:
                self._spool.write(line)
            except OSError as error:
                if not self._hold(line, error):
                    return
            has_thread = self._ask_for_delivery()
        if _has_exited.is_set():
            self.finish(EXIT_PATIENCE_SECONDS)
        elif not has_thread and time.monotonic() >= self._next_unthreaded:
            self._deliver()
            self._next_unthreaded = time.monotonic() + _UNTHREADED_SECONDS

    def take_on_leftovers(self) -> None:
        """Deliver what other processes have left, as the terminated workers of a pool do."""
        if has_files(self.delivery.folder):
            with self._changed:
                self._ask_for_delivery()

    def _ask_for_delivery(self) -> bool:
        self._accepted += 1
        if not self._is_running:
            # From Python 3.12, no thread starts once the main one has ended.
            with suppress(RuntimeError):
                threading.Thread(target=self._run, name="streamgrade", daemon=True).start()
                self._is_running = True
        return self._is_running

    def _hold(self, line: bytes, error: OSError) -> bool:
        if self._held_bytes + len(line) > _MAX_HELD_BYTES:
            self.dropped += 1
            self._complain("Memory is full too. Records dropped so far: %d.", self.dropped)
            return False
        self._complain("Can't write to %s (%s); holding records in memory.", self.root, error)
        self._held.append(line)
        self._held_bytes += len(line)
        return True

    def _complain(self, message: str, *values: object) -> None:
        now = time.monotonic()
        if now - self._complained_at.get(message, -_COMPLAINT_SECONDS) >= _COMPLAINT_SECONDS:
            self._complained_at[message] = now
            logger.error("streamgrade: " + message, *values)

    def _run(self) -> None:
        """Deliver until nothing is left, so that an idle Recorder holds no thread."""
        pause = _LINGER_SECONDS
        while True:
            self._hurry.wait(pause)
            self._hurry.clear()
            pause = _LINGER_SECONDS if self._deliver() else min(pause * 2, _MAX_RETRY_SECONDS)
            with self._changed:
                if self._delivered == self._accepted:
                    self._is_running = False
                    return

    def _deliver(self) -> bool:
        try:
            self.delivery.wait_for_log()
            with self._delivering:
                # The earlier file first, so that an outage fills one more file and not thousands.
                if self._sealed and not self._deliver_sealed([]):
                    return False
                with self._changed:
                    held, accepted = list(self._held), self._accepted
                    self._sealed += filter(None, [self._spool.seal()])
                if not self._deliver_sealed(held):
                    return False
            with self._changed:
                self._delivered = max(self._delivered, accepted)
                self._changed.notify_all()
        except Exception as error:
            self._complain("Can't deliver records yet, and will retry: %s", error)
            return False
        return True

    def _deliver_sealed(self, held: list[bytes]) -> bool:
        if self._may_deliver:
            self.delivery.deliver(held)
        elif held:
            return False
        with self._changed:
            del self._held[: len(held)]
            self._held_bytes -= sum(map(len, held))
        # Another process may have taken a file and not be done with it.
        self._sealed = [path for path in self._sealed if path.exists()]
        return not self._sealed

    def flush(self, timeout_seconds: float) -> bool:
        deadline = time.monotonic() + timeout_seconds
        self.take_on_leftovers()
        with self._changed:
            wanted = self._accepted
            while self._delivered < wanted and self._is_running:
                if (left := deadline - time.monotonic()) <= 0:
                    return False
                self._hurry.set()
                self._changed.wait(min(left, 0.25))
        return self._delivered >= wanted or self._deliver()

    def finish(self, timeout_seconds: float) -> bool:
        """Flush, and say what becomes of whatever is left."""
        is_delivered = self.flush(timeout_seconds)
        self._finished_with = self._accepted + self.dropped
        if self._delivering.acquire(blocking=False):
            self.delivery.close()
            self._delivering.release()
        if not is_delivered and len(self._held) < self._accepted - self._delivered:
            logger.error(
                "streamgrade: Some records are not delivered yet. They wait in %s for the next "
                "Recorder or consumer.",
                self.delivery.folder,
            )
        if lost := self.dropped + len(self._held):
            logger.error("streamgrade: Records that could not be stored anywhere: %d.", lost)
        return is_delivered


def _finish_all() -> None:
    deadline = time.monotonic() + EXIT_PATIENCE_SECONDS
    for courier in list(_couriers):
        has_news = courier._finished_with < courier._accepted + courier.dropped
        if has_news or not courier._finished_with:
            courier.finish(deadline - time.monotonic())


@atexit.register
def _finish_for_good() -> None:
    _finish_all()
    # A later exit handler may still record, and must then deliver for itself.
    _has_exited.set()


# Unlike atexit, this also runs in multiprocessing's children, and while threads can still start,
# which a Kafka producer needs. concurrent.futures relies on it in the same way.
with suppress(RuntimeError):
    threading._register_atexit(_finish_all)  # type: ignore[attr-defined]


def _pause_for_fork() -> None:
    """A child that inherits an open SQLite connection could corrupt the log."""
    _forking.paused = [
        c for c in list(_couriers) if not c.is_for_kafka and c._delivering.acquire(timeout=1)
    ]


def _resume_parent() -> None:
    while _forking.paused:
        _forking.paused.pop()._delivering.release()


def _restart_in_child() -> None:
    for courier in list(_couriers):
        # If it did inherit one, the child only spools, and another process delivers.
        courier._may_deliver &= courier in _forking.paused or courier.is_for_kafka
        courier.delivery.forget_connection()
        courier._spool.forget()
        courier._reset()
    _forking.paused.clear()


os.register_at_fork(
    before=_pause_for_fork, after_in_parent=_resume_parent, after_in_child=_restart_in_child
)
