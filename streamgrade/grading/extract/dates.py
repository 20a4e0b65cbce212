"""Reading a complete date. Nothing is filled in, so today's date never matters."""

import re
import unicodedata
from contextlib import suppress
from datetime import date
from functools import cache
from typing import NamedTuple

from dateutil.parser import isoparse, parserinfo

from streamgrade.grading.extract.locales import calendar_names, day_comes_first

MAX_CHARS = 200
# Tried for a month's name that is neither English nor the locale's.
_OTHER_LANGUAGES = ("de", "fr", "es", "it", "pt", "nl")

_ISO = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_ISO_TIMESTAMP = re.compile(r"(?:\d{4}-\d\d-\d\d|\d{8})T\d.*|\d{4}-W\d\d-\d", re.ASCII)
_TIME_OF_DAY = re.compile(
    r"(?<!\d)\d\d?(?:(?::\d\d){1,2}(?:[.,]\d+)?(?: ?[ap]\.?m\b)?| ?[ap]\.?m\b(?!\.? ?\d))"
    r"(?: ?(?:z|utc|gmt)?(?: ?[-+]\d\d?(?::?\d\d)?$| ?[-+]\d{4}\b))?"
)
_GAP = r"(?:[-\u2010-\u2015/.,\\ \u200e\u200f年月년월]|thg|tháng|năm)+"
_NUMERIC = re.compile(rf"\D*(\d{{1,4}}){_GAP}(\d\d?){_GAP}(\d{{1,4}})\D*")
_COMPACT = re.compile(r"\D*(\d{8})\D*")
# "May 10-12", "10 May to 12" and "Q1 May 2026" have a month and two numbers, and name no one day.
_PERIOD = re.compile(
    r"[^\W\d] \d\d? ?[-\u2010-\u2015] ?\d\d?(?!\d)|(?:\b(?:to|and|or)|&) ?\d\d?(?!\d)|\bq\d"
)
_NUMBER = re.compile(r"\d+")


class _Names(NamedTuple):
    pattern: re.Pattern[str]
    months: dict[str, int]
    weekdays: set[str]


def read_date(text: str, locale: str) -> date:
    """Read a date, or raise ValueError. The locale decides only between two valid readings."""
    if _ISO.fullmatch(text):
        return date.fromisoformat(text)
    if len(text) > MAX_CHARS:
        raise ValueError(f"over {MAX_CHARS} characters")
    if _ISO_TIMESTAMP.fullmatch(text):
        with suppress(ValueError):
            # As written: 24:00 would roll over into the next day.
            return isoparse(text.partition("T")[0]).date()
    text = _folded(text)
    if ":" in text or "m" in text:
        text = _TIME_OF_DAY.sub(" ", text, count=1)
    if found := _NUMERIC.fullmatch(text):
        first, second, last = found.groups()
        if len(first) == 4:
            return _date(first, second, last)
        return _with_year_last(first, second, last, locale)
    if found := _COMPACT.fullmatch(text):
        digits = found[1]
        # No month is 19 or 20, so the year can't be at both ends.
        if int(digits[4:6]) in (19, 20):
            return _with_year_last(digits[:2], digits[2:4], digits[4:], locale)
        if int(digits[:2]) in (19, 20):
            return _date(digits[:4], digits[4:6], digits[6:])
    return _with_month_name(text, locale)


def _date(year: str, month: str | int, day: str) -> date:
    if len(year) not in (2, 4) or len(day) > 2:
        raise ValueError("not one complete date")
    return date(int(year) + (2000 if len(year) == 2 else 0), int(month), int(day))


def _with_year_last(first: str, second: str, year: str, locale: str) -> date:
    if int(first) > 12 or (int(second) <= 12 and day_comes_first(locale)):
        return _date(year, second, first)
    return _date(year, first, second)


def _with_month_name(text: str, locale: str) -> date:
    numbers = list(_NUMBER.finditer(text))
    is_one_day = len(numbers) == 2 and not _PERIOD.search(text)
    for language in (locale, *_OTHER_LANGUAGES) if is_one_day else ():
        names = _names_in(language)
        found = list(names.pattern.finditer(text))
        # In Spanish, "mar" is Tuesday as well as March.
        if len(found) == 2 and found[0][0] in names.weekdays:
            del found[0]
        if len(found) == 1:
            month, (first, last) = names.months[found[0][0]], numbers
            if len(first[0]) == 4:
                return _date(first[0], month, last[0])
            # "10-12 April" is a range, and has no year.
            if last.start() > found[0].start():
                return _date(last[0], month, first[0])
        if found:
            break
    raise ValueError("not one complete date")


@cache
def _names_in(locale: str) -> _Names:
    local, weekdays = calendar_names(locale)
    english = {name: n for n, names in enumerate(parserinfo.MONTHS, 1) for name in names}
    months = {
        _folded(name).rstrip("."): number
        for name, number in (*english.items(), *local.items())
        if not _NUMBER.search(name)
    }
    longest_first = "|".join(map(re.escape, sorted(months, key=len, reverse=True)))
    # Hebrew joins its "in" to the month's name.
    pattern = re.compile(rf"(?<![^\W\d_\u05d1])(?:{longest_first})(?![^\W\d_])")
    return _Names(pattern, months, {_folded(name).rstrip(".") for name in weekdays})


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
