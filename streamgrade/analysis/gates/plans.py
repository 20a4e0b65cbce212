"""What a run says that it ran. Each of its trials carries this, in the event's `extra`."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any, Self

import msgspec

from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.events.digests import short_digest
from streamgrade.events.models import TrialRecorded
from streamgrade.events.problems import quote

PLAN_KEY = "streamgradePlan"
PLAN_FORMAT = 1

_Positive = Annotated[int, msgspec.Meta(ge=1)]


class Plan(msgspec.Struct, rename="camel", omit_defaults=True):
    format: int
    subset: str
    cases: _Positive
    # For each case.
    trials: _Positive
    # Of the case ids.
    digest: str
    # Of the ledger that this trial ran against.
    ledger: str = ""
    case_ids: list[str] | None = None

    @classmethod
    def of(cls, subset: str, case_ids: list[str], trials: int) -> Self:
        return cls(PLAN_FORMAT, subset, len(case_ids), trials, ids_digest(case_ids))

    def as_json(self, ledger: str) -> dict[str, Any]:
        return dict(msgspec.to_builtins(msgspec.structs.replace(self, ledger=ledger)))


def ids_digest(case_ids: Iterable[str]) -> str:
    return short_digest(sorted(case_ids))


def plan_of(trial: TrialRecorded) -> Plan | None:
    if PLAN_KEY not in trial.extra:
        return None
    with suppress(ValueError, TypeError, msgspec.ValidationError):
        extra = jsontext.parse(trial.extra)
        if PLAN_KEY not in extra:
            return None
        if (plan := msgspec.convert(extra[PLAN_KEY], Plan)).format <= PLAN_FORMAT:
            return plan
    raise StreamgradeError(
        f"The run {quote(trial.run)} describes itself, in {PLAN_KEY}, in a format that this "
        "streamgrade can't read. Upgrade streamgrade."
    )
