"""Which grader a config calls for."""

from streamgrade.grading.config import Config, MatchConfig
from streamgrade.grading.match.grader import MatchGrader
from streamgrade.grading.task import CaseLoader, Grader


def grader_for(config: Config, load_case: CaseLoader) -> Grader:
    if isinstance(config, MatchConfig):
        return MatchGrader(config, load_case)
    from streamgrade.grading.extract.grader import ExtractGrader

    return ExtractGrader(config)
