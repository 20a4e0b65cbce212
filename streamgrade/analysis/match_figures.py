"""Every figure of a matching report, for one set of trials."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgrade.analysis.match_counts import MatchCounts, outcome_costs
from streamgrade.analysis.statistics import lower_bound, median_and_p95, pass_hat_k, ratio
from streamgrade.analysis.trials import Trials, flips
from streamgrade.grading.config import MatchCosts
from streamgrade.grading.match import rules
from streamgrade.grading.match.grader import CODE, OUTCOMES, tally_codes

Mask = NDArray[np.bool_]


def match_figures(trials: Trials, costs: MatchCosts) -> dict[str, Any]:
    counts = MatchCounts.of(dict(enumerate(np.bincount(tally_codes(trials.columns)).tolist())))
    cases = _Cases(trials)
    labelled = cases.count(trials["labelled"])
    passes = cases.count(trials["labelled"] & _passed(trials))
    pass_rates, pass_support = pass_hat_k(labelled[labelled > 0], passes[labelled > 0])
    return {
        "trials": len(trials),
        "cases": cases.having(None),
        "labelled_trials": counts.labelled,
        "labelled_cases": int(np.count_nonzero(labelled)),
        "outcomes": counts.outcomes,
        "policy_violations": counts.outcomes[rules.FORBIDDEN],
        "auto_applied": _auto_applied(trials, counts, cases),
        "coverage": ratio(sum(counts.auto_applied.values()), len(trials)),
        "abstention": _abstention(counts),
        "cost_per_case": _cost_per_case(trials, cases, costs),
        "total_cost": counts.total_cost(costs),
        "reviewed_matches": counts.reviewed_matches,
        "money_at_risk": _money_at_risk(trials),
        "latency_ms": median_and_p95(trials["latency_ms"]),
        "spend_usd": median_and_p95(trials["cost_usd"]),
        "pass_hat_k": pass_rates,
        "pass_hat_k_cases": pass_support,
    }


class _Cases:
    """Sums over each case's trials."""

    def __init__(self, trials: Trials) -> None:
        self.slots = trials.case_slots()

    def count(self, which: Mask | None) -> NDArray[np.int64]:
        slots = self.slots if which is None else self.slots[which]
        return np.bincount(slots, minlength=len(self.slots))

    def having(self, which: Mask | None) -> int:
        return int(np.count_nonzero(self.count(which)))


def _is(trials: Trials, outcome: str) -> Mask:
    return np.asarray(trials["outcome"] == CODE[outcome])


def _passed(trials: Trials) -> Mask:
    return _is(trials, rules.CORRECT_MATCH) | _is(trials, rules.CORRECT_ABSTAIN)


def _auto_applied(trials: Trials, counts: MatchCounts, cases: _Cases) -> dict[str, Any]:
    # Trials of one case are not independent, so the bound counts cases, each by its worst trial.
    labelled_cases = cases.having(trials["auto_applied"] & trials["labelled"])
    wrong_cases = cases.having(_is(trials, rules.WRONG_MATCH_AUTO))
    return {
        "trials": sum(counts.auto_applied.values()),
        "labelled": counts.auto_labelled,
        "correct": counts.auto_applied[rules.CORRECT_MATCH],
        "pending": counts.auto_applied[rules.PENDING],
        "precision": counts.precision,
        "lower_bound": lower_bound(labelled_cases - wrong_cases, labelled_cases),
        "labelled_cases": labelled_cases,
        "wrong_cases": wrong_cases,
    }


def _abstention(counts: MatchCounts) -> dict[str, Any]:
    escalated = counts.escalated
    correct, missed = counts.outcomes[rules.CORRECT_ABSTAIN], counts.outcomes[rules.MISSED_MATCH]
    return {
        "rate": ratio(escalated, counts.trials),
        "trials": escalated,
        "correct": correct,
        "missed": missed,
        "pending": escalated - correct - missed,
    }


def _cost_per_case(trials: Trials, cases: _Cases, costs: MatchCosts) -> float | None:
    weights = outcome_costs(costs)
    cost = np.array([weights.get(outcome, np.nan) for outcome in OUTCOMES])[trials["outcome"]]
    costed = trials["labelled"] & ~np.isnan(cost)
    per_case = cases.count(costed)
    sum_of_means = (cost[costed] / per_case[cases.slots[costed]]).sum()
    return ratio(sum_of_means, int(np.count_nonzero(per_case)))


def _money_at_risk(trials: Trials) -> dict[str, Any]:
    """Count each payment once, however many of its trials were confidently wrong."""
    wrong = np.flatnonzero(_is(trials, rules.WRONG_MATCH_AUTO))
    payments = wrong[np.unique(trials["case"][wrong], return_index=True)[1]]
    totals: dict[str, int] = {}
    unknown = 0
    for number, amount in zip(
        trials["currency"][payments].tolist(),
        trials["amount_minor"][payments].tolist(),
        strict=True,
    ):
        if currency := trials.names[number][0]:
            # A refund that is booked wrongly doesn't make up for a payment that is.
            totals[currency] = totals.get(currency, 0) + abs(amount)
        else:
            unknown += 1
    return {
        "minor_units": dict(sorted(totals.items())),
        "payments": len(payments),
        "payments_without_amount": unknown,
    }


def case_patterns(trials: Trials, limit: int) -> list[tuple[int, dict[str, int]]]:
    """Return one trial's index and the outcomes for each case, the most dangerous first.

    A case that is mostly right and sometimes confidently wrong leads: a spot check would miss it.
    """
    cases = _Cases(trials)
    total, passes = cases.count(None), cases.count(_passed(trials))
    confidently_wrong = cases.count(_is(trials, rules.WRONG_MATCH_AUTO)) > 0
    tiers = (
        confidently_wrong & (passes * 2 > total),
        confidently_wrong,
        cases.count(_is(trials, rules.FORBIDDEN)) > 0,
        passes + cases.count(_is(trials, rules.PENDING)) < total,
        total > 0,
    )
    tier_of_slot = np.select(tiers, range(len(tiers)), len(tiers))
    slots: list[int] = []
    for tier in range(len(tiers)):
        if len(slots) < limit:
            members = np.flatnonzero(tier_of_slot == tier)
            largest_first = np.argsort(-np.abs(trials["amount_minor"][members]), kind="stable")
            slots += members[largest_first[: limit - len(slots)]].tolist()
    patterns = {slot: [0] * len(OUTCOMES) for slot in slots}
    shown = np.isin(cases.slots, slots)
    for slot, code in zip(
        cases.slots[shown].tolist(), trials["outcome"][shown].tolist(), strict=True
    ):
        patterns[slot][code] += 1
    return [
        (slot, {outcome: n for outcome, n in zip(OUTCOMES, counts, strict=True) if n})
        for slot, counts in patterns.items()
    ]


def match_flips(old: Trials, new: Trials) -> list[dict[str, Any]]:
    return flips(old["outcome"], new["outcome"], OUTCOMES)
