"""The extraction report. The field that costs most comes first."""

import sys
from collections.abc import Iterator

from streamgrade.events.problems import quote
from streamgrade.present.charts import Bars
from streamgrade.present.output import CAUTION, DANGER, FINE, Screen
from streamgrade.present.report_frame import (
    changed,
    show_flipped_trials,
    show_opening,
    show_versions,
    worst_first,
)
from streamgrade.present.text import UNDEFINED, counted, number, percent, share, shortened
from streamgrade.replay.report import Report

_MISTAKES = ("wrong", "hallucinated", "missing")
# So that the table fits a terminal.
_NARROW = {
    "hallucinated": "halluci-\nnated",
    "abstain_ok": "abstain_\nok",
    "bad_label": "bad_\nlabel",
}
_TONES = {
    "wrong": "worst",
    "hallucinated": "breach",
    "missing": "cheap",
    "bad_label": "broken",
    "correct": "good",
    "abstain_ok": "fair",
    "pending": "unknown",
}
_VALUE_CHARS = 40
# A wider matrix would not fit a terminal.
_MATRIX_LABELS = 12


def show_report(screen: Screen, report: Report) -> None:
    if not show_opening(screen, report):
        return
    _show_headline(screen, report)
    _show_costliest(screen, report)
    _show_fields(screen, report["fields"])
    for name, field in report["fields"].items():
        if field.get("labels"):
            _show_labels(screen, name, field)
    for key, title in (("forbidden_cells", "Forbidden cells"), ("bad_labels", "Unreadable gold")):
        for name, field in report["fields"].items():
            total = (
                field["forbidden"] if key == "forbidden_cells" else field["outcomes"]["bad_label"]
            )
            _show_documents(screen, f"{title} in {_named(name)}", field[key], total)
    _show_categories(screen, report)
    show_versions(screen, report)


def _named(field: str) -> str:
    """Quoted, a field called total or date can't be read as a word of the sentence."""
    return f'"{field}"'


def _mistakes(field: Report) -> int:
    return sum(field["outcomes"][outcome] for outcome in _MISTAKES)


def _costliest(figures: Report) -> str | None:
    return next((name for name, field in figures["fields"].items() if _mistakes(field)), None)


def _show_headline(screen: Screen, report: Report) -> None:
    fields = report["fields"]
    if report["cost_per_1000"] is None:
        screen.line("No field has a label that can be read, so nothing is graded.", CAUTION)
        return
    cost = f"Cost per 1,000 documents: {number(report['cost_per_1000'])}."
    if name := _costliest(report):
        field = fields[name]
        kinds = ", ".join(f"{field['outcomes'][outcome]:,} {outcome}" for outcome in _MISTAKES)
        screen.line(
            f"{cost} The field {_named(name)} costs most: "
            f"{number(field['cost_per_1000'])} ({kinds}).",
            DANGER,
        )
    else:
        screen.line(f"{cost} No graded value is wrong, hallucinated or missing.", FINE)
    for name, field in fields.items():
        if field["forbidden"]:
            screen.line(f"{_named(name)} has {field['forbidden']:,} in a forbidden cell.", DANGER)
        bad = field["outcomes"]["wrong"] + field["outcomes"]["hallucinated"]
        if field["critical"] and bad:
            screen.line(f"{_named(name)} is critical: {bad:,} wrong or hallucinated.", DANGER)
    if ungraded := [_named(name) for name, field in fields.items() if not field["documents"]]:
        screen.line(f"Not graded, and so not in that cost: {', '.join(ungraded)}.", CAUTION)
    if unreadable := report["unreadable_outputs"]:
        screen.line(f"{counted(unreadable, 'output')} could not be read as an object.", CAUTION)
    screen.line(f"Labelled: {share(report['labelled_trials'], report['trials'])}.")


def _show_costliest(screen: Screen, report: Report) -> None:
    if name := _costliest(report):
        field = report["fields"][name]
        _show_documents(screen, f"Mistakes in {_named(name)}", field["mistakes"], _mistakes(field))


def _show_documents(screen: Screen, title: str, listed: list[Report], total: int) -> None:
    if not listed:
        return
    screen.heading(f"{title} ({len(listed):,} of {total:,})")
    screen.table(
        ("document", "outcome", "gold", "read as", "predicted", "read as"),
        (
            (
                cell["case"],
                cell["outcome"],
                *(
                    text
                    for side in ("gold", "predicted")
                    for text in (quote(cell[side], _VALUE_CHARS), _read_as(cell, side))
                ),
            )
            for cell in listed
        ),
        "<<<<<<",
    )


def _read_as(cell: Report, side: str) -> str:
    return shortened(cell[f"{side}_normalised"] or "no value", 2 * _VALUE_CHARS)


def _with_interval(field: Report, rate: str) -> str:
    if field[rate] is None:
        return UNDEFINED
    low, high = field["intervals"][rate]
    return f"{percent(field[rate])} ({low * 100:.1f}-{high * 100:.1f})"


def _show_fields(screen: Screen, fields: Report) -> None:
    outcomes = list(next(iter(fields.values()))["outcomes"])
    narrow = _NARROW if type(screen) is Screen and sys.stdout.isatty() else {}
    screen.plot(Bars("Outcomes", [(name, f["outcomes"]) for name, f in fields.items()], _TONES))
    _plot_costs(screen, list(fields.items()))
    screen.heading("Outcomes, the costliest field first")
    screen.table(
        (
            "field",
            "cost per\n1,000",
            *(narrow.get(o, o) for o in outcomes),
        ),
        (
            (name, number(f["cost_per_1000"]), *(f"{f['outcomes'][o]:,}" for o in outcomes))
            for name, f in fields.items()
        ),
        "<>" + ">" * len(outcomes),
    )
    screen.heading("Where gold has a value (95% intervals)")
    screen.table(
        ("field", "precision", "recall", "F1", "support"),
        (
            (
                name,
                *(_with_interval(f, rate) for rate in ("precision", "recall", "f1")),
                f"{f['support']:,}",
            )
            for name, f in fields.items()
        ),
        "<>>>>",
    )
    if with_nulls := {name: f for name, f in fields.items() if f["null_support"]}:
        screen.heading("Where gold is null (95% intervals)")
        screen.table(
            ("field", "hallucination", "abstention", "support", "of which\nleft empty"),
            (
                (
                    name,
                    *(_with_interval(f, r) for r in ("hallucination_rate", "abstention_rate")),
                    f"{f['null_support']:,}",
                    f"{f['implicit_nulls']:,}",
                )
                for name, f in with_nulls.items()
            ),
            "<>>>>",
        )
    unparseable = {name: f["unparseable"] for name, f in fields.items() if f["unparseable"]}
    if counts := [f"{count:,} in {_named(name)}" for name, count in unparseable.items()]:
        screen.line()
        screen.line(f"Predictions that can't be parsed: {', '.join(counts)}.", CAUTION)


def _plot_costs(screen: Screen, fields: list[tuple[str, Report]]) -> None:
    rows = [
        (name, {"cost": f["cost_per_1000"]})
        for name, f in fields
        if f.get("cost_per_1000") is not None
    ]
    screen.plot(Bars("Cost per 1,000 documents", rows, {"cost": "bad"}, as_shares=False))


def _show_labels(screen: Screen, name: str, field: Report) -> None:
    labels, matrix = field["confusion"]["labels"], field["confusion"]["matrix"]
    if len(labels) <= _MATRIX_LABELS:
        screen.heading(f"{_named(name)}: gold down, predicted across")
        rows = ((gold, *(f"{n:,}" for n in row)) for gold, row in zip(labels, matrix, strict=True))
        screen.table(("", *labels), rows, "<" + ">" * len(labels))
        screen.line()
    else:
        screen.heading(f"{_named(name)}: too many labels to draw; --json has the matrix")
    screen.table(
        ("label", "precision", "recall", "F1", "support"),
        (
            (
                label,
                *(percent(f[key]) for key in ("precision", "recall", "f1")),
                f"{f['support']:,}",
            )
            for label, f in field["labels"].items()
        ),
        "<>>>>",
    )


def _show_categories(screen: Screen, report: Report) -> None:
    scopes = worst_first(report, lambda figures: -(figures["cost_per_1000"] or 0))
    if len(scopes) > 1:
        screen.heading("By category, with its costliest field")
        screen.table(
            ("category", "trials", "cost per\n1,000", "field", "precision", "recall"),
            (
                (name, f"{f['trials']:,}", number(f["cost_per_1000"]), *_worst_field(f))
                for name, f in scopes
            ),
            "<>><>>",
        )


def _worst_field(figures: Report) -> tuple[str, ...]:
    if not (name := _costliest(figures)):
        return "", "", ""
    field = figures["fields"][name]
    correct, given = field["outcomes"]["correct"], _mistakes(field) - field["outcomes"]["missing"]
    return name, share(correct, correct + given), share(correct, field["support"])


def show_comparison(screen: Screen, new: Report) -> None:
    old = new["live"]
    if not show_opening(screen, new):
        return
    before, after = old["cost_per_1000"], new["cost_per_1000"]
    screen.line(
        f"Cost per 1,000 documents: {number(before)} live, and {number(after)} in the replay.",
        "" if before == after or None in (before, after) else DANGER if after > before else FINE,
    )
    if lost := [
        _named(name)
        for name, field in old["fields"].items()
        if field["documents"] and not new["fields"].get(name, {}).get("documents")
    ]:
        screen.line(f"Graded live, and not in the replay's cost: {', '.join(lost)}.", CAUTION)
    sides = (("live", old["fields"]), ("replay", new["fields"]))
    _plot_costs(
        screen,
        [(f"{name}, {side}", f.get(name, {})) for name in new["fields"] for side, f in sides],
    )
    screen.line()
    rows = [
        changed("cost per 1,000 documents", old["cost_per_1000"], new["cost_per_1000"]),
        ("grader version", old["grader_version"], new["grader_version"], ""),
    ]
    screen.table(("", "live", "replay", "change"), rows, "<>>>")
    screen.heading("By field, live -> replay")
    screen.table(("field", "cost per 1,000", "precision", "recall"), _compared(old, new), "<>>>")
    screen.heading("Flips" if new["field_flips"] else "No field changes its outcome.")
    if new["field_flips"]:
        flips = [(f["field"], f["from"], f["to"], f"{f['trials']:,}") for f in new["field_flips"]]
        screen.table(("field", "from", "to", "trials"), flips, "<<<>")
    show_flipped_trials(screen, new)
    _show_costliest(screen, new)
    show_versions(screen, new)


def _compared(old: Report, new: Report) -> Iterator[tuple[str, ...]]:
    for name in new["fields"] | old["fields"]:
        sides = [side["fields"].get(name, {}) for side in (old, new)]
        yield (
            name,
            *(
                " -> ".join(show(side.get(key)) for side in sides)
                for key, show in (
                    ("cost_per_1000", number),
                    ("precision", percent),
                    ("recall", percent),
                )
            ),
        )
