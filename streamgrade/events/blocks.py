"""Decoding many messages of one schema at once, which Polars does three times as fast as fastavro.

The bodies are joined into one block of an Avro container file. Polars is careless of bad bytes, so
this is only for messages that a log has checked, or that `framing` has found well-formed.
"""

import json
import sys
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache
from io import BytesIO
from itertools import islice, repeat
from operator import itemgetter, setitem
from types import GenericAlias
from typing import Any, NotRequired, get_args, get_origin, get_type_hints

import fastavro
import polars
from fastavro.schema import to_parsing_canonical_form
from pydantic import TypeAdapter, ValidationError

from streamgrade.events.codec import HEADER_BYTES, own_schema
from streamgrade.events.models import Event, EventT

_BODY = itemgetter(slice(HEADER_BYTES, None))
_SYNC = bytes(16)
# A field after each body. A body that is read short or long misses it.
_SEAL_FIELD = "_seal"
_SEAL = 0x2C9F_41B7_6E08_D35A


def decode_block(
    model: type[Event], messages: Sequence[bytes], is_new: bool = False
) -> list[dict[str, Any]] | None:
    """Return each message's fields; None if any of them must be looked at on its own.

    The fields of new messages are validated, as the model would.
    """
    seal = _long(_SEAL)
    block = seal.join(map(_BODY, messages)) + seal
    file = b"".join([_file_header(model), _long(len(messages)), _long(len(block)), block, _SYNC])
    try:
        table = polars.read_avro(BytesIO(file))
    except (polars.exceptions.PolarsError, polars.exceptions.PanicException):
        return None
    seals = table.drop_in_place(_SEAL_FIELD)
    if len(seals) != len(messages) or not (seals == _SEAL).all():
        return None
    try:
        return _records(table, model, is_new)
    except ValidationError:
        return None


def as_events(model: type[EventT], records: list[dict[str, Any]]) -> list[EventT]:
    """As `unchecked` does for one, with no Python frame for each."""
    events = list(map(object.__new__, repeat(model, len(records))))
    deque(map(object.__setattr__, events, repeat("__dict__"), records), maxlen=0)
    return events


def _records(table: polars.DataFrame, shape: type, is_new: bool) -> list[dict[str, Any]]:
    # Code looks up an interned key by its address.
    template = dict.fromkeys(map(sys.intern, table.columns))
    varying = {}
    for name, column in zip(template, table, strict=True):
        if column.dtype == polars.List:
            lengths, (item,) = column.list.len(), get_args(_hints(shape)[name])
            flat = column.filter(lengths > 0).explode().struct.unnest()
            items = iter(_records(flat, item, is_new))
            varying[name] = list(map(list, map(islice, repeat(items), lengths.to_list())))
            continue
        if column.dtype == polars.Binary:
            column = column != polars.Series([b"\0"])
        # Most names are the same throughout, and then all the records share one string.
        is_constant = column.dtype == polars.String and len(column) and (column == column[0]).all()
        values = [column[0]] if is_constant else column.to_list()
        if is_new and (validate := _validator(shape, name)):
            validate(values)
        if is_constant:
            template[name] = values[0]
        else:
            varying[name] = values
    records = list(map(dict.copy, repeat(template, len(table))))
    for name, values in varying.items():
        deque(map(setitem, records, repeat(name), values), maxlen=0)
    return records


@cache
def _hints(shape: type) -> dict[str, Any]:
    return get_type_hints(shape, include_extras=True)


@cache
def _validator(shape: type, field: str) -> Callable[[list[Any]], object] | None:
    """Apply the model's rule for a field to a column. None if Avro's type says it all."""
    hint = _hints(shape)[field]
    if get_origin(hint) is NotRequired:
        (hint,) = get_args(hint)
    if hint in (str, int):
        return None
    column: Any = GenericAlias(list, hint)
    return TypeAdapter(column, config={"strict": True}).validator.validate_python


@cache
def _file_header(model: type[Event]) -> bytes:
    canonical = to_parsing_canonical_form(own_schema(model).canonical)
    # Any byte but 0 is true to fastavro, and only 1 is to Polars.
    schema = json.loads(canonical.replace('"boolean"', '{"type":"fixed","name":"Byte","size":1}'))
    schema["fields"].append({"name": _SEAL_FIELD, "type": "long"})
    fastavro.writer(file := BytesIO(), schema, [], sync_marker=_SYNC)
    return file.getvalue()


def _long(number: int) -> bytes:
    fastavro.schemaless_writer(file := BytesIO(), "long", number)
    return file.getvalue()
