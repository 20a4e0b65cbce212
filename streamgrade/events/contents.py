"""The rules for what an event holds, beyond the types in its schema."""

import json
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, NotRequired, TypeVar, cast

from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from streamgrade.events import jsontext
from streamgrade.events.models import CaseLabelled, CaseOpened, Event, Items, Name
from streamgrade.events.problems import BadEventError, describe, quote
from streamgrade.events.times import DAY, format_time, parse_time

MinorUnits = Annotated[int, Field(strict=True, ge=-(10**18), le=10**18)]
T = TypeVar("T")

# Milliseconds or seconds, read as microseconds, fall in 1970.
_EARLIEST_TIME = parse_time("1971-01-01")


class Allocation(TypedDict):
    invoiceId: str
    amountMinor: MinorUnits


class ExpectedMatch(TypedDict):
    kind: Literal["match"]
    allocations: Annotated[Items[Allocation], Field(min_length=1)]
    escalateAlsoAcceptable: NotRequired[Annotated[bool, Field(strict=True)] | None]


class ExpectedEscalation(TypedDict):
    kind: Literal["escalate"]
    reasonTags: NotRequired[Items[str] | None]


class ExpectedFields(TypedDict):
    kind: Literal["fields"]
    fields: dict[str, Any]


class Payment(TypedDict):
    """What grading needs of a payment. Its other keys are kept as they are."""

    amountMinor: MinorUnits
    currency: Name


Expected = ExpectedMatch | ExpectedEscalation | ExpectedFields


def _validator(shape: Any) -> Callable[[Any], Any]:
    return TypeAdapter(shape).validator.validate_python


_EXPECTED_KINDS = {
    "match": _validator(ExpectedMatch),
    "escalate": _validator(ExpectedEscalation),
    "fields": _validator(ExpectedFields),
}
_validate_payment = _validator(Payment)


def validate(validator: Callable[[Any], T], value: Any, within: str = "") -> T:
    """Validate parsed JSON, taking `41` for the id "41" and `700.0` for the amount 700."""
    try:
        return validator(value)
    except ValidationError as error:
        mended = [_mend(value, failure["loc"], failure["type"]) for failure in error.errors()]
        if not any(mended):
            raise BadEventError(describe(error, within)) from None
    return validate(validator, value, within)


def _mend(value: Any, path: Sequence[Any], fault: str) -> bool:
    """A list reports only its first fault, so that is mended in all of its items at once."""
    if not path or type(value) is not (list if type(path[0]) is int else dict):
        return False
    if fault not in ("string_type", "int_type"):
        return False
    is_mended = False
    steps: Any = range(len(value)) if isinstance(value, list) else {path[0]}.intersection(value)
    for step in steps:
        given = value[step]
        if len(path) > 1:
            is_mended |= _mend(given, path[1:], fault)
        elif fault == "string_type" and type(given) is int:
            value[step], is_mended = str(given), True
        elif fault == "int_type" and type(given) is float and given.is_integer():
            value[step], is_mended = int(given), True
    return is_mended


def read_expected(text: str) -> Expected | None:
    """Read an event's `expected`; None if it is absent or null."""
    value = _parse(text, "expected")
    if value is None:
        return None
    if not isinstance(value, dict):
        raise BadEventError(f"expected is {quote(value)}; expected an object with a kind, or null")
    kind = value.get("kind")
    if not isinstance(kind, str) or kind not in _EXPECTED_KINDS:
        raise BadEventError(
            f'expected.kind is {quote(kind)}; expected "match", "escalate" or "fields"'
        )
    return cast("Expected", validate(_EXPECTED_KINDS[kind], value, "expected"))


def read_payment(text: str) -> Payment | None:
    value = _parse(text, "payment")
    return None if value is None else validate(_validate_payment, value, "payment")


def _parse(text: str, field: str) -> Any:
    try:
        return jsontext.parse(text) if text else None
    except json.JSONDecodeError as error:
        raise BadEventError(f"{field} is not JSON text ({error.msg})") from None


def check_contents(event: Event, now: int) -> None:
    """Raise BadEventError unless the event is fit to enter a log at the time `now`."""
    if event.at < _EARLIEST_TIME:
        raise BadEventError("at is before 1971; expected a real time (in Avro, microseconds)")
    if event.at > now + DAY:
        raise BadEventError(
            f"at is more than a day ahead of now ({format_time(now, 'seconds')}); "
            "expected a time that has passed"
        )
    if type(event) is CaseLabelled and not event.expected:
        raise BadEventError("expected is empty; expected JSON text, or the text null to withdraw")
    if type(event) is CaseOpened or type(event) is CaseLabelled:
        read_expected(event.expected)
    if type(event) is CaseOpened:
        read_payment(event.payment)
