"""What the stream needs from a task's grader."""

import zlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from streamgrade.events import jsontext
from streamgrade.events.contents import Expected, read_expected, read_payment
from streamgrade.events.models import CaseLabelled, CaseOpened, TrialRecorded
from streamgrade.grading.casefile import CaseFile, Facts, LabelParts, Opening

# One trial's grade: a value for each of the grader's columns.
Grade = tuple[Any, ...]
# Many trials, as a NumPy record array that includes the grader's columns.
Rows = NDArray[np.void]
# The same, as one array for each column.
Columns = dict[str, NDArray[Any]]
# Fetches the case that was opened at a position of the log.
CaseLoader = Callable[[int], CaseOpened]


class Weighted(NamedTuple):
    """Counters, and how much each row adds to each of them."""

    codes: NDArray[np.int64]
    weights: NDArray[np.int64]


class Grader(Protocol):
    @property
    def columns(self) -> tuple[tuple[str, str], ...]:
        """The name and `struct` format of each value in a grade."""

    def label_parts(self, expected: Expected) -> LabelParts:
        """Reduce a label to what grading needs; raise BadEventError if it is another task's."""

    def grade(self, trial: TrialRecorded, facts: Facts) -> Grade: ...

    def regrade(self, grade: Grade, old: Facts, new: Facts) -> Grade | None:
        """Regrade under new facts; None if that takes the trace."""

    def explain(self, trial: TrialRecorded, facts: Facts) -> tuple[str, str]:
        """Return the trial's outcome, and the reason in a sentence."""

    def incident_outcomes(self, grade: Grade) -> tuple[str, ...]:
        """Return what in this grade is worth a page."""

    def closed_by(self, before: Grade, after: Grade) -> Iterable[str]:
        """Return the incident outcomes that this regrade ends."""

    def tally_codes(self, rows: Rows) -> NDArray[np.int64] | Weighted:
        """Return, for each row, the counters (numbered below 65,536) that it adds to."""

    def is_pending(self, rows: Rows) -> NDArray[np.bool_]: ...


class Categoriser(Protocol):
    """A grader that has `derives_categories`."""

    def categorise(self, case: CaseFile, event: CaseOpened | CaseLabelled, position: int) -> None:
        """Bring the case's derived categories up to date with an event that was just filed."""


def file_event(
    case: CaseFile, event: CaseOpened | CaseLabelled, position: int, grader: Grader
) -> None:
    """Add a case or label event to the case's file, or raise BadEventError and change nothing."""
    expected = read_expected(event.expected)
    label = None if expected is None else grader.label_parts(expected)
    if type(event) is CaseOpened:
        payment = read_payment(event.payment)
        amount, currency = (payment["amountMinor"], payment["currency"]) if payment else (0, "")
        stated = (event.payment + event.fixtures + event.extra).encode()
        checksum = zlib.crc32(stated) | len(stated) << 32
        opening = Opening(position, checksum, amount, currency.strip().upper())
        case.open(event.set_version, event.at, event.category, label, opening)
    else:
        case.label(event.set_version, event.at, event.category, label)
    if getattr(grader, "derives_categories", False):
        cast("Categoriser", grader).categorise(case, event, position)


def why_unlabelled(facts: Facts) -> str:
    if facts.ambiguous_between:
        versions = jsontext.dump(facts.ambiguous_between)
        return f"The trace names no set version, and its case has several: {versions}."
    if facts.set_version:
        return f"The case has no label in set version {jsontext.dump(facts.set_version)}."
    return "The case has no label."
