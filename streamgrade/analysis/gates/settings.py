"""A gates file."""

import difflib
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from streamgrade.errors import StreamgradeError
from streamgrade.events.models import Measure, Probability
from streamgrade.events.problems import quote
from streamgrade.grading.config import Config, MatchConfig
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.sections import Section, SettingError

Count = Annotated[int, Field(ge=0)]


class _Rules(Section):
    @model_validator(mode="before")
    @classmethod
    def _refuse_blank_limits(cls, given: Any) -> Any:
        """A limit that a template left blank would switch its rule off unseen."""
        for key, value in given.items() if isinstance(given, dict) else ():
            if value is None:
                raise SettingError(f"{key} has no value. Give it one, or remove it.")
        return given


class FieldGate(_Rules):
    min_precision: Probability | None = None
    min_recall: Probability | None = None
    min_f1: Probability | None = None
    max_hallucinated_rate: Probability | None = None
    max_net_bad_flips: Count | None = None
    min_support: Count | None = None
    min_null_support: Count | None = None
    require_explicit_nulls: bool = False


class LabelGate(Section):
    forbidden: list[list[Any]]

    @field_validator("forbidden")
    @classmethod
    def _are_cells(cls, cells: list[list[Any]]) -> list[list[Any]]:
        for cell in cells:
            if len(cell) != 2 or not all(isinstance(name, str | int | None) for name in cell):
                raise SettingError(f"{quote(cell)} is not a pair; expected [gold, predicted].")
        return cells


class Gates(_Rules):
    max_cost_increase: Literal["noise"] | Measure | None = None
    max_p95_latency_ms: Measure | None = None
    max_p95_cost_usd: Measure | None = None
    min_cases_per_category: Count | None = None
    fields: dict[str, FieldGate] = Field(default_factory=dict)
    labels: dict[str, LabelGate] = Field(default_factory=dict)

    @field_validator("max_cost_increase", mode="before")
    @classmethod
    def _is_noise_or_a_number(cls, given: Any) -> Any:
        if given != "noise" and (type(given) not in (int, float) or not 0 <= given < 10**15):
            raise SettingError(f"{quote(given)} is neither noise nor a number of at least 0.")
        return given

    def fitting(self, config: Config) -> Self:
        """Refuse a rule that could not be applied: skipping it would pass the run unchecked."""
        if isinstance(config, MatchConfig):
            if self.fields or self.labels:
                raise StreamgradeError(
                    "fields and labels are for the extract task, and the store is graded under "
                    "match. If it holds extractions, run `consume --once --config FILE`."
                )
            return self
        assert isinstance(config, ExtractConfig)
        if self.max_cost_increase is not None:
            raise StreamgradeError("max_cost_increase is for matching. Use max_net_bad_flips.")
        labels = [name for name, field in config.fields.items() if field.type == "label"]
        _require_known(self.fields, list(config.fields), "field")
        _require_known(self.labels, labels, "field of the type label")
        return self


def _require_known(names: Iterable[str], known: list[str], what: str) -> None:
    for name in names:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)
            hint = f"did you mean {quote(nearest[0])}?" if nearest else "it has none."
            raise StreamgradeError(f"the config has no {what} named {quote(name)}; {hint}")
