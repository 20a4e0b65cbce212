"""Reading the one number in a text. What has no single reading raises ValueError."""

import re
import unicodedata
from decimal import Decimal

from streamgrade.grading.extract.locales import decimal_mark

MAX_CHARS = 200

_PLAIN = re.compile(r"-?\d+(?:\.\d\d?)?|-?\d(?:\.\d+)?[eE][-+]\d\d?")
_WITH_CENTS = re.compile(r"[$€£₹]?((?!0)\d{1,3}(?:,\d{3})*\.\d\d)")
_ONE_NUMBER = re.compile(r"(\D*)(\d(?:[\d.,' ]*\d)?)(\D*)")
TWO_READINGS = re.compile(r"(?!0)\d{1,3}([.,])\d{3}")
# Groups of three, or India's groups of two before a last three.
_DIGITS = re.compile(
    r"(?P<whole>\d+|(?!0)\d{1,3}(?P<group>[.,' ])(?:(?:\d{3}(?P=group))*|(?:\d\d(?P=group))+)\d{3})"
    r"(?:(?!(?P=group))[.,](?P<fraction>\d+| \d\d))?"
)
# Each of these changes the amount, and not in the same way for every writer.
_SCALE = re.compile(
    r" ?(?:(?:k|m|mm|mn|b|bn|cr|dr|mio|mrd|mln|mil|tsd|lacs?|lakhs?|crores?|thousands?|cents?"
    r"|(?:m|b|tr)illi(?:on|ard)\w*|тыс\w*|млн|млрд)(?![\w/])|[¢千万萬億亿만억])",
    re.IGNORECASE,
)
_NO_MINOR_UNITS = re.compile(r" ?[/.,:] ?(?:-+|=)")
_LOOSE_DASH = re.compile(r"(?<![^\W\d])-|-(?![^\W\d])")
_OPEN_BRACKET = re.compile(r"\( ?[^ ()]* ?$")
_SAME_MEANING = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212\uff0d\u25b2\u25b3", "-")
    | dict.fromkeys("\u2018\u2019\u02bc\u066c", "'")
    | dict.fromkeys("\u061c\u200b\u200e\u200f\u202a\u202b\u202c\ufeff", "")
    | {"\uff0c": ",", "\uff0e": ".", "\uff08": "(", "\uff09": ")", "\uff05": "%", "\u066a": "%"}
)
_ARABIC_DECIMAL_MARK = "\u066b"


def read_amount(text: str, locale: str | None, *, allow_percent: bool = False) -> Decimal:
    """Read an amount. The locale decides only what has two readings, such as 1.250."""
    if len(text) > MAX_CHARS:
        raise ValueError(f"over {MAX_CHARS} characters")
    if _PLAIN.fullmatch(text):
        return Decimal(text)
    if common := _WITH_CENTS.fullmatch(text):
        return Decimal(common[1].replace(",", ""))
    if not text.isascii():
        text = text.translate(_SAME_MEANING)
        if _ARABIC_DECIMAL_MARK in text:
            text, locale = text.replace(_ARABIC_DECIMAL_MARK, "."), "en"
        if any(unicodedata.category(char) == "No" for char in text):
            raise ValueError("a fraction or a raised digit")
    found = _ONE_NUMBER.fullmatch(" ".join(text.split()))
    if not found:
        raise ValueError("not exactly one number")
    before, digits, after = found.groups()
    if before.startswith("#") and after.endswith("!"):
        raise ValueError("a spreadsheet's error")
    if after and _SCALE.match(after):
        raise ValueError(f"{after.strip()} may change the amount")
    if not allow_percent and ("%" in before or "%" in after):
        raise ValueError("a percentage")
    if before.endswith((".", ",")) and not _ends_an_abbreviation(before):
        digits = f"0{before[-1]}{digits}"
    if ending := _NO_MINOR_UNITS.match(after):
        after = after[ending.end() :]
        if TWO_READINGS.fullmatch(digits):
            digits = re.sub("[.,]", "", digits)
    sign = "-" if _is_negative(before, after) else ""
    return Decimal(sign + _without_grouping(digits, locale))


def _ends_an_abbreviation(before: str) -> bool:
    """Tell the dot of `Rs.50` from that of `$.50`."""
    return len(before) > 1 and (before[-2] == "/" or unicodedata.category(before[-2])[0] in "LM")


def _without_grouping(digits: str, locale: str | None) -> str:
    if unclear := TWO_READINGS.fullmatch(digits):
        if locale is None:
            raise ValueError(f'"{unclear[1]}" may mark decimals or thousands')
        return digits.replace(unclear[1], "." if unclear[1] == decimal_mark(locale) else "")
    found = _DIGITS.fullmatch(digits)
    if not found:
        raise ValueError("not exactly one number")
    whole, group, fraction = found.groups()
    whole = whole.replace(group, "") if group else whole
    return f"{whole}.{fraction.lstrip()}" if fraction else whole


def _is_negative(before: str, after: str) -> bool:
    if "(" in before and ")" in after and _OPEN_BRACKET.search(before):
        return True
    if "-" not in before and "-" not in after:
        return False
    dashes = len(_LOOSE_DASH.findall(before)) + len(_LOOSE_DASH.findall(after))
    # In "Total - 5.00" and "5.00 - net", the dash may be no more than punctuation.
    if dashes > 1 or re.search(r"\w - ", before) or re.search(r" - \w", after):
        raise ValueError("a dash that may or may not be a minus")
    return dashes == 1
