"""Any Python value as JSON, without ever raising."""

import dataclasses
import json
from collections.abc import Mapping
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from itertools import islice
from typing import Any

from streamgrade.events.limits import MAX_INTEGER_DIGITS, MAX_JSON_DEPTH

_LARGEST_INTEGER = 10 ** (MAX_INTEGER_DIGITS - 1)
_NO_LIMIT = 2**62
# Objects that all refer to each other have more paths between them than could ever be walked.
_MAX_REPEATS = 1000


def as_text(value: Any) -> str:
    if type(value) is str:
        return value
    try:
        # Python's own text of tangled lists can take for ever.
        plain = tamed(value) if isinstance(value, list | dict) else value
        return str(plain.value if isinstance(plain, Enum) else plain)
    except Exception:
        return f"(unprintable {type(value).__name__})"


def _plain(value: Any) -> Any:
    """Take one step from a value that JSON has no type for towards one that it has."""
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return value.model_dump(by_alias=True)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Decimal):
        is_whole = value.is_finite() and value == value.to_integral_value()
        return int(value) if is_whole and value.adjusted() < MAX_INTEGER_DIGITS else float(value)
    if isinstance(value, datetime):
        # A naive datetime, such as datetime.now(), is in this machine's zone.
        return (value if value.tzinfo else value.astimezone()).isoformat()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, set | frozenset):
        return list(value)
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if hasattr(value, "tolist") and hasattr(value, "dtype"):
        return value.tolist()
    return as_text(value)


_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain).encode


def to_json(value: Any) -> bytes:
    try:
        text = _encode(value)
    except Exception:
        text = _encode(tamed(value))
    # What this makes of a lone surrogate is also its escape in JSON.
    return text.encode(errors="backslashreplace")


def tamed(value: Any, limit: int = _NO_LIMIT) -> Any:
    """Copy a value as plain JSON types, with text and collections cut to `limit`."""
    # The values are kept so that their ids stay theirs.
    seen: dict[int, Any] = {}
    repeats_left = _MAX_REPEATS

    def copy(value: Any, enclosing: tuple[int, ...]) -> Any:
        nonlocal repeats_left
        if value is None or isinstance(value, float):
            return value
        if isinstance(value, int):
            return max(-_LARGEST_INTEGER, min(value, _LARGEST_INTEGER))
        if isinstance(value, str):
            cut = len(value) - limit
            return value if cut <= 0 else f"{value[:limit]}… (shortened by {cut} characters)"
        is_repeat = id(value) in seen
        repeats_left -= is_repeat
        is_circular = id(value) in enclosing or (is_repeat and repeats_left < 0)
        if is_circular or len(enclosing) > MAX_JSON_DEPTH // 2:
            return ["(circular, or nested too deeply)"]
        seen[id(value)], inner = value, (*enclosing, id(value))
        try:
            if isinstance(value, dict):
                items = islice(list(value.items()), limit)
                return {copy(as_text(key), ()): copy(item, inner) for key, item in items}
            if isinstance(value, list | tuple):
                return [copy(item, inner) for item in value[:limit]]
            return copy(_plain(value), inner)
        except Exception:
            return [f"(unreadable {type(value).__name__})"]

    return copy(value, ())
