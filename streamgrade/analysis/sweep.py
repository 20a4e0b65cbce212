"""The matching figures at many thresholds in one pass, and the threshold to recommend."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgrade.analysis.cases import Cases, Mask
from streamgrade.analysis.match_counts import MatchCounts, trial_costs
from streamgrade.analysis.statistics import RISK, lower_bound, ratio
from streamgrade.analysis.trials import Trials
from streamgrade.grading.config import MatchCosts
from streamgrade.grading.match.grader import CODE, TALLIES, at_threshold, tally_codes
from streamgrade.grading.match.rules import CORRECT_MATCH, PENDING, WRONG_MATCH_AUTO

Point = dict[str, Any]

# Fixed before any data is seen, which the guarantee depends on.
DEFAULT_THRESHOLDS = (
    *(0.0, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9),
    *(0.92, 0.94, 0.95, 0.96, 0.97, 0.98, 0.99, 0.995, 0.999, 1.0),
)


def sweep_points(trials: Trials, thresholds: Sequence[float], costs: MatchCosts) -> list[Point]:
    """Return a point for each threshold. They must be in ascending order."""
    applied, held = (at_threshold(trials.columns, extreme) for extreme in (0, math.inf))
    # A trial is auto-applied at the first `reach` thresholds, and held for review at the rest.
    reach = np.searchsorted(thresholds, trials["confidence"], "right") * applied["auto_applied"]
    size, cases = len(thresholds) + 1, Cases(trials)

    def beyond(by_reach: NDArray[Any]) -> NDArray[Any]:
        """For each threshold, sum what reaches it."""
        return np.asarray(by_reach.sum(axis=0) - np.cumsum(by_reach, axis=0))

    def by_code(codes: NDArray[np.int64]) -> NDArray[np.int64]:
        cells = np.bincount(reach * len(TALLIES) + codes, minlength=size * len(TALLIES))
        return cells.reshape(size, len(TALLIES))

    def cases_reaching(which: Mask) -> list[int]:
        furthest = np.zeros(len(trials), np.int64)
        np.maximum.at(furthest, cases.slots[which], reach[which])
        return list(beyond(np.bincount(furthest, minlength=size)).tolist())

    tallies = beyond(by_code(tally_codes(applied))) + by_code(tally_codes(held)).cumsum(axis=0)
    is_wrong = applied["outcome"] == CODE[WRONG_MATCH_AUTO]
    labelled, wrong = cases_reaching(trials["labelled"]), cases_reaching(is_wrong)
    every, unproven = cases_reaching(reach > 0), cases_reaching(is_wrong | ~trials["labelled"])

    cost_held = trial_costs(held["outcome"], costs)
    costed = trials["labelled"] & ~np.isnan(cost_held)
    weights = cases.weights(costed) / max(1, cases.having(costed))
    surcharge = (trial_costs(applied["outcome"], costs) - cost_held)[costed] * weights
    cost_per_case = cost_held[costed] @ weights + beyond(
        np.bincount(reach[costed], surcharge, size)
    )

    points = []
    for n, threshold in enumerate(thresholds):
        counts = MatchCounts.of(dict(enumerate(tallies[n].tolist())))
        auto = counts.auto_applied_figures(labelled[n], wrong[n])
        correct, pending = counts.auto_applied[CORRECT_MATCH], counts.auto_applied[PENDING]
        points.append(
            {
                "threshold": threshold,
                "outcomes": counts.outcomes,
                "auto_applied": auto,
                "coverage": ratio(auto["trials"], len(trials)),
                "total_cost": counts.total_cost(costs),
                "cost_per_case": float(cost_per_case[n]) if len(weights) else None,
                # As far as the unlabelled trials could move the precision.
                "precision_if_pending_wrong": ratio(correct, auto["trials"]),
                "precision_if_pending_right": ratio(correct + pending, auto["trials"]),
                "cases": every[n],
                "cases_known_correct": every[n] - unproven[n],
                "audited": None,
            }
        )
    return points


def risk_of_each(points: int, searches: int) -> float:
    return RISK / (points * searches)


def recommend(points: list[Point], min_precision: float | None, searches: int = 1) -> Point:
    """Add each point's guaranteed precision; return the best point, or what it would take.

    The 5% risk is shared between the points, and between `searches` that must all hold at once.
    The guarantee is of cases, each as bad as its worst trial.
    An unlabelled match counts as wrong, since labels are seldom a random sample. Where an audit
    has made them one, its guarantee stands instead.
    """
    risk = risk_of_each(len(points), searches)
    for point in points:
        bound = lower_bound(point["cases_known_correct"], point["cases"], risk)
        # A case with many wrong trials weighs more among trials than among cases.
        plain = bound and min(bound, point["precision_if_pending_wrong"])
        point["guaranteed_without_audit"] = plain
        point["guaranteed_precision"] = (
            point["audited"]["guaranteed"] if point["audited"] else plain
        )
    if min_precision is None:
        return {"recommended": None, "shortfall": None}
    if good := [p for p in points if (p["guaranteed_precision"] or 0) >= min_precision]:
        # Of thresholds that automate the same trials, the highest.
        best = max(good, key=lambda point: (point["coverage"], point["threshold"]))
        return {"recommended": best, "shortfall": None}
    needs = [(_labels_needed(p, min_precision, risk), p["threshold"]) for p in points if p["cases"]]
    labels, threshold = min(needs or [(_labels_needed(points[0], min_precision, risk), None)])
    return {"recommended": None, "shortfall": {"threshold": threshold, "labelled_matches": labels}}


def _labels_needed(point: Point, min_precision: float, risk: float) -> int:
    """Count the further cases, pending ones first, that must all be labelled correct."""
    auto, correct_cases = point["auto_applied"], point["cases_known_correct"]
    pending_cases = point["cases"] - correct_cases - auto["wrong_cases"]

    def is_enough(more: int) -> bool:
        new = max(0, more - pending_cases)
        bound = lower_bound(correct_cases + more, point["cases"] + new, risk)
        right = auto["correct"] + new + auto["pending"] * (more - new) / max(1, pending_cases)
        return bool(min(bound or 0, right / (auto["trials"] + new)) >= min_precision)

    too_few, enough = 0, 1
    while not is_enough(enough):
        too_few, enough = enough, enough * 2
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if is_enough(middle) else (middle, enough)
    return enough
