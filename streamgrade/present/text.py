"""Numbers and users' text, as they are written to a terminal."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal

UNDEFINED = "n/a"

# Control characters could move the cursor, and direction marks could reorder a line.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def percent(share: float | None) -> str:
    """Never round to 100% or 0%: one wrong match in 10,000 is not none."""
    if share is None:
        return UNDEFINED
    nearest_end = round(min(share, 1 - share), 12)
    places = max(1, -math.floor(math.log10(nearest_end * 100))) if nearest_end > 0 else 0
    return f"{share:.{places}%}"


def share(part: int, whole: int) -> str:
    return f"{percent(part / whole)} ({part:,}/{whole:,})" if whole else UNDEFINED


def number(value: float | None) -> str:
    if value is None:
        return UNDEFINED
    if abs(value) >= 100 or value == int(value):
        return f"{value:,.0f}"
    return f"{Decimal(f'{value:.3g}'):f}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def money(minor_units: int, currency: str) -> str:
    from babel.numbers import get_currency_precision

    places = get_currency_precision(currency)
    return f"{currency} {Decimal(minor_units).scaleb(-places):,.{places}f}"


def minute(iso_time: str) -> str:
    return iso_time[:16].replace("T", " ")


def listed(values: Sequence[object], most: int = 4) -> str:
    shown = ["not recorded" if value is None else str(value) for value in values[:most]]
    more = len(values) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more else "")


def shortened(text: str, max_chars: int) -> str:
    return text if len(text) <= max_chars else text[: max_chars - 1] + "…"
