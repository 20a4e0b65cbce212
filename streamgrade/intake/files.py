"""Splitting a file into the text of its records: JSON Lines, an array, or indented objects."""

import json
import re
from collections.abc import Iterator
from functools import partial
from io import TextIOWrapper
from typing import TextIO

from streamgrade.errors import StreamgradeError
from streamgrade.events.jsontext import UP_TO_BRACKET
from streamgrade.events.limits import MAX_RECORD_BYTES
from streamgrade.intake.sources import Source

_COMPRESSED = (b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd")
_ELEMENT_STARTS = ("{", "[", "]", "null")
_CHUNK_CHARS = 1024 * 1024
# With the byte-order mark, which `cat` leaves in the middle of joined files.
_BLANK = " \t\r\n\ufeff"
_OTLP_START = (
    r'\[?\{("trace":\{)?"(resource(Spans|Logs|Metrics)":'
    r'|batches":\[\{"(resource|scopeSpans|instrumentationLibrarySpans)":)'
)


def over_limit(max_bytes: int) -> str:
    return f"the record is over the limit of {max_bytes >> 20} MiB"


TOO_LARGE = over_limit(MAX_RECORD_BYTES)


class BrokenFileError(StreamgradeError):
    """Its brackets or quotes don't pair up, so no record after this line can be found."""

    def __init__(self, name: str, line: int, reason: str) -> None:
        super().__init__(f"{name}:{line}: {reason}. Fix the file; nothing was stored.")
        self.line = line
        self.reason = reason


def is_too_large(text: str) -> bool:
    # A character takes at most four bytes, so most records need no encoding to tell.
    return (
        len(text) * 4 > MAX_RECORD_BYTES and len(text.encode(errors="replace")) > MAX_RECORD_BYTES
    )


def is_trace_export(source: Source) -> bool:
    """Whether the file holds OTLP requests, and not records."""
    return source.records is None and bool(re.match(_OTLP_START, first_marks(source)))


def first_marks(source: Source) -> str:
    """Return how the file starts, without its white space."""
    head = source.head()
    start = head.decode(source.encoding or json.detect_encoding(head), "ignore")
    return re.sub(f"[{_BLANK}]", "", start)


def read_records(source: Source, max_bytes: int = MAX_RECORD_BYTES) -> Iterator[tuple[int, str]]:
    """Yield each record's line number and text. Of an oversized line, only the start is read."""
    if source.records is not None:
        yield from source.records
        return
    binary = source.open()
    head = binary.peek()
    encoding = source.encoding or json.detect_encoding(head)
    if head.startswith(_COMPRESSED):
        binary.close()
        raise StreamgradeError(f"{source.name} is compressed. Unpack it, or pipe it in and name -.")
    start = head.decode(encoding, "ignore").lstrip(_BLANK)
    first_line, _, rest = start.partition("\n")
    # And not a line of a log, such as "[INFO] started".
    is_array = start.startswith("[") and start[1:].lstrip().startswith(_ELEMENT_STARTS)
    # In an indented object, the second line starts with a key, or is the first item of a list.
    opens_list = first_line.rstrip().endswith("[") and rest.startswith((" ", "\t"))
    is_indented = first_line.startswith("{") and (opens_list or rest.lstrip().startswith('"'))
    try:
        # Undecodable bytes are carried along, so that they fail one record and name its line.
        with TextIOWrapper(binary, encoding, errors="surrogateescape") as file:
            if is_array or is_indented:
                yield from _split_at_brackets(file, source.name, is_array, max_bytes)
            else:
                yield from _split_at_lines(file, max_bytes)
    except UnicodeError as error:
        raise StreamgradeError(
            f"{source.name} is not {encoding} text ({error}). Name its encoding with --encoding."
        ) from None


def _split_at_lines(file: TextIO, max_bytes: int) -> Iterator[tuple[int, str]]:
    read_line = partial(file.readline, max_bytes + 2)
    for number, line in enumerate(iter(read_line, ""), 1):
        if line[-1] == "\n" or len(line) <= max_bytes:
            if text := line.strip(_BLANK):
                yield number, text
            continue
        yield number, line
        while line and line[-1] != "\n":
            line = read_line()


def _split_at_brackets(
    file: TextIO, name: str, is_array: bool, max_bytes: int
) -> Iterator[tuple[int, str]]:
    record_depth = int(is_array)
    # `start` is where the unfinished record or gap begins in `text`, and `line` is its line.
    text, start, offset, line, depth = "", 0, 0, 1, 0

    def fail(reason: str) -> StreamgradeError:
        return BrokenFileError(name, line, reason)

    def strays(end: int) -> Iterator[tuple[int, str]]:
        """Yield what stands between records, such as a null, to be refused like any bad one."""
        nonlocal start, line
        gap = text[start:end]
        if stray := gap.strip(_BLANK + ","):
            yield line + gap.count("\n", 0, gap.index(stray)), stray
        line += gap.count("\n")
        start = end

    while chunk := file.read(_CHUNK_CHARS):
        text, offset, start = text[start:] + chunk, offset - start, 0
        while found := UP_TO_BRACKET.match(text, offset):
            offset, opens = found.end(), found[1] in "[{"
            if depth <= record_depth:
                yield from strays(offset - 1)
                if depth < record_depth or not opens:
                    if found[1] != ("]" if depth else "[") or not is_array:
                        raise fail(f"unexpected {found[1]}")
                    start = offset
            depth += 1 if opens else -1
            if depth == record_depth and not opens:
                yield line, text[start:offset]
                line += text.count("\n", start, offset)
                start = offset
        if len(text) - start > max_bytes:
            raise fail(f"{over_limit(max_bytes)}, or has an unclosed quote or bracket")
    if depth > record_depth:
        raise fail("the file ends inside this record; a quote or bracket is not closed")
    yield from strays(len(text))
    if depth:
        raise fail("the file ends before its array does")
