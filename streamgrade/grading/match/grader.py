"""The matching rules, applied to events and reduced to what a view stores."""

import hashlib
import math
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgrade.events import jsontext
from streamgrade.events.contents import Expected
from streamgrade.events.models import TrialRecorded
from streamgrade.events.problems import BadEventError, quote
from streamgrade.grading.casefile import Facts, LabelParts
from streamgrade.grading.config import MatchConfig
from streamgrade.grading.match import rules
from streamgrade.grading.match.answer import Allocations, Answer, read_answer
from streamgrade.grading.match.policy import FAILED_CHECK, Checks, Ledger, read_ledger, run_checks
from streamgrade.grading.task import CaseLoader, Columns, Grade, Rows, why_unlabelled

DEFAULT_THRESHOLD = 0.9
OUTCOMES = (
    rules.CORRECT_MATCH,
    rules.CORRECT_ABSTAIN,
    rules.MISSED_MATCH,
    rules.WRONG_MATCH,
    rules.WRONG_MATCH_AUTO,
    rules.INVALID_OUTPUT,
    rules.FORBIDDEN,
    rules.PENDING,
)
INCIDENT_OUTCOMES = (rules.WRONG_MATCH_AUTO, rules.FORBIDDEN)
CODE = {outcome: code for code, outcome in enumerate(OUTCOMES)}

# A last column, which only the grades of a config that derives categories have.
DERIVED = "has_derived_category"

_INCIDENTS_BY_CODE = [(name,) if name in INCIDENT_OUTCOMES else () for name in OUTCOMES]
_NO_CHECKS = Checks()
# As JSON. Parsed, they take several times as much.
_CACHED_LEDGER_CHARS = 8 * 1024 * 1024


class MatchGrade(NamedTuple):
    """Enough to regrade a trial under a new label or threshold without reading its trace."""

    outcome: int
    labelled: bool
    auto_applied: bool
    action: int
    passes_checks: bool
    allocations: bytes
    confidence: float
    threshold: float

    @classmethod
    def of(cls, grade: Grade) -> "MatchGrade":
        return cls._make(grade[: len(cls._fields)])


# As MatchGrade._make, without its Python frame.
_as_grade: Callable[[Grade], MatchGrade] = partial(tuple.__new__, MatchGrade)


class Tally(NamedTuple):
    """What one of the view's counters counts."""

    outcome: str
    labelled: bool
    auto_applied: bool
    escalated: bool


# In the order of their codes.
TALLIES = [Tally(name, *flags) for name in OUTCOMES for flags in product((False, True), repeat=3)]


def tally_codes(rows: Rows | Columns) -> NDArray[np.int64]:
    codes = rows["outcome"]
    for flag in (rows["labelled"], rows["auto_applied"], rows["action"] == rules.ESCALATED):
        codes = codes * 2 + flag
    return np.asarray(codes, np.int64)


def at_threshold(columns: Columns, threshold: float | NDArray[np.float64]) -> Columns:
    """Regrade trials, live ones too, at one threshold or each at its own. NaN leaves one as is."""
    auto = rules.would_be_applied(
        columns["action"], columns["passes_checks"], columns["confidence"], threshold
    )
    if (is_left := np.isnan(threshold)).any():
        auto = np.where(is_left, columns["auto_applied"], auto)
        threshold = np.where(is_left, columns["threshold"], threshold)
    wrong, wrong_auto = np.uint8(CODE[rules.WRONG_MATCH]), np.uint8(CODE[rules.WRONG_MATCH_AUTO])
    outcome = columns["outcome"].copy()
    mistakes = np.flatnonzero((outcome == wrong) | (outcome == wrong_auto))
    outcome[mistakes] = np.where(auto[mistakes], wrong_auto, wrong)
    return columns | {
        "outcome": outcome,
        "auto_applied": auto,
        "threshold": np.broadcast_to(np.asarray(threshold, np.float64), len(auto)),
    }


class MatchGrader:
    columns = tuple(zip(MatchGrade._fields, ("B", "?", "?", "B", "?", "8s", "d", "d"), strict=True))

    def __init__(self, config: MatchConfig, load_case: CaseLoader) -> None:
        self._policy = config.policy
        self._varies_by_category = bool(config.thresholds)
        self._threshold_of = lru_cache(1024)(config.threshold_for)
        self._allowed_tools = frozenset(config.allowed_tools)
        self._load_case = load_case
        self._ledgers: dict[int, Ledger] = {}
        self._ledger_chars = 0

    def label_parts(self, expected: Expected) -> LabelParts:
        if expected["kind"] == "escalate":
            return {"answer": [None, True]}
        if expected["kind"] == "match":
            pairs = [(item["invoiceId"], item["amountMinor"]) for item in expected["allocations"]]
            return {"answer": [_digest(pairs), bool(expected.get("escalateAlsoAcceptable"))]}
        raise BadEventError(
            f"expected.kind is {quote(expected['kind'])}; "
            'the match task takes "match" or "escalate"'
        )

    def grade(self, trial: TrialRecorded, facts: Facts) -> Grade:
        return self.match_grade(trial, facts)

    def match_grade(self, trial: TrialRecorded, facts: Facts) -> MatchGrade:
        answer = read_answer(trial, self._allowed_tools)
        action, confidence = answer.action, answer.confidence
        threshold = self._threshold_for(trial, facts)
        # A check that lacks its data passes, so that missing data never hides a wrong match.
        passes_checks = self._policy is None or False not in self._checks(answer, facts)
        if trial.mode == "live" and trial.auto_applied is not None:
            auto = trial.auto_applied and action == rules.MATCHED
        else:
            auto = rules.would_be_applied(action, passes_checks, confidence, threshold)
        allocations = _digest(answer.allocations) if answer.allocations else b""
        label = facts.label["answer"] if facts.label else None
        outcome = CODE[rules.decide(action, allocations, label, auto)]
        return _as_grade(
            (outcome, bool(label), auto, action, passes_checks, allocations, confidence, threshold)
        )

    def regrade(self, grade: Grade, old: Facts, new: Facts) -> Grade | None:
        if self._policy is not None and new.opening != old.opening:
            return None
        if self._varies_by_category and new.category != old.category:
            return None
        _, _, auto, action, _, allocations, _, _ = grade
        label = new.label["answer"] if new.label else None
        return CODE[rules.decide(action, allocations, label, auto)], bool(label), *grade[2:]

    def _threshold_for(self, trial: TrialRecorded, facts: Facts) -> float:
        configured, recorded = self._threshold_of(facts.category), trial.threshold
        if recorded is not None and (configured is None or trial.mode == "live"):
            return recorded
        return DEFAULT_THRESHOLD if configured is None else configured

    def _checks(self, answer: Answer, facts: Facts) -> Checks:
        policy = self._policy
        if policy is None or facts.opening is None or answer.action != rules.MATCHED:
            return _NO_CHECKS
        ledger = self._ledger_at(facts.opening.position)
        return run_checks(answer.allocations, ledger, policy.tolerance_minor)

    def _ledger_at(self, position: int) -> Ledger:
        if position not in self._ledgers:
            case = self._load_case(position)
            if self._ledger_chars > _CACHED_LEDGER_CHARS:
                self._ledgers, self._ledger_chars = {}, 0
            self._ledgers[position] = read_ledger(case)
            self._ledger_chars += len(case.fixtures) + 200
        return self._ledgers[position]

    def incident_outcomes(self, grade: Grade) -> tuple[str, ...]:
        return _INCIDENTS_BY_CODE[int(grade[0])]

    def closed_by(self, before: Grade, after: Grade) -> Iterable[str]:
        # No later fact undoes a forbidden call.
        was_graded = before[0] != CODE[rules.PENDING]
        return (rules.WRONG_MATCH_AUTO,) if was_graded and before[0] != after[0] else ()

    def tally_codes(self, rows: Rows) -> NDArray[np.int64]:
        return tally_codes(rows).reshape(-1, 1)

    def is_pending(self, rows: Rows) -> NDArray[np.bool_]:
        return np.asarray(rows["outcome"] == CODE[rules.PENDING])

    def explain(self, trial: TrialRecorded, facts: Facts) -> tuple[str, str]:
        answer, grade = read_answer(trial, self._allowed_tools), self.match_grade(trial, facts)
        outcome = OUTCOMES[grade.outcome]
        if answer.fault:
            return outcome, answer.fault[0].upper() + answer.fault[1:] + "."
        if not facts.label:
            reason = why_unlabelled(facts)
        elif answer.action == rules.ESCALATED:
            verdict = "accepts that" if outcome == rules.CORRECT_ABSTAIN else "has a match"
            reason = f"The agent escalated, and the label {verdict}."
        elif facts.label["answer"][0] is None:
            reason = "The agent matched, but the label says to escalate."
        else:
            verdict = "equal" if outcome == rules.CORRECT_MATCH else "differ from"
            reason = f"The allocations {verdict} the label's."
        if answer.action == rules.MATCHED:
            reason += f" {self._why_applied(trial, grade, self._checks(answer, facts))}."
        return outcome, reason

    def _why_applied(self, trial: TrialRecorded, grade: MatchGrade, checks: Checks) -> str:
        if trial.mode == "live" and trial.auto_applied is not None:
            return f"The trace says that it was {'' if grade.auto_applied else 'not '}auto-applied"
        if not grade.passes_checks:
            return f"Not auto-applied: {FAILED_CHECK[checks.index(False)]}"
        if grade.threshold == math.inf:
            return "Not auto-applied: its category never is"
        verdict, verb = ("Auto", "reaches") if grade.auto_applied else ("Not auto", "is under")
        return (
            f"{verdict}-applied: confidence {grade.confidence} {verb} "
            f"the threshold {grade.threshold}"
        )


def _digest(allocations: Allocations) -> bytes:
    """Hash allocations as a multiset: order is free, ids and repeats are exact."""
    return hashlib.blake2b(jsontext.dump_bytes(sorted(allocations)), digest_size=8).digest()
