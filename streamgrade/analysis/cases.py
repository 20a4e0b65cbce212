"""Figures that count cases and not trials, since the trials of one case are not independent."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgrade.analysis.statistics import pass_hat_k, ratio
from streamgrade.analysis.trials import Trials

Mask = NDArray[np.bool_]


class Cases:
    """Sums over each case's trials. A case's place in the results is the index of one of them."""

    def __init__(self, trials: Trials) -> None:
        self.slots = trials.case_slots()

    def count(self, which: Mask | None) -> NDArray[np.int64]:
        slots = self.slots if which is None else self.slots[which]
        return np.bincount(slots, minlength=len(self.slots))

    def having(self, which: Mask | None) -> int:
        present = np.zeros(len(self.slots), bool)
        present[self.slots if which is None else self.slots[which]] = True
        return int(np.count_nonzero(present))

    def weights(self, which: Mask) -> NDArray[np.float64]:
        """Weigh the chosen trials, so that their weighted sum is the mean of the cases' means."""
        per_case = self.count(which)
        return np.asarray(1 / (per_case[self.slots[which]] * np.count_nonzero(per_case)))

    def mean(self, values: NDArray[np.float64], which: Mask) -> float | None:
        per_case = self.count(which)
        sum_of_means = (values[which] / per_case[self.slots[which]]).sum()
        return ratio(sum_of_means, int(np.count_nonzero(per_case)))

    def pass_rates(self, graded: Mask, passed: Mask) -> dict[str, Any]:
        trials, passes = self.count(graded), self.count(graded & passed)
        rates, support = pass_hat_k(trials[trials > 0], passes[trials > 0])
        return {"pass_hat_k": rates, "pass_hat_k_cases": support}

    def patterns(
        self, slots: list[int], codes: NDArray[Any], outcomes: tuple[str, ...]
    ) -> list[tuple[int, dict[str, int]]]:
        """Return how often each of these cases had each outcome."""
        counts = {slot: [0] * len(outcomes) for slot in slots}
        shown = np.isin(self.slots, slots)
        for slot, code in zip(self.slots[shown].tolist(), codes[shown].tolist(), strict=True):
            counts[slot][code] += 1
        return [
            (slot, {outcome: n for outcome, n in zip(outcomes, row, strict=True) if n})
            for slot, row in counts.items()
        ]
