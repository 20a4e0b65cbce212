"""Normalisers remove formatting, never meaning. The same one reads gold and prediction."""

import re
import unicodedata
from collections.abc import Callable, Hashable
from datetime import date, datetime
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import partial
from numbers import Integral
from typing import Any

import msgspec
import numpy as np

from streamgrade.grading.extract.amounts import MAX_CHARS, read_amount
from streamgrade.grading.extract.config import FieldConfig
from streamgrade.grading.extract.dates import read_date
from streamgrade.grading.plugins import load_plugin

NO_LABEL = "<none>"

# Takes a value that is not blank, and a locale. Returns None for no value, or raises ValueError.
Normaliser = Callable[[Any, Any], Hashable]

# Its own context, since the thread's may round in another way.
_ROUNDING = Context(prec=2 * MAX_CHARS, rounding=ROUND_HALF_UP)
_MARKS = re.compile(r"[-\u2010-\u2015_./#:]+")
# Between digits a mark has meaning: 1-23 and 12-3 are two invoices.
_MARK_WITHOUT_MEANING = re.compile(r"-(?!(?<=\d-)\d)")
_SPREADSHEET_ERROR = re.compile(r"#(?:DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|##+)")
# What a spreadsheet makes of a long number when it saves CSV.
SHORTENED = re.compile(r"\d[.,]\d+E\+\d\d")


class Unreadable:
    """A value that can't be parsed. It equals nothing."""

    def __init__(self, why: str) -> None:
        self.why = why

    def __repr__(self) -> str:
        return f"unparseable: {self.why}"


def is_blank(value: Any) -> bool:
    """Whether a value is empty without being null. Data frames hold NaN, NaT or NA for that."""
    if isinstance(value, str):
        return not value or value.isspace()
    if type(value) is msgspec.Raw:
        return bytes(value) == b"NaN"
    if isinstance(value, Decimal):
        return value.is_nan()
    if isinstance(value, float | date | np.generic):
        return bool(value != value)
    # pandas is no dependency, so its NA is known by name.
    return type(value).__name__ == "NAType"


def normalise(normaliser: Normaliser, value: Any, locale: str | None) -> Hashable:
    """Return the normal form, None for no value, or an Unreadable."""
    if type(value) is str:
        if not value or value.isspace():
            return None
        if value[0] == "#" and _SPREADSHEET_ERROR.fullmatch(value):
            return Unreadable("a spreadsheet's error")
    elif value is None or is_blank(value):
        return None
    try:
        return normaliser(value, locale)
    except ValueError as error:
        return Unreadable(str(error))


def normaliser_for(field: FieldConfig) -> Normaliser:
    if field.type in ("money", "number"):
        places = 2 if field.places is None and field.type == "money" else field.places
        unit = None if places is None else Decimal(f"1e-{places}")
        return partial(_amount, unit, field.type == "money")
    built_in = {"text": text, "identifier": _identifier, "label": label, "date": _date}
    return built_in.get(field.type) or partial(_guarded, load_plugin(field.type))


def text(value: Any, locale: str | None = None) -> str:
    if not isinstance(value, str):
        value = _as_text(value)
    if value.isascii():
        return " ".join(value.lower().split())
    folded = unicodedata.normalize("NFD", value).casefold()
    return " ".join(unicodedata.normalize("NFC", folded).split())


def label(value: Any, locale: str | None = None) -> str | None:
    name = text(value)
    return None if name == NO_LABEL else name


def _identifier(value: Any, locale: str | None) -> str | None:
    joined = text(value).replace(" ", "")
    if joined.isalnum():
        return joined
    if SHORTENED.fullmatch(joined.upper()):
        raise ValueError("a spreadsheet has cut off its digits")
    return _MARK_WITHOUT_MEANING.sub("", _MARKS.sub("-", joined)) or None


def _amount(unit: Decimal | None, is_money: bool, value: Any, locale: str | None) -> Decimal:
    if isinstance(value, str):
        number = read_amount(value, locale, is_money=is_money)
    else:
        number = _as_decimal(value)
    return number if unit is None else _ROUNDING.quantize(number, unit)


def _date(value: Any, locale: str) -> date:
    if isinstance(value, date):
        return value.date() if isinstance(value, datetime) else value
    return read_date(value if isinstance(value, str) else _as_text(value), locale)


def _guarded(plugin: Normaliser, value: Any, locale: str | None) -> Hashable:
    """A plug-in that fails on one value must not stop the stream."""
    try:
        result = plugin(value, locale)
        hash(result)
    except ValueError:
        raise
    except Exception as error:
        raise ValueError(f"the plug-in failed with {type(error).__name__}: {error}") from None
    return result


def _as_decimal(value: Any) -> Decimal:
    if isinstance(value, bool) or not isinstance(
        value, float | int | Decimal | Integral | np.floating
    ):
        raise ValueError("neither text nor a number")
    # Through its text, so that 2.675 is not the binary 2.67499...
    number = Decimal(int(value)) if isinstance(value, Integral) else Decimal(str(value))
    if not number.is_finite() or abs(number.adjusted()) > MAX_CHARS:
        raise ValueError("out of range")
    return number


def _as_text(value: Any) -> str:
    if isinstance(value, bool | date | np.bool_ | np.datetime64):
        return str(value)
    return f"{_as_decimal(value).normalize(_ROUNDING):f}"
