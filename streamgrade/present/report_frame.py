"""The parts of a terminal report that every task has."""

from typing import Any

from streamgrade.present.output import CAUTION, HEADING, Screen
from streamgrade.present.text import counted, minute, number
from streamgrade.replay.report import Report

_SHOWN_VALUES = 4


def show_title(screen: Screen, report: Report) -> None:
    title = f"{counted(report['trials'], 'trial')} of {counted(report['cases'], 'case')}"
    if report["trials"]:
        title += f", {minute(report['first_trial_at'])} to {minute(report['last_trial_at'])} UTC"
    screen.line(title, HEADING)
    for warning in report["warnings"]:
        screen.line(f"Warning: {warning}", CAUTION)


def show_versions(screen: Screen, report: Report) -> None:
    labels = {
        "run": report["runs"],
        "mode": report["modes"],
        **report["versions"],
        "grader_version": [report["grader_version"]],
    }
    screen.heading("Graded under")
    rows = [(key.replace("_", " "), listed(values)) for key, values in labels.items()]
    screen.table(("", ""), rows, "<<")


def changed(name: str, before: float | None, after: float | None) -> tuple[str, ...]:
    """Return a row that compares a live figure with its replay."""
    change = 0 if before is None or after is None else round(after - before, 9)
    sign = "+" if change > 0 else ""
    return name, number(before), number(after), sign + number(change) if change else ""


def listed(values: list[Any]) -> str:
    shown = ["not recorded" if value is None else str(value) for value in values[:_SHOWN_VALUES]]
    more = len(values) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more else "")
