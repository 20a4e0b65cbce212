"""What the configs of all tasks are made of."""

import difflib
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from streamgrade.errors import StreamgradeError
from streamgrade.events.problems import describe, field_path


class SettingError(ValueError):
    """A fault in a config, whose message needs only the section's name added."""


class Section(BaseModel):
    """A part of a config, which refuses keys that it doesn't know."""

    model_config = ConfigDict(strict=True, frozen=True, serialize_by_alias=True, defer_build=True)

    @classmethod
    def parse(cls, settings: Any) -> Self:
        """Validate settings as read from YAML or JSON; None stands for empty ones."""
        try:
            return cls.model_validate({} if settings is None else settings)
        except ValidationError as error:
            failure = error.errors()[0]
            cause = failure.get("ctx", {}).get("error")
            if isinstance(cause, SettingError):
                section = f"in {field_path(failure['loc'])}, " if failure["loc"] else ""
                raise StreamgradeError(f"{section}{cause}") from None
            subject = "" if failure["loc"] else "the config "
            raise StreamgradeError(f"{subject}{describe(error)}.") from None

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in known:
                nearest = difflib.get_close_matches(str(key).lower(), known, n=1, cutoff=0)
                raise SettingError(f'unknown key "{key}"; did you mean "{nearest[0]}"?')
        return given
