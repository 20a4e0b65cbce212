"""Incidents, dead letters and one case's story, for a terminal."""

from collections.abc import Iterator, Sequence
from typing import Any

from streamgrade.events.problems import quote
from streamgrade.present.judged import score_line
from streamgrade.present.output import DANGER, HEADING, Screen
from streamgrade.present.text import counted, minute

_VALUE_CHARS = 400
_SHOWN_ELSEWHERE = {"kind", "at", "id", "outcome", "reason", "calls", "incidents", "judge"}


def show_incidents(
    screen: Screen, incidents: Sequence[dict[str, Any]], total: int, state: str
) -> None:
    title = counted(total, f"{state} incident")
    if len(incidents) < total:
        title += f"; the newest {len(incidents):,}"
    screen.line(title, DANGER if total and state == "open" else HEADING)
    if incidents:
        screen.table(
            ("case", "outcome", "category", "run", "happened (UTC)", "known since"),
            (
                (
                    *(incident[key] for key in ("case", "outcome", "category", "run")),
                    *(minute(incident[key]) for key in ("at", "known_at")),
                )
                for incident in incidents
            ),
            "<<<<<<",
        )


def show_dead_letters(screen: Screen, letters: Sequence[dict[str, Any]], total: int) -> None:
    shown = f"; the first {len(letters):,}" if len(letters) < total else ""
    screen.line(counted(total, "dead letter") + shown, HEADING)
    if letters:
        screen.table(
            ("received (UTC)", "case", "bytes", "reason"),
            (
                (minute(x["received_at"]), x["case"] or "unknown", f"{x['bytes']:,}", x["reason"])
                for x in letters
            ),
            "<<><",
        )


def show_story(screen: Screen, story: dict[str, Any]) -> None:
    screen.line(f"Case {story['case']}", HEADING)
    for event in story["events"]:
        title = f"{minute(event['at'])} UTC  {event['kind']}"
        is_open = False
        if event["kind"] == "trial":
            states = event["incidents"].values()
            title += f" {event['id']}: {event['outcome']}"
            title += "".join(f", {state} incident" for state in states)
            is_open = "open" in states
        elif event["kind"] == "label" and event["expected"] is None:
            title += ", withdrawing the earlier ones"
        screen.line()
        screen.line(title, DANGER if is_open else HEADING)
        screen.table(("", ""), _details(event), "<<")


def _details(event: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if "reason" in event:
        yield "why", event["reason"]
    for score in event.get("judge", ()):
        yield "judge", score_line(score)
    for call in event.get("calls", ()):
        refusal = f" (refused: {call['rejectedByPolicy']})" if "rejectedByPolicy" in call else ""
        yield "call", f"{call['name']} {quote(call.get('args'), _VALUE_CHARS)}{refusal}"
    if event["kind"] == "acknowledgement":
        for named in event["incidents"]:
            yield "trial", f"{named['trialId']} of run {named['run']}: {named['outcome']}"
    plain = {}
    for key, value in event.items():
        if key in _SHOWN_ELSEWHERE:
            continue
        if key in ("expected", "final") or isinstance(value, dict | list):
            yield key, quote(value, _VALUE_CHARS)
        else:
            plain[key] = value
    if plain:
        yield "", ", ".join(f"{key} {value}" for key, value in plain.items())
