"""The figures of a field that follow from counts alone. Reports and metrics share them."""

from collections.abc import Iterable
from dataclasses import dataclass

from streamgrade.analysis.statistics import ratio
from streamgrade.grading.extract.config import FieldCosts

# For each rate, the outcome that it counts and the outcomes that it is a share of.
RATES = {
    "precision": ("correct", ("correct", "wrong", "hallucinated")),
    "recall": ("correct", ("correct", "wrong", "missing")),
    "hallucination_rate": ("hallucinated", ("hallucinated", "abstain_ok")),
    "abstention_rate": ("abstain_ok", ("hallucinated", "abstain_ok")),
}


@dataclass(frozen=True)
class FieldCounts:
    outcomes: dict[str, int]
    # Those in which the field is graded: not pending, and with a label that can be read.
    documents: int
    costs: FieldCosts

    def whole(self, rate: str) -> int:
        return sum(self.outcomes[outcome] for outcome in RATES[rate][1])

    def rate(self, rate: str) -> float | None:
        return ratio(self.outcomes[RATES[rate][0]], self.whole(rate))

    @property
    def f1(self) -> float | None:
        return ratio(2 * self.outcomes["correct"], self.whole("precision") + self.whole("recall"))

    @property
    def cost(self) -> float:
        return sum(float(cost) * self.outcomes[outcome] for outcome, cost in self.costs)

    @property
    def cost_per_1000(self) -> float | None:
        return ratio(1000 * self.cost, self.documents)


def cost_per_1000(fields: Iterable[FieldCounts]) -> float | None:
    """Add the fields' own rates, so that a field which awaits labels never counts as free."""
    known = [cost for field in fields if (cost := field.cost_per_1000) is not None]
    return sum(known) if known else None
