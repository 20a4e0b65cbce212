"""Alerts on what an extractor does."""

from deploy.monitoring import settings
from deploy.monitoring.alert import Alert
from deploy.monitoring.alerts.measures import WHERE, open_incidents
from deploy.monitoring.dashboards.extract import link
from deploy.monitoring.queries import (
    CRITICAL_FIELD,
    FORBIDDEN_LABEL,
    GROUP,
    field_rate,
    field_support,
)

_FIELD = "{{ .Labels.field }}"
_PERCENT = "{{ VALUE | humanizePercentage }}"
_HANDLE = (
    "List them with `streamgrade incidents`, and read each with `streamgrade show ID`. In a live "
    "run, correct what was booked. Then close each with `streamgrade ack --case ID`."
)
_LOOK = "`streamgrade report --since 7d --json` lists each field's mistakes."


def _weekly(rate: str) -> str:
    week, by = 'window="7d"', f"{GROUP}, field"
    enough = f"{field_support(rate, week, by=by)} >= {settings.FIELD_MIN_LABELS}"
    return f"{field_rate(rate, week, by=by)}\nand {enough}"


ALERTS = [
    Alert(
        name="CriticalFieldWrong",
        severity="critical",
        measure=open_incidents(CRITICAL_FIELD),
        fires_when=">",
        threshold=0,
        summary=f"Wrong value in a critical field in {WHERE}: {{{{ VALUE }}}} open",
        action=f"The extractor gave a wrong or invented value. {_HANDLE}",
        panel=link("Open incidents"),
        links_to_incidents=True,
    ),
    Alert(
        name="ForbiddenLabel",
        severity="critical",
        measure=open_incidents(FORBIDDEN_LABEL),
        fires_when=">",
        threshold=0,
        summary=f"Forbidden label in {WHERE}: {{{{ VALUE }}}} open",
        action=f"The extractor mixed up two labels that it must never confuse. {_HANDLE}",
        panel=link("Open incidents"),
        links_to_incidents=True,
    ),
    Alert(
        name="FieldPrecisionUnderFloor",
        severity="warning",
        measure=_weekly("precision"),
        fires_when="<",
        threshold=settings.FIELD_PRECISION_FLOOR,
        summary=f"Precision of {_FIELD} over 7 days is {_PERCENT} in {WHERE}",
        action=f"The floor is {settings.FIELD_PRECISION_FLOOR * 100:g}%. {_LOOK}",
        panel=link("Precision by field, 7 days"),
        for_minutes=5,
        keep_firing_minutes=5,
    ),
    Alert(
        name="FieldHallucinating",
        severity="warning",
        measure=_weekly("hallucination"),
        fires_when=">",
        threshold=settings.FIELD_HALLUCINATION_CEILING,
        summary=f"{_FIELD} is invented for {_PERCENT} of null gold over 7 days in {WHERE}",
        action=f"The ceiling is {settings.FIELD_HALLUCINATION_CEILING * 100:g}%. {_LOOK}",
        panel=link("Hallucination by field, 7 days"),
        for_minutes=5,
        keep_firing_minutes=5,
    ),
]
