"""What each value in a case is, by where it stands. Unknown keys may hold anything."""

import re
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Any

from streamgrade.harness.tools import Json
from streamgrade.review.curation.contacts import is_dropped_key, words_of_key


class Kind(Enum):
    ID = auto()
    NAME = auto()
    PAYER = auto()
    # An invoice's second number, such as a purchase order's. It may be free text.
    REFERENCE = auto()
    TEXT = auto()
    # An unknown key. A map may be by name or by id.
    KEY = auto()
    AMOUNT = auto()
    # Any other measure, such as a quantity.
    MEASURE = auto()
    PUBLIC = auto()
    DROPPED = auto()
    # Such as an account's holder, who may be named in a text as well.
    DROPPED_NAME = auto()


_CONTRACT_KEYS = {
    *("payment", "fixtures", "expected", "invoices", "customers", "rates", "allocations", "kind"),
    *("id", "customerId", "invoiceId", "amountMinor", "openMinor", "currency", "date", "payer"),
    *("remittance", "name", "aliases", "reference", "from", "to", "rate", "reasonTags"),
    "escalateAlsoAcceptable",
}
_NAME_KEY = re.compile(
    r"(?i:name|alias|payer|payee|debtor|creditor|holder|owner|contact|person|company|sender"
    r"|beneficiary|counterparty|customer$|client$|auftraggeber|dbtr|cdtr|_by$)|By$"
)
_MEASURE_KEY = re.compile(r"amount|total|price|quantity|qty|count$|days|percent|\b(?:rate|fee)")
_CODE_WORD = re.compile(r"[A-Za-z_-]{1,30}")
_CURRENCY = re.compile(r"\s*[A-Za-z]{3}\s*")

Path = tuple[str, ...]


def _kind(path: Path, value: Any) -> Kind:
    key, is_number = path[-1], type(value) in (int, float)
    if key in ("id", "customerId", "invoiceId"):
        return Kind.ID
    is_currency = key in ("from", "to") or key.lower().endswith("currency")
    if (is_currency and _CURRENCY.fullmatch(str(value))) or path == ("expected", "kind"):
        return Kind.PUBLIC
    if key in ("status", "type") and _CODE_WORD.fullmatch(str(value)):
        return Kind.PUBLIC
    if is_number and key.lower().endswith("minor"):
        return Kind.AMOUNT
    if is_number and _MEASURE_KEY.search(words_of_key(key)):
        return Kind.PUBLIC if key == "rate" else Kind.MEASURE
    if path[:2] == ("fixtures", "customers") and key in ("name", "aliases"):
        return Kind.NAME
    if path[1:2] == ("customers",) or any(map(_NAME_KEY.search, path[1:])):
        return Kind.PAYER
    return Kind.REFERENCE if path == ("fixtures", "invoices", "reference") else Kind.TEXT


def values_in(value: Any, path: Path = (), is_dropped: bool = False) -> Iterator[tuple[Kind, Any]]:
    """Yield each text, number and unknown key."""
    if isinstance(value, dict):
        for key, inner in value.items():
            drops = is_dropped or is_dropped_key(key)
            if not drops and key not in _CONTRACT_KEYS:
                yield Kind.KEY, key
            yield from values_in(inner, (*path, key), drops)
    elif isinstance(value, list):
        for inner in value:
            yield from values_in(inner, path, is_dropped)
    elif type(value) in (str, int, float) and not is_dropped:
        yield _kind(path, value), value
    elif type(value) in (str, int, float):
        is_name = _NAME_KEY.search(path[-1]) and not re.search(r"[\d@]", str(value))
        yield Kind.DROPPED_NAME if is_name else Kind.DROPPED, value


def rebuilt(case: Json, change: Callable[[Kind, Any], Any], rename: Callable[[str], str]) -> Json:
    """Change the values, in the order of `values_in`, and leave out the dropped keys."""

    def walk(value: Any, path: Path) -> Any:
        if isinstance(value, dict):
            return {
                key if key in _CONTRACT_KEYS else rename(key): walk(inner, (*path, key))
                for key, inner in value.items()
                if not is_dropped_key(key)
            }
        if isinstance(value, list):
            return [walk(inner, path) for inner in value]
        if type(value) in (str, int, float):
            return change(_kind(path, value), value)
        # What is left is true, false, null, or a NaN that strict JSON can't hold.
        return value if type(value) is bool else None

    return {part: walk(value, (part,)) for part, value in case.items()}
