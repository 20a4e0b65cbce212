"""A trial together with the calls that were reported apart from it."""

from collections.abc import Iterable

from streamgrade.events.models import CallsAdded, ToolCall, TrialRecorded, unchecked


def with_late_calls(trial: TrialRecorded, additions: Iterable[CallsAdded]) -> TrialRecorded:
    """Return the trial as it is graded. The order in which the additions came changes nothing."""
    calls = list(trial.calls)
    # `extra` holds a call's own id, so only there does an equal call mean the same call.
    known = {_content(call) for call in calls if call["extra"]}
    for addition in sorted(additions, key=lambda event: (event.at, event.id)):
        for call in addition.calls:
            if _content(call) not in known:
                calls.append(call)
            if call["extra"]:
                known.add(_content(call))
    return unchecked(TrialRecorded, vars(trial) | {"calls": calls})


def _content(call: ToolCall) -> tuple[str, ...]:
    return call["name"], call["args"], call["rejected_by_policy"], call["extra"]
