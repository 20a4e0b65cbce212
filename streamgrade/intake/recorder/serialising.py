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


def as_text(value: Any) -> str:
    try:
        return (
            value if type(value) is str else str(value.value if isinstance(value, Enum) else value)
        )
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


def tamed(
    value: Any, limit: int = _NO_LIMIT, enclosing: frozenset[int] = frozenset(), depth: int = 0
) -> Any:
    """Copy a value as plain JSON types, with text and collections cut to `limit`."""
    if value is None or isinstance(value, float):
        return value
    if isinstance(value, int):
        return max(-_LARGEST_INTEGER, min(value, _LARGEST_INTEGER))
    if isinstance(value, str):
        cut = len(value) - limit
        return value if cut <= 0 else f"{value[:limit]}… (shortened by {cut} characters)"
    if id(value) in enclosing or depth > MAX_JSON_DEPTH // 2:
        return ["(circular, or nested too deeply)"]
    inner = (limit, enclosing | {id(value)}, depth + 1)
    try:
        if isinstance(value, dict):
            items = islice(list(value.items()), limit)
            return {tamed(as_text(key), limit): tamed(item, *inner) for key, item in items}
        if isinstance(value, list | tuple):
            return [tamed(item, *inner) for item in value[:limit]]
        return tamed(_plain(value), *inner)
    except Exception:
        return [f"(unreadable {type(value).__name__})"]
