"""Which trials a command is about, and reading one case's events for them."""

from collections.abc import Iterable
from dataclasses import dataclass

from streamgrade.events.late_calls import with_late_calls
from streamgrade.events.models import (
    CallsAdded,
    CaseLabelled,
    CaseOpened,
    TrialRecorded,
    TrialSuperseded,
    unchecked,
)
from streamgrade.events.problems import BadEventError
from streamgrade.grading.casefile import CaseFile
from streamgrade.grading.config import Config
from streamgrade.grading.graders import grader_for
from streamgrade.grading.task import file_event
from streamgrade.store.log import Log
from streamgrade.store.log_records import Stored


@dataclass(frozen=True)
class Selection:
    run: str | None = None
    since: int | None = None
    until: int | None = None

    @property
    def span(self) -> tuple[int, int]:
        return self.since or 0, 2**62 if self.until is None else self.until


class CaseReader:
    """Files all of a case's events at once, so that each trial is graded once, on final facts."""

    def __init__(self, log: Log, config: Config, selection: Selection, as_of: int | None) -> None:
        self.grader = grader_for(config, self.opened_at)
        self.unreadable = 0
        self._log = log
        self._run = selection.run
        self._since, self._until = selection.span
        self._as_of = 2**62 if as_of is None else as_of
        self._openings: dict[int, CaseOpened] = {}

    def opened_at(self, position: int) -> CaseOpened:
        return self._openings[position]

    def read(self, history: Iterable[Stored]) -> tuple[CaseFile, list[tuple[int, TrialRecorded]]]:
        """Return the case's file, and its selected trials with their positions."""
        case, trials, later_openings = CaseFile(), [], []
        late_calls: dict[int, list[CallsAdded]] = {}
        superseded = []
        self._openings = {}
        for stored in history:
            try:
                event = self._log.decode(stored)
                if type(event) is TrialRecorded:
                    if self._since <= event.at < self._until and self._run in (None, event.run):
                        trials.append((stored.position, event))
                elif type(event) is CaseOpened and event.at > self._as_of:
                    later_openings.append((stored.position, event))
                elif type(event) is CaseOpened:
                    self._open(case, stored.position, event)
                elif type(event) is CaseLabelled and event.at <= self._as_of:
                    file_event(case, event, stored.position, self.grader)
                elif type(event) is CallsAdded:
                    late_calls.setdefault(event.trial_identity(), []).append(event)
                elif type(event) is TrialSuperseded:
                    superseded.append(event.trial_identity())
            except BadEventError:
                self.unreadable += 1
        if superseded:
            trials = [(at, trial) for at, trial in trials if trial.identity() not in superseded]
        if late_calls:
            trials = [
                (at, with_late_calls(t, late_calls.get(t.identity(), ()))) for at, t in trials
            ]
        if later_openings:
            # Such a case still gives the category and the ledger, but its answer came too late.
            known = set(case.openings)
            stamped = {trial.set_version for _, trial in trials} - known
            for position, event in later_openings:
                if not known or event.set_version in stamped:
                    self._open(
                        case, position, unchecked(CaseOpened, vars(event) | {"expected": ""})
                    )
        return case, trials

    def _open(self, case: CaseFile, position: int, event: CaseOpened) -> None:
        file_event(case, event, position, self.grader)
        self._openings[position] = event
