"""Validation failures, in words that name the field, its value and what was expected."""

from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext

_WANTED = {
    "string_type": "text",
    "string_unicode": "valid Unicode",
    "string_too_short": "text that is not empty",
    "string_too_long": "at most {max_length} characters",
    "string_pattern_mismatch": "text without control characters",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "finite_number": "a finite number",
    "bool_type": "true or false",
    "list_type": "a list",
    "too_short": "at least {min_length} item",
    "dict_type": "an object",
    "model_type": "an object",
    "literal_error": "{expected}",
    "greater_than_equal": "at least {ge}",
    "less_than_equal": "at most {le}",
}


class BadEventError(StreamgradeError):
    """A record or message that cannot become an event."""


def quote(value: Any, max_chars: int = 60) -> str:
    """Show a user's value as JSON, cut to fit in a message."""
    try:
        text = jsontext.dump(value)
    except (TypeError, ValueError, RecursionError):
        text = type(value).__name__
    return text if len(text) <= max_chars else text[: max_chars - 1] + "…"


def field_path(location: Sequence[str | int]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in location)
    return "".join(steps).removeprefix(".")


def describe(error: ValidationError, within: str = "") -> str:
    """Describe the first failure, such as `costUsd is "free"; expected a number`."""
    failure = error.errors()[0]
    field = field_path([within, *failure["loc"]] if within else failure["loc"])
    if failure["type"] == "missing":
        return f"{field} is missing"
    wanted = _WANTED.get(failure["type"])
    reason = (
        "expected " + wanted.format(**failure.get("ctx", {}))
        if wanted
        else failure["msg"].removeprefix("Value error, ")
    )
    return f"{field} is {quote(failure['input'])}; {reason}".lstrip()
