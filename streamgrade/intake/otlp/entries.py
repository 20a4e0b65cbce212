"""Spans as events that fit the size limit. No call is ever left out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from streamgrade.events import jsontext
from streamgrade.events.codec import Entry, encode
from streamgrade.events.digests import short_digest
from streamgrade.events.models import (
    CallsAdded,
    Event,
    ToolCall,
    TrialRecorded,
    TrialSuperseded,
    validator_of,
)
from streamgrade.events.problems import BadEventError
from streamgrade.intake.otlp.spans import Span, TrialKey
from streamgrade.intake.recorder.serialising import tamed, to_json
from streamgrade.intake.records import Defaults

_SHORTENED_CHARS = 4096
_NOTHING = '"(shortened to nothing)"'


class Draft(NamedTuple):
    key: TrialKey
    span: Span
    labels: dict[str, Any]
    output: str
    calls: Sequence[Span]


def trial_entries(draft: Draft, defaults: Defaults) -> list[Entry]:
    key, span, labels, output, calls = draft
    extra: dict[str, Any] = {} if span.error is None else {"error": span.error}
    fields = {
        "mode": defaults.mode,
        "set_version": defaults.set_version or defaults.inferred_set_version,
        **labels,
        **key._asdict(),
        "at": span.start,
        "latency_ms": (span.end - span.start) / 1000 if span.end else None,
    }

    def entry(calls: Sequence[Span], final: str, extra: dict[str, Any]) -> Entry | None:
        stated = {
            "calls": _calls(calls),
            "final": final,
            "extra": jsontext.dump(extra) if extra else "",
        }
        return _fitted(validator_of(TrialRecorded)(fields | stated, by_alias=False), defaults)

    if whole := entry(calls, output or "null", extra):
        return [whole]
    bare = (
        entry((), output or "null", extra)
        or entry((), _shortened(output), extra | {"shortened": True})
        or entry((), _NOTHING, {"shortened": True})
    )
    # The calls go first, so that the trial is never graded without them.
    return [*late_entries(key, calls, defaults), *filter(None, [bare])]


def late_entries(key: TrialKey, spans: Sequence[Span], defaults: Defaults) -> list[Entry]:
    spans = _in_order(spans)

    def entry(calls: list[ToolCall]) -> Entry | None:
        event = CallsAdded(
            id=short_digest([span.id for span in spans]),
            case_id=key.case_id,
            at=spans[0].start,
            run=key.run,
            trial_id=key.id,
            calls=calls,
        )
        return _fitted(event, defaults)

    if not spans:
        return []
    if whole := entry(calls := _calls(spans)):
        return [whole]
    if half := len(spans) // 2:
        return late_entries(key, spans[:half], defaults) + late_entries(key, spans[half:], defaults)
    (call,) = calls
    short = entry([call | {"args": _shortened(call["args"])}]) or entry([call | {"args": _NOTHING}])
    return [*filter(None, [short])]


def superseding_entry(key: TrialKey, now: int) -> Entry:
    return encode(
        TrialSuperseded(id=key.id, case_id=key.case_id, at=now, run=key.run, trial_id=key.id)
    )


def _in_order(spans: Sequence[Span]) -> list[Span]:
    return sorted(spans, key=lambda span: (span.start, span.id))


def _calls(spans: Sequence[Span]) -> list[ToolCall]:
    return [
        {
            "name": span.tool,
            "args": span.content or "null",
            "rejected_by_policy": span.rejected_by_policy,
            "extra": f'{{"spanId":"{span.id}"}}',
        }
        for span in _in_order(spans)
    ]


def _fitted(event: Event, defaults: Defaults) -> Entry | None:
    try:
        entry = encode(event)
    except BadEventError:
        return None
    return entry if len(entry.message) <= defaults.max_event_bytes else None


def _shortened(text: str) -> str:
    return to_json(tamed(jsontext.parse(text or "null"), _SHORTENED_CHARS)).decode()
