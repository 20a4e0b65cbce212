"""JSON as agents write it, with NaN, lone surrogates, endless integers and deep nesting.

Whatever `parse` returns, `dump` can write and UTF-8 can hold.
"""

import json
import math
import re
from typing import Any

import msgspec

from streamgrade.events.limits import MAX_INTEGER_DIGITS, MAX_JSON_DEPTH

# Everything up to the next bracket that is outside a string.
UP_TO_BRACKET = re.compile(r'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*+([\[\]{}])', re.DOTALL)

_SURROGATE_ESCAPE = re.compile(
    r"\\(?:\\|ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE
)
_decode = msgspec.json.Decoder().decode
dump_bytes = msgspec.json.Encoder().encode
dump_sorted = msgspec.json.Encoder(order="sorted").encode


def dump(value: Any) -> str:
    return dump_bytes(value).decode()


def parse(text: str, *, allow_nan: bool = True) -> Any:
    """Read JSON text, or raise json.JSONDecodeError."""
    try:
        return _decode(text)
    except (msgspec.DecodeError, RecursionError):
        return parse_awkward(text, allow_nan=allow_nan)


def parse_or(text: str, default: Any, *, allow_nan: bool = True) -> Any:
    try:
        return parse(text, allow_nan=allow_nan)
    except ValueError:
        return default


def parse_or_text(text: str) -> Any:
    """Read a free-form value of an event. Other producers may put anything in place of JSON."""
    return parse_or(text, text) if text else None


def parse_awkward(text: str, *, allow_nan: bool = True) -> Any:
    """Read JSON text slowly, and leave no value too deep to write again.

    No value changes its JSON type, so nothing invalid turns into a valid answer or the reverse.
    """

    def non_finite(token: str) -> msgspec.Raw:
        if not allow_nan:
            raise json.JSONDecodeError(f"{token} is not JSON", text, 0)
        return msgspec.Raw(token)

    spelled_out = _SURROGATE_ESCAPE.sub(lambda m: "\\" + m[0] if m[1] else m[0], text)
    return json.loads(
        _fold_deep_nesting(spelled_out),
        parse_constant=non_finite,
        parse_int=lambda digits: int(digits[:MAX_INTEGER_DIGITS]),
        parse_float=lambda token: x if math.isfinite(x := float(token)) else msgspec.Raw(token),
    )


def _fold_deep_nesting(text: str) -> str:
    """Keep whatever is nested past the limit as text, inside a list that says so."""
    pieces = []
    depth = offset = kept_until = fold_from = 0
    while found := UP_TO_BRACKET.match(text, offset):
        offset = found.end()
        if found[1] in "[{":
            depth += 1
            if depth == MAX_JSON_DEPTH:
                fold_from = offset - 1
            continue
        if depth == MAX_JSON_DEPTH:
            folded = ["(nested too deeply; kept as text)", text[fold_from:offset]]
            pieces += [text[kept_until:fold_from], json.dumps(folded)]
            kept_until = offset
        depth -= 1
    if depth >= MAX_JSON_DEPTH:
        raise json.JSONDecodeError("Unclosed bracket", text, fold_from)
    return "".join([*pieces, text[kept_until:]])
