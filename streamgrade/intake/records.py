"""From a record as users write it, in JSON, to an event."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from streamgrade.events import jsontext
from streamgrade.events.codec import Entry, encode
from streamgrade.events.contents import check_contents, validate
from streamgrade.events.limits import MAX_EVENT_BYTES
from streamgrade.events.models import CaseLabelled, CaseOpened, Event, TrialRecorded, validator_of
from streamgrade.events.problems import BadEventError, quote
from streamgrade.events.times import parse_time
from streamgrade.intake.files import TOO_LARGE, is_too_large

Record = dict[str, Any]

CASE, TRACE, LABEL = "case", "trace", "label"
_KEYS = {
    CASE: {"id", "category", "setVersion", "at", "expected", "payment", "fixtures"},
    TRACE: {
        *("caseId", "calls", "final", "latencyMs", "costUsd", "trialId", "at", "run", "mode"),
        *("setVersion", "promptVersion", "model", "toolSchemaVersion", "threshold", "autoApplied"),
    },
    LABEL: {"caseId", "expected", "at", "setVersion", "category", "source", "reviewer"},
}
_CALL_KEYS = {"name", "args", "rejectedByPolicy"}
_ALL_KEYS = _CALL_KEYS.union(*_KEYS.values())
_KEY_BY_SPELLING = {key.lower(): key for key in _ALL_KEYS}
# The models call every kind's id `id`, and a case's own id `caseId`.
_OWN_NAME = {TRACE: ("id", "trialId"), CASE: ("caseId", "id"), LABEL: ("id", "id")}


@dataclass(frozen=True)
class Defaults:
    """What a record gets where it says nothing."""

    now: int
    run: str = "default"
    mode: str = "shadow"
    set_version: str = ""
    # The one version among the cases that came with the traces. It stamps only the traces.
    inferred_set_version: str = ""
    # Stands for the file or request that the records came in.
    source_id: bytes = b""
    # A topic that someone else made may take less than the log does.
    max_event_bytes: int = MAX_EVENT_BYTES


class Converted(NamedTuple):
    kind: str
    entry: Entry
    # Set if equal records are separate facts, which then differ in their `repeat`.
    content_id: bytes | None
    # Whether it names another run or mode than the defaults do.
    other_run: bool
    other_mode: bool


def parse_object(text: str, parse: Callable[[str], Any] = jsontext.parse) -> Record:
    if is_too_large(text):
        raise BadEventError(TOO_LARGE)
    return parse_json(text, parse)


def parse_json(text: str, parse: Callable[[str], Any] = jsontext.parse) -> Record:
    """Read an object of any size."""
    try:
        record = parse(text)
    except json.JSONDecodeError as error:
        where = f"column {error.colno}" + (f" of its line {error.lineno}" * (error.lineno > 1))
        raise BadEventError(f"not JSON ({error.msg.removesuffix(' at')} at {where})") from None
    except UnicodeError:
        raise BadEventError(
            "not UTF-8 text; name the file's encoding, as in --encoding cp1252"
        ) from None
    if type(record) is not dict:
        raise BadEventError(f"the record is {quote(record)}; expected an object")
    return record


def parse_record(text: str, parse: Callable[[str], Any] = jsontext.parse) -> tuple[str, Record]:
    """Return the record's kind and the record, or raise BadEventError."""
    record = _respelled(parse_object(text, parse))
    if "calls" in record or "final" in record:
        return TRACE, record
    if "caseId" in record:
        if "expected" not in record:
            raise BadEventError("a trace needs calls and final, and a label needs expected")
        if "payment" in record or "fixtures" in record:
            raise BadEventError(
                "a label has no payment or fixtures; in a case, write id for caseId"
            )
        return LABEL, record
    if "id" in record:
        return CASE, record
    raise BadEventError("caseId is missing (a trace or a label), and so is id (a case)")


def _respelled(record: Record) -> Record:
    """Take `case_id` or `CaseID` for `caseId`, unless the record has both."""
    if record.keys() <= _ALL_KEYS:
        return record
    respelled: Record = {}
    for key, value in record.items():
        known = _known_key(key)
        respelled[key if known in record or known in respelled else known] = value
    return respelled


@lru_cache(1024)
def _known_key(key: str) -> str:
    return _KEY_BY_SPELLING.get("".join(filter(str.isalnum, key)).lower(), key)


def check_settings(defaults: Defaults, stamped: str = "") -> None:
    """Raise BadEventError if no trial could carry these defaults, or these members of an object."""
    convert(f'{{"caseId": "sample", "calls": [], "final": null{stamped}}}', defaults)


def convert(text: str, defaults: Defaults, repeat: int = 0) -> Converted:
    """Encode a record, or raise BadEventError. `repeat` counts the equal records before it."""
    try:
        return _convert(*parse_record(text), defaults, repeat)
    except RecursionError:
        # Just shallow enough to read, and too deep to write.
        return _convert(*parse_record(text, jsontext.parse_awkward), defaults, repeat)


def _convert(kind: str, record: Record, defaults: Defaults, repeat: int) -> Converted:
    fields = _known_fields(record, _KEYS[kind])
    content_id = None
    if "trialId" in fields:
        fields["id"] = fields.pop("trialId")
    else:
        # So that taking an old file in again undoes no correction, while a new file can.
        salt = defaults.source_id if kind == LABEL and "at" not in fields else b""
        content_id = hashlib.blake2b(
            jsontext.dump_sorted(record), digest_size=12, key=salt
        ).digest()
        if kind == CASE:
            fields["caseId"] = record["id"]
        fields["id"] = f"{content_id.hex()}-{repeat}" if repeat else content_id.hex()
    fields["at"] = _read_time(fields["at"]) if "at" in fields else defaults.now

    other_run = other_mode = False
    if kind == TRACE:
        event: Event = _trial(record, fields, defaults)
        other_run, other_mode = fields["run"] != defaults.run, fields["mode"] != defaults.mode
    elif kind == CASE:
        event, content_id = _case(fields, defaults), None
    else:
        fields["expected"] = jsontext.dump(record["expected"])
        event = _validated(CaseLabelled, fields, kind)
    check_contents(event, defaults.now)
    entry = encode(event)
    if len(entry.message) > defaults.max_event_bytes:
        raise BadEventError("the record is larger than the topic's max.message.bytes allows")
    return Converted(kind, entry, content_id, other_run, other_mode)


def _known_fields(record: Record, known: set[str]) -> Record:
    """Return the keys that have a value, with the unknown ones together under `extra`."""
    fields = {k: v for k, v in record.items() if v is not None and v != "" and k in known}
    if not record.keys() <= known:
        fields["extra"] = jsontext.dump({k: v for k, v in record.items() if k not in known})
    return fields


def _read_time(value: Any) -> int:
    try:
        return parse_time(value)
    except (ValueError, AttributeError):
        raise BadEventError(
            f"at is {quote(value)}; expected ISO 8601, such as 2026-04-03T09:30:00Z"
        ) from None


def _trial(record: Record, fields: Record, defaults: Defaults) -> Event:
    if "final" not in record:
        raise BadEventError("final is missing; write null if the agent gave no output")
    if "calls" not in fields:
        raise BadEventError("calls is missing; write [] if the agent called no tool")
    fields["final"] = jsontext.dump(record["final"])
    if type(fields["calls"]) is list:
        fields["calls"] = [_call(call) for call in fields["calls"]]
    fields.setdefault("run", defaults.run)
    fields.setdefault("mode", defaults.mode)
    fields.setdefault("setVersion", defaults.set_version or defaults.inferred_set_version)
    return _validated(TrialRecorded, fields, TRACE)


def _call(call: Any) -> Any:
    if type(call) is not dict:
        return call
    extra = ""
    if not call.keys() <= _CALL_KEYS:
        call = _respelled(call)
        extra = _known_fields(call, _CALL_KEYS).get("extra", "")
    if "name" not in call:
        return {}
    reason = call.get("rejectedByPolicy") or ""
    return {
        "name": call["name"],
        "args": jsontext.dump(call.get("args")),
        "rejectedByPolicy": reason if type(reason) is str else jsontext.dump(reason),
        "extra": extra,
    }


def _case(fields: Record, defaults: Defaults) -> Event:
    for key in ("expected", "payment", "fixtures"):
        if key in fields:
            fields[key] = jsontext.dump(fields[key])
    if "setVersion" not in fields and defaults.set_version:
        fields["setVersion"] = defaults.set_version
        fields["id"] = hashlib.blake2b(
            f"{fields['id']}{defaults.set_version}".encode(), digest_size=12
        ).hexdigest()
    return _validated(CaseOpened, fields, CASE)


def _validated(model: type[Event], fields: Record, kind: str) -> Event:
    try:
        return validate(validator_of(model), fields)
    except BadEventError as error:
        in_model, in_record = _OWN_NAME[kind]
        field, _, rest = str(error).partition(" ")
        raise BadEventError(f"{in_record if field == in_model else field} {rest}") from None
