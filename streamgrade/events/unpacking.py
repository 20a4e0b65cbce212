"""An event as a JSON record again, for people and for plug-ins."""

from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic.alias_generators import to_camel

from streamgrade.events.models import Event
from streamgrade.events.times import format_time

_JSON_TEXT_FIELDS = {"expected", "payment", "fixtures", "final", "args", "extra"}
_key_of = cache(to_camel)


def unpack(event: Event, parse: Callable[[str], Any]) -> dict[str, Any]:
    """Leave out what is absent, and read the JSON text with `parse`."""
    return _unpacked(vars(event), parse) | {"at": format_time(event.at)}


def _unpacked(fields: dict[str, Any], parse: Callable[[str], Any]) -> dict[str, Any]:
    record = {}
    for name, value in fields.items():
        if value is None or value == "":
            continue
        if name in _JSON_TEXT_FIELDS:
            value = parse(value)
        elif isinstance(value, list):
            value = [_unpacked(item, parse) for item in value]
        record[_key_of(name)] = value
    return record
