"""The field rules, applied to events and reduced to what a view stores."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgrade.events import jsontext
from streamgrade.events.contents import Expected
from streamgrade.events.models import TrialRecorded
from streamgrade.events.problems import BadEventError, quote
from streamgrade.grading.casefile import Facts, LabelParts
from streamgrade.grading.extract import rules
from streamgrade.grading.extract.comparing import Cells, Comparer, read_output
from streamgrade.grading.extract.config import EACH, ExtractConfig
from streamgrade.grading.extract.layout import Layout, cell_counts, is_graded
from streamgrade.grading.extract.paths import ABSENT, lookup, split_path
from streamgrade.grading.task import Grade, Rows, Weighted, why_unlabelled

# The view's counters come in blocks: first the documents', then one for each field. A block has
# a counter for each outcome, and one for the documents that are labelled, or graded in the field.
BLOCK = len(rules.OUTCOMES) + 1
DOCUMENTS = BLOCK - 1
_EXPLAINED_CELLS = 10


def incident_kinds(config: ExtractConfig) -> dict[str, tuple[str, str]]:
    """Name each incident by its field, so that acknowledging one silences no other field."""
    return {
        f"{measure}:{name}": (name, measure)
        for name, field in config.fields.items()
        for measure in ("forbidden",) * bool(field.forbidden)
        + ("wrong", "hallucinated") * field.critical
    }


class ExtractGrader:
    def __init__(self, config: ExtractConfig) -> None:
        self._comparer = Comparer(config)
        self._layout = Layout(config)
        self.columns = self._layout.columns
        self._fields = list(config.fields)
        self._parts = list(dict.fromkeys(split_path(path)[0] for path in config.gold_paths))
        self._incident_kinds = incident_kinds(config)

    def label_parts(self, expected: Expected) -> LabelParts:
        if expected["kind"] != "fields":
            raise BadEventError(
                f'expected.kind is {quote(expected["kind"])}; the extract task takes "fields"'
            )
        self._comparer.check_size(expected["fields"])
        # All but text is kept as JSON, in which 1 is not true and an integer has any length.
        return {
            path: value if type(value) is str else jsontext.dump(value).encode()
            for path in self._parts
            if (value := lookup(expected["fields"], path)) is not ABSENT
        }

    def compare(self, trial: TrialRecorded, facts: Facts) -> Cells:
        return self._comparer.compare(gold_of(facts), _output(trial))

    def grade(self, trial: TrialRecorded, facts: Facts) -> Grade:
        return self.grade_document(gold_of(facts), _output(trial))

    def grade_document(self, gold: Mapping[str, Any], output: Any) -> Grade:
        cells = self._comparer.compare(gold, output)
        return self._layout.pack(cells, not isinstance(output, dict | Mapping))

    def regrade(self, grade: Grade, old: Facts, new: Facts) -> Grade | None:
        return grade if new.label == old.label else None

    def incident_outcomes(self, grade: Grade) -> tuple[str, ...]:
        count = self._layout.count
        return tuple(name for name, kind in self._incident_kinds.items() if count(grade, *kind))

    def closed_by(self, before: Grade, after: Grade) -> Iterable[str]:
        return set(self.incident_outcomes(before)).difference(self.incident_outcomes(after))

    def tally_codes(self, rows: Rows) -> Weighted:
        ones = np.ones(len(rows), np.int64)
        added: list[tuple[Any, Any]] = [(rows["outcome"], ones), (DOCUMENTS, rows["labelled"])]
        for block, name in enumerate(self._fields, 1):
            start, counts = block * BLOCK, cell_counts(rows, name)
            if EACH in name:
                added += [(start + code, counts[o]) for code, o in enumerate(rules.OUTCOMES)]
            else:
                added.append((start * ones + (rows[f"code:{name}"] & rules.OUTCOME_BITS), ones))
            added.append((start + DOCUMENTS, is_graded(counts)))
        return Weighted(
            np.column_stack([code * ones for code, _ in added]),
            np.column_stack([weight for _, weight in added]),
        )

    def is_pending(self, rows: Rows) -> NDArray[np.bool_]:
        return np.asarray(~rows["labelled"])

    def explain(self, trial: TrialRecorded, facts: Facts) -> tuple[str, str]:
        try:
            cells = self.compare(trial, facts)
        except BadEventError as error:
            return "dead letter", f"{error}."
        outcome, labelled, *_ = self._layout.pack(cells, False)
        if not labelled:
            return rules.OUTCOMES[outcome], why_unlabelled(facts)
        faults = [
            (kind, f'"{name}" is {rules.OUTCOMES[kind]}{_values(code, gold, raw)}.')
            for name, found in cells.items()
            for code, gold, raw, _, _ in found
            if (kind := code & rules.OUTCOME_BITS) < rules.CORRECT
        ]
        sentences = list(dict.fromkeys(sentence for _, sentence in sorted(faults)))
        if len(sentences) > _EXPLAINED_CELLS:
            sentences[_EXPLAINED_CELLS:] = [f"And {len(sentences) - _EXPLAINED_CELLS:,} more."]
        return rules.OUTCOMES[outcome], " ".join(sentences) or "Every field agrees with the label."


def _values(code: int, gold: Any, predicted: Any) -> str:
    if code == rules.PENDING:
        return ""
    forbidden = ", a forbidden cell" if code & rules.FORBIDDEN else ""
    return f": gold {quote(gold)}, predicted {quote(predicted)}{forbidden}"


def gold_of(facts: Facts) -> dict[str, Any]:
    return {
        path: part if type(part) is str else jsontext.parse(part.decode())
        for path, part in (facts.label or {}).items()
    }


def _output(trial: TrialRecorded) -> Any:
    try:
        return read_output(jsontext.parse(trial.final))
    except ValueError:
        return trial.final
