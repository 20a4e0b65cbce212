"""Reading a case set's settings and its cases."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, Field, field_validator
from pydantic.alias_generators import to_camel

from streamgrade.clock import now_micros
from streamgrade.errors import StreamgradeError
from streamgrade.events.digests import short_digest
from streamgrade.events.models import Name, Probability
from streamgrade.events.problems import BadEventError, quote
from streamgrade.grading.casefile import UNCATEGORISED
from streamgrade.grading.sections import Section, SettingError
from streamgrade.harness.tools import Json
from streamgrade.intake.files import read_records
from streamgrade.intake.records import CASE, Defaults, convert, parse_record
from streamgrade.intake.sources import Source

SET_FORMAT = 1
SETTINGS_FILE = "set.yaml"

Count = Annotated[int, Field(ge=0)]


class SetSettings(Section):
    model_config = ConfigDict(alias_generator=to_camel)

    format: int = 1
    set_version: Name
    categories: list[Name] = Field(default_factory=list)
    min_cases_per_category: Count = 1
    smoke_per_category: Annotated[int, Field(ge=1)] = 2
    held_out_share: Annotated[Probability, Field(le=0.5)] = 0.2
    tolerance_minor: Count = 0

    @field_validator("format")
    @classmethod
    def _is_readable(cls, found: int) -> int:
        if found > SET_FORMAT:
            raise SettingError(f"{found} is newer than {SET_FORMAT}. Upgrade streamgrade.")
        return found

    @field_validator("set_version", mode="before")
    @classmethod
    def _may_be_unquoted(cls, given: Any) -> Any:
        if isinstance(given, float):
            raise SettingError("a number loses its last zeros. Put it in quotes.")
        return str(given) if type(given) in (int, date) else given


@dataclass(frozen=True)
class Case:
    id: str
    category: str
    record: Json
    # The file and the line, for messages.
    place: str

    @property
    def digest(self) -> str:
        """Of what a trial depends on. The layout, the order of keys and notes may change freely."""
        parts = [self.record.get(key) for key in ("payment", "fixtures", "expected")]
        return short_digest([self.category, *parts])


def read_cases(folder: Path, settings: SetSettings) -> tuple[list[Case], list[str]]:
    """Return the cases that could be read, and what is wrong with the others."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".json", ".jsonl"))
    cases, problems = [], []
    for place, text in _records(paths):
        try:
            cases.append(_case(place, text, settings.set_version))
        except BadEventError as error:
            # A set is read on many machines, so it has one encoding and no option for it.
            problems.append(f"{place}: {str(error).partition('; name the file')[0]}")
    if not cases and not problems:
        raise StreamgradeError(f"{folder} has no cases. Put them in .jsonl or .json files in it.")
    return cases, problems


def _records(paths: list[Path]) -> Iterator[tuple[str, str]]:
    for path in paths:
        for line, text in read_records(Source(str(path), path)):
            yield f"{path}:{line}", text


def _case(place: str, text: str, set_version: str) -> Case:
    kind, record = parse_record(text)
    if kind != CASE:
        raise BadEventError(f"this is a {kind}; expected a case, with an id")
    if str(record.get("setVersion") or set_version) != set_version:
        raise BadEventError(
            f"setVersion is {quote(record['setVersion'])}, and {SETTINGS_FILE} says "
            f"{quote(set_version)}; remove the case's own"
        )
    case_id = convert(text, Defaults(now_micros())).entry.case_id
    record.pop("at", None)
    return Case(case_id, str(record.get("category") or UNCATEGORISED), record, place)
