"""Reading a span by the GenAI and OpenInference conventions, and by the user's mapping."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from streamgrade.events import jsontext
from streamgrade.events.limits import MAX_JSON_DEPTH
from streamgrade.events.models import Measure, Mode, Name, Probability
from streamgrade.events.times import DAY
from streamgrade.intake.otlp.mapping import Mapping
from streamgrade.intake.otlp.spans import Kind, Span, Unmapped
from streamgrade.intake.otlp.wire import WireSpan

BAD_ID = "a span was refused, as its trace id or span id is missing or malformed"
_BAD_TIME = "a span's start is before 1971 or over a day ahead, so its arrival stands in"

_OPERATION, _OPENINFERENCE_KIND = "gen_ai.operation.name", "openinference.span.kind"
_KINDS = {
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "agent", "chain"), Kind.AGENT),
    **dict.fromkeys(("chat", "generate_content", "text_completion", "llm"), Kind.MODEL),
    **dict.fromkeys(("execute_tool", "tool"), Kind.TOOL),
}
_TOOL_NAMES = ("gen_ai.tool.name", "tool.name")
_ARGUMENTS = ("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "input.value")
_MESSAGES, _OUTPUT = "gen_ai.output.messages", "output.value"
_MODEL_TEXTS = (
    "llm.output_messages.0.message.content",
    "llm.output_messages.0.message.contents.0.message_content.text",
    "gen_ai.completion.0.content",
)
# Google's ADK adds such a span to those of calls that it made side by side.
_NO_TOOL = "(merged tools)"
_MAX_NOTE_CHARS = 2000
_EARLIEST_TIME = 366 * DAY

_NAME = (Name, "text of at most 512 characters, with no control character")
_LABELS: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("case_id", "run", "set_version", "prompt_version"), _NAME),
    **dict.fromkeys(("model", "tool_schema_version"), _NAME),
    "mode": (Mode, "shadow, live or offline"),
    "threshold": (Probability, "a number from 0 to 1"),
    "auto_applied": (bool, "true or false"),
    "cost_usd": (Measure, "a number of dollars"),
}


class SpanReader:
    def __init__(self, mapping: Mapping) -> None:
        self._mapping = mapping
        # Every step of a chain has the conventions' own, so they can't mark a trial.
        self._outputs = [name for name in mapping.output if name not in (_MESSAGES, _OUTPUT)]
        self.wanted = mapping.attributes().union(
            (_OPERATION, _OPENINFERENCE_KIND, _MESSAGES, _OUTPUT),
            *(_TOOL_NAMES, _ARGUMENTS, _MODEL_TEXTS),
        )
        # Not strict, since OTEL_RESOURCE_ATTRIBUTES can only give text.
        lenient = ConfigDict(coerce_numbers_to_str=True)
        self._labels = [
            (label, name, TypeAdapter(shape, config=lenient).validator.validate_python, wanted)
            for label, (shape, wanted) in _LABELS.items()
            for name in getattr(mapping, label)
        ]
        self._label_names = {name for _, name, _, _ in self._labels}

    def read(self, spans: Iterable[WireSpan], now: int) -> tuple[dict[str, list[Span]], Unmapped]:
        """Return the spans by trace, and for each problem how often it was met."""
        traces: dict[str, list[Span]] = {}
        problems = Unmapped()
        shared: dict[str, Any] = {}
        resource, shared_case = None, ""
        for wire in spans:
            if not (wire.trace_id and wire.id):
                problems[BAD_ID] += 1
                continue
            span = self._span(wire, now, problems)
            traces.setdefault(wire.trace_id, []).append(span)
            if span.kind is not Kind.PLAIN:
                if wire.resource is not resource:
                    resource, shared = wire.resource, self._read_labels(wire.resource, problems)
                    shared_case = shared.pop("case_id", "")
                span.resource_labels, span.case_id = shared, span.case_id or shared_case
        return traces, problems

    def _span(self, wire: WireSpan, now: int, problems: Unmapped) -> Span:
        own = wire.attributes
        kind, output = _kind(own), _first(own, self._outputs)
        if output is not None and kind in (Kind.PLAIN, Kind.AGENT):
            kind = Kind.ANSWER
        labels = {} if self._label_names.isdisjoint(own) else self._read_labels(own, problems)
        if kind is Kind.PLAIN and "case_id" in labels and (_OUTPUT in own or _MESSAGES in own):
            kind = Kind.AGENT
        start, end = wire.start_nanos // 1000, wire.end_nanos // 1000
        if not _EARLIEST_TIME <= start <= now + DAY:
            start, end = now, 0
            problems[_BAD_TIME] += 1
        span = Span(
            id=wire.id,
            parent=wire.parent,
            is_entry=wire.has_remote_parent or not wire.parent,
            kind=kind,
            start=start,
            end=end if start <= end <= now + 2 * DAY else 0,
            arrived=now,
            case_id=labels.pop("case_id", ""),
            labels=labels,
        )
        if kind is Kind.TOOL:
            name = _first(own, _TOOL_NAMES) or wire.name.removeprefix("execute_tool ")
            span.tool = _text(name)
            span.content = jsontext.dump(_parsed(_first(own, _ARGUMENTS)))
            reason = _first(own, self._mapping.rejected_by_policy)
            span.rejected_by_policy = _text(reason) if reason and reason != "false" else ""
        elif kind is not Kind.PLAIN:
            output = _conventional_output(own, kind) if output is None else output
            span.content = "" if output is None else jsontext.dump(_parsed(output))
            span.error = None if wire.error is None else _text(wire.error)
        return span

    def _read_labels(self, attributes: dict[str, Any], problems: Unmapped) -> dict[str, Any]:
        """A bad value is left out, since refusing the span could lose a forbidden call."""
        labels: dict[str, Any] = {}
        for label, name, validate, wanted in self._labels:
            if name in attributes and label not in labels and attributes[name] not in (None, ""):
                try:
                    labels[label] = validate(attributes[name])
                except ValidationError:
                    problems[f"a span's {name} was left out, as it is not {wanted}"] += 1
        return labels


def _kind(attributes: dict[str, Any]) -> Kind:
    if not attributes or (tool := _first(attributes, _TOOL_NAMES)) == _NO_TOOL:
        return Kind.PLAIN
    kind = None
    for name in (_OPERATION, _OPENINFERENCE_KIND):
        if name in attributes:
            stated = _KINDS.get(str(attributes[name]).lower(), Kind.PLAIN)
            # Where the conventions disagree, a tool call must not be the one to go.
            kind = stated if kind is None else max(kind, stated)
    return (Kind.TOOL if tool else Kind.PLAIN) if kind is None else kind


def _first(attributes: dict[str, Any], names: Iterable[str]) -> Any:
    for name in names:
        if (value := attributes.get(name)) is not None:
            return value
    return None


def _text(value: Any) -> str:
    return (value if type(value) is str else jsontext.dump(value))[:_MAX_NOTE_CHARS]


def _parsed(value: Any) -> Any:
    """Most SDKs can only send an object as JSON text."""
    if type(value) is str and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            # Deep values that a quick parse takes may be too deep to write again.
            is_deep = value.count("{") + value.count("[") > MAX_JSON_DEPTH
            return (jsontext.parse_awkward if is_deep else jsontext.parse)(value, allow_nan=False)
    return value


def _conventional_output(attributes: dict[str, Any], kind: Kind) -> Any:
    if _MESSAGES in attributes:
        return _last_text(_parsed(attributes[_MESSAGES]))
    if kind is Kind.MODEL:
        return _first(attributes, _MODEL_TEXTS)
    match _parsed(attributes.get(_OUTPUT)):
        # LangChain wraps the answer, and LangGraph gives its state in place of one.
        case {"output": answer, **rest} if rest.keys() <= {
            "input",
            "intermediate_steps",
            "messages",
        }:
            return answer
        case {"messages": [*_], **rest}:
            return rest.get("structured_response")
        case output:
            return output


def _last_text(messages: Any) -> str | None:
    match messages:
        case [*_, {"parts": [*parts]}]:
            texts = [p.get("content") for p in parts if type(p) is dict and p.get("type") == "text"]
            return "".join(text for text in texts if type(text) is str) or None
        case str():
            return messages
    return None
