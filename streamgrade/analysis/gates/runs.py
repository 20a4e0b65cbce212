"""A run reduced to its cases: all that a comparison needs, and what a baseline file holds."""

from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple

import msgspec

from streamgrade.analysis.held_out import HELD_OUT
from streamgrade.grading.match import rules

Count = Annotated[int, msgspec.Meta(ge=0)]


class CaseResult(msgspec.Struct, rename="camel", omit_defaults=True):
    category: str
    trials: Annotated[int, msgspec.Meta(ge=1)]
    # Hashes of the payment with its ledger, and of the label.
    ledger: str
    label: str
    # How many trials had each outcome.
    outcomes: dict[str, Count]
    # Of an extraction: the trials in which a field failed, and in which it could not be graded.
    failed: dict[str, Count] = {}
    ungraded: dict[str, Count] = {}

    def has(self, outcome: str) -> bool:
        return bool(self.outcomes.get(outcome))

    def passes(self, field: str | None = None) -> int:
        if field is not None:
            return self.trials - self.failed.get(field, 0)
        passing = (rules.CORRECT_MATCH, rules.CORRECT_ABSTAIN, "correct")
        return sum(self.outcomes.get(outcome, 0) for outcome in passing)


class FieldTotals(msgspec.Struct):
    outcomes: dict[str, Count]
    documents: Count


class RunSummary(msgspec.Struct, rename="camel"):
    run: str
    task: str
    grader_version: str
    config: dict[str, Any]
    # The distinct values of each version label.
    versions: dict[str, list[Any]]
    p95_latency_ms: float | None
    p95_cost_usd: float | None
    fields: dict[str, FieldTotals]
    cases: dict[str, CaseResult]
    # The distinct thresholds of each category.
    thresholds: dict[str, list[float | str]] = {}

    def mixed(self) -> list[str]:
        """Name the labels that its trials differ in. Each category may have its own threshold."""
        versions = self.versions
        if self.thresholds and self.config.get("thresholds"):
            versions = versions | {"threshold": max(self.thresholds.values(), key=len)}
        return [key for key, values in versions.items() if len(values) > 1]

    def having(self, outcome: str) -> list[str]:
        return [case_id for case_id, case in self.cases.items() if case.has(outcome)]

    def trials_with(self, outcome: str) -> int:
        return sum(case.outcomes.get(outcome, 0) for case in self.cases.values())

    @property
    def trials(self) -> int:
        return sum(case.trials for case in self.cases.values())

    def nameable(self, case_ids: Iterable[str]) -> list[str]:
        """Leave out the held-out cases."""
        known = self.cases
        return sorted(i for i in case_ids if i not in known or known[i].category != HELD_OUT)


class Shortfall(NamedTuple):
    """What a run said that it would run, and did not."""

    subset: str
    planned_cases: int
    missing_cases: int
    # Those of them that can be named.
    missing_ids: list[str]
    # The cases that have some trials, and not all.
    short_ids: list[str]
