"""Whatever the bytes, a decoder gives a right result or a clear refusal."""

import asyncio
import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from starlette.requests import Request

from streamgrade.clock import now_micros
from streamgrade.events import jsontext
from streamgrade.events.codec import Decoder, encode, published_schema
from streamgrade.events.contents import check_contents
from streamgrade.events.models import CallsAdded, TrialRecorded
from streamgrade.events.problems import BadEventError
from streamgrade.events.unpacking import unpack
from streamgrade.grading.casefile import CaseFile
from streamgrade.grading.config import parse_config
from streamgrade.grading.graders import grader_for
from streamgrade.grading.task import file_event
from streamgrade.intake.files import read_records
from streamgrade.intake.otlp.assembling import Rules, suspicion_under
from streamgrade.intake.otlp.conventions import SpanReader
from streamgrade.intake.otlp.mapping import Mapping
from streamgrade.intake.otlp.spans import Kind
from streamgrade.intake.otlp.waiting import WaitingSpans
from streamgrade.intake.otlp.wire import parse_request, read_json, read_protobuf
from streamgrade.intake.posted import BadRecordsError, read_posted
from streamgrade.intake.records import Defaults, convert
from streamgrade.intake.sources import Source
from streamgrade.store.backup import Backup
from streamgrade.store.directory import Store
from streamgrade.store.names import Names
from streamgrade.store.rows import row_layout, trial_row
from streamgrade.stream.kafka.confluent import Reframer
from streamgrade.stream.kafka.registry import Registry
from streamgrade.stream.kafka.settings import load_settings
from streamgrade.web.bodies import Bodies
from streamgrade.web.refusals import Refusal
from support.fuzzing import damaged, fuzz, mutated
from support.payments import STARTER, case_parts
from support.records import case, label, match, trace
from support.spans import agent, export, model, span, tool

NOW = Defaults(now_micros())
AT = "2026-04-03T09:30:00Z"
CALLS = [{"name": "get_customer", "args": {"id": 'C"1]'}, "rejectedByPolicy": None, "ms": 3}]
RECORDS = [
    case(at=AT, **case_parts(STARTER[0])),
    trace(trialId="t", at=AT, calls=CALLS, latencyMs=7, costUsd=0.1, threshold=0.9, mode="live"),
    label(at=AT, setVersion="v1", reviewer="Zoë"),
]
MESSAGES = [convert(json.dumps(record), NOW).entry.message for record in RECORDS]
CONFIGS = [
    parse_config({"policy": {}, "derive_categories": True}),
    parse_config({"task": "extract", "fields": {"action": "label", "confidence": "number"}}),
]
DECODER = Decoder()


def assert_usable(*events):
    """What a log takes in can be shown and graded, or becomes a dead letter."""
    for event in events:
        check_contents(event, NOW.now)
        assert DECODER.decode(encode(event).message) == event
    for config in CONFIGS:
        grader, file = grader_for(config, events.__getitem__), CaseFile()
        for position, event in enumerate(events):
            with suppress(BadEventError):
                if type(event) is TrialRecorded:
                    facts = file.facts_for(event.set_version)
                    row = trial_row(position, event, 0, facts, Names())
                    row_layout(grader.columns)[1].pack(*row, *grader.grade(event, facts))
                    grader.explain(event, facts)
                elif type(event) is not CallsAdded:
                    file_event(file, event, position, grader)


def test_avro_message():
    good = [DECODER.decode(message) for message in MESSAGES]

    def check(message):
        event = DECODER.decode(message)
        assert_usable(good[0], event, good[1])

    fuzz(1500, lambda rng: damaged(rng, rng.choice(MESSAGES)), check)


def test_message_that_was_taken_reads_the_same_in_a_block(monkeypatch):
    monkeypatch.setattr("streamgrade.events.codec._REPAYS_LOADING_POLARS", 0)
    monkeypatch.setattr("streamgrade.events.codec._SMALLEST_BLOCK", 0)

    def check(message):
        event = DECODER.decode(message)
        together, *_ = DECODER.decode_together([message, *MESSAGES], was_checked=True)
        assert together is None or vars(together) == vars(event)

    fuzz(200, lambda rng: damaged(rng, rng.choice(MESSAGES)), check)


def test_confluent_message_and_its_registrys_answer(tmp_path, monkeypatch):
    store, schema = Store.open_for_writing(tmp_path / "s"), published_schema(TrialRecorded)
    monkeypatch.setenv("STREAMGRADE_KAFKA_SCHEMA_REGISTRY_URL", "http://127.0.0.1:1")
    monkeypatch.setattr(Registry, "__init__", lambda self, _: setattr(self, "_urls", ["fake"]))
    settings, framed = load_settings(None), b"\0\0\0\0\7" + MESSAGES[1][10:]
    entry = {"schema": schema, "schemaType": "AVRO", "references": [{"subject": "s", "version": 1}]}

    def make(rng):
        changed = {"schema": json.dumps(mutated(rng, json.loads(schema)))}
        answer = rng.choice([{"schema": schema}, changed, changed, mutated(rng, entry)])
        return answer, damaged(rng, framed) if rng.random() < 0.3 else framed

    def check(given):
        answer, message = given
        kept = []
        monkeypatch.setattr(Store, "add_schema", lambda _, text: kept.append(text.encode()))
        monkeypatch.setattr(Registry, "_request", lambda *_: (200, answer))
        reframed = Reframer(store, settings).reframed(message)
        assert_usable(Decoder(lambda: map(bytes.decode, kept)).decode(reframed))
        if given == ({"schema": schema}, framed):
            assert reframed == MESSAGES[1]

    fuzz(100, make, check)


def test_damaged_backup_is_never_read_as_another(cli):
    cli.feed(*RECORDS)
    cli("export", "--events", "backup")
    (path,) = (cli.folder / "backup").iterdir()
    good, events = path.read_bytes(), list(Backup(path))

    def check(content):
        path.write_bytes(content)
        assert list(Backup(path)) == events

    # Most of so small a file is its schema.
    fuzz(30, lambda rng: damaged(rng, good), check)
    fuzz(30, lambda rng: good[:-700] + damaged(rng, good[-700:]), check)


def test_json_text_is_read_as_the_standard_library_reads_it():
    def check(content):
        text = content.decode(errors="replace")
        try:
            parsed = jsontext.parse(text)
        except json.JSONDecodeError:
            with pytest.raises((ValueError, RecursionError)):
                json.loads(text)
            return
        written = jsontext.dump(parsed)
        if "\\ud" not in text.lower():
            assert json.dumps(json.loads(written)) == json.dumps(json.loads(text))

    fuzz(1000, lambda rng: damaged(rng, json.dumps(mutated(rng, RECORDS[1])).encode()), check)


def test_record():
    def check(records):
        messages = [convert(json.dumps(record), NOW).entry.message for record in records]
        events = list(map(DECODER.decode, messages))
        assert_usable(*events, *events)
        for event in events:
            jsontext.dump(unpack(event, jsontext.parse))

    def make(rng):
        changed = rng.randrange(3)
        return [mutated(rng, r) if n == changed else r for n, r in enumerate(RECORDS)]

    fuzz(300, make, check)


def laid_out(rng, records):
    indent, is_ascii = rng.choice([None, 0, 2, "\t"]), rng.random() < 0.5
    texts = [json.dumps(record, indent=indent, ensure_ascii=is_ascii) for record in records]
    text = rng.choice([json.dumps(records, indent=indent), "\n".join(texts)])
    return text.replace("\n", rng.choice(["\n", "\r\n"]))


def test_file_gives_its_records_in_any_layout_and_is_refused_clearly_if_damaged(tmp_path):
    path = tmp_path / "records.json"

    def make(rng):
        records = [{**r, "more": mutated(rng, CALLS)} for r in rng.choices(RECORDS[1:], k=3)]
        records = json.loads(json.dumps(records).replace("NaN", "0"))
        records = json.loads(json.dumps(records, ensure_ascii=False).encode(errors="replace"))
        good = laid_out(rng, records).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
        content = damaged(rng, good)
        return content, records if content == good else None

    def check(given):
        content, records = given
        path.write_bytes(content)
        if records:
            assert [json.loads(text) for _, text in read_records(Source("f", path))] == records
        for _, text in read_records(Source("f", path)):
            with suppress(BadEventError):
                convert(text, NOW)

    fuzz(250, make, check)


def test_request_body_in_any_pieces_with_or_without_gzip():
    async def read(content, size, is_packed):
        pieces = [content[at : at + size] for at in range(0, len(content), size)]

        async def receive():
            body = pieces.pop(0) if pieces else b""
            return {"type": "http.request", "body": body, "more_body": bool(pieces)}

        headers = [(b"content-encoding", b"gzip")] * is_packed
        async with Bodies().read(Request({"type": "http", "headers": headers}, receive)) as body:
            return body

    def make(rng):
        body, is_packed = damaged(rng, laid_out(rng, RECORDS[1:]).encode()), rng.random() < 0.7
        if is_packed:
            cut = rng.randrange(len(body) + 1)
            members = (gzip.compress(part, mtime=0) for part in (body[:cut], body[cut:]))
            body = damaged(rng, b"".join(members))
        return body, rng.choice([7, 100, 10**6]), is_packed

    def check(given):
        content, _, is_packed = given
        try:
            # Playwright may have left a loop running in this thread.
            body = thread.submit(asyncio.run, read(*given)).result(60)
        except Refusal as refusal:
            if is_packed and refusal.status_code == 400:
                return
            raise
        assert body == (gzip.decompress(content) if is_packed else content)
        with suppress(BadRecordsError):
            assert_usable(*(DECODER.decode(entry.message) for entry in read_posted(body, NOW)))

    with ThreadPoolExecutor(1) as thread:
        fuzz(250, make, check)


@pytest.mark.parametrize("encoding", ["json", "protobuf"])
def test_otlp_request_loses_no_call_that_it_takes(tmp_path, encoding):
    reader = SpanReader(Mapping())
    rules = Rules(NOW, Mapping(), suspicion_under(parse_config(None)), is_all=True)
    nested = {"kvlistValue": {"values": [{"key": "a", "value": {"arrayValue": {"values": [{}]}}}]}}
    call = tool(4, 2, "write_off", None, {"streamgrade.rejected_by_policy": "no"})
    call["attributes"].append({"key": "input.value", "value": nested})
    labels = {"streamgrade.threshold": 0.5, "streamgrade.run": "r", "streamgrade.cost_usd": 1}
    spans = [span(1), agent(2, 1, attributes=labels), model(3, 2, json.dumps(match())), call]
    good = export(*spans, resource={"streamgrade.mode": "live"})
    packed = ParseDict(export(*spans), ExportTraceServiceRequest())
    for given, made in zip(spans, packed.resource_spans[0].scope_spans[0].spans, strict=True):
        made.trace_id, made.span_id, made.parent_span_id = (
            bytes.fromhex(given[key]) for key in ("traceId", "spanId", "parentSpanId")
        )

    def make(rng):
        if encoding == "json":
            return json.dumps(mutated(rng, good))
        return damaged(rng, packed.SerializeToString())

    def check(body):
        if encoding == "json":
            wire = read_json(parse_request(body), reader.wanted)
        else:
            wire = read_protobuf(body, reader.wanted)
        traces, problems = reader.read(wire, NOW.now)
        firsts = [s for of in traces.values() for s in {s.id: s for s in of[::-1]}.values()]
        tools = {s.tool for s in firsts if s.kind is Kind.TOOL and rules.may_be_forbidden(s)}
        events = [DECODER.decode(e.message) for e in waiting.add(traces, problems, rules).entries]
        assert_usable(*events)
        assert tools <= {call["name"] for event in events for call in event.calls}

    with closing(WaitingSpans(tmp_path, is_scratch=True)) as waiting:
        fuzz(300, make, check)
