"""A case's free texts, each with the ground truth that it is held against."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from streamgrade.events import jsontext
from streamgrade.events.contents import Expected
from streamgrade.events.digests import short_digest
from streamgrade.events.models import EventT, TextJudged, TextReviewed, TrialRecorded
from streamgrade.events.problems import BadEventError
from streamgrade.grading.casefile import LabelParts
from streamgrade.grading.config import MatchConfig
from streamgrade.grading.extract.comparing import read_output
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.extract.paths import lookup
from streamgrade.grading.match.answer import read_final
from streamgrade.grading.match.grader import MatchGrader
from streamgrade.replay.scope import CaseReader, Selection
from streamgrade.store.log import Log
from streamgrade.store.log_records import Stored

# In place of a field's name.
EXPLANATION = ""


class Subject(NamedTuple):
    """What a score or a person's verdict is about. A corrected label makes another subject."""

    case_id: str
    run: str
    trial_id: str
    field: str
    evidence: str

    @classmethod
    def of(cls, event: TextJudged | TextReviewed) -> "Subject":
        return cls(event.case_id, event.run, event.trial_id, event.field, event.evidence)


class FreeText(NamedTuple):
    subject: Subject
    text: str
    # The expected answer, or a field's gold text.
    truth: Any
    trial: TrialRecorded
    position: int
    # As JSON text; empty if it is not known.
    payment: str
    category: str


class _KeepingLabels(MatchGrader):
    def label_parts(self, expected: Expected) -> LabelParts:
        """Keep the answer itself, in one spelling, where grading keeps only its hash."""
        parts, given = super().label_parts(expected), dict(expected)
        truth: dict[str, Any] = {"kind": expected["kind"]}
        if expected["kind"] == "match":
            pairs = sorted((a["invoiceId"], a["amountMinor"]) for a in expected["allocations"])
            truth["allocations"] = [{"invoiceId": i, "amountMinor": n} for i, n in pairs]
        if type(tags := given.get("reasonTags")) is list and tags:
            truth["reasonTags"] = sorted(set(map(str, tags)))
        if given.get("escalateAlsoAcceptable"):
            truth["escalateAlsoAcceptable"] = True
        return parts | {EXPLANATION: truth}


class TextReader:
    """Reads the explanation, or else these extracted fields."""

    def __init__(
        self, log: Log, fields: Sequence[str], selection: Selection, as_of: int | None = None
    ) -> None:
        self._fields = [field for field in fields if field != EXPLANATION]
        if self._fields:
            config = ExtractConfig.parse({"fields": dict.fromkeys(self._fields, "text")})
            self._cases = CaseReader(log, config, selection, as_of)
        else:
            self._cases = CaseReader(log, MatchConfig(), selection, as_of)
            self._cases.grader = _KeepingLabels(MatchConfig(), self._cases.opened_at)

    def read(self, history: Iterable[Stored]) -> list[FreeText]:
        """Return the texts that can be judged: those that are not blank, and have a label."""
        case, trials = self._cases.read(history)
        texts = []
        for position, trial in trials:
            facts = case.facts_for(trial.set_version)
            payment = self._cases.opened_at(facts.opening.position).payment if facts.opening else ""
            for field, text in self._outputs(trial) if facts.label else ():
                truth = (facts.label or {}).get(field)
                if _is_text(text) and (_is_text(truth) or type(truth) is dict):
                    evidence = short_digest([truth, trial.calls if field == EXPLANATION else []])
                    subject = Subject(trial.case_id, trial.run, trial.id, field, evidence)
                    texts.append(
                        FreeText(subject, text, truth, trial, position, payment, facts.category)
                    )
        return texts

    def _outputs(self, trial: TrialRecorded) -> Iterator[tuple[str, Any]]:
        if not self._fields and read_final(trial.final).fault:
            return
        with suppress(ValueError):
            output = read_output(jsontext.parse(trial.final))
            for field in self._fields or [EXPLANATION]:
                yield field, lookup(output, field or "explanation")


def _is_text(value: Any) -> bool:
    return type(value) is str and bool(value.strip())


def events_in(history: Iterable[Stored], log: Log, model: type[EventT]) -> Iterator[EventT]:
    """Yield a case's readable events of one kind, and decode no others."""
    for stored in history:
        if log.model_of(stored) is model:
            with suppress(BadEventError):
                if isinstance(event := log.decode(stored), model):
                    yield event
