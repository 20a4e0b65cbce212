"""The extract task's part of a report."""

from contextlib import suppress
from typing import Any

from streamgrade.analysis.field_figures import field_flips
from streamgrade.analysis.field_report import field_report
from streamgrade.analysis.trials import flips
from streamgrade.events.models import CaseLabelled, CaseOpened, TrialRecorded
from streamgrade.events.problems import BadEventError
from streamgrade.grading.casefile import CaseFile
from streamgrade.grading.extract import rules
from streamgrade.grading.extract.comparing import Cells
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.extract.grader import ExtractGrader
from streamgrade.grading.match.grader import OUTCOMES as MATCH_OUTCOMES
from streamgrade.grading.task import file_event
from streamgrade.replay.reading import Graded


def extract_part(graded: Graded, config: ExtractConfig, max_listed: int) -> dict[str, Any]:
    grader = ExtractGrader(config)

    def inspect(index: int) -> tuple[str, Cells]:
        partition = graded.trials["log"][index]
        log, case = graded.logs[partition], CaseFile()
        trial = log.load(int(graded.trials["position"][index]), TrialRecorded)
        for stored in log.history(trial.case_id):
            # A label that the view has yet to see would not fit the figures.
            if stored.position > graded.positions[partition]:
                break
            with suppress(BadEventError):
                if isinstance(event := log.decode(stored), CaseOpened | CaseLabelled):
                    file_event(case, event, stored.position, grader)
        return trial.case_id, grader.compare(trial, case.facts_for(trial.set_version))

    report = field_report(graded.trials, config, inspect, max_listed)
    for figures in (report, *report["categories"].values()):
        # The keys of matching, which every report has.
        figures["outcomes"] |= dict.fromkeys(MATCH_OUTCOMES, 0) | figures["outcomes"]
        figures["auto_applied"] = {"labelled": 0, "correct": 0, "pending": 0, "precision": None}
        figures["cost_per_case"] = None
    return report


def extract_flips(old: Graded, new: Graded) -> dict[str, Any]:
    assert isinstance(old.config, ExtractConfig)
    assert isinstance(new.config, ExtractConfig)
    shared = [name for name in new.config.fields if name in old.config.fields]
    before, after = old.trials["outcome"], new.trials["outcome"]
    return {
        "flips": flips(before, after, rules.OUTCOMES),
        "field_flips": field_flips(old.trials, new.trials, shared),
    }
