"""The config of a plug-in task."""

from typing import Annotated, Self

from pydantic import Field, JsonValue, model_validator

from streamgrade.events.models import Measure, Name
from streamgrade.grading.match.rules import PENDING
from streamgrade.grading.sections import Section, SettingError

GRADER_ERROR = "grader-error"


class PluginConfig(Section):
    # The function, as module:name.
    task: str
    outcomes: Annotated[list[Name], Field(min_length=1, max_length=50)]
    passes: list[Name]
    costs: dict[str, Measure] = Field(default_factory=dict)
    incidents: list[Name] = Field(default_factory=list)
    # Passed to the function as keyword arguments.
    options: dict[str, JsonValue] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        if len(set(self.all_outcomes)) < len(self.all_outcomes):
            raise SettingError(
                f"outcomes has a name twice, or {PENDING} or {GRADER_ERROR}, which are built in."
            )
        for key in ("passes", "costs", "incidents"):
            if unknown := [name for name in getattr(self, key) if name not in self.outcomes]:
                raise SettingError(f'{key} names "{unknown[0]}"; add it to outcomes, or fix it.')
        return self

    @property
    def all_outcomes(self) -> tuple[str, ...]:
        """In the order of their codes."""
        return (*self.outcomes, GRADER_ERROR, PENDING)

    @property
    def plugins(self) -> list[str]:
        return [self.task]
