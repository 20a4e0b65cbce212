"""Records as lines of JSON that fit the size limit."""

import json
from contextlib import suppress
from typing import Any, NamedTuple

from streamgrade.events.limits import MAX_NAME_CHARS, MAX_RECORD_BYTES
from streamgrade.intake.recorder.serialising import tamed, to_json

# Tried in turn, as the most characters of any text and items of any collection.
_LIMITS = (65_536, 4096, 256, 64)
_SHORTENED = b'"(shortened to nothing)"'


class Call(NamedTuple):
    """A tool call, with its arguments already JSON: the agent may change them afterwards."""

    name: str
    args: bytes
    rejected_by_policy: str


def trace_line(fields: dict[str, Any], calls: list[Call], final: bytes) -> bytes:
    """Return the trace. Over the limit, arguments give way first, and tool names never."""
    line = _joined(fields, calls, final)
    if len(line) <= MAX_RECORD_BYTES:
        return line
    fields = fields | {"shortened": True}
    for limit in _LIMITS:
        calls = [_shortened_call(call, _shortened(call.args, limit)) for call in calls]
        if len(final) > MAX_RECORD_BYTES // 2:
            final = _shortened(final, limit, is_answer=True)
        if len(line := _joined(fields, calls, final)) <= MAX_RECORD_BYTES:
            return line
    if len(final) > MAX_RECORD_BYTES // 2:
        final = _SHORTENED
    calls = [call._replace(args=_SHORTENED) for call in calls]
    if len(line := _joined(fields, calls, final)) <= MAX_RECORD_BYTES:
        return line
    distinct = {(call.name, bool(call.rejected_by_policy)): call for call in calls}
    return _joined(fields | {"callsMade": len(calls)}, list(distinct.values()), final)


def case_line(record: dict[str, Any]) -> bytes:
    """Return the case. Over the limit it goes without its ledger, as part of one would mislead."""
    line = to_json(record)
    if len(line) <= MAX_RECORD_BYTES:
        return line
    payment = tamed(record["payment"], _LIMITS[0])
    return to_json(record | {"payment": payment, "fixtures": None, "shortened": True})


def _joined(fields: dict[str, Any], calls: list[Call], final: bytes) -> bytes:
    encoded_calls = b",".join(
        b'{"name":%b,"args":%b%b}'
        % (to_json(name), args, b',"rejectedByPolicy":' + to_json(reason) if reason else b"")
        for name, args, reason in calls
    )
    return b'%b,"calls":[%b],"final":%b}' % (to_json(fields)[:-1], encoded_calls, final)


def _shortened_call(call: Call, args: bytes) -> Call:
    name, reason = (tamed(text, MAX_NAME_CHARS) for text in (call.name, call.rejected_by_policy))
    return Call(name, args, reason)


def _shortened(encoded: bytes, limit: int, is_answer: bool = False) -> bytes:
    if len(encoded) <= limit:
        return encoded
    try:
        value = json.loads(encoded)
    except RecursionError:
        return _SHORTENED
    if is_answer and isinstance(value, str):
        # An answer given as JSON text must stay whole JSON to keep its grade.
        with suppress(ValueError, RecursionError):
            parsed = json.loads(value)
            value = parsed if isinstance(parsed, dict) else value
    return to_json(tamed(value, limit))
