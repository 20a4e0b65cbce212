"""Decoding a long backlog on a second core, while the first grades it.

This only saves time. Whatever the other process does not deliver is decoded as usual.
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

import msgspec

from streamgrade.events.codec import SCHEMA_FILES
from streamgrade.events.models import Event, unchecked
from streamgrade.pool import cores

# The reader decodes this many events itself, in the time that the process takes to start.
_HEAD_START = 20_000
_WORTHWHILE_EVENTS = 30_000
# Late labels touch pages all over a view, and a larger batch writes each of them less often.
BACKLOG_BATCH_EVENTS = _HEAD_START
_MODELS = list(SCHEMA_FILES)

# The last position that it covers, and the position, model and fields of each readable event.
Frame = tuple[int, list[tuple[int, int, dict[str, Any]]]]
_decode_frame = msgspec.msgpack.Decoder(Frame).decode


class ReadAhead:
    def __init__(self, log_path: Path, after: int, up_to: int) -> None:
        self.after = after
        self.up_to = up_to
        self._covered = after + _HEAD_START
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, log_path, str(self._covered), str(up_to)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    @staticmethod
    def is_worthwhile(events: int) -> bool:
        return events >= _WORTHWHILE_EVENTS and cores() > 1

    def close(self) -> None:
        with self._process:
            self._process.kill()

    def decoded_through(self, position: int) -> dict[int, Event]:
        """Return the events that have not been returned yet, to at least this position."""
        self.after = position
        events = {}
        while self._covered < min(position, self.up_to) and (pipe := self._process.stdout):
            try:
                self._covered, frame = _decode_frame(pipe.read(int.from_bytes(pipe.read(8))))
            except msgspec.DecodeError:
                self._covered = self.up_to
                break
            for at, model, fields in frame:
                events[at] = unchecked(_MODELS[model], fields)
        return events


def _decode_range(log_path: Path, after: int, up_to: int) -> None:
    """Write frames until done, or until the reader is gone and the pipe breaks."""
    from streamgrade.events.codec import Decoder
    from streamgrade.events.problems import BadEventError
    from streamgrade.garbage import collect_garbage_rarely
    from streamgrade.store.log import Log

    collect_garbage_rarely()
    log = Log(log_path, Decoder())
    while batch := log.read(after, up_to, BACKLOG_BATCH_EVENTS):
        frame = []
        for stored in batch:
            try:
                event = log.decode(stored)
            except BadEventError:
                continue
            frame.append((stored.position, _MODELS.index(type(event)), vars(event)))
        after = batch[-1].position
        encoded = msgspec.msgpack.encode((after, frame))
        sys.stdout.buffer.write(len(encoded).to_bytes(8) + encoded)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _decode_range(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
