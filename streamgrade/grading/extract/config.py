"""The config of the extract task."""

import difflib
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from streamgrade.events.models import Measure, Name
from streamgrade.events.problems import quote
from streamgrade.grading.extract.locales import canonical_locale
from streamgrade.grading.sections import Section, SettingError

TYPES = ("text", "identifier", "money", "number", "date", "label")
# What marks a list in a field's path, as in `lines[].amount`.
EACH = "[]"
MAX_FIELDS = 500

_PLUGIN = re.compile(r"\w+(\.\w+)*:\w+")
_PATH = re.compile(r"[^\[\]]+(\[\](\.[^\[\]]+)?)?")

LocaleName = Annotated[str, AfterValidator(canonical_locale)]
Unparseable = Literal["missing", "wrong"]


class FieldCosts(Section):
    missing: Measure = 1.0
    wrong: Measure = 3.0
    hallucinated: Measure = 3.0


class FieldConfig(Section):
    type: str
    costs: FieldCosts = Field(default_factory=FieldCosts)
    critical: bool = False
    places: Annotated[int, Field(ge=0, le=18)] | None = None
    unparseable: Unparseable = "missing"
    # Pairs of a gold and a predicted label.
    forbidden: list[list[Any]] = Field(default_factory=list)

    @model_validator(mode="after")
    def _settings_fit_the_type(self) -> Self:
        if self.type not in TYPES and not _PLUGIN.fullmatch(self.type):
            nearest = difflib.get_close_matches(self.type.lower(), TYPES, n=1)
            hint = f' Did you mean "{nearest[0]}"?' if nearest else ""
            raise SettingError(
                f"the type is {quote(self.type)}; expected {', '.join(TYPES)}, or a plug-in as "
                f"module:name.{hint}"
            )
        if self.places is not None and self.type not in ("money", "number"):
            raise SettingError("places applies only to money and number. Remove it.")
        if self.forbidden and self.type != "label":
            raise SettingError("forbidden applies only to the type label.")
        for cell in self.forbidden:
            if len(cell) != 2 or not all(isinstance(x, str | int | None) for x in cell):
                raise SettingError(f"forbidden has {quote(cell)}; expected [gold, predicted].")
        return self


class VendorLocales(Section):
    by: Name
    values: dict[str, LocaleName]

    @field_validator("values", mode="before")
    @classmethod
    def _vendors_may_be_numbers(cls, given: Any) -> Any:
        return {str(key): value for key, value in given.items()} if type(given) is dict else given


class ExtractConfig(Section):
    task: Literal["extract"] = "extract"
    id_field: Name = "id"
    locale: LocaleName | None = None
    locales: VendorLocales | None = None
    # These two are handed down to each field that has none of its own.
    unparseable: Unparseable = "missing"
    costs: FieldCosts = Field(default_factory=FieldCosts)
    fields: dict[Name, FieldConfig]

    @model_validator(mode="before")
    @classmethod
    def _spell_out_fields(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(given.get("fields"), dict):
            return given
        shared = {key: given[key] for key in ("unparseable", "costs") if key in given}
        fields = {}
        # The version ignores the order of keys, so the layout of a view must too.
        for name, field in sorted(given["fields"].items(), key=lambda item: str(item[0])):
            own = {"type": field} if isinstance(field, str) else field
            if isinstance(own, dict):
                costs = shared.get("costs"), own.get("costs")
                own = shared | own
                if isinstance(costs[0], dict) and isinstance(costs[1], dict):
                    own["costs"] = costs[0] | costs[1]
            fields[name] = own
        return given | {"fields": fields}

    @model_validator(mode="after")
    def _fields_can_be_graded(self) -> Self:
        if not 1 <= len(self.fields) <= MAX_FIELDS:
            raise SettingError(f"fields has {len(self.fields)}; expected 1 to {MAX_FIELDS}.")
        for name, field in self.fields.items():
            if not _PATH.fullmatch(name):
                raise SettingError(
                    f"the field {quote(name)} is not a path such as total, vendor.name or "
                    "lines[].amount. A list inside a list can't be graded."
                )
            if field.type == "label" and EACH in name:
                raise SettingError(f"{name} is in a list, so it can't be a label. Make it text.")
            if field.type in ("money", "date") and self.locale is None:
                raise SettingError(
                    f"locale is missing, and {name} needs it to read 1.250 or 03/04/2026. "
                    'Add one, such as "locale: en_US".'
                )
        return self

    @property
    def plugins(self) -> list[str]:
        return sorted({field.type for field in self.fields.values()} - set(TYPES))

    @property
    def gold_paths(self) -> list[str]:
        """What grading reads from a label: the fields, and what picks the locale."""
        return list(dict.fromkeys([*self.fields, *([self.locales.by] if self.locales else [])]))
