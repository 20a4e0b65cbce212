"""A sweep, for a terminal or a page: the recommendation first, then every threshold."""

import json
import shlex
from collections.abc import Callable

from streamgrade.present.audit_report import audited_cell, show_unaudited, show_unlabelled_draws
from streamgrade.present.charts import Line, Lines
from streamgrade.present.output import CAUTION, FINE, Screen
from streamgrade.present.report_frame import show_opening, show_versions
from streamgrade.present.text import UNDEFINED, counted, number, percent, share
from streamgrade.replay.report import Report

_PLOTTED_RUNS = 8


def show_sweep(screen: Screen, sweep: Report) -> None:
    if not show_opening(screen, sweep):
        return
    _show_verdict(screen, sweep)
    _show_basis(screen, sweep)
    _plot(screen, sweep)
    screen.heading("At each threshold")
    is_audited = _is_audited(sweep)
    screen.table(
        (
            *("threshold", "coverage", "total\ncost", "wrong-\nmatch-\nauto"),
            "unweighted\nprecision" if is_audited else "precision",
            "pending",
            "audited\nprecision" if is_audited else "if pending are\nwrong / right",
            "guaranteed",
        ),
        (_point_row(point, is_audited) for point in sweep["points"]),
        "<>>>>>>>",
    )
    for key, kind in (("categories", "category"), ("by_run", "run")):
        if len(sweep[key]) > 1:
            _show_parts(screen, sweep, key, kind)
    show_calibration(screen, sweep["calibration"])
    show_versions(screen, sweep)


def _cheapest(part: Report) -> Report | None:
    costed = [point for point in part["points"] if point["total_cost"] is not None]
    return min(costed, key=lambda p: (p["total_cost"], -p["threshold"]), default=None)


def _is_audited(part: Report) -> bool:
    return any(point["audited"] for point in part["points"])


def _precision(point: Report) -> float | None:
    precision: float | None = (point["audited"] or point["auto_applied"])["precision"]
    return precision


def _best_precision(part: Report) -> float | None:
    seen = map(_precision, part["points"])
    return max((precision for precision in seen if precision is not None), default=None)


def _show_verdict(screen: Screen, sweep: Report) -> None:
    wanted, best, shortfall = sweep["min_precision"], sweep["recommended"], sweep["shortfall"]
    if best:
        screen.line(
            f"Use a threshold of {best['threshold']:g}. It auto-applies "
            f"{percent(best['coverage'])} of trials, with a precision of at least "
            f"{percent(best['guaranteed_precision'])} per payment "
            f"(95% confidence; you asked for {percent(wanted)}).",
            FINE,
        )
    elif shortfall and _is_audited(sweep):
        most = max(point["guaranteed_precision"] or 0 for point in sweep["points"])
        drawn = max(point["audited"]["drawn"] for point in sweep["points"] if point["audited"])
        needed = shortfall["audited_payments"]
        screen.line(
            f"No threshold is shown to reach a precision of {percent(wanted)}; the audit "
            f"guarantees at most {percent(most)}."
            + f" It would take a sample with about {needed:,} auto-applied payments, all correct."
            * (needed > drawn),
            CAUTION,
        )
    elif shortfall:
        where = "" if shortfall["threshold"] is None else f" at {shortfall['threshold']:g}"
        matches = counted(
            shortfall["labelled_matches"], "more labelled match", "more labelled matches"
        )
        pending = any(point["auto_applied"]["pending"] for point in sweep["points"])
        screen.line(
            f"No threshold is shown to reach a precision of {percent(wanted)}. It would take "
            f"{matches}{where}, all correct."
            + " Unlabelled matches count as wrong, so label those first, or leave out the newest "
            "with --until." * pending,
            CAUTION,
        )
    if shortfall and (seen := _best_precision(sweep)) is not None and seen < wanted:
        screen.line(
            f"The labelled matches reach only {percent(seen)}, so that is unlikely without a "
            "better agent.",
            CAUTION,
        )
    if cheapest := _cheapest(sweep):
        screen.line(
            f"The total cost of the graded trials is lowest at {cheapest['threshold']:g}: "
            f"{number(cheapest['total_cost'])}, with {percent(cheapest['coverage'])} coverage."
            + " For a threshold with a guarantee, pass --min-precision."
            * (wanted is None)
        )
    elif wanted is None:
        screen.line("No trial is graded yet, so only the coverage is known.", CAUTION)


def _show_basis(screen: Screen, sweep: Report) -> None:
    """Say what the guarantee rests on, at the recommended threshold or else at the lowest."""
    point = sweep["recommended"] or sweep["points"][0]
    if not (audited := point["audited"]):
        if point["auto_applied"]["pending"]:
            show_unaudited(screen, sweep)
        return
    screen.line(
        f"The guarantee rests on the audit: at {point['threshold']:g}, it drew "
        f"{audited['drawn']:,} of {counted(audited['covered_payments'], 'auto-applied payment')}, "
        f"and found {audited['wrong']:,} wrong."
    )
    show_unlabelled_draws(screen, audited)
    if beyond := audited["unproven_beyond"]:
        newest = sweep["audits"][-1]
        run = f"--run {shlex.quote(newest['run'])} " if newest["run"] else ""
        screen.line(
            f"It counts as wrong {counted(beyond, 'payment')} that no audit could have drawn and "
            "no label shows to be right. Draw a new audit, or keep to the last one's trials: "
            f"{run}--since {newest['since']} --until {newest['until']}",
            CAUTION,
        )


def _point_row(point: Report, is_audited: bool = False) -> tuple[str, ...]:
    auto = point["auto_applied"]
    extremes = (point["precision_if_pending_wrong"], point["precision_if_pending_right"])
    spread = " / ".join(map(percent, extremes)) if auto["pending"] else ""
    return (
        f"{point['threshold']:g}",
        percent(point["coverage"]),
        number(point["total_cost"]),
        f"{auto['labelled'] - auto['correct']:,}",
        share(auto["correct"], auto["labelled"]),
        f"{auto['pending']:,}",
        audited_cell(point, "precision") if is_audited else spread,
        percent(point["guaranteed_precision"]),
    )


def _show_parts(screen: Screen, sweep: Report, key: str, kind: str) -> None:
    is_asked = sweep["min_precision"] is not None
    screen.heading(f"The {'recommended' if is_asked else 'cheapest'} threshold of each {kind}")
    rows = []
    for name, part in sweep[key].items():
        point, shortfall = part["recommended"] if is_asked else _cheapest(part), part["shortfall"]
        if point:
            threshold, coverage, cost, _, precision, _, _, guaranteed = _point_row(point)
            if point["audited"]:
                precision = f"{audited_cell(point, 'precision')} audited"
            rows.append((name, threshold, coverage, cost, precision, guaranteed, ""))
        else:
            needs = f"{shortfall['labelled_matches']:,}" if shortfall else ""
            best = _best_precision(part)
            seen = "" if best is None else f"at best {percent(best)}"
            rows.append((name, "none" if is_asked else UNDEFINED, "", "", seen, "", needs))
    headers = (kind, "threshold", "coverage", "total\ncost", "precision", "guaranteed")
    screen.table((*headers, "labels\nshort" * is_asked), rows, "<>>>>>>")
    if kind == "category" and any(part["recommended"] for part in sweep[key].values()):
        points = {name: part["recommended"] for name, part in sweep[key].items()}
        chosen = {name: point["threshold"] if point else "never" for name, point in points.items()}
        # Nothing is known of a category that the period didn't have.
        config = json.dumps({"threshold": 1, "thresholds": chosen}, ensure_ascii=False)
        screen.line()
        screen.line(f"As a config: {config}")


def _plot(screen: Screen, sweep: Report) -> None:
    thresholds = [point["threshold"] for point in sweep["points"]]
    ticks = [(place, f"{threshold:g}") for place, threshold in enumerate(thresholds)]
    best = sweep["recommended"] and thresholds.index(sweep["recommended"]["threshold"])
    runs = sorted(sweep["by_run"].items(), key=lambda run: -run[1]["trials"])[:_PLOTTED_RUNS]

    def line(
        name: str, part: Report, value: Callable[[Report], float | None], dashed: bool = False
    ) -> Line:
        return Line(name, list(enumerate(map(value, part["points"]))), dashed)

    precision = [line(name, run, _precision) for name, run in runs]
    precision.append(line("guaranteed", sweep, lambda p: p["guaranteed_precision"], dashed=True))
    if wanted := sweep["min_precision"]:
        precision.append(line("asked for", sweep, lambda _: wanted, dashed=True))
    coverage = [line(name, run, lambda p: p["coverage"]) for name, run in runs]
    cost = [line(name, run, lambda p: p["total_cost"]) for name, run in runs]
    axis = "threshold, in uneven steps"
    screen.plot(
        Lines(
            "Precision of auto-applied matches", axis, ticks, precision, _axis_percent, False, best
        )
    )
    screen.plot(Lines("Coverage", axis, ticks, coverage, _axis_percent, True, best))
    screen.plot(Lines("Total cost, with reviews", axis, ticks, cost, number, True, best))


def _axis_percent(value: float) -> str:
    return f"{value * 100:.6g}%"


def show_calibration(screen: Screen, calibration: Report) -> None:
    if not (bins := calibration["bins"]):
        return
    screen.heading(
        f"Calibration: confidence is off by {calibration['error'] * 100:.1f} points on average"
    )
    screen.table(
        ("confidence", "mean", "right"),
        (
            (
                f"{b['from']:g} to {b['to']:g}",
                percent(b["mean_confidence"]),
                share(b["correct"], b["matches"]),
            )
            for b in bins
        ),
        "<>>",
    )
    observed = [(b["mean_confidence"], b["correct"] / b["matches"]) for b in bins]
    screen.plot(
        Lines(
            "How often a match is right",
            "the agent's confidence",
            [(n / 5, f"{n / 5:g}") for n in range(6)],
            [
                Line("labelled matches", observed),
                Line("perfect calibration", [(0, 0), (1, 1)], True),
            ],
            _axis_percent,
        )
    )
