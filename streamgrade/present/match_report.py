"""The matching report for a terminal. What is dangerous comes first."""

from typing import Any

from streamgrade.grading.match import rules
from streamgrade.present.audit_report import audited_cell, show_audited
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
from streamgrade.present.sweep_report import show_calibration
from streamgrade.present.text import UNDEFINED, counted, listed, money, number, percent, share
from streamgrade.replay.report import Report

_WORST_FIRST = (
    rules.WRONG_MATCH_AUTO,
    rules.FORBIDDEN,
    rules.WRONG_MATCH,
    rules.INVALID_OUTPUT,
    rules.MISSED_MATCH,
    rules.CORRECT_MATCH,
    rules.CORRECT_ABSTAIN,
    rules.PENDING,
)
_TONES = dict(
    zip(
        _WORST_FIRST,
        ("worst", "breach", "bad", "broken", "cheap", "good", "fair", "unknown"),
        strict=True,
    )
)
_FATES = {
    "auto-applied, wrong": "worst",
    "auto-applied, right": "good",
    "auto-applied, no label yet": "fair",
    "to a person": "unknown",
}
_PLOTTED_CATEGORIES = 6


def show_report(screen: Screen, report: Report) -> None:
    if not show_opening(screen, report):
        return
    show_danger(screen, report)
    show_audited(screen, report)
    _show_figures(screen, report)
    show_outcomes(screen, report)
    _show_category_figures(screen, report)
    show_cases(screen, report)
    show_calibration(screen, report["calibration"])
    show_versions(screen, report)


def show_danger(screen: Screen, report: Report) -> None:
    wrong, auto = report["outcomes"][rules.WRONG_MATCH_AUTO], report["auto_applied"]
    if wrong:
        matches = counted(wrong, "confidently wrong match", "confidently wrong matches")
        screen.line(f"{matches} (wrong-match-auto). Money at risk: {_at_risk(report)}.", DANGER)
    if violations := report["policy_violations"]:
        screen.line(f"{counted(violations, 'policy violation')} (forbidden).", DANGER)
    if not wrong and auto["labelled"]:
        screen.line(
            f"No wrong-match-auto among {auto['labelled']:,} labelled auto-applied matches.", FINE
        )
    elif not wrong:
        screen.line("No auto-applied match has a label, so precision is unknown.", CAUTION)
    if not violations:
        screen.line("No policy violation.", FINE)


def _at_risk(figures: Report) -> str:
    risk = figures["money_at_risk"]
    parts = [money(amount, currency) for currency, amount in risk["minor_units"].items()]
    if unknown := risk["payments_without_amount"]:
        parts.append(f"{counted(unknown, 'payment')} of unknown amount")
    return "; ".join(parts) or "none"


def _precision(figures: Report) -> str:
    return share(figures["auto_applied"]["correct"], figures["auto_applied"]["labelled"])


def _plain_precision(*sides: Report) -> str:
    is_audited = any(side["audited"] for side in sides)
    return "unweighted precision" if is_audited else "auto-applied precision"


def _audited_rows(*sides: Report) -> list[tuple[str, ...]]:
    return [
        (name, *(audited_cell(side, key) for side in sides))
        for name, key in (("audited precision", "precision"), ("  95% lower bound", "lower_bound"))
        if any(side["audited"] for side in sides)
    ]


def _coverage(figures: Report) -> str:
    return share(figures["auto_applied"]["trials"], figures["trials"])


def _spread(summary: Report) -> str:
    if not summary["trials"]:
        return UNDEFINED
    return f"{number(summary['median'])} / {number(summary['p95'])}"


def _show_figures(screen: Screen, report: Report) -> None:
    auto, abstention = report["auto_applied"], report["abstention"]
    rows = [
        *((name, value, "") for name, value in _audited_rows(report)),
        (_plain_precision(report), _precision(report), f"{auto['pending']:,} more pending"),
        (
            "  95% lower bound",
            percent(auto["lower_bound"]),
            f"{auto['wrong_cases']:,} wrong of {counted(auto['labelled_cases'], 'case')}",
        ),
        ("coverage", _coverage(report), "auto-applied, of all trials"),
        (
            "abstention",
            share(abstention["trials"], report["trials"]),
            "{correct:,} correct, {missed:,} missed, {pending:,} pending".format(**abstention),
        ),
        ("labelled", share(report["labelled_trials"], report["trials"]), ""),
        (
            "cost per case",
            number(report["cost_per_case"]),
            counted(report["labelled_cases"], "labelled case"),
        ),
        (
            "total cost",
            number(report["total_cost"]),
            f"with {counted(report['reviewed_matches'], 'review')} of correct matches",
        ),
    ]
    for name, key in (("latency, ms", "latency_ms"), ("spend, USD", "spend_usd")):
        recorded = report[key]["trials"]
        note = f"median / p95 of {counted(recorded, 'trial')}" if recorded else "not recorded"
        rows.append((name, _spread(report[key]), note))
    rows += [(f"pass^{k}", rate, "") for k, rate in pass_rates(report)]
    screen.line()
    screen.table(("", "", ""), rows, "<<<")


def _scopes(report: Report) -> list[tuple[str, Report]]:
    """Return the categories, the worst first."""
    return worst_first(report, lambda f: [-f["outcomes"][outcome] for outcome in _WORST_FIRST[:5]])


def show_outcomes(screen: Screen, report: Report) -> None:
    scopes = _scopes(report)
    if len(scopes) > 1:
        scopes.append(("(all)", report))
    screen.plot(Bars("Outcomes", [(name, f["outcomes"]) for name, f in scopes], _TONES))
    screen.heading("Outcomes")
    screen.table(
        ("category", *(outcome.replace("-", "-\n") for outcome in _WORST_FIRST)),
        ((name, *(f"{f['outcomes'][o]:,}" for o in _WORST_FIRST)) for name, f in scopes),
        "<" + ">" * len(_WORST_FIRST),
    )


def _show_category_figures(screen: Screen, report: Report) -> None:
    scopes = _scopes(report)
    if len(scopes) < 2:
        return
    screen.heading("Auto-applied matches")
    screen.table(
        ("category", "precision", "95% lower\nbound", "pending", "coverage"),
        (
            (
                name,
                _precision(f),
                percent(f["auto_applied"]["lower_bound"]),
                f"{f['auto_applied']['pending']:,}",
                _coverage(f),
            )
            for name, f in scopes
        ),
        "<>>>>",
    )
    if any(f.get("audited") for _, f in scopes):
        _show_audited_categories(screen, scopes)
    screen.heading("Cost")
    screen.table(
        ("category", "per case", "total", "abstention", "money at risk"),
        (
            (
                name,
                number(f["cost_per_case"]),
                number(f["total_cost"]),
                share(f["abstention"]["trials"], f["trials"]),
                _at_risk(f),
            )
            for name, f in scopes
        ),
        "<>>><",
    )
    screen.heading("Consistency and speed")
    screen.table(
        ("category", "pass^k, largest k", "latency, ms\nmedian / p95", "spend, USD\nmedian / p95"),
        (
            (name, f"k={k}: {rate}", _spread(f["latency_ms"]), _spread(f["spend_usd"]))
            for name, f in scopes
            for k, rate in pass_rates(f)[-1:]
        ),
        "<<>>",
    )


def _show_audited_categories(screen: Screen, scopes: list[tuple[str, Report]]) -> None:
    counts = ("covered_payments", "drawn", "wrong", "unlabelled")
    screen.heading("Audited precision")
    screen.table(
        ("category", "precision", "95% lower\nbound", "payments", *counts[1:]),
        (
            (
                name,
                *(audited_cell(f, key) for key in ("precision", "lower_bound")),
                *(f"{f['audited'][key]:,}" if f["audited"] else "" for key in counts),
            )
            for name, f in scopes
        ),
        "<>>>>>>",
    )


def show_comparison(screen: Screen, new: Report) -> None:
    old = new["live"]
    if not show_opening(screen, new):
        return
    _show_change(screen, old, new)
    show_audited(screen, new)
    _plot_change(screen, old, new)
    screen.line()
    screen.table(("", "live", "replay", "change"), _compared(old, new), "<>>>")
    if old["money_at_risk"]["payments"] or new["money_at_risk"]["payments"]:
        screen.heading("Money at risk")
        screen.table(("", ""), [("live", _at_risk(old)), ("replay", _at_risk(new))], "<<")
    if len(new["categories"]) > 1:
        screen.heading("By category, live -> replay")
        screen.table(
            ("category", "trials", "coverage", "total cost", rules.WRONG_MATCH_AUTO),
            (
                (
                    name,
                    f"{before['trials']:,}",
                    f"{percent(before['coverage'])} -> {percent(after['coverage'])}",
                    f"{number(before['total_cost'])} -> {number(after['total_cost'])}",
                    " -> ".join(
                        f"{f['outcomes'][rules.WRONG_MATCH_AUTO]:,}" for f in (before, after)
                    ),
                )
                for name, before in _scopes(old)
                if (after := new["categories"].get(name))
            ),
            "<>>>>",
        )
    show_flips(screen, new)
    show_versions(screen, new)


def _show_change(screen: Screen, old: Report, new: Report) -> None:
    def moves(what: str, before: float | None, after: float | None, show: Any = number) -> str:
        if show(before) == show(after):
            return f"{what} stays at {show(after)}"
        verb = "rises" if (after or 0) > (before or 0) else "falls"
        return f"{what} {verb} from {show(before)} to {show(after)}"

    wrong = [side["outcomes"][rules.WRONG_MATCH_AUTO] for side in (old, new)]
    changes = (wrong[1] - wrong[0], (new["total_cost"] or 0) - (old["total_cost"] or 0))
    # Fewer labels make anything look better.
    is_better = max(changes) <= 0 and any(changes) and not new["selection"]["as_of"]
    screen.line(
        f"{moves('Coverage', old['coverage'], new['coverage'], percent)}, "
        f"{moves('total cost', old['total_cost'], new['total_cost'])}, and "
        f"{moves(rules.WRONG_MATCH_AUTO, wrong[0], wrong[1])}.",
        DANGER if changes[0] > 0 else FINE if is_better else "",
    )
    if pending := new["auto_applied"]["pending"]:
        matches = counted(pending, "auto-applied match has", "auto-applied matches have")
        screen.line(f"{matches} no label yet, so the last two may rise.", CAUTION)


def _plot_change(screen: Screen, old: Report, new: Report) -> None:
    def fates(figures: Report) -> dict[str, float]:
        auto = figures["auto_applied"]
        counts = (auto["labelled"] - auto["correct"], auto["correct"], auto["pending"])
        return dict(zip(_FATES, (*counts, figures["trials"] - auto["trials"]), strict=True))

    screen.plot(Bars("Where the trials go", [("live", fates(old)), ("replay", fates(new))], _FATES))
    mistakes = {outcome: _TONES[outcome] for outcome in _WORST_FIRST[:5]}
    rows = [
        (f"{name}, {side}", {outcome: figures["outcomes"][outcome] for outcome in mistakes})
        for name, before in _scopes(old)[:_PLOTTED_CATEGORIES]
        for side, figures in (("live", before), ("replay", new["categories"].get(name)))
        if figures
    ]
    screen.plot(Bars("Mistakes by category", rows, mistakes, as_shares=False))


def _compared(old: Report, new: Report) -> list[tuple[str, ...]]:
    points = (new["coverage"] - old["coverage"]) * 100
    return [
        ("threshold", *(listed(side["versions"]["threshold"]) for side in (old, new)), ""),
        ("coverage", _coverage(old), _coverage(new), f"{points:+.1f} points" if points else ""),
        changed("total cost, with reviews", old["total_cost"], new["total_cost"]),
        *(changed(name, old["outcomes"][name], new["outcomes"][name]) for name in _WORST_FIRST[:2]),
        *((*row, "") for row in _audited_rows(old, new)),
        (_plain_precision(old, new), _precision(old), _precision(new), ""),
        ("  95% lower bound", *(percent(s["auto_applied"]["lower_bound"]) for s in (old, new)), ""),
        changed("  still pending", old["auto_applied"]["pending"], new["auto_applied"]["pending"]),
        changed("cost per case", old["cost_per_case"], new["cost_per_case"]),
        *(changed(name, old["outcomes"][name], new["outcomes"][name]) for name in _WORST_FIRST[2:]),
        ("grader version", old["grader_version"], new["grader_version"], ""),
    ]
