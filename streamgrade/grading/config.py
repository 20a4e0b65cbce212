"""A grader's config, and the version that it hashes to."""

import hashlib
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator

from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.events.models import Measure, Probability
from streamgrade.events.problems import quote
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.plugins import source_digest
from streamgrade.grading.sections import Section

# Raise this when a built-in rule changes a grade, so that old and new grades never share a view.
RULES_REVISION = 1
DEFAULT_TOOLS = ["escalate", "get_customer", "propose_match", "search_invoices"]


class Policy(Section):
    tolerance_minor: Annotated[int, Field(ge=0)] = 0


class MatchCosts(Section):
    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"))

    correct_match: Measure = 0.0
    correct_abstain: Measure = 0.0
    missed_match: Measure = 1.0
    invalid_output: Measure = 1.0
    wrong_match: Measure = 3.0
    wrong_match_auto: Measure = 50.0
    review: Measure = 1.0


class MatchConfig(Section):
    task: Literal["match"] = "match"
    threshold: Probability | None = None
    allowed_tools: list[str] = DEFAULT_TOOLS
    policy: Policy | None = None
    costs: MatchCosts = Field(default_factory=MatchCosts)

    @field_validator("allowed_tools")
    @classmethod
    def _order_is_free(cls, tools: list[str]) -> list[str]:
        return sorted(set(tools))

    def with_threshold(self, threshold: float | None) -> Self:
        return self.model_copy(update={"threshold": threshold})


Config = MatchConfig | ExtractConfig
_TASKS: dict[str, type[Config]] = {"match": MatchConfig, "extract": ExtractConfig}


def parse_config(settings: Any) -> Config:
    """Validate a config as read from YAML or JSON; None stands for an empty one."""
    given = settings if isinstance(settings, dict) else {}
    task = given.get("task", "match")
    if not isinstance(task, str) or task not in _TASKS:
        raise StreamgradeError(f'task is {quote(task)}; expected "match" or "extract".')
    if "fields" in given and "task" not in given:
        raise StreamgradeError('fields belong to the extract task; add "task: extract".')
    return _TASKS[task].parse(settings)


def plugins_of(config: Config) -> list[str]:
    return [] if isinstance(config, MatchConfig) else list(config.plugins)


def version_of(config: Config) -> str:
    """Hash everything that can change a grade."""
    described = {"rules": RULES_REVISION, "config": config.model_dump(exclude_none=True)}
    if plugins := plugins_of(config):
        described["plugins"] = [source_digest(name) for name in plugins]
    return hashlib.sha256(jsontext.dump_sorted(described)).hexdigest()[:12]
