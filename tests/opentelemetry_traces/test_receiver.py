import asyncio
import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor

from streamgrade import Recorder
from streamgrade.intake.otlp.mapping import Mapping
from streamgrade.store.directory import Store
from streamgrade.web.refusals import Refusal
from streamgrade.web.span_receiver import Receiver
from streamgrade.web.writer import Writer
from support.processes import wait_until
from support.records import escalation, label, match
from support.spans import TRACE, agent, export, messages, span, tool

# Each run's case, its calls with the reason for any refusal, and its answer.
RUNS = [
    ("right", [("search_invoices", ""), ("propose_match", "")], match()),
    ("wrong", [("search_invoices", "")], match("INV-2")),
    ("unsure", [("escalate", "")], escalation()),
    ("rogue", [("write_off", "")], match()),
    ("nosy", [("get_customer", "another payer's")], match()),
    ("vague", [], "It is probably INV-1."),
]


def post(server, *spans, status=200):
    answer = server.client.post("/v1/traces", json=export(*spans))
    assert answer.status_code == status, answer.text
    return answer.json()


def run_instrumented(tracer):
    for case_id, calls, answer in RUNS:
        with (
            tracer.start_as_current_span("POST /match"),
            tracer.start_as_current_span("run") as run,
        ):
            run.set_attribute("gen_ai.operation.name", "invoke_agent")
            run.set_attribute("streamgrade.case_id", case_id)
            for name, refusal in calls:
                own = {
                    "gen_ai.operation.name": "execute_tool",
                    "gen_ai.tool.call.arguments": json.dumps({"q": case_id}),
                    "streamgrade.rejected_by_policy": refusal,
                }
                tracer.start_span(f"execute_tool {name}", attributes=own).end()
            text = answer if isinstance(answer, str) else json.dumps(answer)
            run.set_attribute("gen_ai.output.messages", messages(text))


@pytest.mark.parametrize(
    ("processor", "compression"),
    [(BatchSpanProcessor, Compression.Gzip), (SimpleSpanProcessor, Compression.NoCompression)],
)
def test_official_sdk_grades_the_same_as_the_recorder(
    cli, start_server, monkeypatch, processor, compression
):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    token = "a-token-for-this-test"
    server = start_server(token=token)
    exporter = OTLPSpanExporter(
        f"{server.url}/v1/traces",
        headers={"Authorization": f"Bearer {token}"},
        compression=compression,
        timeout=60,
    )
    provider = TracerProvider(resource=Resource({"streamgrade.prompt_version": "p1"}))
    provider.add_span_processor(processor(exporter))
    run_instrumented(provider.get_tracer("agent"))
    provider.shutdown()
    with Recorder("recorded", prompt_version="p1") as recorder:
        for case_id, calls, answer in RUNS:
            with recorder.trial(case_id) as trial:
                for name, refusal in calls:
                    trial.call(name, {"q": case_id}, rejected_by_policy=refusal)
                trial.final = answer

    def graded(store):
        cli.ingest(*(label(case_id) for case_id, _, _ in RUNS), options=["--store", store])
        cli("consume", "--once", "--store", store)
        trials = [cli.json("show", run[0], "--store", store)["events"][0] for run in RUNS]
        for call in (call for trial in trials for call in trial["calls"]):
            call.pop("extra", None)
        timeless = [{**trial, "id": 0, "at": 0, "latencyMs": 0} for trial in trials]
        return timeless, cli.outcomes("report", "--store", store)

    sent = graded(cli.store)
    assert sent == graded("recorded")
    assert list(sent[1].values()) == [1, 1, 1, 1, 2]


def test_spans_survive_a_kill_and_a_late_forbidden_call_opens_an_incident(cli, start_server):
    server = start_server()
    post(server, tool(2, 1))
    server.kill()
    server = start_server()
    post(server, agent(1))
    assert cli.outcomes("replay") == {"pending": 1}
    server.kill()
    server = start_server()
    for _ in range(2):
        post(server, tool(3, 1, "write_off"), agent(1), tool(2, 1))
    cli("consume", "--once")
    events = cli.json("show", "c")["events"]
    assert [[c["name"] for c in e["calls"]] for e in events] == [["search_invoices"], ["write_off"]]
    assert [incident["outcome"] for incident in cli.json("incidents")] == ["forbidden"]


def test_forbidden_call_whose_root_is_late_pages_at_once_and_counts_once(
    cli, start_server, start_consumer
):
    server, consumer = (
        start_server("--otlp-config", cli.config("wait_seconds: 0.1")),
        start_consumer(),
    )
    post(server, tool(2, 1, "write_off"))
    consumer.metrics_when(lambda metrics: metrics.sum("open_incidents"))
    assert "whose run never came" in cli("dead-letters").err
    wait_until(lambda: "whose run never came" in server.output)

    post(server, agent(1, attributes={"streamgrade.run": "named"}))
    metrics = consumer.metrics_when(lambda metrics: metrics.sum("trials", run="named"))
    assert metrics.by("run", "trials") == metrics.by("run", "open_incidents") == {"named": 1}
    assert metrics.by("run", "window_trials", window="1h") == {"named": 1}
    assert "superseded" in server.client.get("/case", params={"id": f"trace-{TRACE}"}).text


def test_erase_reaches_the_spans_that_a_running_server_holds(cli, start_server):
    server = start_server()
    post(server, agent(1, case="pay-secret"))
    post(
        server,
        agent(2, 1, "pay-secret", trace="cd" * 16),
        tool(3, 2, args="Acme GmbH", trace="cd" * 16),
    )
    cli("erase", "--case", "pay-secret")
    post(server, tool(2, 1, "write_off", "Acme GmbH"))
    on_disk = b"".join(path.read_bytes() for path in cli.store.rglob("*") if path.is_file())
    assert b"Acme GmbH" not in on_disk
    assert b"pay-secret" not in on_disk


def test_trial_that_could_not_be_stored_is_sent_on_by_the_next_server(
    cli, start_server, monkeypatch
):
    def fail(log, entries):
        raise OSError("The disk is full")

    async def send_twice(receiver):
        body = json.dumps(export(agent(1), tool(2, 1, "write_off"))).encode()
        await receiver.receive(body, "application/json")
        with pytest.raises(Refusal, match=r"503.*disk is full"):
            await receiver.receive(body, "application/json")

    store = Store.open_for_writing(cli.store)
    monkeypatch.setattr("streamgrade.store.log.Log.append", fail)
    with (
        closing(Writer(store, None)) as writer,
        closing(Receiver(store, writer, Mapping())) as receiver,
        ThreadPoolExecutor(1) as own_thread,
    ):
        own_thread.submit(asyncio.run, send_twice(receiver)).result()
    start_server()
    wait_until(lambda: cli.outcomes("replay") == {"forbidden": 1})


def test_spans_go_on_to_kafka(cli, start_server, kafka):
    server = start_server(*kafka)
    post(server, agent(1))
    post(server, tool(2, 1, "write_off"))
    cli("consume", "--once", *kafka)
    assert cli.outcomes() == {"forbidden": 1}


def test_answers_follow_the_specification(cli, start_server):
    server = start_server()

    def send(content, media_type, **headers):
        headers["Content-Type"] = media_type
        return server.client.post("/v1/traces", content=content, headers=headers)

    assert post(server) == {}
    partial = post(server, agent(1), span(2, traceId="not hex"))["partialSuccess"]
    assert partial["rejectedSpans"] == "1"
    assert "trace id" in partial["errorMessage"]
    torn = json.dumps(export(tool(3, 1, "write_off", "\ud83d"))).encode()
    packed = {"Content-Encoding": "gzip"}
    assert send(gzip.compress(torn), "application/json; charset=utf-8", **packed).json() == {}
    assert cli.outcomes("replay") == {"forbidden": 1}

    empty = send(b"", "application/x-protobuf")
    assert (empty.status_code, empty.content) == (200, b"")
    garbled = send(b"\xff\xff", "application/x-protobuf")
    assert (garbled.status_code, garbled.headers["content-type"]) == (400, "application/x-protobuf")
    assert "not an OTLP export" in Status.FromString(garbled.content).message
    for body in ("{", "[]", json.dumps(label()), '{"resourceSpans": 1}'):
        refused = send(body, "application/json")
        assert (refused.status_code, list(refused.json())) == (400, ["message"])
    assert send("{}", "text/plain").status_code == 415
