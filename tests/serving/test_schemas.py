"""The published schemas say what the server takes."""

import copy
import json

import pytest
from jsonschema import Draft202012Validator

from streamgrade.clock import now_micros
from streamgrade.intake import records
from streamgrade.intake.posted import BadRecordsError, read_posted
from streamgrade.web.app import ROUTES
from support.records import ROOT, case, expect, expect_escalation, label, payment, trace

PUBLISHED = {path.name: json.loads(path.read_text()) for path in ROOT.glob("schemas/http/*.json")}
OPENAPI = PUBLISHED["openapi.json"]
AT = "2026-04-03T09:30:00Z"
COMMON = {"at": AT, "setVersion": "v"}
WITH_EVERY_KEY = {
    "case": case(
        **COMMON, category="fx", expected=expect_escalation(), payment=payment(), fixtures={}
    ),
    "trace": trace(
        **COMMON,
        **{"trialId": "t", "run": "r", "mode": "live", "latencyMs": 1, "costUsd": 0.5},
        **{"promptVersion": "p", "model": "m", "toolSchemaVersion": "s", "threshold": 0.9},
        calls=[{"name": "n", "args": {}, "rejectedByPolicy": "no"}],
        autoApplied=True,
    ),
    "label": label(
        **COMMON,
        **{"category": "fx", "source": "s", "reviewer": "r"},
        expected=expect(escalateAlsoAcceptable=True),
    ),
}
ABSENT = object()
VALUES = [
    *(ABSENT, None, True, -1, 0, 1, 0.5, 2.0, 10**15 + 1, 10**18 + 1, [], ["x"], [{}], {}),
    *("", "x", "a\tb", "x" * 512, "x" * 513, "offline", "escalate", AT),
    *({"kind": "fields", "fields": {"a": None}}, {"kind": "fields", "fields": []}),
]


def is_taken(record):
    try:
        return bool(read_posted(json.dumps(record).encode(), records.Defaults(now_micros())))
    except BadRecordsError:
        return False


def paths_in(value):
    if isinstance(value, dict | list):
        for step in value if isinstance(value, dict) else range(len(value)):
            yield (step,)
            yield from ((step, *rest) for rest in paths_in(value[step]))


def changed(record, path, value):
    record = parent = copy.deepcopy(record)
    for step in path[:-1]:
        parent = parent[step]
    if value is ABSENT:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return record


def validator(schema):
    return Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)


def in_openapi(schema):
    return validator(schema | {"components": OPENAPI["components"]})


@pytest.mark.parametrize("kind", WITH_EVERY_KEY)
def test_schema_and_server_agree_on_each_key_with_each_sort_of_value(kind):
    record, schema = WITH_EVERY_KEY[kind], PUBLISHED[f"{kind}.json"]
    assert schema["properties"].keys() == record.keys() == records._KEYS[kind]
    is_valid = validator(schema).is_valid
    assert is_valid(record)
    for path in paths_in(record):
        for value in VALUES:
            variant = changed(record, path, value)
            # `format` is only a note to most validators.
            if path == ("at",) and isinstance(value, str) and value != AT:
                continue
            if is_valid(variant):
                assert is_taken(variant), (path, value)
            elif is_taken(variant):
                # The server also reads "" as absent, and a whole number as its digits.
                assert value == "" or type(value) is int, (path, value)
                meant = str(value) if value != "" else ABSENT
                assert is_valid(changed(record, path, meant)), (path, value)


def test_a_record_fits_exactly_the_kind_that_the_server_takes_it_for():
    any_kind = validator(PUBLISHED["record.json"])
    marks = {"id": "c", "caseId": "c", "calls": [], "final": 1, "expected": None, "fixtures": {}}
    for chosen in range(2 ** len(marks)):
        record = {k: v for n, (k, v) in enumerate(marks.items()) if chosen >> n & 1}
        record["trialId"] = "t"
        assert any_kind.is_valid(record) == is_taken(record), record


def test_the_published_files_are_served_and_are_valid_schemas(shared_server):
    assert shared_server.client.get("/openapi.json").json() == OPENAPI
    for name, schema in PUBLISHED.items():
        assert shared_server.client.get(f"/v1/schemas/{name}").json() == schema
        Draft202012Validator.check_schema(schema)
    assert "trace.json" in shared_server.client.get("/v1/schemas/other.json").json()["error"]


def test_openapi_describes_the_real_routes_and_answers(shared_server):
    posted_to = {r.path for r in ROUTES if r.path.startswith("/v1/") and "POST" in r.methods}
    assert posted_to <= {path for path, methods in OPENAPI["paths"].items() if "post" in methods}
    operation = OPENAPI["paths"]["/v1/records"]["post"]
    body = list(WITH_EVERY_KEY.values())
    in_openapi(operation["requestBody"]["content"]["application/json"]["schema"]).validate(body)
    for status, request in [
        (200, {"json": body}),
        (400, {"json": [{}, trace()]}),
        (400, {"content": "[{"}),
        (403, {"headers": {"Origin": "null"}}),
        (415, {"headers": {"Content-Encoding": "br"}}),
    ]:
        answer = shared_server.client.post("/v1/records", **request)
        assert answer.status_code == status
        content = operation["responses"][str(status)]["content"]
        in_openapi(content[answer.headers["content-type"]]["schema"]).validate(answer.json())
