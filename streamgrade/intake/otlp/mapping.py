"""Which attributes give a trial's fields."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from streamgrade.grading.sections import Section


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


# The first that a span has counts.
Attributes = Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)]


class Mapping(Section):
    case_id: Attributes = Field(default=["streamgrade.case_id"])
    output: Attributes = Field(default=["streamgrade.output"])
    run: Attributes = Field(default=["streamgrade.run"])
    mode: Attributes = Field(default=["streamgrade.mode"])
    set_version: Attributes = Field(default=["streamgrade.set_version"])
    prompt_version: Attributes = Field(default=["streamgrade.prompt_version"])
    model: Attributes = Field(
        default=["streamgrade.model", "gen_ai.request.model", "llm.model_name"]
    )
    tool_schema_version: Attributes = Field(default=["streamgrade.tool_schema_version"])
    threshold: Attributes = Field(default=["streamgrade.threshold"])
    auto_applied: Attributes = Field(default=["streamgrade.auto_applied"])
    cost_usd: Attributes = Field(default=["streamgrade.cost_usd"])
    rejected_by_policy: Attributes = Field(default=["streamgrade.rejected_by_policy"])
    # For spans that a trial still lacks.
    wait_seconds: Annotated[float, Field(gt=0, le=3600)] = 300

    def attributes(self) -> set[str]:
        return {name for names in vars(self).values() if type(names) is list for name in names}
