"""Grading a batch of the log into a view. Streaming, replay and one-shot grading all use this.

Events take effect one at a time in the log's order, so where batches end changes nothing.
"""

import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter, lt
from typing import Any

from streamgrade.clock import now_micros
from streamgrade.events.models import (
    Amendment,
    CallsAdded,
    CaseLabelled,
    CaseOpened,
    Event,
    IncidentAcknowledged,
    TrialRecorded,
    TrialSuperseded,
    trial_identity,
)
from streamgrade.events.problems import BadEventError
from streamgrade.grading.casefile import Facts
from streamgrade.grading.config import calls_that_matter
from streamgrade.grading.match.rules import FORBIDDEN
from streamgrade.grading.task import file_event
from streamgrade.progress import progress_bar
from streamgrade.store.incidents import Incident
from streamgrade.store.log_reading import BACKLOG_READ_EVENTS, BLOCK_EVENTS, StoredDamageError
from streamgrade.store.log_records import Stored
from streamgrade.store.rows import GRADE_STARTS, TrialRow, trial_row, under_facts
from streamgrade.store.view import CaseState, Progress, View

# Late labels touch pages all over a view, and a larger batch writes each of them less often.
_MOST_EVENTS = 100_000
# A batch stops growing at either, which bounds its memory and the wait for its grades.
_ENOUGH_BYTES = 32 * 1024 * 1024
_ENOUGH_SECONDS = 3
# As TrialRow._make, without its Python frame.
_as_row: Callable[[Any], TrialRow] = partial(tuple.__new__, TrialRow)
_BEYOND_LABEL = attrgetter(*(name for name in Facts.__struct_fields__ if name != "label"))


def advance(view: View, up_to: int) -> int:
    """Grade the next batch of events, up to a position, and return how many there were.

    Grades, counts and the position move in one transaction, so each trial counts exactly once.
    """
    with view.writing() as progress:
        now = view.tallies.roll(now_micros())
        batch = _Batch(view, progress)
        batch.grade_next(up_to)
        if batch.events:
            view.save_cases(batch.cases)
            batch.cases.clear()
            view.names.flush()
            changes = view.rows.flush(view.grader.is_pending)
            view.tallies.apply(changes, view.grader.tally_codes, now)
            if batch.superseded_rows:
                removed = view.rows.remove(batch.superseded_rows, view.grader.is_pending)
                view.tallies.remove(removed, view.grader.tally_codes, now)
            view.save_progress(
                progress._replace(
                    position=batch.position,
                    checksum=batch.checksum,
                    trials=view.rows.count,
                    cases=batch.known,
                    last_label_at=batch.last_label_at,
                )
            )
    return batch.events


def _note_losses(view: View, after: int, events: Sequence[Stored]) -> None:
    positions = [after, *map(attrgetter("position"), events)]
    if not all(map(lt, positions, positions[1:])):
        raise view.log.damaged("its events are out of order")
    up_to = positions[-1]
    if (empty := up_to - after - len(events)) and empty != view.log.count_holes(after, up_to):
        for first, last in view.log.lost(after, up_to):
            reason = f"the log has lost positions {first} to {last}; run `streamgrade verify`"
            view.note_ungraded(first, now_micros(), reason)


def catch_up(view: View, up_to: int) -> None:
    with progress_bar("Grading", "events", up_to - view.progress().position) as bar:
        while graded := advance(view, up_to):
            bar.update(graded)


class _Batch:
    def __init__(self, view: View, progress: Progress) -> None:
        self.events = 0
        self.position, self.checksum = progress.position, progress.checksum
        self.cases: dict[str, CaseState] = {}
        self.known = progress.cases
        self.last_label_at = progress.last_label_at
        self.superseded_rows: list[int] = []
        self._view = view
        self._grader = view.grader

    def grade_next(self, up_to: int) -> None:
        size, deadline = 0, time.monotonic() + _ENOUGH_SECONDS
        while room := min(BACKLOG_READ_EVENTS, _MOST_EVENTS - self.events):
            if not (events := self._view.log.read(self.position, up_to, room)):
                break
            _note_losses(self._view, self.position, events)
            self._grade(events)
            self.events += len(events)
            self.position, self.checksum = events[-1].position, events[-1].checksum
            size += sum(map(len, map(attrgetter("message"), events)))
            if size >= _ENOUGH_BYTES or time.monotonic() >= deadline:
                break

    def _grade(self, events: Sequence[Stored]) -> None:
        log = self._view.log
        self.cases |= self._view.load_cases({s.case_id for s in events}.difference(self.cases))
        for start in range(0, len(events), BLOCK_EVENTS):
            block = events[start : start + BLOCK_EVENTS]
            for stored, event in zip(block, log.decode_all(block), strict=True):
                try:
                    self._apply(log.decode(stored) if event is None else event, stored)
                except BadEventError as error:
                    # Damage is news, however old its event is, and so it alerts.
                    is_news = isinstance(error, StoredDamageError)
                    known_at = now_micros() if is_news else stored.received_at
                    self._view.note_ungraded(stored.position, known_at, str(error))

    def _apply(self, event: Event, stored: Stored) -> None:
        case = self.cases.get(stored.case_id)
        if case is None:
            case = self.cases[stored.case_id] = CaseState(number=self.known)
            self.known += 1
        if type(event) is TrialRecorded:
            self._add_trial(case, event, stored)
        elif type(event) is CaseOpened or type(event) is CaseLabelled:
            self._learn(case, event, stored)
        elif type(event) is IncidentAcknowledged:
            self._acknowledge(event)
        elif type(event) is CallsAdded:
            self._add_calls(case, event, stored)
        elif type(event) is TrialSuperseded:
            self._supersede(case, event)

    def _add_trial(self, case: CaseState, trial: TrialRecorded, stored: Stored) -> None:
        if case.superseded and trial.identity() in case.superseded:
            return
        facts = case.facts_for(trial.set_version)
        grade = self._grader.grade(
            self._view.whole(case, trial) if case.late_calls else trial, facts
        )
        row = trial_row(stored.position, trial, case.number, facts, self._view.names)
        case.trials.setdefault(trial.set_version, []).append(self._view.rows.append(row + grade))
        if trial.mode != "offline":
            if facts.label:
                self.last_label_at = stored.received_at
            for outcome in self._grader.incident_outcomes(grade):
                self._open_incident(TrialRow(*row), outcome, stored)

    def _learn(self, case: CaseState, event: CaseOpened | CaseLabelled, stored: Stored) -> None:
        before = {}
        for set_version in case.trials:
            before[set_version] = case.facts_for(set_version)
        file_event(case, event, stored.position, self._grader)
        for set_version, old in before.items():
            new = case.facts_for(set_version)
            if new != old:
                for number in case.trials[set_version]:
                    self._regrade(case, number, old, new, stored)

    def _add_calls(self, case: CaseState, event: CallsAdded, stored: Stored) -> None:
        case.late_calls = case.late_calls or {}
        case.late_calls.setdefault(event.trial_identity(), []).append(stored.position)
        # A regrade reads all of the trial's late calls, so most must go without one.
        may_matter = calls_that_matter(self._view.config)
        if not any(may_matter(call["name"], call["rejected_by_policy"]) for call in event.calls):
            return
        if found := self._row_of(case, event):
            set_version, number = found
            grade = self._view.rows.get(number)[GRADE_STARTS:]
            is_match = self._view.config.task == "match"
            if not (is_match and FORBIDDEN in self._grader.incident_outcomes(grade)):
                facts = case.facts_for(set_version)
                self._regrade(case, number, facts, facts, stored)

    def _supersede(self, case: CaseState, event: TrialSuperseded) -> None:
        case.superseded = [*(case.superseded or ()), event.trial_identity()]
        if found := self._row_of(case, event):
            set_version, number = found
            case.trials[set_version].remove(number)
            if not case.trials[set_version]:
                del case.trials[set_version]
            self.superseded_rows.append(number)
            position = self._view.rows.get(number)[0]
            for outcome in self._view.incidents.states_of(position):
                self._view.incidents.close(position, outcome)

    def _row_of(self, case: CaseState, event: Amendment) -> tuple[str, int] | None:
        """A trial that is further on in the log has no row yet, and will find the event itself."""
        rows = self._view.rows
        if trial := self._view.log.find(event.case_id, event.trial_identity()):
            for set_version, numbers in case.trials.items():
                place = bisect_left(numbers, trial.position, key=lambda number: rows.get(number)[0])
                if place < len(numbers) and rows.get(numbers[place])[0] == trial.position:
                    return set_version, numbers[place]
        return None

    def _regrade(self, case: CaseState, number: int, old: Facts, new: Facts, cause: Stored) -> None:
        """With `old is new`, it is the trial that has changed."""
        view, grader = self._view, self._grader
        stored = view.rows.get(number)
        row, before = _as_row(stored[:GRADE_STARTS]), stored[GRADE_STARTS:]
        after = (old is not new and grader.regrade(before, old, new)) or grader.grade(
            view.whole(case, view.log.load(row.position, TrialRecorded)), new
        )
        is_moved = _BEYOND_LABEL(old) != _BEYOND_LABEL(new)
        updated = under_facts(row, new, view.names) if is_moved else row
        view.rows.put(number, updated + after)
        if not row.monitored:
            return
        if new.label and old is not new:
            self.last_label_at = cause.received_at
        if new.category != old.category:
            view.incidents.recategorise(row.position, new.category)
        # A second set version of the case makes the trial pending, but clears it of nothing.
        for outcome in () if new.ambiguous_between else grader.closed_by(before, after):
            view.incidents.close(row.position, outcome)
        for outcome in grader.incident_outcomes(after):
            if outcome not in grader.incident_outcomes(before):
                self._open_incident(TrialRow(*updated), outcome, cause)

    def _open_incident(self, row: TrialRow, outcome: str, cause: Stored) -> None:
        run, mode, category = self._view.names.by_number[row.group]
        self._view.incidents.open(
            Incident(row.position, outcome, cause.case_id, run, mode, category, cause.received_at)
        )

    def _acknowledge(self, event: IncidentAcknowledged) -> None:
        for named in event.incidents:
            identity = trial_identity(named["run"], named["trial_id"])
            if trial := self._view.log.find(event.case_id, identity):
                self._view.incidents.acknowledge(trial.position, named["outcome"])
