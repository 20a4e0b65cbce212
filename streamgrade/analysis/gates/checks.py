"""One line of a gate's result, and what a gate is given to work it out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from streamgrade.analysis.gates.pairing import Pairs, differences, paired
from streamgrade.analysis.gates.runs import RunSummary, Shortfall
from streamgrade.analysis.trials import Trials

Status = Literal["pass", "fail", "no-evidence", "not-applicable"]


@dataclass(frozen=True)
class Check:
    rule: str
    status: Status
    value: float | None
    limit: float | None
    # How many cases, trials or documents the value rests on.
    support: int | None
    detail: str = ""
    cases: Sequence[str] = ()


def status_of(*, fails: bool, lacks_evidence: bool = False) -> Status:
    return "fail" if fails else "no-evidence" if lacks_evidence else "pass"


def unknown(rule: str, limit: float | None, detail: str, cases: Sequence[str] = ()) -> Check:
    return Check(rule, "no-evidence", None, limit, None, detail, cases)


@dataclass(frozen=True)
class StoredRun:
    """A run in a store, which knows more than a baseline file does."""

    summary: RunSummary
    trials: Trials
    # Each trial's case.
    case_ids: Sequence[str]
    # One for each subset that the run says it ran.
    shortfalls: Sequence[Shortfall]
    # Why the store may hold less of the run than there is.
    gaps: Sequence[str]
    # Dead letters that would be gaps, had the user not accepted them.
    accepted_letters: int

    def cases_at(self, indices: Sequence[int]) -> list[str]:
        return list(dict.fromkeys(self.case_ids[index] for index in indices))


@dataclass(frozen=True)
class Evidence:
    stored: StoredRun
    baseline: RunSummary | None
    # Why a baseline in the store may be less than it seems.
    baseline_gaps: Sequence[str] = ()

    @property
    def run(self) -> RunSummary:
        return self.stored.summary

    @cached_property
    def why_unpaired(self) -> str:
        """Say why there is no comparable baseline; empty if there is one."""
        if self.baseline is None:
            return "There is no baseline. Pass --baseline."
        if found := differences(self.baseline, self.run):
            return f"The baseline differs in {'; '.join(found)}. Make a new one."
        return " ".join(self.baseline_gaps)

    @cached_property
    def pairs(self) -> Pairs:
        return {} if self.baseline is None or self.why_unpaired else paired(self.baseline, self.run)
