"""Calling a user's function for each trial. Its failure is that trial's outcome, and no more."""

import json
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgrade.events import jsontext
from streamgrade.events.contents import Expected
from streamgrade.events.models import Event, TrialRecorded
from streamgrade.events.problems import quote
from streamgrade.events.unpacking import unpack
from streamgrade.grading.casefile import Facts, LabelParts
from streamgrade.grading.match.rules import PENDING, WRONG_MATCH_AUTO
from streamgrade.grading.plugin.config import GRADER_ERROR, PluginConfig
from streamgrade.grading.plugins import load_plugin
from streamgrade.grading.task import CaseLoader, Grade, Rows, why_unlabelled


class PluginGrader:
    # `labelled` says that the plug-in gave one of its own outcomes.
    columns = (("outcome", "B"), ("labelled", "?"))

    def __init__(self, config: PluginConfig, load_case: CaseLoader) -> None:
        self._config = config
        self._outcomes = config.all_outcomes
        self._load_case = load_case

    def label_parts(self, expected: Expected) -> LabelParts:
        return {"expected": jsontext.dump(expected)}

    def explain(self, trial: TrialRecorded, facts: Facts) -> tuple[str, str]:
        outcome, reason = self._call(trial, facts)
        return outcome, reason.encode(errors="backslashreplace").decode()

    def _call(self, trial: TrialRecorded, facts: Facts) -> tuple[str, str]:
        # Loaded late, so that reading a view needs no plug-in.
        function = load_plugin(self._config.task)
        case = None
        if facts.opening:
            case = _record(self._load_case(facts.opening.position), "id")
            # The label that stands is passed on its own; this one may be outdated.
            case.pop("expected", None)
        expected = _plain(facts.label["expected"]) if facts.label else None
        try:
            # Standard output is for results.
            with redirect_stdout(sys.stderr):
                returned = function(
                    _record(trial, "caseId"), case, expected, **self._config.options
                )
        except (Exception, SystemExit) as error:
            return GRADER_ERROR, f"The plug-in raised {type(error).__name__}: {error}"
        has_reason = isinstance(returned, tuple) and len(returned) == 2
        outcome, reason = returned if has_reason else (returned, "")
        if outcome is None or (isinstance(outcome, str) and outcome == PENDING):
            fallback = "The plug-in gave no outcome." if facts.label else why_unlabelled(facts)
            return PENDING, str(reason or fallback)
        if not isinstance(outcome, str) or outcome not in self._config.outcomes:
            return GRADER_ERROR, f"The plug-in returned {quote(outcome)}, which is not in outcomes."
        return outcome, str(reason or "The plug-in gave no reason.")

    def grade(self, trial: TrialRecorded, facts: Facts) -> Grade:
        code = self._outcomes.index(self._call(trial, facts)[0])
        return code, code < len(self._config.outcomes)

    def regrade(self, grade: Grade, old: Facts, new: Facts) -> Grade | None:
        return grade if (new.label, new.opening) == (old.label, old.opening) else None

    def incident_outcomes(self, grade: Grade) -> tuple[str, ...]:
        outcome = self._outcomes[grade[0]]
        return (outcome,) if outcome in self._config.incidents else ()

    def closed_by(self, before: Grade, after: Grade) -> Iterable[str]:
        was, now = self._outcomes[before[0]], self._outcomes[after[0]]
        # A first label corrects nothing, and a plug-in that fails has not cleared the trial.
        if was in (now, PENDING) or now == GRADER_ERROR:
            return ()
        # The last may be open from before a switch to this plug-in.
        return [name for name in (*self._config.outcomes, WRONG_MATCH_AUTO) if name != now]

    def tally_codes(self, rows: Rows) -> NDArray[np.int64]:
        return rows["outcome"].astype(np.int64).reshape(-1, 1)

    def is_pending(self, rows: Rows) -> NDArray[np.bool_]:
        return np.asarray(rows["outcome"] == self._outcomes.index(PENDING))


def _record(event: Event, case_key: str) -> dict[str, Any]:
    """Return the record as its writer sent it, with the unknown keys back in place."""
    record = unpack(event, _plain)
    own_id = record.pop("id")
    record[case_key] = record.pop("caseId")
    if case_key == "caseId":
        record["trialId"] = own_id
        record["calls"] = [_with_extras(call) for call in record["calls"]]
    return _with_extras(record)


def _with_extras(record: dict[str, Any]) -> dict[str, Any]:
    extra = record.pop("extra", None)
    return extra | record if isinstance(extra, dict) else record


def _plain(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
