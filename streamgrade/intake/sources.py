"""Files and pipes, as something that can be read more than once."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from io import BufferedReader, RawIOBase
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

from streamgrade.errors import StreamgradeError

_BUFFER_BYTES = 64 * 1024
_HEAD_BYTES = 4096


@dataclass
class Source:
    # As the user knows the file, for messages.
    name: str
    path: Path
    encoding: str | None = None
    # Not yet read. The first reading copies it to `path`.
    pipe: IO[bytes] | None = None
    # Of a table, which is read beforehand: its records by line, and its bad rows with the reasons.
    records: Sequence[tuple[int, str]] | None = None
    bad_records: Sequence[tuple[int, str, str]] = ()
    # What `head` has taken from the pipe.
    _taken: bytes = b""

    def head(self) -> bytes:
        """Return the first bytes, which a later reading still gets."""
        if self.pipe:
            self._taken = self._taken or self.pipe.read(_HEAD_BYTES)
            return self._taken
        with self.path.open("rb") as file:
            return file.read(_HEAD_BYTES)

    def open(self) -> BufferedReader:
        pipe, self.pipe = self.pipe, None
        raw = _Copying(self._taken, pipe, self.path) if pipe else self.path.open("rb", buffering=0)
        return BufferedReader(raw, _BUFFER_BYTES)


class _Copying(RawIOBase):
    """Copies as it reads, so that an endless record is refused before it fills the disk."""

    def __init__(self, taken: bytes, pipe: IO[bytes], copy: Path) -> None:
        self._taken = taken
        self._pipe = pipe
        self._copy = copy.open("wb")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, self._taken = self._taken[: len(buffer)], self._taken[len(buffer) :]
        data += self._pipe.read(len(buffer) - len(data))
        buffer[: len(data)] = data
        return self._copy.write(data)

    def close(self) -> None:
        self._copy.close()
        super().close()


def source_named(name: str, encoding: str | None, resources: ExitStack) -> Source:
    """`-` is standard input."""
    path = Path(name)
    if name != "-" and path.is_file():
        return Source(name, path, encoding)
    if name != "-" and path.is_dir():
        raise StreamgradeError(f"{name} is a folder. Name its files, as in {path / '*.jsonl'}.")
    if name != "-" and not path.exists():
        raise StreamgradeError(f"There is no file {name}. Check the path.")
    copy = resources.enter_context(NamedTemporaryFile(prefix="streamgrade-"))  # noqa: SIM115
    pipe = sys.stdin.buffer if name == "-" else resources.enter_context(path.open("rb"))
    return Source("<stdin>" if name == "-" else name, Path(copy.name), encoding, pipe)
