"""The matching figures that follow from counts alone. Reports and metrics share them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgrade.analysis.statistics import lower_bound, ratio
from streamgrade.grading.config import MatchCosts
from streamgrade.grading.match.grader import OUTCOMES, TALLIES
from streamgrade.grading.match.rules import CORRECT_MATCH, FORBIDDEN, PENDING, WRONG_MATCH_AUTO


def _no_outcomes() -> dict[str, int]:
    return dict.fromkeys(OUTCOMES, 0)


def nothing_auto_applied() -> dict[str, Any]:
    """Every report has these keys, whatever its task."""
    return {"labelled": 0, "correct": 0, "pending": 0, "precision": None}


def outcome_costs(costs: MatchCosts) -> dict[str, float]:
    """Return each outcome's cost. `forbidden` and `pending` have none."""
    weights = costs.model_dump()
    return {outcome: weights[outcome] for outcome in OUTCOMES if outcome in weights}


def trial_costs(outcome_codes: NDArray[Any], costs: MatchCosts) -> NDArray[np.float64]:
    """Return each trial's cost, or NaN."""
    weights = outcome_costs(costs)
    return np.asarray(np.array([weights.get(name, np.nan) for name in OUTCOMES])[outcome_codes])


@dataclass
class MatchCounts:
    outcomes: dict[str, int] = field(default_factory=_no_outcomes)
    auto_applied: dict[str, int] = field(default_factory=_no_outcomes)
    labelled: int = 0
    escalated: int = 0

    @classmethod
    def of(cls, trials_by_code: Mapping[int, int]) -> "MatchCounts":
        counts = cls()
        for code, trials in trials_by_code.items():
            outcome, labelled, auto_applied, escalated = TALLIES[code]
            counts.outcomes[outcome] += trials
            counts.auto_applied[outcome] += trials * auto_applied
            counts.labelled += trials * labelled
            counts.escalated += trials * escalated
        return counts

    @property
    def trials(self) -> int:
        return sum(self.outcomes.values())

    @property
    def auto_labelled(self) -> int:
        return self.auto_applied[CORRECT_MATCH] + self.auto_applied[WRONG_MATCH_AUTO]

    @property
    def precision(self) -> float | None:
        return ratio(self.auto_applied[CORRECT_MATCH], self.auto_labelled)

    @property
    def reviewed_matches(self) -> int:
        """The correct matches that a person still has to look at."""
        return self.outcomes[CORRECT_MATCH] - self.auto_applied[CORRECT_MATCH]

    def auto_applied_figures(self, labelled_cases: int, wrong_cases: int) -> dict[str, Any]:
        """Trials of one case are not independent, so the bound counts cases by their worst."""
        return {
            "trials": sum(self.auto_applied.values()),
            "labelled": self.auto_labelled,
            "correct": self.auto_applied[CORRECT_MATCH],
            "pending": self.auto_applied[PENDING],
            "precision": self.precision,
            "lower_bound": lower_bound(labelled_cases - wrong_cases, labelled_cases),
            "labelled_cases": labelled_cases,
            "wrong_cases": wrong_cases,
        }

    def total_cost(self, costs: MatchCosts) -> float | None:
        if self.trials == self.outcomes[PENDING] + self.outcomes[FORBIDDEN]:
            return None
        of_outcomes = sum(cost * self.outcomes[name] for name, cost in outcome_costs(costs).items())
        return of_outcomes + costs.review * self.reviewed_matches
