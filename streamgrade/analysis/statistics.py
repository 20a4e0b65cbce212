"""Ratios, bounds and percentiles that any task can use."""

from math import exp, isqrt, lgamma, log, log1p
from typing import Any

import numpy as np
from numpy.typing import NDArray

CONFIDENCE = 0.95
RISK = 1 - CONFIDENCE
MAX_PASS_K = 50


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def lower_bound(successes: int, total: int, risk: float = RISK) -> float | None:
    """Return the one-sided Clopper-Pearson bound: the rate at which this many or more is a `risk`.

    SciPy has it too, but takes longer to load than a report takes on a million trials.
    """
    if not successes:
        return 0.0 if total else None
    failures = total - successes
    # The binomial tail's terms, each from the one before. Ten standard deviations hold them all.
    further = np.arange(min(failures, 40 + 5 * isqrt(total)))
    steps = (failures - further) / (successes + further + 1)
    log_ways = lgamma(total + 1) - lgamma(successes + 1) - lgamma(failures + 1)
    rate = successes / (total + 1)
    # Newton's method always gets there, since the tail's logarithm is concave in the rate's.
    for _ in range(100):
        tail_over_first = 1 + float(np.cumprod(steps * (rate / (1 - rate))).sum())
        log_first = log_ways + successes * log(rate) + failures * log1p(-rate)
        miss = log(risk) - log_first - log(tail_over_first)
        rate *= exp(miss * tail_over_first / successes)
        if abs(miss) < 1e-7:
            break
    return rate


def median_and_p95(values: NDArray[np.float64]) -> dict[str, Any]:
    """Summarise the values that are known; NaN stands for one that was not recorded."""
    # A sort is vectorised, which makes it quicker than np.percentile. NaN goes last.
    known = np.sort(values)
    known = known[: np.searchsorted(known, np.nan)]

    def quantile(share: float) -> float | None:
        place, beyond = divmod(share * (len(known) - 1), 1)
        around = known[int(place) : int(place) + 2].tolist()
        return around[0] + (around[-1] - around[0]) * beyond if around else None

    return {"median": quantile(0.5), "p95": quantile(0.95), "trials": len(known)}


def pass_hat_k(
    trials: NDArray[np.int64], passes: NDArray[np.int64], copies: NDArray[np.int64] | None = None
) -> tuple[dict[str, float | None], dict[str, int]]:
    """Return pass^k and its number of cases for each k, given how many cases have each record."""
    if not len(trials):
        return {"1": None}, {"1": 0}
    base = int(trials.max()) + 1
    kinds, kind_of_case = np.unique(trials * base + passes, return_inverse=True)
    cases = np.bincount(kind_of_case, copies)
    trials, passes = np.divmod(kinds, base)
    chance = np.ones(len(kinds))
    rates: dict[str, float | None] = {}
    support = {}
    for k in range(1, min(base - 1, MAX_PASS_K) + 1):
        enough = trials >= k
        # C(passes, k) / C(trials, k), one factor at a time.
        chance *= np.maximum(passes - k + 1, 0) / np.maximum(trials - k + 1, 1)
        support[str(k)] = int(cases[enough].sum())
        rates[str(k)] = ratio((chance * cases)[enough].sum(), support[str(k)])
    return rates, support
