"""A grader's config, and the version that it hashes to."""

import difflib
import hashlib
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.events.models import Measure, Probability
from streamgrade.events.problems import describe, field_path

# Raise this when a built-in rule changes a grade, so that old and new grades never share a view.
RULES_REVISION = 1
DEFAULT_TOOLS = ["escalate", "get_customer", "propose_match", "search_invoices"]


class UnknownKeyError(ValueError):
    pass


class Section(BaseModel):
    """A part of a config, which refuses keys that it doesn't know."""

    model_config = ConfigDict(strict=True, frozen=True, serialize_by_alias=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in known:
                nearest = difflib.get_close_matches(str(key).lower(), known, n=1, cutoff=0)
                raise UnknownKeyError(f'unknown key "{key}"; did you mean "{nearest[0]}"?')
        return given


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


Config = MatchConfig


def parse_config(settings: Any) -> Config:
    """Validate a config as read from YAML or JSON; None stands for an empty one."""
    try:
        return MatchConfig.model_validate({} if settings is None else settings)
    except ValidationError as error:
        failure = error.errors()[0]
        cause = failure.get("ctx", {}).get("error")
        if isinstance(cause, UnknownKeyError):
            section = f"in {field_path(failure['loc'])}, " if failure["loc"] else ""
            raise StreamgradeError(f"{section}{cause}") from None
        subject = "" if failure["loc"] else "the config "
        raise StreamgradeError(f"{subject}{describe(error)}.") from None


def version_of(config: Config) -> str:
    """Hash everything that can change a grade."""
    described = {"rules": RULES_REVISION, "config": config.model_dump(exclude_none=True)}
    return hashlib.sha256(jsontext.dump_sorted(described)).hexdigest()[:12]
