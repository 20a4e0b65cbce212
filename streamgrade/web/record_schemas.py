"""JSON Schemas of the records, in their plainest spelling. The server takes a little more."""

from typing import Any, get_args

from streamgrade.events.limits import MAX_NAME_CHARS
from streamgrade.events.models import Mode

Schema = dict[str, Any]


def _object(required: dict[str, Schema], optional: dict[str, Schema], **more: Any) -> Schema:
    """Many serialisers write null for a value that is absent, so it counts as that."""
    nullable = {
        key: {"anyOf": [schema, {"type": "null"}]} if "type" in schema else schema
        for key, schema in optional.items()
    }
    return {"type": "object", **more, "required": list(required), "properties": required | nullable}


def _without(*keys: str) -> Schema:
    """A record's keys tell its kind, so it can't have those that mark another."""
    return {"not": {"anyOf": [{"required": [key]} for key in keys]}}


_TEXT: Schema = {"type": "string"}
_FLAG: Schema = {"type": "boolean"}
NAME: Schema = _TEXT | {
    "minLength": 1,
    "maxLength": MAX_NAME_CHARS,
    "pattern": r"^[^\u0000-\u001f\u007f]*$",
}
MODE: Schema = _TEXT | {"enum": list(get_args(Mode))}
_TIME = _TEXT | {
    "format": "date-time",
    "description": "At most a day ahead. The time of intake by default.",
}
_MEASURE: Schema = {"type": "number", "minimum": 0, "maximum": 10**15}
_MINOR_UNITS: Schema = {"type": "integer", "minimum": -(10**18), "maximum": 10**18}

_ALLOCATION = _object({"invoiceId": _TEXT, "amountMinor": _MINOR_UNITS}, {})
_EXPECTED: Schema = {
    "description": "The right answer. In a label, null withdraws the earlier ones.",
    "oneOf": [
        _object(
            {
                "kind": {"const": "match"},
                "allocations": {"type": "array", "minItems": 1, "items": _ALLOCATION},
            },
            {"escalateAlsoAcceptable": _FLAG},
        ),
        _object({"kind": {"const": "escalate"}}, {"reasonTags": {"type": "array", "items": _TEXT}}),
        _object({"kind": {"const": "fields"}, "fields": {"type": "object"}}, {}),
        {"type": "null"},
    ],
}
_PAYMENT = _object(
    {"amountMinor": _MINOR_UNITS, "currency": NAME},
    {key: {"description": "Kept as it is."} for key in ("id", "payer", "remittance", "date")},
)
_CALL = _object(
    {"name": _TEXT},
    {
        "args": {"description": "Any JSON value."},
        "rejectedByPolicy": {"description": "The reason, if a policy layer refused the call."},
    },
)

RECORD_KINDS: dict[str, Schema] = {
    "Case": _object(
        {"id": NAME},
        {
            "category": NAME,
            "setVersion": NAME,
            "at": _TIME,
            "expected": _EXPECTED,
            "payment": _PAYMENT,
            "fixtures": {"description": "Any JSON value. The hard checks read its invoices."},
        },
        description="A payment or document that the agent works on.",
        **_without("caseId", "calls", "final"),
    ),
    "Trace": _object(
        {
            "caseId": NAME,
            "trialId": NAME | {"description": "The same in each retry. A file may leave it out."},
            "calls": {"type": "array", "items": _CALL},
            "final": {"description": "The agent's raw output: any JSON value."},
        },
        {
            "at": _TIME,
            "run": NAME,
            "mode": MODE,
            "latencyMs": _MEASURE,
            "costUsd": _MEASURE,
            **dict.fromkeys(("setVersion", "promptVersion", "model", "toolSchemaVersion"), NAME),
            "threshold": {"type": "number", "minimum": 0, "maximum": 1},
            "autoApplied": _FLAG,
        },
        description="One trial of the agent on a case.",
    ),
    "Label": _object(
        {"caseId": NAME, "expected": _EXPECTED},
        {"at": _TIME, "setVersion": NAME, "category": NAME, "source": _TEXT, "reviewer": _TEXT},
        description="What the right answer to a case turned out to be.",
        **_without("calls", "final", "payment", "fixtures"),
    ),
}


def json_schemas() -> dict[str, Schema]:
    """Return each schema by the name of its file. Each stands alone."""
    kinds = {name: {"title": name} | schema for name, schema in RECORD_KINDS.items()}
    kinds["Record"] = {"title": "Record", "oneOf": list(kinds.values())}
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {f"{name.lower()}.json": dialect | schema for name, schema in kinds.items()}
