"""Reading the one number in a text. What has no single reading raises ValueError."""

import re
import unicodedata
from decimal import Decimal

from streamgrade.grading.extract.locales import decimal_mark, is_currency_code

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
    r" ?(?:(?:k|m|mm|mn|b|bn|mio|mrd|mln|mil|tsd|lacs?|lakhs?|crores?|thousands?|cents?"
    r"|hundreds?|dozens?|pence|pais[ae]"
    r"|(?:m|b|tr)illi(?:on|ard)\w*|тыс\w*|млн|млрд)(?![\w/])|[¢千万萬億亿만억])",
    re.IGNORECASE,
)
# So do these, on either side of the number.
_SIGN_OR_BOUND = re.compile(
    r"\b(?:cr|dr|credit|debit|minus|negative|[kmt](?:eur|usd|chf|gbp|sek|nok|dkk))\b(?!\$)"
    r"|[<>≤≥]",
    re.IGNORECASE,
)
# In money alone: pence, cents and lakhs. In a number they may be units, as in 5l.
_MONEY_SCALE = re.compile(r"(?:[pcl]| ?cts?)(?![\w/])", re.IGNORECASE)
# A scanner reads 100 as l00 or 1OO.
_MISREAD_BEFORE = re.compile(r"(?<![^\W\d])[OolI]+[.,]?$")
_MISREAD_AFTER = re.compile(r"[.,]?[OoI]+\b")
_HYPHENATED = re.compile(r"([^\W\d]+)-$")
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


def read_amount(text: str, locale: str | None, *, is_money: bool = True) -> Decimal:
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
    _refuse_other_meanings(before, after, is_money)
    if before.endswith((".", ",")) and not _ends_an_abbreviation(before):
        digits = f"0{before[-1]}{digits}"
    if ending := _NO_MINOR_UNITS.match(after):
        after = after[ending.end() :]
        if TWO_READINGS.fullmatch(digits):
            digits = re.sub("[.,]", "", digits)
    sign = "-" if _is_negative(before, after) else ""
    return Decimal(sign + _without_grouping(digits, locale))


def _refuse_other_meanings(before: str, after: str, is_money: bool) -> None:
    """Raise ValueError unless the text around a number can be dropped."""
    if before.startswith("#") and after.endswith("!"):
        raise ValueError("a spreadsheet's error")
    if _SCALE.match(after) or (is_money and _MONEY_SCALE.match(after)):
        raise ValueError(f"{after.strip()} may change the amount")
    if found := _SIGN_OR_BOUND.search(f"{before} {after}"):
        raise ValueError(f"{found[0]} may change the amount")
    if _MISREAD_BEFORE.search(before) or _MISREAD_AFTER.match(after):
        raise ValueError("a letter that may be a digit")
    if is_money and ("%" in before or "%" in after):
        raise ValueError("a percentage")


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
    # In "Total - 5.00", "5.00 - net" and "INV-42", unlike "CHF-5.00", it may be punctuation.
    joined = (word := _HYPHENATED.search(before)) and not is_currency_code(word[1])
    if dashes > 1 or joined or re.search(r"\w - ", before) or re.search(r" - \w", after):
        raise ValueError("a dash that may or may not be a minus")
    return dashes == 1
