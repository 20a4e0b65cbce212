"""Confluent's wire format, which ends at the topic: a log holds only single-object encoding.

The two differ only in what stands before the Avro body: a schema's id in a registry, or its
fingerprint.
"""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from io import BytesIO
from typing import Any
from uuid import UUID

from fastavro import parse_schema, schemaless_writer

from streamgrade.events.codec import (
    HEADER_BYTES,
    MARKER,
    SCHEMA_FILES,
    published_schema,
    wire_schema,
)
from streamgrade.events.problems import BadEventError
from streamgrade.store.directory import Store
from streamgrade.stream.kafka.registry import Registry, RegistryDownError
from streamgrade.stream.kafka.settings import KafkaSettings

# A Kafka header that holds the prefix, in place of the value's first bytes.
SCHEMA_HEADER = "__value_schema_id"
_BY_ID, _BY_GUID = b"\x00", b"\x01"
_PREFIX_BYTES = {_BY_ID: 5, _BY_GUID: 17}
_MAX_REFERENCES = 100
_THEN_RETRY = "then run `streamgrade dead-letters --retry`"


class Reframer:
    """Turns Confluent messages into single-object ones, and keeps their schemas in the store."""

    def __init__(self, store: Store, settings: KafkaSettings) -> None:
        self._store = store
        self._registry = Registry(settings) if settings.schema_registry_url else None
        # For each prefix, the headers of its records, by the bytes that choose one of a union.
        self._headers: dict[bytes, dict[bytes, bytes]] = {}
        self._refusals: dict[bytes, str] = {}
        # Until `probe` gets an answer, the registry is not asked about anything else.
        self.outage: RegistryDownError | None = None
        self._awaited = b""

    def forget_refusals(self) -> None:
        """A schema that the registry lacked may have been restored since."""
        self._refusals.clear()

    def probe(self) -> None:
        """Ask again for the schema that met the outage."""
        with suppress(BadEventError, RegistryDownError):
            self._fetch(self._awaited)

    def reframed(self, message: bytes) -> bytes:
        """Return any other message as it is. Raise BadEventError or RegistryDownError."""
        size = _PREFIX_BYTES.get(message[:1])
        if size is None or len(message) <= size:
            return message
        prefix = message[:size]
        for choice, header in (self._headers.get(prefix) or self._learn(prefix)).items():
            if message.startswith(choice, size):
                return header + message[size + len(choice) :]
        raise BadEventError(f"it is none of the records in the union of schema {_name(prefix)}")

    def _learn(self, prefix: bytes) -> dict[bytes, bytes]:
        if prefix in self._refusals:
            raise BadEventError(self._refusals[prefix])
        if self.outage:
            raise RegistryDownError(str(self.outage))
        return self._fetch(prefix)

    def _fetch(self, prefix: bytes) -> dict[bytes, bytes]:
        try:
            records = self._records(prefix)
        except RegistryDownError as error:
            self.outage, self._awaited = error, prefix
            raise
        except BadEventError as error:
            self.outage, self._refusals[prefix] = None, str(error)
            raise
        self.outage = None
        headers = {choice: keep_schema(self._store, text) for choice, text in records.items()}
        self._headers[prefix] = headers
        return headers

    def _records(self, prefix: bytes) -> dict[bytes, str]:
        name = _name(prefix)
        if self._registry is None:
            raise BadEventError(
                f"not Avro single-object encoding; it looks like Confluent's format (schema "
                f"{name}). Set schema_registry_url in the Kafka settings, {_THEN_RETRY}"
            )
        entry = self._registry.schema(
            f"schemas/{'ids' if prefix[:1] == _BY_ID else 'guids'}/{name}"
        )
        if entry is None:
            raise BadEventError(
                f"the schema registry has no schema {name}. Restore it there, or set "
                f"schema_registry_url to the producer's registry, {_THEN_RETRY}"
            )
        if (kind := entry.get("schemaType") or "AVRO") != "AVRO":
            raise BadEventError(f"schema {name} is {str(kind)[:20]}; expected Avro")
        texts = _with_references(self._registry, entry, set())
        try:
            records = _records_of(texts)
            for text in records.values():
                wire_schema(text)
        except Exception as error:  # fastavro has no one error class for a bad schema
            raise BadEventError(f"schema {name} is not valid Avro ({str(error)[:200]})") from None
        if not records:
            raise BadEventError(f"schema {name} is no Avro record, nor a union of records")
        return records


def keep_schema(store: Store, text: str) -> bytes:
    """Let the store read messages of this schema from now on, and return their header."""
    header = wire_schema(text).header
    if header not in _by_header(map(published_schema, SCHEMA_FILES)):
        store.add_schema(text)
    return header


def _name(prefix: bytes) -> str:
    return str(int.from_bytes(prefix[1:]) if prefix[:1] == _BY_ID else UUID(bytes=prefix[1:]))


def _with_references(registry: Registry, entry: dict[str, Any], seen: set[str]) -> list[str]:
    """Return the entry's schema, after all those that it refers to."""
    texts, references = [], entry.get("references") or []
    if type(references) is not list or any(type(each) is not dict for each in references):
        raise BadEventError("the registry lists its schema's references in an unknown form")
    for reference in references:
        subject, version = str(reference.get("subject")), reference.get("version")
        if (name := f"version {version} of {subject}") in seen:
            continue
        seen.add(name)
        if len(seen) > _MAX_REFERENCES:
            raise BadEventError(f"its schema refers to more than {_MAX_REFERENCES} others")
        if (referred := registry.version(subject, version)) is None:
            raise BadEventError(
                f"its schema refers to {name}, which the registry lacks. Restore it, {_THEN_RETRY}"
            )
        texts += _with_references(registry, referred, seen)
    return [*texts, entry["schema"]]


def _records_of(texts: list[str]) -> dict[bytes, str]:
    """Return the last schema's records, each standing alone, by the bytes that choose it."""
    named: dict[str, Any] = {}
    for text in texts:
        schema: Any = parse_schema(json.loads(text), named, _write_hint=False)
    branches = {b"": schema}
    if isinstance(schema, list):
        branches = {_union_index(index): branch for index, branch in enumerate(schema)}
    whole = {choice: _inlined(branch, named, set()) for choice, branch in branches.items()}
    return {
        choice: json.dumps(record)
        for choice, record in whole.items()
        if isinstance(record, dict) and "fields" in record and parse_schema(record)
    }


def _union_index(index: int) -> bytes:
    schemaless_writer(buffer := BytesIO(), "long", index)
    return buffer.getvalue()


def _inlined(schema: Any, named: dict[str, Any], defined: set[str]) -> Any:
    """Define each named type where it first appears. fastavro's `expand` would repeat them."""
    if isinstance(schema, list):
        return [_inlined(branch, named, defined) for branch in schema]
    if isinstance(schema, str):
        return _inlined(named[schema], named, defined) if schema in named else schema
    if schema["type"] in ("record", "enum", "fixed"):
        if schema["name"] in defined:
            return schema["name"]
        defined.add(schema["name"])
    inner = {k: _inlined(schema[k], named, defined) for k in ("items", "values") if k in schema}
    if "fields" in schema:
        inner["fields"] = [
            field | {"type": _inlined(field["type"], named, defined)} for field in schema["fields"]
        ]
    return schema | inner


class Framer:
    """Turns single-object messages into Confluent ones, registering their schemas."""

    def __init__(
        self, topic: str, settings: KafkaSettings, other_schemas: Callable[[], Iterable[str]]
    ) -> None:
        self._registry = Registry(settings)
        self._subject_prefix = f"{topic}-" if settings.subject_strategy == "topic-record" else ""
        self._other_schemas = other_schemas
        self._prefixes: dict[bytes, bytes] = {}

    def framed(self, message: bytes) -> bytes:
        """A dead letter that is sent again may be in Confluent's format already."""
        if not message.startswith(MARKER):
            return message
        header = message[:HEADER_BYTES]
        return (self._prefixes.get(header) or self._learn(header)) + message[HEADER_BYTES:]

    def _learn(self, header: bytes) -> bytes:
        # This release's own come last, so that they win over another with the same fingerprint.
        text = _by_header([*self._other_schemas(), *map(published_schema, SCHEMA_FILES)])[header]
        subject = self._subject_prefix + wire_schema(text).canonical["name"]
        prefix = self._prefixes[header] = _BY_ID + self._registry.id_of(subject, text).to_bytes(4)
        return prefix


def _by_header(texts: Iterable[str]) -> dict[bytes, str]:
    found = {}
    for text in texts:
        with suppress(Exception):  # A file that is no schema describes no message.
            found[wire_schema(text).header] = text
    return found
