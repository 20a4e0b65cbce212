"""The events. Each model mirrors a schema in `schemas/`, field for field.

Free-form values are held as JSON text, and absent text is empty.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, Final, Literal, NotRequired, TypeVar

from pydantic import BaseModel, ConfigDict, Field, with_config
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from streamgrade.events import jsontext
from streamgrade.events.limits import MAX_NAME_CHARS

# The case id of an event that goes to every partition. No case can have it.
EVERY_CASE: Final = ""

Mode = Literal["shadow", "live", "offline"]
OptionalName = Annotated[str, Field(max_length=MAX_NAME_CHARS, pattern=r"^[^\x00-\x1f\x7f]*$")]
Name = Annotated[OptionalName, Field(min_length=1)]
Measure = Annotated[float, Field(ge=0, le=10**15, allow_inf_nan=False)]
Probability = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]

T = TypeVar("T")
# Listing every fault of a long list would take gigabytes.
Items = Annotated[list[T], Field(fail_fast=True)]

# The aliases are the keys of the JSON records, so that errors name what the user wrote.
_CONFIG = ConfigDict(strict=True, alias_generator=to_camel, validate_by_name=True, defer_build=True)


class BaseEvent(BaseModel):
    model_config = _CONFIG

    id: Name
    case_id: Name
    at: int

    def identity(self) -> int:
        """Return what tells this event from the other events of its case."""
        return identity_of(type(self).__name__, self.id)


class CaseOpened(BaseEvent):
    set_version: OptionalName = ""
    category: OptionalName = ""
    expected: str = ""
    payment: str = ""
    fixtures: str = ""
    extra: str = ""


@with_config(_CONFIG)
class ToolCall(TypedDict):
    name: str
    args: NotRequired[Annotated[str, Field(default="null")]]
    rejected_by_policy: NotRequired[Annotated[str, Field(default="")]]
    extra: NotRequired[Annotated[str, Field(default="")]]


class TrialRecorded(BaseEvent):
    run: Name = "default"
    mode: Mode = "shadow"
    # As Items, but blocks.py reads this field's type.
    calls: list[ToolCall] = Field(fail_fast=True)
    final: str
    latency_ms: Measure | None = None
    cost_usd: Measure | None = None
    set_version: OptionalName = ""
    prompt_version: OptionalName = ""
    model: OptionalName = ""
    tool_schema_version: OptionalName = ""
    threshold: Probability | None = None
    auto_applied: bool | None = None
    extra: str = ""

    def identity(self) -> int:
        return trial_identity(self.run, self.id)


class Amendment(BaseEvent):
    run: Name = "default"
    trial_id: Name

    def identity(self) -> int:
        return identity_of(type(self).__name__, self.run, self.trial_id, self.id)

    def trial_identity(self) -> int:
        return trial_identity(self.run, self.trial_id)


class CallsAdded(Amendment):
    calls: Items[ToolCall]


class TrialSuperseded(Amendment):
    pass


class CaseLabelled(BaseEvent):
    expected: str
    set_version: OptionalName = ""
    category: OptionalName = ""
    source: str = ""
    reviewer: str = ""
    extra: str = ""


class AcknowledgedTrial(TypedDict):
    run: str
    trial_id: str
    outcome: str


class IncidentAcknowledged(BaseEvent):
    incidents: Items[AcknowledgedTrial]
    note: str = ""


class CasesErased(BaseEvent):
    case_id: Literal[""]
    digests: Items[Annotated[str, Field(pattern="^[0-9a-f]{32}$")]]


class RetentionSet(BaseEvent):
    case_id: Literal[""]
    keep_seconds: Annotated[int, Field(ge=0, le=10**10)]


class LogEnd(TypedDict):
    position: int
    checksum: int


class Stratum(TypedDict):
    category: str
    band: float
    payments: Annotated[int, Field(ge=1)]
    drawn: Annotated[int, Field(ge=1)]


class AuditOpened(BaseEvent):
    run: OptionalName
    since: int
    until: int
    received_by: int
    log_ends: Items[LogEnd]
    trials: int
    allowed_tools: str
    strata: Annotated[Items[Stratum], Field(min_length=1)]


class CaseDrawn(BaseEvent):
    set_version: OptionalName
    category: OptionalName
    chance: Annotated[Probability, Field(gt=0)]


class AboutText(BaseEvent):
    run: Name
    trial_id: Name
    field: OptionalName
    evidence: Name


class TextJudged(AboutText):
    model: Name
    prompt_version: Name
    met: Items[Name]
    unmet: Items[Name]
    reason: str = ""
    failure: OptionalName = ""
    cost_usd: Measure | None = None


class TextReviewed(AboutText):
    passed: bool


Event = (
    CaseOpened
    | TrialRecorded
    | CaseLabelled
    | IncidentAcknowledged
    | CallsAdded
    | CasesErased
    | RetentionSet
    | AuditOpened
    | CaseDrawn
    | TextJudged
    | TextReviewed
    | TrialSuperseded
)
EventT = TypeVar("EventT", bound=Event)


@cache
def validator_of(model: type[Event]) -> Callable[..., Event]:
    """Return `model.model_validate` without its wrapper, which costs as much as the check."""
    model.model_rebuild()
    return model.__pydantic_validator__.validate_python


def unchecked(model: type[EventT], fields: dict[str, Any]) -> EventT:
    """Make an event of fields that were validated before. `model_construct` is slower than that."""
    event = object.__new__(model)
    object.__setattr__(event, "__dict__", fields)
    return event


def identity_of(*parts: str) -> int:
    """Hash to a signed 64-bit integer. Logs store these, so the recipe is part of their format."""
    digest = hashlib.blake2b("\0".join(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "big", signed=True)


def trial_identity(run: str, trial_id: str) -> int:
    return identity_of("TrialRecorded", run, trial_id)


def is_resend(first: Event, second: Event) -> bool:
    """Whether two events of one identity say the same, apart from what intake fills in."""
    filled_in = {"at"}
    if not (getattr(first, "set_version", "") and getattr(second, "set_version", "")):
        filled_in.add("set_version")
    one, other = (
        {name: value for name, value in vars(event).items() if name not in filled_in}
        for event in (first, second)
    )
    return one == other or _meaning(one) == _meaning(other)


def _meaning(value: object) -> object:
    """Rewrite JSON text in one way, since spacing and the order of keys say nothing."""
    if isinstance(value, dict):
        return {name: _meaning(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_meaning(item) for item in value]
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):
            return jsontext.dump_sorted(jsontext.parse_awkward(value))
    return value
