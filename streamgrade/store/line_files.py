"""Erasing from files that have a record to a line."""

import os
from collections.abc import Collection
from itertools import islice
from pathlib import Path

from streamgrade.events.erasing import ErasedAmong, cases_named_in

_LINES_A_QUESTION = 200


def is_older(path: Path, before: int | None) -> bool:
    return before is not None and path.stat().st_mtime_ns < before * 1000


def erased_lines(path: Path, erased_among: ErasedAmong) -> set[int]:
    """Return the numbers, from 0, of the lines that are about an erased case."""
    found: set[int] = set()
    with path.open("rb") as file:
        lines = ((n, line) for n, line in enumerate(file) if not line.isspace())
        while named := {n: cases_named_in(line) for n, line in islice(lines, _LINES_A_QUESTION)}:
            erased = erased_among(set().union(*named.values()))
            found.update(number for number, ids in named.items() if ids & erased)
    return found


def blank_lines(path: Path, numbers: Collection[int]) -> None:
    """Overwrite them with spaces where they are, since another process may be appending."""
    if not numbers:
        return
    with path.open("r+b") as file:
        offset, before = 0, path.stat()
        for number, line in enumerate(file):
            if number in numbers:
                os.pwrite(file.fileno(), b" " * len(line.removesuffix(b"\n")), offset)
            offset += len(line)
        # Its age must not start again.
        if offset == before.st_size:
            os.utime(file.fileno(), ns=(before.st_atime_ns, before.st_mtime_ns))
        os.fsync(file.fileno())
