"""Ratios, bounds and percentiles that any task can use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

CONFIDENCE = 0.95
RISK = 1 - CONFIDENCE
MAX_PASS_K = 50


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def lower_bound(successes: int, total: int, risk: float = RISK) -> float | None:
    """Return the one-sided Clopper-Pearson bound on a rate."""
    if not successes:
        return 0.0 if total else None
    # SciPy is slow to load, and the consumer shares this module without needing it.
    from scipy.special import betaincinv

    return float(betaincinv(successes, total - successes + 1, risk))


def median_and_p95(values: NDArray[np.float64]) -> dict[str, Any]:
    """Summarise the values that are known; NaN stands for one that was not recorded."""
    known = values[~np.isnan(values)]
    median, p95 = (
        np.percentile(known, (50, 95), overwrite_input=True).tolist()
        if len(known)
        else (None, None)
    )
    return {"median": median, "p95": p95, "trials": len(known)}


def pass_hat_k(
    trials: NDArray[np.int64], passes: NDArray[np.int64]
) -> tuple[dict[str, float | None], dict[str, int]]:
    """Return pass^k and its number of cases for each k, given each case's trials and passes."""
    if not len(trials):
        return {"1": None}, {"1": 0}
    base = int(trials.max()) + 1
    kinds, cases = np.unique(trials * base + passes, return_counts=True)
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
