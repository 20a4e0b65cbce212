"""A lower bound on precision from a sample whose payments had unequal chances.

Each drawn mistake counts as 1/chance mistakes. No payment can add more than 1/least chance to that
sum, so the sum varies less (in the convex order) than a binomial count at the least chance, and
drawing without replacement only lessens that. Markov's inequality on max(0, h - sum) then bounds
its lower tail, which is Bentkus's inequality. With no mistake seen this is the exact binomial
bound, and with some it is a few percent wider. It needs no large sample.
"""

import math

import numpy as np
from scipy.special import bdtr

from streamgrade.analysis.statistics import lower_bound

# The part of the risk that goes to the labels themselves, which say more once nearly all are in.
_CENSUS_SHARE = 0.1
_BISECTIONS = 32


def audited_bound(
    payments: int, known_right: int, mistakes: float, least_chance: float, audits: int, risk: float
) -> float:
    """`mistakes` is the weighted sum, and `audits` the most that could draw any one payment."""
    sampled = _most_mistakes(payments, mistakes, min(least_chance, 1), audits, risk)
    return max(1 - sampled, lower_bound(known_right, payments, risk * _CENSUS_SHARE) or 0)


def draws_needed(precision: float, risk: float) -> int:
    """Count the drawn payments that show this precision, if they are all right."""
    return math.ceil(-math.log(risk * (1 - _CENSUS_SHARE)) / (1 - precision))


def _most_mistakes(
    payments: int, mistakes: float, chance: float, audits: int, risk: float
) -> float:
    """Return the highest rate of mistakes under which so few could well have been drawn."""
    tries, seen = payments * audits, mistakes * chance
    # Any h above `seen` gives a true bound, and the best is among these.
    h = math.floor(seen) + 1 + np.arange(3 + 2 * math.isqrt(int(seen)))
    h = h[(h <= tries) & (h - seen > 1e-6)]

    def is_ruled_out(rate: float) -> bool:
        each = rate * chance / audits
        below = np.where(h > 1, bdtr(np.maximum(h - 2, 0), tries - 1, each), 0)
        shortfall = h * bdtr(h - 1, tries, each) - tries * each * below
        return bool((shortfall <= risk * (1 - _CENSUS_SHARE) * (h - seen)).any())

    possible, too_high = 0.0, 1.0
    for _ in range(_BISECTIONS):
        rate = (possible + too_high) / 2
        possible, too_high = (possible, rate) if is_ruled_out(rate) else (rate, too_high)
    return too_high
