"""Avro single-object encoding: two marker bytes, the schema's fingerprint, the body."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from io import BytesIO
from itertools import compress, count
from typing import Any, NamedTuple

from fastavro import parse_schema, schemaless_reader, schemaless_writer
from fastavro.schema import fingerprint, to_parsing_canonical_form
from pydantic import ValidationError

from streamgrade.events.limits import MAX_EVENT_BYTES
from streamgrade.events.models import (
    AuditOpened,
    CallsAdded,
    CaseDrawn,
    CaseLabelled,
    CaseOpened,
    CasesErased,
    Event,
    IncidentAcknowledged,
    RetentionSet,
    TextJudged,
    TextReviewed,
    TrialRecorded,
    TrialSuperseded,
    unchecked,
    validator_of,
)
from streamgrade.events.problems import BadEventError, describe

MARKER = b"\xc3\x01"
HEADER_BYTES = 10
_REPAYS_LOADING_POLARS = 20_000
_SMALLEST_BLOCK = 200
# Only a backlog gives so many at once, so a consumer that keeps up never stops to load Polars.
_SMALLEST_NEW_BLOCK = 1000
SCHEMA_FILES: dict[type[Event], str] = {
    CaseOpened: "case_opened.avsc",
    TrialRecorded: "trial_recorded.avsc",
    CaseLabelled: "case_labelled.avsc",
    IncidentAcknowledged: "incident_acknowledged.avsc",
    CallsAdded: "calls_added.avsc",
    CasesErased: "cases_erased.avsc",
    RetentionSet: "retention_set.avsc",
    AuditOpened: "audit_opened.avsc",
    CaseDrawn: "case_drawn.avsc",
    TextJudged: "text_judged.avsc",
    TextReviewed: "text_reviewed.avsc",
    TrialSuperseded: "trial_superseded.avsc",
}


class Entry(NamedTuple):
    """An encoded event, with what a log or a topic needs to file it."""

    case_id: str
    identity: int
    message: bytes


class WireSchema(NamedTuple):
    header: bytes
    # The canonical form has no logical types, so times stay plain integers.
    canonical: Any


@lru_cache(256)
def wire_schema(schema_text: str) -> WireSchema:
    canonical = to_parsing_canonical_form(json.loads(schema_text))
    header = MARKER + bytes.fromhex(fingerprint(canonical, "CRC-64-AVRO"))
    return WireSchema(header, parse_schema(json.loads(canonical)))


@cache
def published_schema(model: type[Event]) -> str:
    return (files("streamgrade") / "schemas" / SCHEMA_FILES[model]).read_text(encoding="utf-8")


@cache
def own_schema(model: type[Event]) -> WireSchema:
    return wire_schema(published_schema(model))


def encode(event: Event) -> Entry:
    header, schema = own_schema(type(event))
    fields = vars(event)
    if type(event) is TrialRecorded:
        # Naming each union's branch spares fastavro from trying them all.
        fields = fields | {
            "latency_ms": _branch("double", event.latency_ms),
            "cost_usd": _branch("double", event.cost_usd),
            "threshold": _branch("double", event.threshold),
            "auto_applied": _branch("boolean", event.auto_applied),
        }
    buffer = BytesIO()
    schemaless_writer(buffer, schema, fields)
    return Entry(event.case_id, event.identity(), _within_limit(header + buffer.getvalue()))


def _branch(name: str, value: object) -> tuple[str, object]:
    return ("null" if value is None else name), value


def _within_limit(message: bytes) -> bytes:
    if len(message) > MAX_EVENT_BYTES:
        raise BadEventError(f"the event is over the limit of {MAX_EVENT_BYTES >> 20} MiB")
    return message


class _Reading(NamedTuple):
    writer: Any
    reader: Any
    model: type[Event]


class Decoder:
    """Reads events of this release's schemas, and of the compatible ones in `other_schemas`."""

    # The messages that this process could have decoded in blocks.
    _offered = 0

    def __init__(self, other_schemas: Callable[[], Iterable[str]] = tuple) -> None:
        self._other_schemas = other_schemas
        self._readings: dict[bytes, _Reading] = {}

    def decode(self, message: bytes, was_checked: bool = False) -> Event:
        """Return the event, or raise BadEventError. A log checks each message on its way in."""
        header = _within_limit(message)[:HEADER_BYTES]
        writer, reader, model = self._readings.get(header) or self._learn(header)
        buffer = BytesIO(message)
        buffer.seek(HEADER_BYTES)
        try:
            fields: Any = schemaless_reader(buffer, writer, reader)
        except Exception as error:  # fastavro has no error class of its own for bad bytes
            raise BadEventError(
                f"the bytes do not fit their schema ({type(error).__name__}: {str(error)[:200]})"
            ) from None
        if buffer.tell() != len(message):
            raise BadEventError("bytes follow the end of the event")
        if was_checked and reader is None:
            return unchecked(model, fields)
        try:
            return validator_of(model)(fields, by_alias=False)
        except ValidationError as error:
            raise BadEventError(describe(error)) from None

    def decode_each(self, messages: Sequence[bytes]) -> list[Event | str]:
        """Return each new message's event, or the reason why it has none."""
        return [
            self._event_or_reason(message) if event is None else event
            for message, event in zip(messages, self.decode_together(messages), strict=True)
        ]

    def _event_or_reason(self, message: bytes) -> Event | str:
        try:
            return self.decode(message)
        except BadEventError as error:
            return str(error)

    def decode_together(
        self, messages: Sequence[bytes], was_checked: bool = False
    ) -> list[Event | None]:
        """Return what `decode` would, only sooner. None leaves a message to `decode`."""
        events: list[Event | None] = [None] * len(messages)
        if not self._repays(len(messages), was_checked):
            return events
        from streamgrade.events.blocks import as_events, decode_block
        from streamgrade.events.framing import well_formed

        headers = [m[:HEADER_BYTES] if len(m) <= MAX_EVENT_BYTES else b"" for m in messages]
        for model in (CaseOpened, TrialRecorded, CaseLabelled):
            header, schema = own_schema(model)
            places = list(compress(count(), map(header.__eq__, headers)))
            if not was_checked:
                is_safe = well_formed(schema, [messages[n] for n in places], HEADER_BYTES)
                places = list(compress(places, is_safe))
            block = [messages[n] for n in places]
            if block and (records := decode_block(model, block, is_new=not was_checked)):
                for place, event in zip(places, as_events(model, records), strict=True):
                    events[place] = event
        return events

    @classmethod
    def _repays(cls, messages: int, was_checked: bool) -> bool:
        if not was_checked:
            return messages >= _SMALLEST_NEW_BLOCK
        cls._offered += messages
        return cls._offered >= _REPAYS_LOADING_POLARS and messages >= _SMALLEST_BLOCK

    def model_of(self, header: bytes) -> type[Event] | None:
        """Return the kind of event that starts so, under any schema that can be read."""
        try:
            return (self._readings.get(header) or self._learn(header)).model
        except BadEventError:
            return None

    def _learn(self, header: bytes) -> _Reading:
        if len(header) < HEADER_BYTES or not header.startswith(MARKER):
            raise BadEventError("not Avro single-object encoding, which starts with C3 01")
        writer = self._find_writer(header)
        name = str(writer.get("name")).rpartition(".")[2]
        model = next((model for model in SCHEMA_FILES if model.__name__ == name), None)
        if model is None:
            raise BadEventError(f"{name} is no event that this release knows")
        if _has_empty_items(writer):
            raise BadEventError("its schema has an array whose items take no bytes")
        is_own = header == own_schema(model).header
        reader = None if is_own else parse_schema(json.loads(published_schema(model)))
        reading = self._readings[header] = _Reading(writer, reader, model)
        return reading

    def _find_writer(self, header: bytes) -> dict[str, Any]:
        # The common kinds come first, since each fingerprint takes a millisecond.
        writer = next((s for known, s in map(own_schema, SCHEMA_FILES) if known == header), None)
        if writer is None:
            writer = dict(filter(None, map(_foreign_schema, self._other_schemas()))).get(header)
        if not isinstance(writer, dict):
            raise BadEventError(
                f"unknown schema {header[2:].hex()}; copy the writer's .avsc file into the store's "
                "schemas folder, then run `streamgrade dead-letters --retry`"
            )
        return dict(writer)


@cache
def _foreign_schema(schema_text: str) -> WireSchema | None:
    try:
        return wire_schema(schema_text)
    except Exception:  # A file that is no schema describes no message.
        return None


def _has_empty_items(writer: dict[str, Any]) -> bool:
    """Whether five bytes could claim billions of array items and exhaust memory."""
    named = writer["__named_schemas"]

    def takes_no_bytes(schema: Any, enclosing: tuple[str, ...] = ()) -> bool:
        if isinstance(schema, str):
            if schema in named and schema not in enclosing:
                return takes_no_bytes(named[schema], (*enclosing, schema))
            return schema == "null"
        if isinstance(schema, list):
            return False
        if "fields" in schema:
            return all(takes_no_bytes(field["type"], enclosing) for field in schema["fields"])
        return bool(schema.get("size") == 0)

    def search(schema: Any) -> bool:
        if isinstance(schema, list):
            return any(map(search, schema))
        if not isinstance(schema, dict):
            return False
        if "items" in schema and takes_no_bytes(schema["items"]):
            return True
        return any(search(schema.get(key)) for key in ("type", "fields", "items", "values"))

    return search(writer)
