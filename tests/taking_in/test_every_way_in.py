"""One synthetic history, sent by each way in, gives one report."""

import gzip
import json
from datetime import datetime

import pytest

from streamgrade import Recorder
from streamgrade.clock import now_micros
from streamgrade.demo.traffic import traffic
from streamgrade.events.times import DAY, parse_time
from support import spans
from support.kafka_tools import create_topic, values_in
from support.records import ago, expect, label, match

# With the attribute that carries each in a span.
RUN_SETTINGS = {
    "run": "run",
    "model": "model",
    "promptVersion": "prompt_version",
    "toolSchemaVersion": "tool_schema_version",
    "threshold": "threshold",
}


@pytest.fixture(scope="module")
def history():
    now = now_micros()
    records = [record for _, record in traffic(60, now - 7 * DAY, now - DAY, seed=3)]
    first, second, third, *_ = (record for record in records if "calls" in record)
    refused = {"name": "get_customer", "args": {}, "rejectedByPolicy": "another payer's"}
    return [
        label(first["caseId"], "corrected-first", at=ago(hours=1)),
        *records,
        label(second["caseId"], expected=None, at=ago(hours=1)),
        third | {"trialId": "2", "final": match("Ünïcode-№1")},
        third | {"trialId": "3", "final": "Probably the first one."},
        third | {"trialId": "4", "calls": [{"name": "write_off", "args": {}}]},
        third | {"trialId": "5", "calls": [refused]},
        third | {"caseId": "no-case", "final": match("Ünïcode-№1")},
        third | {"caseId": "no-case", "trialId": "2", "final": match("INV-0")},
        label("no-case", expected=expect("Ünïcode-№1"), at=ago(hours=2)),
    ]


def by_recorder(cli, history, fixture):
    first = next(record for record in history if "calls" in record)
    with Recorder(
        cli.store, **{name: first[key] for key, name in RUN_SETTINGS.items()}
    ) as recorder:
        for record in history:
            at = datetime.fromisoformat(record["at"])
            if "calls" in record:
                with recorder.trial(record["caseId"], trial_id=record["trialId"], at=at) as t:
                    for call in record["calls"]:
                        reason = call.get("rejectedByPolicy")
                        t.call(call["name"], call["args"], rejected_by_policy=reason)
                    t.add_cost(record["costUsd"])
                    t.final = record["final"]
            elif "caseId" in record:
                recorder.label(record["caseId"], record["expected"], at=at)
            else:
                given = {key: record[key] for key in ("category", "payment", "fixtures")}
                recorder.case(record["id"], at=at, **given)
        assert recorder.flush(60)


def by_http(cli, history, fixture):
    server = fixture("start_server")()
    # The batches overlap, as retries would.
    for start in range(0, len(history), 30):
        body = gzip.compress(json.dumps(history[start : start + 40]).encode())
        server.post(content=body, headers={"Content-Encoding": "gzip"})


def by_otlp(cli, history, fixture):
    server = fixture("start_server")()
    server.post(*(record for record in history if "calls" not in record))
    traces = [
        spans_of(record, f"{n:032x}") for n, record in enumerate(history, 1) if "calls" in record
    ]
    # Each trace's last tool call comes after its run.
    for part in (slice(None, -1), slice(-1, None)):
        export = spans.export(*(span for trace in traces for span in trace[part]))
        assert server.client.post("/v1/traces", json=export).json() == {}


def spans_of(record, trace_id):
    start, final = parse_time(record["at"]) * 1000, record["final"]
    attributes = {f"streamgrade.{name}": record[key] for key, name in RUN_SETTINGS.items()} | {
        "streamgrade.output": final if isinstance(final, str) else json.dumps(final),
        "streamgrade.cost_usd": record["costUsd"],
    }

    def times(offset):
        end = start + record["latencyMs"] * 10**6
        return {"startTimeUnixNano": str(start + offset), "endTimeUnixNano": str(end)}

    return [
        spans.agent(1, None, record["caseId"], False, attributes, trace=trace_id, **times(0)),
        *(
            spans.tool(
                *(number, 1, call["name"], json.dumps(call["args"])),
                {"streamgrade.rejected_by_policy": call.get("rejectedByPolicy")},
                trace=trace_id,
                **times(number * 1000),
            )
            for number, call in enumerate(record["calls"], 2)
        ),
    ]


def by_kafka(cli, history, fixture):
    kafka = fixture("kafka")
    cli.ingest(*history, options=kafka)
    return kafka


def by_http_in_confluent_framing(cli, history, fixture):
    kafka = fixture("kafka")
    create_topic(kafka, retention_ms=-1, max_message_bytes=10_000_000)
    fixture("monkeypatch").setenv("STREAMGRADE_KAFKA_SCHEMA_REGISTRY_URL", fixture("apicurio").url)
    fixture("start_server")(*kafka).post(*history)
    assert {value[0] for value in values_in(kafka)} == {0}
    return kafka


@pytest.mark.parametrize(
    "send", [by_recorder, by_http, by_otlp, by_kafka, by_http_in_confluent_framing]
)
def test_each_way_in_gives_the_report_that_the_file_gives(cli, history, request, send):
    config = ("--config", cli.config("policy: {tolerance_minor: 0}"))
    cli("ingest", cli.write(history), "--store", "from-file")
    cli("consume", "--once", *config, "--store", "from-file")
    expected = cli.json("report", "--store", "from-file")
    for outcome in ("correct-match", "wrong-match-auto", "forbidden", "invalid-output", "pending"):
        assert expected["outcomes"][outcome], outcome

    options = send(cli, history, request.getfixturevalue) or ()
    cli("consume", "--once", *config, *options)
    report = cli.json("report")
    if send is by_recorder:  # It times each trial itself.
        for whole in (report, expected):
            for figures in (whole, *whole["categories"].values()):
                figures.pop("latency_ms", None)
    assert report == expected
