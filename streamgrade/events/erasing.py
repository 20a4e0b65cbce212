"""How an erasure names cases, and which cases a message that can't be read is about."""

import hashlib
import json
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from io import BytesIO

from fastavro import schemaless_reader

from streamgrade.events.codec import HEADER_BYTES, MARKER

# Returns those of the case ids that have been erased.
ErasedAmong = Callable[[Collection[str]], set[str]]
# Among the ids of a record that doesn't say which case it is about.
NO_CASE = ""

_TEXT = rb'"(?:[^"\\]|\\.){0,2000}+"'
_VALUE = rb"""["']\s*:\s*(%b|'[^']{0,2000}'|-?\d{1,300})""" % _TEXT
_CASE_IDS = re.compile(rb"""["']case[ _-]?id""" + _VALUE, re.IGNORECASE).findall
_IDS = re.compile(rb"""["']id""" + _VALUE, re.IGNORECASE).findall
_TEXTS = re.compile(_TEXT).findall
_CELLS = re.compile(r"[,;\t|]").split
# By its first bytes, where a message's record may start. Confluent's framing has a schema's number
# or its GUID, and then one more byte if that schema is a union.
_RECORD_STARTS = {MARKER: (HEADER_BYTES,), b"\0": (5, 6), b"\1": (17, 18)}


def case_digest(case_id: str) -> str:
    """Logs and topics keep these, so the recipe is part of their format."""
    return hashlib.sha256(case_id.encode(errors="surrogatepass")).hexdigest()[:32]


def cases_named_in(message: bytes) -> set[str]:
    """Return the id of a record's case. If the record is broken, return whatever may be it."""
    found = set()
    for start in _RECORD_STARTS.get(message[:2]) or _RECORD_STARTS.get(message[:1], ()):
        avro = BytesIO(message[start:])
        with suppress(Exception):  # fastavro has no error class of its own for bad bytes
            # Every kind of event starts with its id and its case's.
            found.add(str([schemaless_reader(avro, "string") for _ in range(2)][1]))
    if found:
        return found
    with suppress(ValueError, RecursionError, AttributeError):
        record = {re.sub("[ _-]", "", k).lower(): v for k, v in json.loads(message).items()}
        if type(named := record.get("caseid", record.get("id"))) in (str, int):
            return {str(named)}
    if values := _CASE_IDS(message) or _IDS(message):
        return set(map(_unquoted, values))
    cells = {cell.strip().strip("\"'") for cell in _CELLS(message.decode(errors="replace"))}
    return {NO_CASE, *cells, *map(_unquoted, _TEXTS(message))}


def _unquoted(value: bytes) -> str:
    try:
        return str(json.loads(value))
    except ValueError:
        return value[1:-1].decode(errors="replace")
