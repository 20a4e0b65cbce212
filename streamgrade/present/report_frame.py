"""The parts of a terminal report that every task has."""

from collections.abc import Callable
from typing import Any

from streamgrade.present.judged import show_judges
from streamgrade.present.output import HEADING, Screen
from streamgrade.present.text import counted, listed, minute, number, percent
from streamgrade.replay.flips import field_flips_in
from streamgrade.replay.report import Report

_SHOWN_K = 5
_SHOWN_CATEGORIES = 50


def show_opening(screen: Screen, report: Report) -> bool:
    """Show the title and the warnings. Return whether there are trials to go on with."""
    title = f"{counted(report['trials'], 'trial')} of {counted(report['cases'], 'case')}"
    if report["trials"]:
        title += f", {minute(report['first_trial_at'])} to {minute(report['last_trial_at'])} UTC"
    if as_of := report["selection"]["as_of"]:
        title += f", with the labels of {minute(as_of)}"
    if len(report["categories"]) > _SHOWN_CATEGORIES:
        title += f"; tables show {_SHOWN_CATEGORIES} of {len(report['categories']):,} categories"
    screen.line(title, HEADING)
    screen.warn(report["warnings"])
    if report["trials"]:
        screen.line()
    return bool(report["trials"])


def show_versions(screen: Screen, report: Report) -> None:
    """End a report with who graded it: the judges, if any, and the versions."""
    show_judges(screen, report.get("judges", ()))
    labels = {
        "run": report["runs"],
        "mode": report["modes"],
        **report["versions"],
        "grader_version": [report["grader_version"]],
    }
    screen.heading("Graded under")
    rows = [(key.replace("_", " "), listed(values)) for key, values in labels.items()]
    screen.table(("", ""), rows, "<<")


def worst_first(report: Report, rank: Callable[[Report], Any]) -> list[tuple[str, Report]]:
    """Return as many categories as a reader can take in, the lowest rank first."""
    return sorted(report["categories"].items(), key=lambda item: rank(item[1]))[:_SHOWN_CATEGORIES]


def show_cases(screen: Screen, report: Report) -> None:
    rows = [
        (
            case["case"],
            ", ".join(f"{n}/{case['trials']} {name}" for name, n in case["outcomes"].items()),
        )
        for case in report["case_patterns"]
    ]
    if rows:
        screen.heading(f"Cases, the most dangerous first ({len(rows):,} of {report['cases']:,})")
        screen.table(("", ""), rows, "<<")


def show_flips(screen: Screen, new: Report) -> None:
    screen.heading("Flips" if new["flips"] else "No trial changes its outcome.")
    scopes = worst_first(new, lambda figures: -sum(flip["trials"] for flip in figures["flips"]))
    rows = [
        (name, flip["from"], flip["to"], f"{flip['trials']:,}")
        for name, figures in ([("(all)", new), *scopes] if len(scopes) > 1 else scopes)
        for flip in figures["flips"]
    ]
    if rows:
        screen.table(("category", "from", "to", "trials"), rows, "<<<>")
    show_flipped_trials(screen, new)


def show_flipped_trials(screen: Screen, new: Report) -> None:
    if trials := new["flipped_trials"]:
        screen.heading(f"{counted(len(trials), 'flipped trial')}; --flips FILE has them all")
        rows = ((t["case"], _flip_of(t), t["to_reason"]) for t in trials)
        screen.table(("case", "flip", "why"), rows, "<<<")


def _flip_of(trial: Report) -> str:
    if trial["from"] == trial["to"]:
        return listed(field_flips_in(trial))
    return f"{trial['from']} -> {trial['to']}"


def changed(name: str, before: float | None, after: float | None) -> tuple[str, ...]:
    """Return a row that compares a live figure with its replay."""
    change = 0 if before is None or after is None else round(after - before, 9)
    sign = "+" if change > 0 else ""
    return name, number(before), number(after), sign + number(change) if change else ""


def pass_rates(figures: Report) -> list[tuple[str, str]]:
    """Return the first few k, each with its pass^k."""
    return [
        (k, f"{percent(rate)} ({counted(figures['pass_hat_k_cases'][k], 'case')})")
        for k, rate in list(figures["pass_hat_k"].items())[:_SHOWN_K]
    ]
