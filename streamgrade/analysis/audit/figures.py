"""The audited precision of auto-applied matches: of payments, each as bad as its worst trial."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgrade.analysis.audit.bound import audited_bound
from streamgrade.analysis.statistics import RISK
from streamgrade.analysis.trials import Trials
from streamgrade.grading.match.grader import CODE
from streamgrade.grading.match.rules import CORRECT_MATCH, would_be_applied

Audited = dict[str, Any]

COLUMNS = (
    *("case", "group", "outcome", "labelled", "auto_applied"),
    *("action", "passes_checks", "confidence"),
)


def audited_precision(trials: Trials, has_category_thresholds: bool = False) -> Audited | None:
    """Take weighed trials. Return None if no audit covers any that is auto-applied."""
    applied = trials["auto_applied"]
    # A label that moves a drawn mistake to a stricter category must not hide it.
    suspect = applied | (has_category_thresholds & trials["moved"] & _is_applicable(trials))
    return next(_at_each_level(trials, applied, suspect, 1, RISK, None))


def audited_points(
    trials: Trials, thresholds: Sequence[float], risk: float
) -> list[Audited | None]:
    """Return the figures at each ascending threshold, with a guarantee for all its payments."""
    reach = np.searchsorted(thresholds, trials["confidence"], "right") * _is_applicable(trials)
    return list(_at_each_level(trials, reach, reach, len(thresholds), RISK, risk))


def _is_applicable(trials: Trials) -> Any:
    return would_be_applied(trials["action"], trials["passes_checks"], trials["confidence"], 0)


def _at_each_level(
    trials: Trials,
    reach: NDArray[Any],
    suspect_reach: NDArray[Any],
    levels: int,
    risk: float,
    guarantee_risk: float | None,
) -> Iterator[Audited | None]:
    """A trial is auto-applied at the first `reach` levels."""
    rows = np.flatnonzero(suspect_reach)
    _, first, payment = np.unique(trials["case"][rows], return_index=True, return_inverse=True)
    weight, chance, audits = (trials[name][rows[first]] for name in ("weight", "chance", "audits"))
    is_covered, is_labelled = trials["covered"][rows], trials["labelled"][rows]
    is_unproven = trials["outcome"][rows] != CODE[CORRECT_MATCH]

    def furthest(which: NDArray[Any], of_trials: NDArray[Any] = reach) -> NDArray[np.int64]:
        of_payments = np.zeros(len(first), np.int64)
        np.maximum.at(of_payments, payment[which], of_trials[rows[which]].astype(np.int64))
        return of_payments

    def summed(of_payments: NDArray[Any], values: Any = None, how: np.ufunc = np.add) -> list[Any]:
        """For each level, combine the values of the payments that reach it."""
        values = np.ones(len(first), np.int64) if values is None else values
        cells = np.zeros(levels + 1, values.dtype)
        how.at(cells, of_payments, values)
        return list(how.accumulate(cells[:0:-1])[::-1].tolist())

    covered, wrong = furthest(is_covered), furthest(is_covered & is_unproven & is_labelled)
    unproven, is_drawn = furthest(is_covered & is_unproven), (weight > 0).astype(np.int64)
    every, every_unproven = (
        summed(furthest(np.ones(len(rows), bool))),
        summed(furthest(is_unproven)),
    )
    beyond_audits = summed(furthest(~is_covered & is_unproven))
    mistakes = summed(furthest(is_covered & is_unproven, suspect_reach), weight)
    rarest = summed(covered, np.divide(1, chance, where=chance > 0, out=chance * 0), np.maximum)
    most_audits = summed(covered, audits.astype(np.int64), np.maximum)
    # For each level: the covered payments, the unproven among them, and the wrong among those.
    counts, drawn, weights = (
        list(zip(*(summed(each, values) for each in (covered, unproven, wrong)), strict=True))
        for values in (None, is_drawn, weight)
    )

    for n in range(levels):
        payments, not_known_right, known_wrong = counts[n]
        if not payments:
            yield None
            continue
        known_right, design = payments - not_known_right, (1 / rarest[n], most_audits[n])
        # The labels outside the sample don't weigh in, but no figure may contradict them.
        at_most, precision = 1 - known_wrong / payments, None
        unlabelled = drawn[n][1] - drawn[n][2]
        if drawn[n][0] > unlabelled:
            right = max(0, weights[n][0] - weights[n][1])
            precision = min(max(right / (right + weights[n][2]), known_right / payments), at_most)
        ceiling = at_most if precision is None else precision
        bound = audited_bound(payments, known_right, mistakes[n], *design, risk)
        figures = {
            "precision": precision,
            "lower_bound": min(bound, ceiling),
            "payments": every[n],
            "covered_payments": payments,
            "drawn": drawn[n][0],
            "wrong": drawn[n][2],
            "unlabelled": unlabelled,
        }
        if guarantee_risk:
            # A payment that no audit covers counts in full: as wrong, unless a label says right.
            right, all_mistakes = every[n] - every_unproven[n], mistakes[n] + beyond_audits[n]
            bound = audited_bound(every[n], right, all_mistakes, *design, guarantee_risk)
            highest = (ceiling * payments + every[n] - payments) / every[n]
            figures |= {"guaranteed": min(bound, highest), "unproven_beyond": beyond_audits[n]}
        yield figures
