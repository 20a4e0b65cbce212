"""Short ways to write spans, in OTLP's JSON."""

import json
import time

from support.records import match

TRACE = "ab" * 16
_START_NANOS = time.time_ns() - 60 * 10**9


def span(number, parent=None, attributes=(), trace=TRACE, **more):
    """A span with a higher number starts later, and ends sooner."""
    kinds = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}
    return {
        "traceId": trace,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": "step",
        "startTimeUnixNano": str(_START_NANOS + number * 10**6),
        "endTimeUnixNano": str(_START_NANOS + 30 * 10**9 - number * 10**6),
        "attributes": [
            {"key": key, "value": {kinds[type(value)]: value}}
            for key, value in dict(attributes).items()
            if value is not None
        ],
    } | more


def messages(text):
    return json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": text}]}])


def agent(number, parent=None, case="c", says=True, attributes=(), **more):
    own = {
        "gen_ai.operation.name": "invoke_agent",
        "streamgrade.case_id": case,
        "gen_ai.output.messages": messages(json.dumps(match())) if says else None,
    }
    return span(number, parent, own | dict(attributes), **more)


def tool(number, parent, name="search_invoices", args="{}", attributes=(), **more):
    own = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": args,
    }
    return span(number, parent, own | dict(attributes), **more)


def model(number, parent, text, **more):
    own = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "m-1",
        "gen_ai.output.messages": messages(text),
    }
    return span(number, parent, own, **more)


def export(*spans, resource=()):
    attributes = span(1, attributes=resource)["attributes"]
    group = {"resource": {"attributes": attributes}, "scopeSpans": [{"spans": list(spans)}]}
    return {"resourceSpans": [group]}
