"""Refusing a table that was saved under another locale than the one that would read it."""

import re
from collections import defaultdict
from collections.abc import Mapping

from streamgrade.events.problems import quote
from streamgrade.grading.extract.amounts import TWO_READINGS
from streamgrade.grading.extract.comparing import LocalePicker
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.extract.locales import day_comes_first, decimal_mark
from streamgrade.intake.tables.reading import Row, Table

_DIGITS = re.compile(r"\d(?:[\d.,' \xa0\u202f]*\d)?")
_DECIMALS = re.compile(r".*([.,])\d\d?")
_YEAR_LAST = re.compile(r"(\d\d?)[-./](\d\d?)[-./]\d{2,4}(?!\d)")


def refuse_unclear_decimals(
    table: Table, labels: Mapping[str, tuple[int, Row]], config: ExtractConfig
) -> None:
    """Refuse 1,250 where the table was saved with decimal commas, and the locale has points."""
    if table.separator in ("", ","):
        return
    names = [name for name, field in config.fields.items() if field.type in ("money", "number")]
    cells = [
        (line, row, name, found[0])
        for line, row in table.rows
        for name in names
        if (found := _DIGITS.search(str(row.get(name))))
    ]
    marks = {found[1] for *_, digits in cells if (found := _DECIMALS.fullmatch(digits))}
    locale_of = LocalePicker(config)
    for line, row, name, digits in cells if marks == {","} else ():
        if not TWO_READINGS.fullmatch(digits):
            continue
        locale = locale_of(labels.get(row[config.id_field], (line, row))[1])
        if locale and decimal_mark(locale) != ",":
            raise table.refusal(
                line,
                f"{name} is {quote(row[name])}. The table has decimal commas, and the locale "
                f"{locale} would read this the other way. Write it without grouping, save the "
                "table as xlsx, or set a locale such as de_DE.",
            )


def refuse_swapped_dates(gold: Table, config: ExtractConfig) -> None:
    """Refuse 04/03/2026 where each date of its column that shows an order has the other one."""
    locale_of = LocalePicker(config)
    for name in (name for name, field in config.fields.items() if field.type == "date"):
        orders: dict[str, set[bool]] = defaultdict(set)
        unclear: dict[str, tuple[int, str]] = {}
        for line, row in gold.rows:
            if (found := _YEAR_LAST.match(str(row.get(name)))) and (locale := locale_of(row)):
                first, second = map(int, found.groups())
                if max(first, second) > 12:
                    orders[locale].add(first > 12)
                elif first != second:
                    unclear.setdefault(locale, (line, found[0]))
        for locale, (line, text) in unclear.items():
            if orders[locale] == {not day_comes_first(locale)}:
                part = "month" if day_comes_first(locale) else "day"
                raise gold.refusal(
                    line,
                    f"{name} is {quote(text)}. The column's other dates start with the {part}, and "
                    f"the locale {locale} would read this one the other way. Write dates as "
                    "2026-04-03, save the table as xlsx, or set the vendor's locale.",
                )
