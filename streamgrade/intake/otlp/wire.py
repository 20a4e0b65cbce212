"""Reading an OTLP export request, in protobuf or JSON."""

import base64
from collections.abc import Container, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from streamgrade.events.problems import BadEventError
from streamgrade.intake.records import parse_json

_PARENT_IS_REMOTE = 0x200
_STATUS_ERROR = 2
_FEW_OBJECTS, _LEAST_CHARS_PER_OBJECT = 500_000, 10
# These answer another process, which tells as much where an SDK sets no flags.
_CALLED_FROM_OUTSIDE = (2, 5, "SPAN_KIND_SERVER", "SPAN_KIND_CONSUMER")


class WireSpan(NamedTuple):
    # As hex. One that can't be read is empty, as is the parent of a root.
    trace_id: str
    id: str
    parent: str
    has_remote_parent: bool
    name: str
    start_nanos: int
    end_nanos: int
    # None unless the span failed.
    error: str | None
    attributes: dict[str, Any]
    resource: dict[str, Any]


def read_protobuf(body: bytes, wanted: Container[str]) -> Iterator[WireSpan]:
    """Yield the spans with the wanted attributes, or raise BadEventError."""
    try:
        request = ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        raise BadEventError("not an OTLP export of traces in protobuf") from None

    def attributes(pairs: Iterable[Any]) -> dict[str, Any]:
        return {
            key: pair.value.string_value or _proto_value(pair.value)
            for pair in pairs
            if (key := pair.key) in wanted
        }

    for group in request.resource_spans:
        resource = attributes(group.resource.attributes)
        for scope in group.scope_spans:
            for span in scope.spans:
                yield WireSpan(
                    _hex(span.trace_id, 16),
                    _hex(span.span_id, 8),
                    _hex(span.parent_span_id, 8),
                    bool(span.flags & _PARENT_IS_REMOTE) or span.kind in _CALLED_FROM_OUTSIDE,
                    span.name,
                    span.start_time_unix_nano,
                    span.end_time_unix_nano,
                    span.status.message if span.status.code == _STATUS_ERROR else None,
                    attributes(span.attributes),
                    resource,
                )


def _hex(raw: bytes, size: int) -> str:
    return raw.hex() if len(raw) == size and any(raw) else ""


def _proto_value(value: Any) -> Any:
    match value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_proto_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return {pair.key: _proto_value(pair.value) for pair in value.kvlist_value.values}
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
        case kind:
            return getattr(value, kind)


# Protobuf's own JSON parser would read hex ids as base64, and is many times slower.
class _Message(msgspec.Struct, rename="camel", gc=False):
    """Any field may be null."""


class _Value(_Message):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: int | None = None
    # NaN is text.
    double_value: Any = None
    bytes_value: str | None = None
    array_value: "_Array | None" = None
    kvlist_value: "_Pairs | None" = None


class _Pair(_Message):
    key: str = ""
    value: _Value | None = None


class _Array(_Message):
    values: list[_Value | None] | None = None


class _Pairs(_Message):
    values: list[_Pair] | None = None


class _Status(_Message):
    code: int | str | None = None
    message: str | None = None


class _Span(_Message):
    trace_id: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    flags: int | None = None
    kind: int | str | None = None
    name: str | None = None
    start_time_unix_nano: int | None = None
    end_time_unix_nano: int | None = None
    status: _Status | None = None
    attributes: list[_Pair] | None = None


class _Scope(_Message):
    spans: list[_Span] | None = None


class _Resource(_Message):
    attributes: list[_Pair] | None = None


class _Group(_Message):
    resource: _Resource | None = None
    scope_spans: list[_Scope] | None = None
    # The name before OTLP 0.15.
    instrumentation_library_spans: list[_Scope] | None = None


class _Request(_Message):
    resource_spans: list[_Group] | None = None
    # Grafana Tempo's two forms.
    batches: list[_Group] | None = None
    trace: "_Request | None" = None


def parse_request(text: str) -> dict[str, Any]:
    """Each object takes some 200 bytes once it is read, however short its text."""
    if text.count("{") > max(_FEW_OBJECTS, len(text) // _LEAST_CHARS_PER_OBJECT):
        raise BadEventError("not an OTLP export of traces, but a great many empty objects")
    return parse_json(text)


def read_json(parsed: Any, wanted: Container[str]) -> Iterator[WireSpan]:
    """Yield the spans with the wanted attributes, or raise BadEventError."""
    try:
        request = msgspec.convert(parsed, _Request, strict=False)
    except (msgspec.ValidationError, RecursionError) as error:
        raise BadEventError(f"not an OTLP export of traces ({str(error)[:300]})") from None
    if parsed and parsed.keys().isdisjoint(_Request.__struct_encode_fields__):
        raise BadEventError("not an OTLP export of traces, which has resourceSpans")

    def attributes(pairs: list[_Pair] | None) -> dict[str, Any]:
        return {pair.key: _json_value(pair.value) for pair in pairs or () if pair.key in wanted}

    request = request.trace or request
    for group in request.resource_spans or request.batches or ():
        resource = attributes(group.resource.attributes if group.resource else None)
        for scope in group.scope_spans or group.instrumentation_library_spans or ():
            for span in scope.spans or ():
                status = span.status or _Status()
                has_failed = status.code in (_STATUS_ERROR, "STATUS_CODE_ERROR")
                yield WireSpan(
                    _json_id(span.trace_id, 16),
                    _json_id(span.span_id, 8),
                    _json_id(span.parent_span_id, 8),
                    bool((span.flags or 0) & _PARENT_IS_REMOTE)
                    or span.kind in _CALLED_FROM_OUTSIDE,
                    span.name or "",
                    span.start_time_unix_nano or 0,
                    span.end_time_unix_nano or 0,
                    (status.message or "") if has_failed else None,
                    attributes(span.attributes),
                    resource,
                )


def _json_id(text: str | None, size: int) -> str:
    """OTLP says hex, and tools that use protobuf's own JSON write base64."""
    text = text or ""
    try:
        if text.endswith("="):
            return _hex(base64.b64decode(text, validate=True), size)
        # Tempo leaves leading zeros out.
        return _hex(bytes.fromhex(text.zfill(2 * size)), size)
    except ValueError:
        return ""


def _json_value(value: _Value | None) -> Any:
    if value is None:
        return None
    if value.array_value is not None:
        return [_json_value(item) for item in value.array_value.values or ()]
    if value.kvlist_value is not None:
        return {pair.key: _json_value(pair.value) for pair in value.kvlist_value.values or ()}
    return next((item for item in msgspec.structs.astuple(value) if item is not None), None)
