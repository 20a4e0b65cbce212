"""The description of the HTTP interface. docs/generate.py copies it to schemas/http/."""

from http import HTTPStatus

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from streamgrade.intake.posted import MAX_POSTED_RECORDS, MAX_PROBLEMS
from streamgrade.web.bodies import MAX_BODY_BYTES, PATIENCE_SECONDS
from streamgrade.web.guard import HEALTH_PATH
from streamgrade.web.record_schemas import MODE, NAME, RECORD_KINDS, Schema, json_schemas
from streamgrade.web.refusals import Refusal

_REFUSALS = {
    400: "Something in the request is not valid.",
    401: "The token is missing or wrong.",
    403: "It came from another site's page or, with no token set, under another host name.",
    408: f"The body did not arrive within {PATIENCE_SECONDS} seconds. Send it again.",
    413: f"The body is over {MAX_BODY_BYTES >> 20} MiB, sent or inflated, or has too many items.",
    415: "The body's type or Content-Encoding is not taken.",
    429: "The server is overloaded. Send the same request again.",
    503: "The store or Kafka can't be written to. Send the same request again.",
}
_RETRY_AFTER = {"Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}}
_PROBLEM = {
    "type": "object",
    "required": ["line", "record", "field", "reason"],
    "properties": {
        "line": {"type": "integer", "description": "Where the record starts, from 1."},
        "record": {"type": ["integer", "null"], "description": "Its place in the body, from 1."},
        "field": {"type": ["string", "null"], "examples": ["calls[0].name"]},
        "reason": {"type": "string"},
    },
}
_ANSWERS = {
    "Accepted": {
        "type": "object",
        "required": ["accepted"],
        "properties": {"accepted": {"type": "integer", "description": "Repeats included."}},
    },
    "Refusal": {
        "type": "object",
        "required": ["error"],
        "properties": {
            "error": {"type": "string", "description": "The cause and the fix."},
            "problems": {"type": "array", "maxItems": MAX_PROBLEMS, "items": _PROBLEM},
        },
    },
}


def _named(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _responses(success: str, content: Schema, refusal_content: Schema) -> Schema:
    return {"200": {"description": success, "content": content}} | {
        str(status): {"description": meaning, "content": refusal_content}
        | ({"headers": _RETRY_AFTER} if status in (429, 503) else {})
        for status, meaning in _REFUSALS.items()
    }


def _parameter(name: str, place: str, schema: Schema, description: str) -> Schema:
    return {"name": name, "in": place, "description": description, "schema": schema}


_GZIP = _parameter("Content-Encoding", "header", {"enum": ["gzip"]}, "If the body is compressed.")
_RECORDS = {
    "operationId": "postRecords",
    "summary": "Store cases, traces and labels. If one is bad, none is stored.",
    "parameters": [
        _parameter("run", "query", NAME, "The run of traces that name none."),
        _parameter("mode", "query", MODE, "The mode of traces that name none."),
        _parameter("setVersion", "query", NAME, "Of traces and cases that name none."),
        _parameter(
            "Idempotency-Key",
            "header",
            {"type": "string"},
            "The same in each retry. A new one makes an undated label new, even in an old body.",
        ),
        _GZIP,
    ],
    "requestBody": {
        "required": True,
        "content": {
            "application/json": {
                "schema": {
                    "oneOf": [
                        {
                            "type": "array",
                            "maxItems": MAX_POSTED_RECORDS,
                            "items": _named("Record"),
                        },
                        _named("Record"),
                    ]
                }
            },
            "application/x-ndjson": {
                "schema": {"type": "string", "description": "One Record on each line."}
            },
        },
    },
    "responses": _responses(
        "Every record is durable.",
        {"application/json": {"schema": _named("Accepted")}},
        {"application/json": {"schema": _named("Refusal")}},
    ),
}
_OTLP = {"application/x-protobuf": {}, "application/json": {"schema": {"type": "object"}}}
_TRACES = {
    "operationId": "exportTraces",
    "summary": "Take OpenTelemetry spans over OTLP/HTTP.",
    "externalDocs": {"url": "https://opentelemetry.io/docs/specs/otlp/"},
    "parameters": [_GZIP],
    "requestBody": {
        "description": "An ExportTraceServiceRequest.",
        "required": True,
        "content": _OTLP,
    },
    "responses": _responses("The spans are durable: an ExportTraceServiceResponse.", _OTLP, _OTLP),
}
_HEALTH = {
    "operationId": "checkHealth",
    "security": [],
    "responses": {"200": {"description": "The server is answering."}},
}
_OPENAPI = {
    "openapi": "3.1.0",
    "info": {"title": "streamgrade", "version": "1"},
    # No token is needed unless the server was started with one.
    "security": [{"token": []}, {}],
    "paths": {
        "/v1/records": {"post": _RECORDS},
        "/v1/traces": {"post": _TRACES},
        HEALTH_PATH: {"get": _HEALTH},
    },
    "components": {
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        "schemas": RECORD_KINDS | {"Record": {"oneOf": list(map(_named, RECORD_KINDS))}} | _ANSWERS,
    },
}
DOCUMENTS: dict[str, Schema] = {"openapi.json": _OPENAPI} | json_schemas()


async def _get_document(request: Request) -> Response:
    document = DOCUMENTS.get(request.path_params.get("name", "openapi.json"))
    if document is None:
        raise Refusal(HTTPStatus.NOT_FOUND, f"No such schema. Try {', '.join(DOCUMENTS)}.")
    return JSONResponse(document)


ROUTES = [Route("/openapi.json", _get_document), Route("/v1/schemas/{name}", _get_document)]
