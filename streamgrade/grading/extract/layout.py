"""A document's comparison as a row of fixed width, and the counts that rows give back."""

import hashlib
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgrade.grading.extract import rules
from streamgrade.grading.extract.comparing import Cells, predicted_label
from streamgrade.grading.extract.config import EACH, ExtractConfig
from streamgrade.grading.task import Columns, Grade, Rows

# What is counted of a field's cells.
MEASURES = (*rules.OUTCOMES, *rules.NOTES)
# The document's own columns come before those of its fields.
DOCUMENT_COLUMNS = (("outcome", "B"), ("labelled", "?"), ("unreadable", "?"))

_MEASURES_OF_CODE = [
    [code & rules.OUTCOME_BITS]
    + [MEASURES.index(note) for note, bit in rules.NOTES.items() if code & bit]
    for code in range(2 * rules.FORBIDDEN)
]


@lru_cache(4096)
def label_number(label: Hashable) -> int:
    """Labels have any length, so a row holds a hash of each; 0 stands for none."""
    if label is None:
        return 0
    digest = hashlib.blake2b(str(label).encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "big", signed=True)


class Layout:
    def __init__(self, config: ExtractConfig) -> None:
        self._fields = [(n, EACH in n, f.type == "label") for n, f in config.fields.items()]
        columns = list(DOCUMENT_COLUMNS)
        for name, is_list, is_label in self._fields:
            if is_list:
                columns += [(f"{measure}:{name}", "H") for measure in MEASURES]
            else:
                columns.append((f"code:{name}", "B"))
            if is_label:
                columns += [(f"gold:{name}", "q"), (f"predicted:{name}", "q")]
        self.columns = tuple(columns)
        self.place_of = {name: place for place, (name, _) in enumerate(columns)}

    def pack(self, cells: Cells, unreadable: bool) -> Grade:
        values: list[int] = []
        outcomes = set()
        for name, is_list, is_label in self._fields:
            if is_list:
                counts = [0] * len(MEASURES)
                for cell in cells[name]:
                    outcomes.add(cell[0] & rules.OUTCOME_BITS)
                    for measure in _MEASURES_OF_CODE[cell[0]]:
                        counts[measure] += 1
                values += counts
                continue
            code, _, _, gold, predicted = cells[name][0]
            outcomes.add(outcome := code & rules.OUTCOME_BITS)
            values.append(code)
            if is_label:
                is_graded = outcome not in (rules.PENDING, rules.BAD_LABEL)
                pair = (gold, predicted_label(code, predicted)) if is_graded else (None, None)
                values += map(label_number, pair)
        return min(rules.CORRECT, *outcomes), outcomes != {rules.PENDING}, unreadable, *values

    def count(self, grade: Grade, field: str, measure: str) -> int:
        """Count the cells of a field in one grade."""
        if EACH in field:
            return int(grade[self.place_of[f"{measure}:{field}"]])
        return MEASURES.index(measure) in _MEASURES_OF_CODE[grade[self.place_of[f"code:{field}"]]]


def cell_counts(rows: Rows | Columns, field: str) -> dict[str, NDArray[Any]]:
    """Return, for each measure, how many of the field's cells it counts in each row."""
    if EACH in field:
        return {measure: rows[f"{measure}:{field}"] for measure in MEASURES}
    codes = rows[f"code:{field}"]
    outcomes = codes & rules.OUTCOME_BITS
    return {name: outcomes == code for code, name in enumerate(rules.OUTCOMES)} | {
        note: (codes & bit) > 0 for note, bit in rules.NOTES.items()
    }


def is_graded(counts: dict[str, NDArray[Any]]) -> NDArray[np.bool_]:
    """Tell the rows in which the field has one of the five outcomes."""
    return np.asarray(np.logical_or.reduce([counts[outcome] for outcome in rules.GRADED]))


def worst_outcomes(counts: dict[str, NDArray[Any]]) -> NDArray[np.int64]:
    return np.asarray(np.argmax([counts[outcome] > 0 for outcome in rules.OUTCOMES], axis=0))
