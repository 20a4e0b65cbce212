"""The words by which a reviewer finds a case: those of its payment, its answers and its labels."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from streamgrade.events.jsontext import parse_or_text
from streamgrade.events.models import CaseLabelled, CaseOpened, Event, TrialRecorded

MAX_INDEXED_CHARS = 20_000

# Letters and digits part, and leading zeros go, so that `inv2201` finds INV-002201.
_WORD = re.compile(r"[^\W\d_]+|[1-9]\d*|0(?!\d)")
_ACCENT = re.compile("[\u0300-\u036f]")
# Of a matching agent's answer, and of its label. They would fit nearly every case.
_NOT_SEARCHED = frozenset(
    ("action", "kind", "explanation", "confidence", "amountMinor", "escalateAlsoAcceptable")
)


def words_in(text: str) -> list[str]:
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return _WORD.findall(text.casefold())


def words_of(event: Event) -> list[str]:
    """The ledger is left out: an invoice number should find the payments that name it."""
    if type(event) is CaseOpened:
        values = [parse_or_text(event.payment), parse_or_text(event.expected)]
    elif type(event) is TrialRecorded:
        final = parse_or_text(event.final)
        values = [parse_or_text(final) if type(final) is str else final]
    elif type(event) is CaseLabelled:
        values = [parse_or_text(event.expected)]
    else:
        return []
    return words_in(" ".join(_texts(values, event.case_id))[:MAX_INDEXED_CHARS])


def _texts(values: list[Any], case_id: str) -> Iterator[str]:
    # The list grows as it is read, so no depth of nesting can overflow the stack.
    for value in values:
        if type(value) is str:
            if value != case_id:
                yield value
        elif type(value) is dict:
            values += [item for key, item in value.items() if key not in _NOT_SEARCHED]
        elif type(value) is list:
            values += value
        elif type(value) in (int, float):
            yield str(value)
