"""One case as its page needs it, read without going through all of its trials."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, cast

from streamgrade.analysis.held_out import HELD_OUT
from streamgrade.events.contents import Expected, read_expected
from streamgrade.events.late_calls import with_late_calls
from streamgrade.events.models import (
    CallsAdded,
    CaseLabelled,
    CaseOpened,
    Event,
    EventT,
    TrialRecorded,
    trial_identity,
)
from streamgrade.events.problems import BadEventError
from streamgrade.grading.casefile import CaseFile
from streamgrade.grading.extract.grader import ExtractGrader, gold_of
from streamgrade.grading.task import file_event
from streamgrade.store.log_records import Stored
from streamgrade.store.view import View
from streamgrade.web.pages.paperwork import Paperwork


class CaseSheet:
    """Is current even if the view is behind: what the view lacks is taken from the log."""

    def __init__(self, view: View, case_id: str, headers: Sequence[tuple[int, bytes]]) -> None:
        self.view = view
        self.case_id = case_id
        # The trial that the page is about, and its place in the log.
        self.trial: TrialRecorded | None = None
        self.position = 0
        self._positions: dict[type, list[int]] = defaultdict(list)
        models: dict[bytes, type[Event]] = {}
        for position, header in headers:
            if header not in models and (event := self._event_at(position)):
                models[header] = type(event)
            if header in models:
                self._positions[models[header]].append(position)
        self.file: CaseFile = view.load_cases([case_id]).get(case_id) or CaseFile()
        graded_to = view.progress().position
        for position in sorted(self._positions[CaseOpened] + self._positions[CaseLabelled]):
            if position > graded_to and (event := self._event_at(position)):
                with suppress(BadEventError):
                    file_event(self.file, cast("CaseLabelled", event), position, view.grader)
        self.facts = self.file.facts_for("")

    def select(self, position: int, trial: TrialRecorded) -> None:
        late = [e for _, e in self.newest(CallsAdded) if e.trial_identity() == trial.identity()]
        self.position, self.trial = position, with_late_calls(trial, late[::-1])
        self.facts = self.file.facts_for(trial.set_version)

    def count(self, model: type[Event]) -> int:
        return len(self._positions[model])

    def newest(self, model: type[EventT]) -> Iterator[tuple[int, EventT]]:
        """Yield the readable events of a kind with their positions, the last in the log first."""
        for position in reversed(self._positions[model]):
            if event := self._event_at(position):
                yield position, cast("EventT", event)

    def history_of_trial(self) -> list[Stored]:
        """Return the case's events, without its other trials."""
        kinds = self._positions.items()
        positions = [n for model, some in kinds if model is not TrialRecorded for n in some]
        return list(filter(None, map(self.view.log.at, sorted([*positions, self.position]))))

    @cached_property
    def paperwork(self) -> Paperwork:
        opening = self.facts.opening
        return Paperwork(self.view.log.load(opening.position, CaseOpened) if opening else None)

    @cached_property
    def standing(self) -> Expected | None:
        """The label that applies. A view may hold only a hash of it."""
        grader = self.view.grader
        if not self.facts.label:
            return None
        if isinstance(grader, ExtractGrader):
            return {"kind": "fields", "fields": gold_of(self.facts)}
        models: tuple[Any, ...] = (CaseLabelled, CaseOpened)
        for model in models:
            for _, event in self.newest(model):
                with suppress(BadEventError):
                    expected = read_expected(event.expected)
                    if expected and grader.label_parts(expected) == self.facts.label:
                        return expected
        return None

    def _event_at(self, position: int) -> Event | None:
        stored = self.view.log.at(position)
        try:
            return self.view.log.decode(stored) if stored else None
        except BadEventError:
            return None


def read_case(
    views: Sequence[View], case_id: str, run: str = "", trial_id: str = ""
) -> CaseSheet | None:
    """Return the case with that trial, or with its last; None if either is absent or held out."""
    for view in views:
        if headers := view.log.headers_of(case_id):
            sheet = CaseSheet(view, case_id, headers)
            break
    else:
        return None
    if trial_id:
        if not (stored := view.log.find(case_id, trial_identity(run, trial_id))):
            return None
        sheet.select(stored.position, view.log.load(stored.position, TrialRecorded))
    elif last := next(sheet.newest(TrialRecorded), None):
        sheet.select(*last)
    categories = {opened.category[1] for opened in sheet.file.openings.values()}
    return None if HELD_OUT in (sheet.facts.category, *categories) else sheet
