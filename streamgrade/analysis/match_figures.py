"""Every figure of a matching report, for one set of trials."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from streamgrade.analysis.calibration import calibration
from streamgrade.analysis.cases import Cases, Mask
from streamgrade.analysis.match_counts import MatchCounts, trial_costs
from streamgrade.analysis.statistics import median_and_p95, ratio
from streamgrade.analysis.trials import Trials
from streamgrade.grading.config import NEVER, MatchCosts
from streamgrade.grading.match import rules
from streamgrade.grading.match.grader import CODE, OUTCOMES, tally_codes

Figures = dict[str, Any]

_COLUMNS = (
    *("case", "group", "outcome", "labelled", "auto_applied", "action", "currency", "amount_minor"),
    *("latency_ms", "cost_usd"),
)
# No threshold or cost changes these.
_STEADY = ("cases", "labelled_cases", "latency_ms", "spend_usd", "pass_hat_k", "pass_hat_k_cases")


def match_breakdown(trials: Trials, costs: MatchCosts, twin: Figures | None = None) -> Figures:
    """Return the figures overall, with each category's under `categories`.

    `twin` is the breakdown of the same grades under other thresholds or costs, if there is one.
    """
    needed = trials.only(_COLUMNS[:-2] if twin else _COLUMNS)
    # NumPy lets go of the interpreter, so the two halves of the work share two cores.
    with ThreadPoolExecutor(1) as beside:
        overall = beside.submit(_figures, trials, costs, twin)
        categories = {
            name: _figures(part, costs, twin and twin["categories"][name])
            for name, part in needed.by_category()
        }
        reliability = twin["calibration"] if twin else calibration(trials)
        return overall.result() | {"calibration": reliability, "categories": categories}


def _figures(trials: Trials, costs: MatchCosts, twin: Figures | None) -> Figures:
    counts = MatchCounts.of(dict(enumerate(np.bincount(tally_codes(trials.columns)).tolist())))
    cases, labelled, cost = Cases(trials), trials["labelled"], trial_costs(trials["outcome"], costs)
    auto_cases = cases.having(trials["auto_applied"] & labelled)
    wrong_cases = cases.having(_is(trials, rules.WRONG_MATCH_AUTO))
    return {
        "trials": len(trials),
        "labelled_trials": counts.labelled,
        "outcomes": counts.outcomes,
        "policy_violations": counts.outcomes[rules.FORBIDDEN],
        "auto_applied": counts.auto_applied_figures(auto_cases, wrong_cases),
        "coverage": ratio(sum(counts.auto_applied.values()), len(trials)),
        "abstention": _abstention(counts),
        "cost_per_case": cases.mean(cost, labelled & ~np.isnan(cost)),
        "total_cost": counts.total_cost(costs),
        "reviewed_matches": counts.reviewed_matches,
        "money_at_risk": _money_at_risk(trials),
        **({key: twin[key] for key in _STEADY} if twin else _steady_figures(trials, cases)),
    }


def _steady_figures(trials: Trials, cases: Cases) -> Figures:
    return {
        "cases": cases.having(None),
        "labelled_cases": cases.having(trials["labelled"]),
        "latency_ms": median_and_p95(trials["latency_ms"]),
        "spend_usd": median_and_p95(trials["cost_usd"]),
        **cases.pass_rates(trials["labelled"], _passed(trials)),
    }


def _is(trials: Trials, outcome: str) -> Mask:
    return np.asarray(trials["outcome"] == CODE[outcome])


def _passed(trials: Trials) -> Mask:
    return _is(trials, rules.CORRECT_MATCH) | _is(trials, rules.CORRECT_ABSTAIN)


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
    cases = Cases(trials)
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
    return cases.patterns(slots, trials["outcome"], OUTCOMES)


def thresholds_in(trials: Trials) -> list[float | str]:
    return [NEVER if each == np.inf else each for each in np.unique(trials["threshold"]).tolist()]
