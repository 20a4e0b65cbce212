"""How a locale writes numbers and dates, from Babel's copy of the Unicode CLDR."""

import re
from functools import cache, lru_cache


def canonical_locale(name: str) -> str:
    """Return `en_IN` for `en-in`, or raise ValueError."""
    from babel import Locale, UnknownLocaleError

    try:
        return str(Locale.parse(name.replace("-", "_")))
    except (UnknownLocaleError, ValueError):
        raise ValueError("expected a locale, such as en_US, en_IN or de_DE") from None


@cache
def decimal_mark(locale: str) -> str:
    from babel.numbers import get_decimal_symbol

    return get_decimal_symbol(locale)


@lru_cache(1024)
def is_currency_code(word: str) -> bool:
    from babel.numbers import is_currency

    return is_currency(word.upper())


@cache
def day_comes_first(locale: str) -> bool:
    from babel.dates import get_date_format

    patterns = [
        re.sub("'[^']*'", "", get_date_format(length, locale).pattern)
        for length in ("short", "medium", "long")
    ]
    # Sweden's short dates start with the year, which says nothing about 03/04/2026.
    pattern = next((p for p in patterns if p.find("y") > p.find("d")), patterns[0])
    return pattern.find("d") < pattern.find("M")


def calendar_names(locale: str) -> tuple[dict[str, int], set[str]]:
    """Return the names of the months with their numbers, and the names of the weekdays."""
    from babel.dates import get_day_names, get_month_names

    months: dict[str, int] = {}
    weekdays: set[str] = set()
    for context in ("format", "stand-alone"):
        for width in ("wide", "abbreviated"):
            months |= {name: n for n, name in get_month_names(width, context, locale).items()}
            weekdays |= set(get_day_names(width, context, locale).values())
    return months, weekdays
