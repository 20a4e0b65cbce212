"""What the label forms share."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.events.contents import Expected, read_expected

Posted = Mapping[str, str]
DAMAGED_FORM = "The form is damaged. Load the page again."


class FormError(StreamgradeError):
    """What the reviewer typed can't be recorded."""


def new_nonce() -> str:
    return secrets.token_hex(12)


class LabelForm(ABC):
    template: ClassVar[str]

    def __init__(self) -> None:
        # By the inputs' names. A box is ticked if its name is here.
        self.values: dict[str, str] = {}
        self.problem = ""
        self.nonce = new_nonce()

    @abstractmethod
    def read(self, posted: Posted) -> Expected:
        """Return the label, or raise FormError."""

    def keep(self, posted: Posted, error: Exception) -> None:
        """Show the form again as it was sent, so that nothing has to be typed twice."""
        self.values, self.problem = dict(posted), str(error)


class JsonForm(LabelForm):
    """For a plug-in's labels, whose fields only the plug-in knows."""

    template = "json_form.html"

    def __init__(self, start: Expected | None) -> None:
        super().__init__()
        self.values["expected"] = jsontext.dump(start or {"kind": "fields", "fields": {}})

    def read(self, posted: Posted) -> Expected:
        try:
            expected = read_expected(posted.get("expected", ""))
        except StreamgradeError as error:
            raise FormError(f"{error}.") from None
        if expected is None:
            raise FormError("Write the label, as a JSON object with a kind.")
        return expected
