"""Figures that count cases and not trials, since the trials of one case are not independent."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgrade.analysis.statistics import pass_hat_k, ratio
from streamgrade.analysis.trials import CATEGORY, Trials

Mask = NDArray[np.bool_]


def condensed(trials: Trials, kinds: NDArray[np.int64]) -> Trials:
    """Of the cases with one trial, keep one of each kind and category, and count its `copies`.

    Most payments are tried once, so this leaves the figures little to go through.
    """
    categories, places = trials.places(CATEGORY)
    repeated, cells = trials.repeated(), kinds * len(categories)
    cells += places
    cells[repeated] = no_cell = int(cells.max(initial=0)) + 1
    copies = np.bincount(cells)[:no_cell]
    example = np.empty(no_cell + 1, np.uint32)
    example[cells] = np.arange(len(cells), dtype=np.uint32)
    used = np.flatnonzero(copies)
    kept = trials.take(np.concatenate([example[used], repeated]))
    return kept.with_columns({"copies": np.concatenate([copies[used], np.ones_like(repeated)])})


class Cases:
    """Sums over each case's trials. A case's place in the results is the index of one of them."""

    def __init__(self, trials: Trials) -> None:
        self.slots = trials.case_slots()
        self._copies = trials.columns.get("copies", np.broadcast_to(1, len(trials)))

    def count(self, which: Mask | None) -> NDArray[np.int64]:
        slots = self.slots if which is None else self.slots[which]
        return np.bincount(slots, minlength=len(self.slots))

    def having(self, which: Mask | None) -> int:
        present = np.zeros(len(self.slots), bool)
        present[self.slots if which is None else self.slots[which]] = True
        return int(self._copies @ present)

    def weights(self, which: Mask) -> NDArray[np.float64]:
        """Weigh the chosen trials, so that each case's add up to one."""
        return np.asarray(self._copies[which] / self.count(which)[self.slots[which]])

    def mean(self, values: NDArray[np.float64], which: Mask) -> float | None:
        return ratio(float(values[which] @ self.weights(which)), self.having(which))

    def pass_rates(self, graded: Mask, passed: Mask) -> dict[str, Any]:
        trials, passes = self.count(graded), self.count(graded & passed)
        tried = np.flatnonzero(trials)
        rates, support = pass_hat_k(trials[tried], passes[tried], self._copies[tried])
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
