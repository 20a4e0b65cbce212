"""Which grader a config calls for."""

from streamgrade.grading.config import Config, MatchConfig
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.match.grader import OUTCOMES, MatchGrader
from streamgrade.grading.plugin.config import PluginConfig
from streamgrade.grading.plugin.grader import PluginGrader
from streamgrade.grading.task import CaseLoader, Grader


def grader_for(config: Config, load_case: CaseLoader) -> Grader:
    if isinstance(config, MatchConfig) and config.derive_categories:
        from streamgrade.grading.match.categorising import CategorisingGrader

        return CategorisingGrader(config, load_case)
    if isinstance(config, MatchConfig):
        return MatchGrader(config, load_case)
    if isinstance(config, PluginConfig):
        return PluginGrader(config, load_case)
    from streamgrade.grading.extract.grader import ExtractGrader

    return ExtractGrader(config)


def files_cases_alike(one: Config, other: Config) -> bool:
    """Whether both keep the same of a case's events, so that either can use the other's files."""
    if isinstance(one, MatchConfig) and isinstance(other, MatchConfig):
        return one.derive_categories == other.derive_categories
    if isinstance(one, ExtractConfig) and isinstance(other, ExtractConfig):
        return list(one.gold_paths) == list(other.gold_paths)
    return isinstance(one, PluginConfig) and isinstance(other, PluginConfig)


def outcomes_of(config: Config) -> tuple[str, ...]:
    """Return the names of the codes in a grade's `outcome`."""
    if isinstance(config, PluginConfig):
        return config.all_outcomes
    if isinstance(config, MatchConfig):
        return OUTCOMES
    from streamgrade.grading.extract import rules

    return rules.OUTCOMES
