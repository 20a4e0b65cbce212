"""Decoding many messages of one schema at once, which Polars does three times as fast as fastavro.

The bodies are joined into one block of an Avro container file. Polars is careless of bad bytes, so
this is only for messages that fastavro has read before.
"""

import json
import sys
from collections import deque
from collections.abc import Sequence
from functools import cache
from io import BytesIO
from itertools import islice, repeat
from operator import itemgetter
from typing import Any

import fastavro
import polars
from fastavro.schema import to_parsing_canonical_form

from streamgrade.events.codec import HEADER_BYTES, own_schema
from streamgrade.events.models import Event, EventT

_BODY = itemgetter(slice(HEADER_BYTES, None))
_SYNC = bytes(16)
# A field after each body. A body that is read short or long misses it.
_SEAL_FIELD = "_seal"
_SEAL = 0x2C9F_41B7_6E08_D35A


def decode_block(model: type[Event], messages: Sequence[bytes]) -> list[dict[str, Any]] | None:
    """Return each message's fields; None if any of them must be looked at on its own."""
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
    return _records(table)


def as_events(model: type[EventT], records: list[dict[str, Any]]) -> list[EventT]:
    """As `unchecked` does for one, with no Python frame for each."""
    events = list(map(object.__new__, repeat(model, len(records))))
    deque(map(object.__setattr__, events, repeat("__dict__"), records), maxlen=0)
    return events


def _records(table: polars.DataFrame) -> list[dict[str, Any]]:
    # Code looks up an interned key by its address.
    names = list(map(sys.intern, table.columns))
    rows = zip(*map(_values, table), strict=True)
    return list(map(dict, map(zip, repeat(names), rows)))


def _values(column: polars.Series) -> list[Any]:
    if column.dtype == polars.Binary:
        return (column != polars.Series([b"\0"])).to_list()
    if column.dtype != polars.List:
        return column.to_list()
    lengths = column.list.len()
    items = iter(_records(column.filter(lengths > 0).explode().struct.unnest()))
    return list(map(list, map(islice, repeat(items), lengths.to_list())))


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
