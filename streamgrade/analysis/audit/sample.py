"""Drawing payments at random, stratified by category and confidence band."""

import heapq
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgrade.analysis.trials import CATEGORY, Trials
from streamgrade.events.models import Stratum
from streamgrade.grading.match.rules import MATCHED

# A few payments that the agent didn't match are drawn too, or a reviewer would know that it had.
NO_MATCH = -1.0
BANDS = (NO_MATCH, 0.0, 0.7, 0.9, 0.95, 0.99)
POOLED = ""
_DRAWS_FOR_A_CATEGORY = 30
# Shares of the sample. A bound is as tight as the least chance among the payments that it covers,
# so most of the sample is spread evenly over payments, and only a little over strata.
_APPLIED_BANDS, _ALL_MATCHES, _EACH_STRATUM, _UNMATCHED = 0.55, 0.25, 0.15, 0.05


class Sample(NamedTuple):
    strata: list[Stratum]
    # For each drawn payment, the index of its most confident trial, and its chance.
    drawn: list[tuple[int, float]]


def bands_of(trials: Trials) -> NDArray[np.int64]:
    """Return each trial's place in BANDS."""
    confidence = np.where(trials["action"] == MATCHED, trials["confidence"], NO_MATCH)
    return np.asarray(np.searchsorted(BANDS, confidence, "right") - 1, np.int64)


def draw_sample(trials: Trials, size: int, random: np.random.Generator) -> Sample:
    """Draw `size` payments, or all if there are fewer. No label has any say in which."""
    bands = bands_of(trials)
    best_first = np.argsort(-bands, kind="stable")
    payments = best_first[np.unique(trials["case"][best_first], return_index=True)[1]]
    band = bands[payments]

    names, categories = trials.places(CATEGORY)
    category = categories[payments].astype(np.int64)
    largest = np.argsort(-np.bincount(category), kind="stable")[: size // _DRAWS_FOR_A_CATEGORY]
    category = np.where(np.isin(category, largest) & (band > 0), category, len(names))
    names = [*names, POOLED]

    keys, stratum, sizes = np.unique(
        category * len(BANDS) + band, return_inverse=True, return_counts=True
    )
    category_of, band_of = np.divmod(keys, len(BANDS))
    is_match = band_of > 0
    is_applied = band_of >= bands[trials["auto_applied"]].min(initial=len(BANDS))
    quotas = np.zeros(len(keys))
    for share, weights in (
        (_APPLIED_BANDS, sizes * is_applied),
        (_ALL_MATCHES, sizes * is_match),
        (_EACH_STRATUM, is_match),
        (_UNMATCHED, ~is_match),
    ):
        quotas += share * weights / max(1, weights.sum())

    sample = Sample([], [])
    for n, count in enumerate(_apportion(size, quotas.tolist(), sizes.tolist())):
        members = payments[stratum == n]
        sample.strata.append(
            Stratum(
                category=names[category_of[n]],
                band=BANDS[band_of[n]],
                payments=len(members),
                drawn=count,
            )
        )
        chosen = random.choice(members, count, replace=False).tolist()
        sample.drawn.extend((index, count / len(members)) for index in chosen)
    return sample


def _apportion(size: int, quotas: list[float], limits: list[int]) -> list[int]:
    """Adams's method: every stratum gets one, and each next goes to the one furthest behind."""
    counts = [1] * len(quotas)
    waiting = sorted((1 / quota, n) for n, quota in enumerate(quotas) if limits[n] > 1)
    for _ in range(min(size, sum(limits)) - len(quotas)):
        _, n = heapq.heappop(waiting)
        counts[n] += 1
        if counts[n] < limits[n]:
            heapq.heappush(waiting, (counts[n] / quotas[n], n))
    return counts
