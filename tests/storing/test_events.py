import io
import json
import random
import typing

import fastavro
import pytest

from streamgrade.clock import now_micros
from streamgrade.events import jsontext
from streamgrade.events.codec import SCHEMA_FILES, Decoder, encode, published_schema
from streamgrade.events.models import (
    AcknowledgedTrial,
    AuditOpened,
    CallsAdded,
    CaseDrawn,
    CaseLabelled,
    CaseOpened,
    CasesErased,
    IncidentAcknowledged,
    LogEnd,
    RetentionSet,
    Stratum,
    TextJudged,
    TextReviewed,
    ToolCall,
    TrialRecorded,
)
from streamgrade.events.problems import BadEventError
from support.messages import foreign_message, header_of, own_schema_with
from support.records import ROOT

HEAD = {"id": "t", "case_id": "c€", "at": now_micros()}
TRIAL = TrialRecorded(
    **HEAD, calls=[{"name": "get_customer"}], final="{}", threshold=0.9, auto_applied=False
)
ABOUT = HEAD | {"run": "r", "trial_id": "t", "field": "", "evidence": "e"}
EVENTS = [
    TRIAL,
    TextJudged(**ABOUT, model="m", prompt_version="p", met=["a"], unmet=[], cost_usd=0.1),
    TextReviewed(**ABOUT, passed=True),
    CaseDrawn(**HEAD, set_version="", category="fx", chance=0.25),
    AuditOpened(
        **HEAD | dict.fromkeys(("since", "until", "received_by", "trials"), 4),
        run="",
        log_ends=[{"position": 4, "checksum": 7}],
        allowed_tools="[]",
        strata=[{"category": "fx", "band": 0.9, "payments": 4, "drawn": 1}],
    ),
    CaseOpened(**HEAD, category="fx", fixtures="[]"),
    CaseLabelled(**HEAD, expected="null", reviewer="r"),
    CallsAdded(**HEAD, trial_id="t", calls=[{"name": "write_off"}]),
    IncidentAcknowledged(**HEAD, incidents=[{"run": "r", "trial_id": "t", "outcome": "forbidden"}]),
    CasesErased(**HEAD | {"case_id": ""}, digests=["0" * 32]),
    RetentionSet(**HEAD | {"case_id": ""}, keep_seconds=86_400),
]


def avro_type(annotation):
    """Return the Avro type that a model's annotation calls for."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Annotated, typing.NotRequired):
        return avro_type(arguments[0])
    if origin is typing.Literal:
        return "string"
    if origin is list:
        return {"array": avro_type(arguments[0])}
    if type(None) in arguments:
        return ["null", avro_type(arguments[0])]
    if annotation in (ToolCall, AcknowledgedTrial, LogEnd, Stratum):
        return {name: avro_type(hint) for name, hint in typing.get_type_hints(annotation).items()}
    return {str: "string", int: "long", float: "double", bool: "boolean"}[annotation]


def published_type(schema):
    if not isinstance(schema, dict):
        return schema
    if schema["type"] == "record":
        return {field["name"]: published_type(field["type"]) for field in schema["fields"]}
    return {"array": published_type(schema["items"])} if "items" in schema else schema["type"]


@pytest.mark.parametrize("model", SCHEMA_FILES)
def test_model_has_its_schemas_fields_types_and_defaults(model):
    schema = json.loads((ROOT / "schemas" / SCHEMA_FILES[model]).read_text())
    fields = model.model_fields
    assert schema["name"] == model.__name__
    assert published_type(schema) == {name: avro_type(f.annotation) for name, f in fields.items()}
    assert {f["name"]: f["default"] for f in schema["fields"] if "default" in f} == {
        name: field.default for name, field in fields.items() if not field.is_required()
    }


def test_every_published_schema_has_a_model():
    assert {path.name for path in (ROOT / "schemas").glob("*.avsc")} == set(SCHEMA_FILES.values())


@pytest.mark.parametrize("event", EVENTS, ids=lambda event: type(event).__name__)
def test_event_is_single_object_encoded_under_its_published_schema(event):
    message, schema = encode(event).message, published_schema(type(event))
    assert message[:10] == header_of(schema)
    read = fastavro.schemaless_reader(io.BytesIO(message[10:]), json.loads(schema))
    assert read["at"].timestamp() == pytest.approx(event.at / 1e6)
    assert read | {"at": event.at} == event.model_dump()
    assert Decoder().decode(message) == event


def test_fingerprint_is_little_endian():
    # The Avro project's own vector for "int" is 0x7275d51a3f395c8f.
    assert header_of('"int"')[2:] == (0x7275D51A3F395C8F).to_bytes(8, "little")


def test_event_of_an_older_schema_gets_the_defaults():
    older = own_schema_with(TrialRecorded, remove={"model", "threshold", "run"})
    event = Decoder(lambda: [older]).decode(foreign_message(older, latency_ms=5.0))
    assert (event.model, event.threshold, event.run, event.latency_ms) == ("", None, "default", 5)


def test_event_of_a_newer_schema_is_read_without_its_new_field():
    newer = own_schema_with(TrialRecorded, add=[{"name": "tokens", "type": "long"}])
    decoder = Decoder(lambda: ["not a schema", newer])
    assert decoder.decode(foreign_message(newer, tokens=7, model="m")).model == "m"


def test_schema_that_lacks_a_required_field_is_refused():
    broken = own_schema_with(TrialRecorded, remove={"final"})
    with pytest.raises(BadEventError, match="final"):
        Decoder(lambda: [broken]).decode(foreign_message(broken))


@pytest.mark.parametrize("items", ["null", {"type": "record", "name": "Empty", "fields": []}])
def test_schema_that_could_expand_five_bytes_to_billions_of_items_is_refused(items):
    bomb = own_schema_with(
        TrialRecorded, add=[{"name": "x", "type": ["null", {"type": "array", "items": items}]}]
    )
    with pytest.raises(BadEventError, match="take no bytes"):
        Decoder(lambda: [bomb]).decode(foreign_message(bomb, x=[]))


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (b"", "not Avro"),
        (b'{"caseId": "c"}', "not Avro"),
        (b"\xc3\x01" + bytes(20), "unknown schema"),
        (encode(TRIAL).message[:-3], "do not fit"),
        (encode(TRIAL).message + b"\0", "bytes follow"),
        (foreign_message(published_schema(TrialRecorded), mode="Shadow"), "mode is"),
        (foreign_message(published_schema(TrialRecorded), case_id=""), "not empty"),
        (foreign_message(published_schema(TrialRecorded), cost_usd=float("nan")), "finite"),
    ],
    ids=range(8),
)
def test_bad_message_is_refused_with_its_reason(message, reason):
    with pytest.raises(BadEventError, match=reason):
        Decoder().decode(message)


def test_damaged_messages_are_read_or_refused_and_nothing_else():
    rng, decoder, refused = random.Random(1), Decoder(), 0
    for _ in range(3000):
        message = bytearray(encode(rng.choice(EVENTS)).message)
        for _ in range(rng.randint(1, 4)):
            message[rng.randrange(10, len(message))] = rng.choice([0, 1, 255, rng.randrange(256)])
        try:
            decoder.decode(bytes(message))
        except BadEventError:
            refused += 1
    assert refused > 2000


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("[NaN, -Infinity, 1e999]", "[NaN,-Infinity,1e999]"),
        ("9" * 30, "9" * 30),
        (r'"\ud800 \ud83d\ude00 \\ud800"', r'"\\ud800 😀 \\ud800"'),
        (r'{"\udc00": "[{"}', r'{"\\udc00":"[{"}'),
    ],
)
def test_awkward_json_is_written_back(text, written):
    assert jsontext.dump(jsontext.parse(text)) == written
