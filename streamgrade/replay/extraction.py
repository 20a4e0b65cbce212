"""The extract task's part of a report."""

from typing import Any

from streamgrade.analysis.field_figures import field_flips
from streamgrade.analysis.field_report import field_report
from streamgrade.analysis.match_counts import nothing_auto_applied
from streamgrade.grading.extract.comparing import Cells
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.extract.grader import ExtractGrader
from streamgrade.grading.match.grader import OUTCOMES as MATCH_OUTCOMES
from streamgrade.replay.explaining import Explainer
from streamgrade.replay.reading import Graded


def extract_part(graded: Graded, config: ExtractConfig, max_listed: int) -> dict[str, Any]:
    grader, explainer = ExtractGrader(config), Explainer(graded)

    def inspect(index: int) -> tuple[str, Cells]:
        trial, facts = explainer.trial(index)
        return trial.case_id, grader.compare(trial, facts)

    # Trials that were graded on a cluster have no log here to be listed from.
    report = field_report(graded.trials, config, inspect, max_listed if graded.logs else 0)
    for figures in (report, *report["categories"].values()):
        # The keys of matching, which every report has.
        figures["outcomes"] |= dict.fromkeys(MATCH_OUTCOMES, 0) | figures["outcomes"]
        figures["auto_applied"] = nothing_auto_applied()
        figures["cost_per_case"] = None
    return report


def shared_field_flips(old: Graded, new: Graded) -> list[dict[str, Any]]:
    if not (isinstance(old.config, ExtractConfig) and isinstance(new.config, ExtractConfig)):
        return []
    shared = [name for name in new.config.fields if name in old.config.fields]
    return field_flips(old.trials, new.trials, shared)
