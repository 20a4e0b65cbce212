"""Adding the audited precision to a matching report or sweep. Only a store with audits loads it."""

from typing import Any

import numpy as np

from streamgrade.analysis.audit.bound import draws_needed
from streamgrade.analysis.audit.figures import COLUMNS, audited_points, audited_precision
from streamgrade.analysis.audit.weights import Weighted, weigh
from streamgrade.analysis.sweep import recommend, risk_of_each
from streamgrade.analysis.trials import CATEGORY, RUN, Trials
from streamgrade.events import jsontext
from streamgrade.grading.casefile import UNCATEGORISED
from streamgrade.grading.config import MatchConfig
from streamgrade.grading.match.grader import DERIVED
from streamgrade.replay.audited.recorded import Recorded, located, recorded_audits
from streamgrade.replay.reading import Graded

Report = dict[str, Any]


def add_audits(report: Report, graded: Graded, config: MatchConfig) -> None:
    # A derived category comes with the label, so the draw itself changes it.
    stated, audits = graded.trials.as_stated(), []
    for recorded in recorded_audits(graded.logs, graded.positions) if len(stated) else ():
        if graded.as_of is not None and recorded.opened.at > graded.as_of:
            continue
        audit = located(recorded, stated, graded.logs, graded.selection)
        if not len(audit.covers):
            continue
        if reason := _why_unusable(recorded, graded, config):
            report["warnings"].append(f"The audit {recorded.opened.id} is left out: {reason}.")
        else:
            audits.append(audit)
            report["audits"].append(recorded.described() | {"covered_trials": len(audit.covers)})
    if not audits:
        return
    weighted = weigh(stated.only(COLUMNS), audits)
    if "points" in report:
        _add_to_sweep(report, weighted)
    else:
        _add_to_report(report, weighted, graded.trials, bool(config.thresholds))


def _why_unusable(audit: Recorded, graded: Graded, config: MatchConfig) -> str | None:
    """A draw that is not seen would pass for a payment without a mistake."""
    if graded.gaps.missing_partitions:
        return "this store has only part of the topic, and so of the sample"
    if audit.is_arriving:
        return "part of its sample has not come yet. Run `streamgrade consume --once`"
    if not set(config.allowed_tools) <= set(jsontext.parse(audit.opened.allowed_tools)):
        return "this config allows more tools, so it has matches that were not sampled as such"
    return None


def _add_to_report(report: Report, weighted: Weighted, shown: Trials, by_category: bool) -> None:
    report["audited"] = audited_precision(weighted.overall, by_category)
    withheld = set(weighted.unsteady_categories)
    if DERIVED in shown.columns and np.any(shown[DERIVED]):
        derived = shown.only(["group"]).take(shown[DERIVED])
        withheld |= {UNCATEGORISED, *derived.values_of("group", CATEGORY)}
    parts = dict(weighted.by_category.by_category())
    for name, figures in report["categories"].items():
        figures["audited"] = None if name in withheld else audited_precision(parts[name])


def _add_to_sweep(sweep: Report, weighted: Weighted) -> None:
    def add(part: Report, trials: Trials, searches: int) -> None:
        points, wanted = part["points"], sweep["min_precision"]
        risk = risk_of_each(len(points), searches)
        thresholds = [point["threshold"] for point in points]
        for point, audited in zip(points, audited_points(trials, thresholds, risk), strict=True):
            point["audited"] = audited
        part.update(recommend(points, wanted, searches))
        if part["shortfall"]:
            part["shortfall"]["audited_payments"] = draws_needed(wanted, risk)

    add(sweep, weighted.overall, 1)
    for key, kind, trials, withheld in (
        ("categories", CATEGORY, weighted.by_category, weighted.unsteady_categories),
        ("by_run", RUN, weighted.overall, set()),
    ):
        parts = sweep[key]
        for name, of_part in trials.split_by(kind):
            if len(parts) == 1:
                parts[name] = {figure: sweep[figure] for figure in parts[name]}
            elif name not in withheld:
                add(parts[name], of_part, len(parts))
