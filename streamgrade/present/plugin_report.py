"""The report of a plug-in task. A failing grader comes first, since it hides the rest."""

from itertools import cycle

from streamgrade.present.charts import Bars
from streamgrade.present.output import CAUTION, DANGER, FINE, Screen
from streamgrade.present.report_frame import (
    changed,
    pass_rates,
    show_cases,
    show_flips,
    show_opening,
    show_versions,
    worst_first,
)
from streamgrade.present.text import counted, number, share
from streamgrade.replay.report import Report

_ALARMING = ("worst", "breach", "s4", "bad")
_CALM = ("good", "fair", "s2", "cheap", "s3", "broken", "s6", "s7")


def _tones(outcomes: list[str], *reports: Report) -> dict[str, str]:
    """Keep the reds for what pages, and put that first."""
    alarming = ["wrong-match-auto", "forbidden", "grader-error"]
    alarming[:0] = (name for report in reports for name in report.get("incident_outcomes", ()))
    bad = [name for name in dict.fromkeys(alarming) if name in outcomes]
    rest = [name for name in outcomes if name not in (*bad, "pending")]
    tones = dict([*zip(bad, cycle(_ALARMING)), *zip(rest, cycle(_CALM))])
    return tones | {"pending": "unknown"}


def _show_verdict(screen: Screen, report: Report) -> None:
    if errors := report["outcomes"].get("grader-error"):
        advice = "`streamgrade show CASE` gives the error."
        screen.line(f"The plug-in failed on {counted(errors, 'trial')}. {advice}", DANGER)
    for outcome in report.get("incident_outcomes", ()):
        if trials := report["outcomes"][outcome]:
            screen.line(f"{counted(trials, 'trial')} with the outcome {outcome}.", DANGER)
    if "graded_trials" in report:
        passed, graded = report["passed_trials"], report["graded_trials"]
        style = CAUTION if not graded else FINE if passed == graded else ""
        screen.line(f"Passed: {share(passed, graded)} of the graded trials.", style)


def show_report(screen: Screen, report: Report) -> None:
    if not show_opening(screen, report):
        return
    _show_verdict(screen, report)
    rows = [
        (name.replace("_", " "), number(report[name])) for name in ("cost_per_case", "total_cost")
    ]
    rows += [(f"pass^{k}", rate) for k, rate in pass_rates(report)]
    screen.line()
    screen.table(("", ""), rows, "<<")
    scopes = worst_first(
        report, lambda figures: figures["passed_trials"] - figures["graded_trials"]
    )
    outcomes = list(report["outcomes"])
    tones = _tones(outcomes, report)
    screen.plot(Bars("Outcomes", [(name, f["outcomes"]) for name, f in scopes], tones))
    screen.heading("Outcomes")
    screen.table(
        ("category", *outcomes, "cost\nper case"),
        (
            (name, *(f"{n:,}" for n in f["outcomes"].values()), number(f["cost_per_case"]))
            for name, f in scopes
        ),
        "<" + ">" * (len(outcomes) + 1),
    )
    show_cases(screen, report)
    show_versions(screen, report)


def show_comparison(screen: Screen, new: Report) -> None:
    """Either side may be of a built-in task, so this reads only what every report has."""
    old = new["live"]
    if not show_opening(screen, new):
        return
    flipped = sum(flip["trials"] for flip in new["flips"])
    screen.line(f"Trials that change their outcome: {share(flipped, new['trials'])}.")
    _show_verdict(screen, new)
    sides = [("live", old["outcomes"]), ("replay", new["outcomes"])]
    outcomes = [
        name for name in old["outcomes"] | new["outcomes"] if any(o.get(name) for _, o in sides)
    ]
    screen.plot(Bars("Outcomes", sides, _tones(outcomes, old, new)))
    rows = [
        changed("cost per case", old["cost_per_case"], new["cost_per_case"]),
        *(changed(name, old["outcomes"].get(name), new["outcomes"].get(name)) for name in outcomes),
        ("grader version", old["grader_version"], new["grader_version"], ""),
    ]
    screen.line()
    screen.table(("", "live", "replay", "change"), rows, "<>>>")
    show_flips(screen, new)
    show_versions(screen, new)
