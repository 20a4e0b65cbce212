"""Which grader a config calls for."""

from streamgrade.grading.config import Config
from streamgrade.grading.match.grader import MatchGrader
from streamgrade.grading.task import CaseLoader, Grader


def grader_for(config: Config, load_case: CaseLoader) -> Grader:
    return MatchGrader(config, load_case)
