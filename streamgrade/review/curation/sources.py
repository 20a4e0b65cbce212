"""A live case as it stands in the log: its payment, its ledger, its label and its trials."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from streamgrade.events import jsontext
from streamgrade.events.models import TrialRecorded
from streamgrade.events.problems import BadEventError
from streamgrade.grading.casefile import CaseFile, Facts
from streamgrade.grading.config import MatchConfig
from streamgrade.grading.match.grader import MatchGrade, MatchGrader
from streamgrade.harness.case_sets.checking import require_runnable
from streamgrade.harness.tools import Json
from streamgrade.replay.scope import CaseReader, Selection
from streamgrade.store.log import Log
from streamgrade.store.log_records import Stored

# Rewriting compares each number in a text with each one in the ledger.
MAX_CASE_CHARS = 256 * 1024


class Source(NamedTuple):
    case_id: str
    at: int
    # The payment, the fixtures and the expected answer, which is empty if there is no label.
    case: Json
    category: str
    # Of the trials that stand under the same label, the latest last.
    grades: list[MatchGrade]


class _Keeping(MatchGrader):
    """Files each label whole, where grading needs only a hash of it."""

    def label_parts(self, expected: Any) -> dict[str, Any]:
        return super().label_parts(expected) | {"expected": expected}


class Sources:
    def __init__(self, log: Log, config: MatchConfig) -> None:
        self._cases = CaseReader(log, config, Selection(), None)
        self._cases.grader = self._grader = _Keeping(config, self._cases.opened_at)

    def read(self, history: Sequence[Stored]) -> tuple[CaseFile, list[TrialRecorded]]:
        """Return the case's file, and its shadow and live trials."""
        case, trials = self._cases.read(history)
        monitored = (trial for _, trial in trials if trial.mode != "offline")
        return case, sorted(monitored, key=lambda trial: trial.at)

    def source(
        self, history: Sequence[Stored], case: CaseFile, trials: Sequence[TrialRecorded]
    ) -> Source:
        """Take what `read` last gave. Raise BadEventError if it can't become a case of a set."""
        facts = case.facts_for(trials[-1].set_version if trials else "")
        record = self._record(facts)
        grades = [
            self._grader.match_grade(trial, facts)
            for trial in trials
            if trial.set_version == trials[-1].set_version
        ]
        at = trials[-1].at if trials else history[-1].received_at
        return Source(history[0].case_id, at, record, facts.category, grades)

    def _record(self, facts: Facts) -> Json:
        opened = self._cases.opened_at(facts.opening.position) if facts.opening else None
        if opened is None or not (opened.payment and opened.fixtures):
            raise BadEventError("it was recorded without its payment or its ledger")
        if len(opened.payment) + len(opened.fixtures) > MAX_CASE_CHARS:
            raise BadEventError(f"its payment and ledger are over {MAX_CASE_CHARS // 1024} KiB")
        try:
            payment, fixtures = jsontext.parse(opened.payment), jsontext.parse(opened.fixtures)
        except json.JSONDecodeError:
            raise BadEventError("its ledger is not JSON") from None
        expected = facts.label["expected"] if facts.label else {}
        record = {"payment": payment, "fixtures": fixtures, "expected": expected}
        require_runnable(record)
        return record
