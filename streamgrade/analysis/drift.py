"""How an agent's answers and its traffic differ between two periods. No label is needed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgrade.analysis.statistics import ratio
from streamgrade.analysis.trials import Trials
from streamgrade.grading.match.rules import ESCALATED, MATCHED, UNREADABLE


def drift(before: Trials, after: Trials) -> dict[str, Any]:
    parts = [dict(period.by_category()) for period in (before, after)]
    nothing = np.array([], np.int64)
    categories = {}
    for name in sorted(parts[0].keys() | parts[1].keys()):
        old, new = (
            part[name] if name in part else period.take(nothing)
            for part, period in zip(parts, (before, after), strict=True)
        )
        shares = _pair(ratio(len(old), len(before)), ratio(len(new), len(after)))
        categories[name] = {"share": shares, **_shifts(old, new)}
    moves = [category["share"]["change"] for category in categories.values()]
    return {
        **_shifts(before, after),
        # The total variation distance: the share of traffic that changed category.
        "category_mix_shift": sum(map(abs, moves)) / 2 if len(before) and len(after) else None,
        "categories": categories,
    }


def _shifts(before: Trials, after: Trials) -> dict[str, Any]:
    def share_of(action: int) -> dict[str, Any]:
        counts = [int(np.count_nonzero(side["action"] == action)) for side in (before, after)]
        return _pair(ratio(counts[0], len(before)), ratio(counts[1], len(after))) | {
            "trials": counts
        }

    old, new = (np.sort(side["confidence"][side["action"] == MATCHED]) for side in (before, after))
    return {
        "trials": [len(before), len(after)],
        "abstention": share_of(ESCALATED),
        "invalid_output": share_of(UNREADABLE),
        "mean_confidence": _pair(ratio(old.sum(), len(old)), ratio(new.sum(), len(new))),
        "confidence_shift": _largest_gap(old, new),
    }


def _pair(before: float | None, after: float | None) -> dict[str, Any]:
    change = None if before is None or after is None else after - before
    return {"before": before, "after": after, "change": change}


def _largest_gap(old: NDArray[np.float64], new: NDArray[np.float64]) -> dict[str, float] | None:
    """Return the Kolmogorov-Smirnov distance, as the threshold whose coverage moved most."""
    if not (len(old) and len(new)):
        return None
    thresholds = np.union1d(old, new)
    gaps = np.searchsorted(old, thresholds) / len(old) - np.searchsorted(new, thresholds) / len(new)
    widest = int(np.abs(gaps).argmax())
    return {"threshold": float(thresholds[widest]), "change": float(gaps[widest])}
