"""The change in cost per case between two matching runs, and how much of it chance explains."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamgrade.analysis.gates.pairing import Pairs
from streamgrade.analysis.gates.runs import CaseResult

SIGNIFICANCE = 0.05
_SHUFFLES = 9999
# Sums of the same costs in another order differ in their last bits.
_ROUNDING = 1e-9

# Each outcome's cost. `forbidden` and `pending` have none.
Weights = Mapping[str, float]


def costs_of(case: CaseResult, weights: Weights) -> list[float]:
    """Return the cost of each trial that has one. As in a report, a case needs a label."""
    costed = [name for name in case.outcomes if name in weights and case.label]
    return [weights[name] for name in costed for _ in range(case.outcomes[name])]


class Noise(NamedTuple):
    p_value: float
    # The largest increase that passes.
    limit: float


class CostChange:
    def __init__(self, pairs: Pairs, weights: Weights) -> None:
        sides = {i: [costs_of(case, weights) for case in pair] for i, pair in sorted(pairs.items())}
        self._costs = {case_id: (old, new) for case_id, (old, new) in sides.items() if old and new}
        changes = {
            case_id: sum(new) / len(new) - sum(old) / len(old)
            for case_id, (old, new) in self._costs.items()
        }
        self.cases = len(changes)
        self.increase = round(sum(changes.values()) / self.cases, 12) if changes else None
        self.dearer = [case_id for case_id, change in changes.items() if change > _ROUNDING]

    def noise(self) -> Noise:
        """Run a one-sided permutation test that shuffles both runs' trials within each case."""
        assert self.increase is not None
        # Seeded, so that the same two runs always get the same verdict.
        rng, totals = np.random.default_rng(0), np.zeros(_SHUFFLES)
        for old, new in self._costs.values():
            costs, counts = np.unique(old + new, return_counts=True)
            if len(costs) > 1:
                to_new = rng.multivariate_hypergeometric(counts, len(new), _SHUFFLES) @ costs
                totals += to_new / len(new) - (counts @ costs - to_new) / len(old)
        increases = np.sort(totals / self.cases)
        as_large = int(np.count_nonzero(increases >= self.increase - _ROUNDING))
        limit = increases[-round(SIGNIFICANCE * (_SHUFFLES + 1))]
        return Noise((as_large + 1) / (_SHUFFLES + 1), round(float(limit), 12))
