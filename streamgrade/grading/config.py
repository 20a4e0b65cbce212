"""A grader's config, and the version that it hashes to."""

import hashlib
import math
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, PlainSerializer, WrapValidator, field_validator

from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.events.models import Measure, Probability
from streamgrade.events.problems import quote
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.plugin.config import PluginConfig
from streamgrade.grading.plugins import source_digest
from streamgrade.grading.sections import Section

# Raise this when a built-in rule changes a grade, so that old and new grades never share a view.
RULES_REVISION = 1
# The same for the rules that derive a category. Only the configs that use them get a new version.
CATEGORIES_REVISION = 1
DEFAULT_TOOLS = ["escalate", "get_customer", "propose_match", "search_invoices"]


NEVER = "never"
CategoryThreshold = Annotated[
    Probability,
    WrapValidator(lambda given, check: math.inf if given == NEVER else check(given)),
    PlainSerializer(lambda threshold: NEVER if threshold == math.inf else threshold),
]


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
    # By category. They come before `threshold`.
    thresholds: dict[str, CategoryThreshold] | None = None
    allowed_tools: list[str] = DEFAULT_TOOLS
    policy: Policy | None = None
    costs: MatchCosts = Field(default_factory=MatchCosts)
    derive_categories: bool | None = None

    @field_validator("derive_categories")
    @classmethod
    def _off_is_absent(cls, is_on: bool | None) -> bool | None:
        return is_on or None

    @field_validator("allowed_tools")
    @classmethod
    def _order_is_free(cls, tools: list[str]) -> list[str]:
        return sorted(set(tools))

    def with_threshold(self, threshold: float | None) -> Self:
        return self.model_copy(update={"threshold": threshold, "thresholds": None})

    def threshold_for(self, category: str) -> float | None:
        return self.thresholds.get(category, self.threshold) if self.thresholds else self.threshold


Config = MatchConfig | ExtractConfig | PluginConfig
_TASKS: dict[str, type[Config]] = {"match": MatchConfig, "extract": ExtractConfig}


def parse_config(settings: Any) -> Config:
    """Validate a config as read from YAML or JSON; None stands for an empty one."""
    given = settings if isinstance(settings, dict) else {}
    task = given.get("task", "match")
    if not isinstance(task, str) or (task not in _TASKS and ":" not in task):
        raise StreamgradeError(
            f'task is {quote(task)}; expected "match", "extract" or module:name.'
        )
    if "fields" in given and "task" not in given:
        raise StreamgradeError('fields belong to the extract task; add "task: extract".')
    return _TASKS.get(task, PluginConfig).parse(settings)


def reads_same_labels(one: Config, other: Config) -> bool:
    """Whether both can grade one store. A plug-in reads labels of any kind."""
    return {one.task, other.task} != set(_TASKS)


def calls_that_matter(config: Config) -> Callable[[str, str], bool]:
    """Return whether a call, by its tool and the reason for any refusal, can change a grade."""
    if isinstance(config, MatchConfig):
        allowed = config.allowed_tools
        return lambda tool, refusal: tool not in allowed or bool(refusal)
    return lambda tool, refusal: isinstance(config, PluginConfig)


def config_differences(old: Config, new: Config) -> list[tuple[str, Any, Any]]:
    """Return each setting that differs, by dotted key, with None for one that is absent."""

    def flattened(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
        for key, value in settings.items():
            if isinstance(value, dict) and value:
                yield from flattened(value, f"{prefix}{key}.")
            else:
                yield prefix + key, value

    before, after = (dict(flattened(c.model_dump(exclude_none=True))) for c in (old, new))
    pairs = ((key, before.get(key), after.get(key)) for key in before | after)
    return [(key, was, now) for key, was, now in pairs if was != now]


def plugins_of(config: Config) -> list[str]:
    return [] if isinstance(config, MatchConfig) else list(config.plugins)


def version_of(config: Config) -> str:
    """Hash everything that can change a grade."""
    described = {"rules": RULES_REVISION, "config": config.model_dump(exclude_none=True)}
    if isinstance(config, MatchConfig) and config.derive_categories:
        described["categories"] = CATEGORIES_REVISION
    if plugins := plugins_of(config):
        described["plugins"] = [source_digest(name) for name in plugins]
    return hashlib.sha256(jsontext.dump_sorted(described)).hexdigest()[:12]
