"""The judge's config. It is a file of its own, and no part of any grader version."""

import json
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from streamgrade.events.models import Measure, Name, Probability
from streamgrade.grading.extract.config import MAX_FIELDS
from streamgrade.grading.sections import Section, SettingError

MAX_CRITERIA = 10
_OUR_OPTIONS = {"model", "messages", "stream"}


class Budget(Section):
    calls_per_day: Annotated[int, Field(ge=0, le=10**9)] = 1000
    usd_per_day: Measure | None = None


class Prices(Section):
    """In dollars for a million tokens."""

    input: Measure
    output: Measure


class JudgeSettings(Section):
    endpoint: str
    model: Name
    api_key_env: str | None = None
    # Of an extractor. Without any, a match's explanation is judged.
    fields: Annotated[list[Name], Field(max_length=MAX_FIELDS)] = Field(default_factory=list)
    sample: Probability = 0.1
    budget: Budget = Field(default_factory=Budget)
    prices: Prices | None = None
    rubric: Annotated[dict[Name, Name], Field(min_length=1, max_length=MAX_CRITERIA)] | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    timeout_seconds: Annotated[float, Field(gt=0, le=3600)] = 60

    @model_validator(mode="after")
    def _settings_fit_together(self) -> Self:
        if self.budget.usd_per_day is not None and self.prices is None:
            raise SettingError("usd_per_day needs prices: {input: X, output: Y}. Add them.")
        if any("[" in field or "]" in field for field in self.fields):
            raise SettingError("fields names a list, and the judge takes single texts. Remove it.")
        if "reason" in (self.rubric or ()):
            raise SettingError('the judge gives its own "reason". Rename that criterion.')
        if taken := _OUR_OPTIONS & self.options.keys():
            raise SettingError(f"options can't set {min(taken)}. Remove it.")
        try:
            json.dumps(self.options, allow_nan=False, sort_keys=True)
        except (TypeError, ValueError):
            raise SettingError("options holds what JSON can't. Put quotes around it.") from None
        return self
