"""Which messages are plainly well-formed Avro, and so are safe for a decoder that trusts its input.

It decodes nothing. It steps through the schema once, with a cursor in every message at a time.
A no is not a verdict: whatever is unusual is left for fastavro to accept or to refuse.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]

_FIXED_BYTES = {"null": 0, "boolean": 1, "double": 8}
# These hold 63 bits, so no decoder overflows.
_MAX_VARINT_BYTES = 9
# With fewer messages left in an array, stepping through it costs more than fastavro does.
_FEWEST_IN_STEP = 32
_ITEMS_ALWAYS_STEPPED = 16


def well_formed(schema: Any, messages: Sequence[bytes], start: int) -> list[bool]:
    """Say of each message whether, from `start` to its end, it is one value of the schema."""
    lengths = np.fromiter(map(len, messages), np.int64, len(messages))
    ends = np.cumsum(lengths)
    reached = _Bytes(b"".join(messages)).past(schema, ends - lengths + start, ends)
    return list((reached == ends).tolist())


class _Bytes:
    """Cursors only move forward. One that meets a fault goes beyond the end of every message."""

    def __init__(self, joined: bytes) -> None:
        self._bytes = np.frombuffer(joined + b"\0", np.uint8)
        self._beyond = len(self._bytes)

    def past(self, schema: Any, at: Integers, ends: Integers) -> Integers:
        if isinstance(schema, list):
            return self._past_union(schema, at, ends)
        if schema == "long":
            return self._varint(at)[1]
        if schema == "string":
            length, at = self._count(at)
            return at + length
        if isinstance(schema, str):
            return at + _FIXED_BYTES[schema]
        if schema["type"] == "array":
            return self._past_array(schema["items"], at, ends)
        for field in schema["fields"]:
            at = self.past(field["type"], at, ends)
        return at

    def _past_union(self, branches: list[Any], at: Integers, ends: Integers) -> Integers:
        index, at = self._count(at)
        after = np.full_like(at, self._beyond)
        for number, branch in enumerate(branches):
            chosen = index == number
            after[chosen] = self.past(branch, at[chosen], ends[chosen])
        return after

    def _past_array(self, items: Any, at: Integers, ends: Integers) -> Integers:
        """Only as one block of items, which is how the common libraries write it."""
        count, at = self._count(at)
        stepped, inside = 0, np.flatnonzero(count)
        while len(inside) >= (1 if stepped < _ITEMS_ALWAYS_STEPPED else _FEWEST_IN_STEP):
            at[inside] = self.past(items, at[inside], ends[inside])
            stepped += 1
            inside = inside[(count[inside] > stepped) & (at[inside] < ends[inside])]
        at[inside] = self._beyond
        is_closed = self._bytes.take(at, mode="clip") == 0
        return np.where(count == 0, at, np.where(is_closed, at + 1, self._beyond))

    def _count(self, at: Integers) -> tuple[Integers, Integers]:
        """Read a length or an index. In Avro's zigzag form, an odd number is a negative one."""
        zigzag, at = self._varint(at)
        is_sound = (zigzag & 1 == 0) & (zigzag < 2 * self._beyond)
        return np.where(is_sound, zigzag >> 1, 0), np.where(is_sound, at, self._beyond)

    def _varint(self, at: Integers) -> tuple[Integers, Integers]:
        value, at = self._bytes.take(at, mode="clip").astype(np.int64), at + 1
        unfinished = np.flatnonzero(value > 0x7F)
        value &= 0x7F
        for place in range(1, _MAX_VARINT_BYTES):
            if not len(unfinished):
                break
            byte = self._bytes.take(at[unfinished], mode="clip").astype(np.int64)
            value[unfinished] |= (byte & 0x7F) << 7 * place
            at[unfinished] += 1
            unfinished = unfinished[byte > 0x7F]
        at[unfinished] = self._beyond
        return value, at
