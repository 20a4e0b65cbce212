"""Audits and what they show, for a terminal or a page."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from streamgrade.present.output import CAUTION, Screen
from streamgrade.present.text import UNDEFINED, counted, minute, percent
from streamgrade.replay.report import Report

if TYPE_CHECKING:
    from streamgrade.replay.audited.recorded import Recorded
    from streamgrade.review.audit.blind import Blind


def describe_audit(audit: "Recorded", sample: Sequence["Blind"]) -> Report:
    return audit.described() | {
        "payments": sum(stratum["payments"] for stratum in audit.opened.strata),
        "unlabelled": sum(not blind.is_labelled for blind in sample),
        "strata": audit.opened.strata,
    }


def show_audits(screen: Screen, audits: Sequence[Report]) -> None:
    if not audits:
        screen.line("There is no audit yet. Draw one with `streamgrade audit --size 300`.")
        return
    screen.table(
        ("audit", "drawn (UTC)", "run", "trials from", "to", "payments", "drawn", "need a label"),
        (
            (
                *(audit["id"], minute(audit["at"]), audit["run"] or "(all)"),
                *(minute(audit[key]) for key in ("since", "until")),
                *(f"{audit[key]:,}" for key in ("payments", "drawn", "unlabelled")),
            )
            for audit in audits
        ),
        "<<<<<>>>",
    )


def audited_cell(figures: Report, key: str) -> str:
    audited = figures.get("audited")
    return percent(audited[key]) if audited else UNDEFINED


def show_audited(screen: Screen, report: Report) -> None:
    """Say what the precision rests on."""
    if not (audited := report["audited"]):
        if report["auto_applied"]["pending"]:
            show_unaudited(screen, report)
        return
    covered, beyond = audited["covered_payments"], audited["payments"] - audited["covered_payments"]
    if audited["precision"] is None:
        screen.line("The audit has no labelled auto-applied payment here yet.", CAUTION)
    else:
        screen.line(
            f"Audited precision: {percent(audited['precision'])}, and at least "
            f"{percent(audited['lower_bound'])} with 95% confidence. That is of "
            f"{counted(covered, 'auto-applied payment')}; it weighs the "
            f"{audited['drawn']:,} that were drawn ({audited['wrong']:,} wrong) by their chances."
        )
    show_unlabelled_draws(screen, audited)
    if beyond:
        screen.line(
            f"It says nothing of {counted(beyond, 'more auto-applied payment')} that no audit "
            "could have drawn.",
            CAUTION,
        )
    if erased := sum(audit["erased"] for audit in report["audits"]):
        screen.line(f"It leaves out {counted(erased, 'drawn payment')}, since erased.")


def show_unaudited(screen: Screen, report: Report) -> None:
    if report["modes"] != ["offline"]:
        screen.line(
            "Precision rests on whichever trials got labels. For a random sample, see "
            "`streamgrade audit`."
        )


def show_unlabelled_draws(screen: Screen, audited: Report) -> None:
    if unlabelled := audited["unlabelled"]:
        screen.line(
            f"The bound counts {counted(unlabelled, 'drawn payment')} without a label as wrong. "
            "See `streamgrade audit`.",
            CAUTION,
        )
