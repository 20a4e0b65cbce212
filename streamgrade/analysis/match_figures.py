"""Every figure of a matching report, for one set of trials."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgrade.analysis.calibration import calibration
from streamgrade.analysis.cases import Cases, Mask, condensed
from streamgrade.analysis.match_counts import MatchCounts, trial_costs
from streamgrade.analysis.statistics import median_and_p95, ratio
from streamgrade.analysis.trials import Trials
from streamgrade.grading.config import NEVER, MatchCosts
from streamgrade.grading.match import rules
from streamgrade.grading.match.grader import CODE, OUTCOMES, tally_codes

Figures = dict[str, Any]

_COLUMNS = ("case", "group", "outcome", "labelled", "auto_applied", "action")
_SPREADS = {"latency_ms": "latency_ms", "spend_usd": "cost_usd"}


def match_breakdown(trials: Trials, costs: MatchCosts) -> Figures:
    """Return the figures that follow from the grades, with each category's under `categories`."""
    few = condensed(trials.only(_COLUMNS), tally_codes(trials.columns))
    wrong = trials.only(("case", "group", "currency", "amount_minor")).take(
        np.flatnonzero(_is(trials, rules.WRONG_MATCH_AUTO))
    )
    wrong_in, none = dict(wrong.by_category()), wrong.take(np.arange(0))
    categories = {
        name: _figures(part, wrong_in.get(name, none), costs) for name, part in few.by_category()
    }
    return _figures(few, wrong, costs) | {"categories": categories}


def steady_breakdown(trials: Trials) -> Figures:
    """Return, in the same shape, the figures that no threshold or cost changes."""

    def spreads(part: Trials) -> Figures:
        return {key: median_and_p95(part[column]) for key, column in _SPREADS.items()}

    parts = trials.only(("group", *_SPREADS.values())).by_category()
    categories = {name: spreads(part) for name, part in parts}
    return spreads(trials) | {"calibration": calibration(trials), "categories": categories}


def _figures(trials: Trials, wrong: Trials, costs: MatchCosts) -> Figures:
    """`trials` are condensed, and `wrong` are all that are confidently wrong."""
    tallies = np.bincount(tally_codes(trials.columns), trials["copies"]).astype(np.int64)
    counts = MatchCounts.of({code: n for code, n in enumerate(tallies.tolist()) if n})
    cases, labelled, cost = Cases(trials), trials["labelled"], trial_costs(trials["outcome"], costs)
    auto_cases = cases.having(trials["auto_applied"] & labelled)
    wrong_cases = cases.having(_is(trials, rules.WRONG_MATCH_AUTO))
    return {
        "trials": counts.trials,
        "labelled_trials": counts.labelled,
        "outcomes": counts.outcomes,
        "policy_violations": counts.outcomes[rules.FORBIDDEN],
        "auto_applied": counts.auto_applied_figures(auto_cases, wrong_cases),
        "coverage": ratio(sum(counts.auto_applied.values()), counts.trials),
        "abstention": _abstention(counts),
        "cost_per_case": cases.mean(cost, labelled & ~np.isnan(cost)),
        "total_cost": counts.total_cost(costs),
        "reviewed_matches": counts.reviewed_matches,
        "money_at_risk": _money_at_risk(wrong),
        "cases": cases.having(None),
        "labelled_cases": cases.having(labelled),
        **cases.pass_rates(labelled, _passed(trials)),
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


def _money_at_risk(wrong: Trials) -> dict[str, Any]:
    """Count each payment once, however many of its trials were confidently wrong."""
    payments = np.unique(wrong["case"], return_index=True)[1]
    # A refund that is booked wrongly doesn't make up for a payment that is.
    currencies, amounts = wrong["currency"][payments], np.abs(wrong["amount_minor"][payments])
    totals: dict[str, int] = {}
    unknown = 0
    for number in np.flatnonzero(np.bincount(currencies)).tolist():
        # Python's integers, which can't overflow.
        of_currency = amounts[currencies == number].tolist()
        if currency := wrong.names[number][0]:
            totals[currency] = totals.get(currency, 0) + sum(of_currency)
        else:
            unknown += len(of_currency)
    return {
        "minor_units": dict(sorted(totals.items())),
        "payments": len(payments),
        "payments_without_amount": unknown,
    }


def case_patterns(trials: Trials, limit: int) -> list[tuple[int, dict[str, int]]]:
    """Return one trial's index and the outcomes for each case, the most dangerous first.

    A case that is mostly right and sometimes confidently wrong leads: a spot check would miss it.
    """
    is_wrong = np.zeros(int(trials["case"].max(initial=0)) + 1, bool)
    is_wrong[trials["case"][_is(trials, rules.WRONG_MATCH_AUTO)]] = True
    # When those cases fill the list, the rest need no ranking.
    among = np.flatnonzero(is_wrong.take(trials["case"]) | (np.count_nonzero(is_wrong) < limit))
    trials = trials.only(("case", "outcome", "amount_minor")).take(among)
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
    patterns = cases.patterns(slots, trials["outcome"], OUTCOMES)
    return [(int(among[slot]), outcomes) for slot, outcomes in patterns]


def thresholds_in(trials: Trials) -> list[float | str]:
    # Neighbours mostly have the same one.
    distinct = _without_repeats(np.sort(_without_repeats(trials["threshold"])))
    return [NEVER if each == np.inf else each for each in distinct.tolist()]


def _without_repeats(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])
