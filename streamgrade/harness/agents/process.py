"""A child process that is spoken to in lines, with a deadline on every read and write."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress

from streamgrade.events.limits import MAX_RECORD_BYTES

_MAX_LINE_BYTES = 8 * MAX_RECORD_BYTES
_EXIT_SECONDS = 2


class LineProcess:
    """Raises TimeoutError at a deadline, and EOFError once the child can't be spoken to."""

    def __init__(self, command: Sequence[str]) -> None:
        # In a group of its own, so that Ctrl-C is not taken for its crash, and so that killing
        # it also ends whatever it started.
        self._child = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, process_group=0
        )
        assert self._child.stdin
        assert self._child.stdout
        self._input, self._output = self._child.stdin, self._child.stdout
        self._readable, self._writable = selectors.PollSelector(), selectors.PollSelector()
        self._readable.register(self._output, selectors.EVENT_READ)
        self._writable.register(self._input, selectors.EVENT_WRITE)
        os.set_blocking(self._input.fileno(), False)
        self._unread = bytearray()

    def write(self, line: bytes, deadline: float) -> None:
        rest = memoryview(line + b"\n")
        try:
            while rest := rest[self._input.write(rest) or 0 :]:
                _wait(self._writable, deadline)
        except (BrokenPipeError, ValueError):
            raise EOFError(self._ending()) from None

    def read(self, deadline: float) -> bytes:
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            if searched > _MAX_LINE_BYTES:
                raise EOFError(f"wrote a line of more than {_MAX_LINE_BYTES >> 20} MiB")
            _wait(self._readable, deadline)
            chunk = self._output.read(65536)
            if not chunk and not searched:
                raise EOFError(self._ending())
            self._unread += chunk or b"\n"
        line = bytes(self._unread[:end])
        del self._unread[: end + 1]
        return line

    @property
    def ended_cleanly(self) -> bool:
        return self._child.poll() == 0

    def _ending(self) -> str:
        try:
            status = self._child.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            return "closed its standard input or output"
        return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"

    def stop(self, *, politely: bool) -> None:
        """Politely, it first gets a moment to see the end of its input and flush its own logs."""
        self._input.close()
        if politely:
            self._ending()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()

    def __del__(self) -> None:
        # Not in `stop`: another thread may still be reading.
        if hasattr(self, "_output"):
            self._output.close()


def _wait(selector: selectors.BaseSelector, deadline: float) -> None:
    remaining = deadline - time.monotonic()
    if remaining <= 0 or not selector.select(remaining):
        raise TimeoutError
