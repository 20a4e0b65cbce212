"""Alerts on what the matching agent does."""

from deploy.monitoring import settings
from deploy.monitoring.alert import Alert
from deploy.monitoring.alerts.measures import WHERE, jump, open_incidents
from deploy.monitoring.dashboards.match import link
from deploy.monitoring.queries import auto_applied_labelled, precision

_WEEK = 'window="7d"'
_PERCENT = "{{ VALUE | humanizePercentage }}"
_LOOK = "List them with `streamgrade incidents`, and read each with `streamgrade show ID`."
_CLOSE = "Then close each with `streamgrade ack --case ID`."

ALERTS = [
    Alert(
        name="WrongMatchAuto",
        severity="critical",
        measure=open_incidents("wrong-match-auto"),
        fires_when=">",
        threshold=0,
        summary=f"Confident wrong match in {WHERE}: {{{{ VALUE }}}} open",
        action="The agent matched a payment wrongly, with enough confidence to skip review. "
        f"{_LOOK} In a live run, reverse the allocation in the ledger. {_CLOSE}",
        panel=link("Open incidents"),
        links_to_incidents=True,
    ),
    Alert(
        name="PolicyViolation",
        severity="critical",
        measure=open_incidents("forbidden"),
        fires_when=">",
        threshold=0,
        summary=f"Policy violation in {WHERE}: {{{{ VALUE }}}} open",
        action=f"The agent tried something that it may not do. {_LOOK} "
        f"Check whether the call took effect, and undo it. {_CLOSE}",
        panel=link("Open incidents"),
        links_to_incidents=True,
    ),
    Alert(
        name="PrecisionUnderFloor",
        severity="warning",
        measure=f"{precision(_WEEK)}\n"
        f"and {auto_applied_labelled(_WEEK)} >= {settings.PRECISION_MIN_LABELS}",
        fires_when="<",
        threshold=settings.PRECISION_FLOOR,
        summary=f"Auto-applied precision over 7 days is {_PERCENT} in {WHERE}",
        action=f"The floor is {settings.PRECISION_FLOOR * 100:g}%. Try a higher threshold with "
        "`streamgrade replay --since 7d --threshold X`, or send this category to review.",
        panel=link("Auto-applied precision by category, 7 days"),
        for_minutes=5,
        keep_firing_minutes=5,
    ),
    Alert(
        name="InvalidOutputJump",
        severity="warning",
        measure=jump("window_trials", 'outcome="invalid-output"', usual_is_zero=True),
        fires_when=">",
        threshold=settings.INVALID_OUTPUT_JUMP,
        summary=f"Invalid output is up by {_PERCENT} of trials in {WHERE}",
        action="Look for a change of prompt, model or tool schema in "
        "`streamgrade report --since 1h`, and roll it back.",
        panel=link("Invalid output, share of the last hour"),
        for_minutes=5,
        keep_firing_minutes=5,
    ),
    Alert(
        name="AbstentionJump",
        severity="warning",
        measure=jump("escalated_trials"),
        fires_when=">",
        threshold=settings.ABSTENTION_JUMP,
        summary=f"Abstention is up by {_PERCENT} of trials in {WHERE}",
        action="More payments than usual go to people. Check that the agent's tools answer, and "
        "look for a change of prompt or model in `streamgrade report --since 1h`.",
        panel=link("Abstention, share of the last hour"),
        for_minutes=5,
        keep_firing_minutes=5,
    ),
]
