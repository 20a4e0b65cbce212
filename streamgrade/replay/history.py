"""What a store holds on single trials: incidents, dead letters and one case's story."""

import base64
from collections.abc import Iterator, Sequence
from typing import Any

from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.events.late_calls import with_late_calls
from streamgrade.events.models import (
    AboutText,
    AuditOpened,
    CallsAdded,
    CaseDrawn,
    CaseLabelled,
    CaseOpened,
    Event,
    IncidentAcknowledged,
    TrialRecorded,
    TrialSuperseded,
)
from streamgrade.events.problems import BadEventError, quote
from streamgrade.events.times import format_time
from streamgrade.events.unpacking import unpack
from streamgrade.grading.casefile import CaseFile
from streamgrade.grading.task import file_event
from streamgrade.store.incidents import Incident, State
from streamgrade.store.view import View

SUPERSEDED = (
    "superseded",
    "It was part of a run that is now recorded whole, so it is not counted.",
)
_KINDS = {
    CaseOpened: "case",
    TrialRecorded: "trial",
    CallsAdded: "late calls",
    TrialSuperseded: "supersession",
    CaseLabelled: "label",
    IncidentAcknowledged: "acknowledgement",
    AuditOpened: "audit",
    CaseDrawn: "audit draw",
}


def incidents_in(views: Sequence[View], state: State) -> list[tuple[Incident, View]]:
    """Return the incidents, the newest first."""
    found = [(incident, view) for view in views for incident in view.incidents.in_state(state)]
    return sorted(found, key=lambda pair: (pair[0].known_at, pair[0].position), reverse=True)


def trial_of(incident: Incident, view: View) -> TrialRecorded:
    return view.log.load(incident.position, TrialRecorded)


def describe_incident(incident: Incident, view: View) -> dict[str, Any]:
    trial = trial_of(incident, view)
    return {
        "case": incident.case_id,
        "trial": trial.id,
        "outcome": incident.outcome,
        "run": incident.run,
        "mode": incident.mode,
        "category": incident.category,
        "at": format_time(trial.at),
        "known_at": format_time(incident.known_at),
    }


def dead_letters_in(views: Sequence[View], with_messages: bool) -> Iterator[dict[str, Any]]:
    for view in views:
        for letters in ((letter for _, letter in view.log.dead_letters()), view.ungraded()):
            for letter in letters:
                described = {
                    "received_at": format_time(letter.received_at),
                    "case": letter.case_id,
                    "reason": letter.reason,
                    "bytes": len(letter.message),
                }
                if with_messages:
                    described["message_base64"] = base64.b64encode(letter.message).decode()
                yield described


def case_story(views: Sequence[View], case_id: str) -> dict[str, Any]:
    """Return a case's events in the log's order, each trial with its outcome and the reason.

    The trials are graded here, from the log, so the story is current even if the view is not.
    """
    for view in views:
        if history := view.log.history(case_id):
            break
    else:
        raise StreamgradeError(
            f"There is no case {quote(case_id)}. `streamgrade incidents` and `report` name cases."
        )
    case = CaseFile()
    events: list[dict[str, Any]] = []
    trials = []
    is_judged = False
    late_calls: dict[int, list[CallsAdded]] = {}
    superseded = set()
    for stored in history:
        try:
            event = view.log.decode(stored)
            if isinstance(event, CaseOpened | CaseLabelled):
                file_event(case, event, stored.position, view.grader)
        except BadEventError as error:
            at = format_time(stored.received_at)
            events.append({"kind": "dead letter", "at": at, "reason": str(error)})
            continue
        if isinstance(event, AboutText):
            is_judged = True
            continue
        events.append(_as_record(event))
        if isinstance(event, TrialRecorded):
            trials.append((stored.position, event, events[-1]))
        elif isinstance(event, CallsAdded):
            late_calls.setdefault(event.trial_identity(), []).append(event)
        elif isinstance(event, TrialSuperseded):
            superseded.add(event.trial_identity())
    for position, recorded, record in trials:
        trial = with_late_calls(recorded, late_calls.get(recorded.identity(), ()))
        facts = case.facts_for(trial.set_version)
        record["outcome"], record["reason"] = view.grader.explain(trial, facts)
        if recorded.identity() in superseded:
            record["outcome"], record["reason"] = SUPERSEDED
        record["category"] = facts.category
        record["incidents"] = view.incidents.states_of(position)
    if is_judged:
        from streamgrade.replay.judged.scores import scores_by_trial

        scores = scores_by_trial([each.log for each in views], view.log, history)
        for position, _, record in trials:
            record["judge"] = scores.get(position, [])
    return {"case": case_id, "events": events}


def _as_record(event: Event) -> dict[str, Any]:
    record = {"kind": _KINDS[type(event)], **unpack(event, _strict_json)}
    del record["caseId"]
    return record


def _strict_json(text: str) -> Any:
    """What strict JSON can't hold, such as NaN, is shown as its text."""
    try:
        return jsontext.parse_awkward(text, allow_nan=False)
    except ValueError:
        return text
