"""Trials a second as OpenTelemetry spans: sent to `serve`, and from an exported file."""

import json
import random
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.harness import Settings, show, show_timing, timed, write_week
from benchmarks.intake_ways import post_all, running_server
from streamgrade.events.times import parse_time
from streamgrade.store.directory import Store

_MAX_TRIALS = 50_000
# What an SDK sends at once.
_BATCH_SPANS = 512


def run(settings: Settings) -> None:
    rng = random.Random(settings.seed)
    with write_week(settings, min(max(settings.sizes), _MAX_TRIALS))[0].open() as lines:
        traces = [record for record in map(json.loads, lines) if "final" in record]
    spans = [span for trace in traces for span in _spans(trace, rng)]
    requests = [
        ExportTraceServiceRequest(
            resource_spans=[{"scope_spans": [{"spans": spans[start : start + _BATCH_SPANS]}]}]
        )
        for start in range(0, len(spans), _BATCH_SPANS)
    ]
    as_json = [json.dumps(MessageToDict(request)).encode() for request in requests]
    as_protobuf = [request.SerializeToString() for request in requests]
    for name, media_type, bodies in (
        ("protobuf", "application/x-protobuf", as_protobuf),
        ("JSON", "application/json", as_json),
    ):
        with TemporaryDirectory(dir=settings.folder) as store:
            with running_server("--store", store) as address:
                seconds = post_all(address, "/v1/traces", bodies, 1, {"Content-Type": media_type})
            _require_trials(Path(store), len(traces))
        rates = f"{len(traces) / seconds:,.0f} trials a second, {len(spans) / seconds:,.0f} spans"
        show(
            f"OTLP, {name}, {_BATCH_SPANS} spans a request", len(traces), f"{seconds:.2f} s", rates
        )

    export, ingested = settings.folder / "spans.jsonl", settings.folder / "from-spans"
    export.write_bytes(b"\n".join(as_json))
    timing = timed("ingest", export, "--store", ingested)
    _require_trials(ingested, len(traces))
    show_timing("ingest of an OTLP file", len(traces), timing, len(traces), "trials")


def _require_trials(store: Path, trials: int) -> None:
    with closing(Store(store).open_log()) as log:
        assert log.end() >= trials, f"{log.end()} of {trials} trials were stored"


def _spans(trace: dict[str, Any], rng: random.Random) -> list[dict[str, Any]]:
    """Return its tools, a model call, the agent and an HTTP request, in the order that they end."""
    trace_id, start = rng.randbytes(16), parse_time(trace["at"]) * 1000

    def span(parent: bytes, attributes: dict[str, str]) -> dict[str, Any]:
        pairs = [{"key": k, "value": {"string_value": v}} for k, v in attributes.items()]
        times = {"start_time_unix_nano": start, "end_time_unix_nano": start + 10**9}
        ids = {"trace_id": trace_id, "span_id": rng.randbytes(8), "parent_span_id": parent}
        return ids | times | {"attributes": pairs}

    def step(parent: dict[str, Any], operation: str, more: dict[str, str]) -> dict[str, Any]:
        return span(parent["span_id"], {"gen_ai.operation.name": operation} | more)

    parts = [{"type": "text", "content": json.dumps(trace["final"])}]
    output = {"gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}])}
    request = span(b"", {"http.route": "/match"})
    agent = step(request, "invoke_agent", output | {"streamgrade.case_id": trace["caseId"]})
    tools = [
        {"gen_ai.tool.name": call["name"], "gen_ai.tool.call.arguments": json.dumps(call["args"])}
        for call in trace["calls"]
    ]
    calls = [step(agent, "execute_tool", tool) for tool in tools]
    return [*calls, step(agent, "chat", output), agent, request]
