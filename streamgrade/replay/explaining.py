"""From a graded trial back to its events, to say why it got its outcome."""

from streamgrade.events.models import TrialRecorded
from streamgrade.grading.casefile import CaseFile, Facts
from streamgrade.replay.reading import Graded
from streamgrade.replay.scope import CaseReader
from streamgrade.replay.what_if import as_graded


class Explainer:
    """Sees only the events that the grades saw. It is quickest when asked case by case."""

    def __init__(self, graded: Graded) -> None:
        self._graded = graded
        self._readers = [
            CaseReader(log, graded.config, graded.selection, graded.as_of) for log in graded.logs
        ]
        self._case = CaseFile()
        self._trials: dict[tuple[int, int], TrialRecorded] = {}

    def trial(self, index: int) -> tuple[TrialRecorded, Facts]:
        graded = self._graded
        number, position = int(graded.trials["log"][index]), int(graded.trials["position"][index])
        if (number, position) not in self._trials:
            history = graded.logs[number].history(graded.case_id(index))
            seen = (stored for stored in history if stored.position <= graded.positions[number])
            self._case, trials = self._readers[number].read(seen)
            self._trials = {(number, at): trial for at, trial in trials}
        trial = self._trials.get((number, position))
        trial = trial or graded.logs[number].load(position, TrialRecorded)
        return trial, self._case.facts_for(trial.set_version)

    def reason(self, index: int) -> str:
        (trial, facts), graded = self.trial(index), self._graded
        grader = self._readers[int(graded.trials["log"][index])].grader
        return grader.explain(as_graded(trial, facts, graded.config, graded.what_if), facts)[1]
