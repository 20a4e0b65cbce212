"""A case with the pattern of a real one, and none of its values."""

import re
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from fractions import Fraction
from itertools import combinations
from typing import Any

from streamgrade.events.problems import BadEventError
from streamgrade.grading.match.policy import currency_code, minor_rate
from streamgrade.grading.match.references import References
from streamgrade.harness.tools import Json
from streamgrade.review.curation.fields import Kind, rebuilt, values_in
from streamgrade.review.curation.key import Key
from streamgrade.review.curation.mentions import AMOUNT, DATE, DIGITS
from streamgrade.review.curation.pseudonyms import (
    Rewritten,
    answer_ids,
    identifiers_of,
    pseudonymised,
)

_TRIES = 400
# Sums of up to three of this many invoices are kept, beside those of the cited and the paid ones.
_SUMMED_INVOICES = 8

Scale = Callable[[int], int]
# Amounts, each with what one of its minor units is worth in the payment's currency.
Sum = list[tuple[int, Fraction | int]]


def synthesised(case: Json, key: Key, tolerance_minor: int) -> Rewritten:
    """The key must be this case's own, so that no two cases share a stand-in."""
    hidden = pseudonymised(case, key, hides_all=True).case
    known = identifiers_of(hidden)
    texts = (
        value for kind, value in values_in(hidden) if type(value) is str and kind is not Kind.ID
    )
    figures = [figure for text in texts for figure in known.figures(text)]
    written = [_digits(figure[0]) for figure in figures if figure.re is AMOUNT]
    scale = _scale_for(hidden, key, tolerance_minor, written, known.numbers)
    earlier = _days_for(key, {figure[0] for figure in figures if figure.re is DATE}, known.years)

    def change(kind: Kind, value: Any) -> Any:
        if kind is Kind.AMOUNT:
            return scale(int(value))
        if kind is Kind.MEASURE or (type(value) is float and kind is not Kind.PUBLIC):
            return None
        if kind is Kind.ID or type(value) is not str:
            return value
        for figure in sorted(known.figures(value), key=lambda figure: -figure.start()):
            if figure.re is DATE or figure.re is AMOUNT:
                is_date = figure.re is DATE
                new = _moved(figure[0], earlier) if is_date else _scaled(figure[0], scale)
                value = value[: figure.start()] + new + value[figure.end() :]
        return value

    return Rewritten(rebuilt(hidden, change, str), [])


def _scale_for(
    case: Json, key: Key, tolerance: int, written: list[int], numbers: set[str]
) -> Scale:
    """Draw factors until one, after rounding, leaves every sum and comparison as it was."""
    amounts = {int(value) for kind, value in values_in(case) if kind is Kind.AMOUNT} | {*written}
    paid, sums, close = case["payment"]["amountMinor"], [*_sums(case)], max(tolerance, 1)
    balances = [*_balances(case)]

    def total(terms: Sum, scale: Scale) -> int:
        return round(sum(scale(amount) * rate for amount, rate in terms))

    def pattern(scale: Scale) -> list[int]:
        gaps = [scale(paid) - total(terms, scale) for terms in sums]
        gaps += [total(terms, scale) for terms in balances]
        distinct = len({scale(amount) for amount in amounts} | {0})
        return [distinct, *(max(-close - 1, min(gap, close + 1)) for gap in gaps)]

    wanted = pattern(int)
    fitting = next((terms for terms in sums if abs(paid - total(terms, int)) <= close), None)
    for attempt in range(_TRIES):
        drawn = Fraction(key.below(10**9, "factor", attempt), 10**9)
        factor = Fraction(2, 5) + drawn / 2 if attempt % 2 else Fraction(6, 5) + drawn * 2
        new = {amount: round(amount * factor) for amount in amounts}
        if fitting:
            new[paid] = total(fitting, new.__getitem__) + paid - total(fitting, int)
        is_new = all(after != before for before, after in new.items() if before)
        # An amount in a text should stay as long as it was, and not become a reference.
        is_neat = amounts.isdisjoint({*new.values()} - {0}) and all(
            len(str(new[amount])) == len(str(amount)) and str(new[amount])[:-2] not in numbers
            for amount in written
        )
        if is_new and (is_neat or attempt > _TRIES // 2) and pattern(new.__getitem__) == wanted:
            return new.__getitem__
    raise BadEventError("no other amounts keep its sums as they are")


def _sums(case: Json) -> Iterator[Sum]:
    """Yield what the payment might be meant to equal, the likeliest first."""
    payment, invoices = case["payment"], case["fixtures"]["invoices"]
    rates, paid_in = case["fixtures"].get("rates") or [], currency_code(payment["currency"])
    rate = {
        i["id"]: minor_rate(currency_code(i["currency"]), paid_in, rates) or 1 for i in invoices
    }
    if allocations := (case.get("expected") or {}).get("allocations"):
        yield [(item["amountMinor"], rate.get(item["invoiceId"], 1)) for item in allocations]
    references, paid = References(str(payment.get("remittance") or "")), answer_ids(case)
    cited = [invoice for invoice in invoices if references.cite(invoice)]
    likeliest = sorted(invoices, key=lambda i: i["id"] not in paid and not references.cite(i))
    groups = (combinations(likeliest[:_SUMMED_INVOICES], size) for size in (2, 3))
    for group in (cited, *([i] for i in invoices), *(g for sized in groups for g in sized)):
        for amount in ("openMinor", "amountMinor"):
            if group:
                yield [(invoice[amount], rate[invoice["id"]]) for invoice in group]


def _balances(case: Json) -> Iterator[Sum]:
    """Yield what is left of each paid invoice: after the answer, and by its earlier payments."""
    allocations = (case.get("expected") or {}).get("allocations") or ()
    paid = set(answer_ids(case))
    for invoice in (i for i in case["fixtures"]["invoices"] if i["id"] in paid):
        booked = [item["amountMinor"] for item in allocations if item["invoiceId"] == invoice["id"]]
        yield [(invoice["openMinor"], 1), *((amount, -1) for amount in booked)]
        earlier = values_in({"payments": invoice.get("payments")})
        spent = [int(value) for kind, value in earlier if kind is Kind.AMOUNT]
        yield [(invoice["amountMinor"], 1), *((a, -1) for a in (invoice["openMinor"], *spent))]


def _days_for(key: Key, dates: set[str], years_in_ids: set[str]) -> timedelta:
    """Where it can, a date stays in the year that an invoice's number has."""
    for attempt in range(_TRIES // 10):
        earlier = timedelta(days=(31 + key.below(150, "days", attempt)) * (-1) ** attempt)
        pairs = ((written, _moved(written, earlier)) for written in dates)
        if all((y in old) == (y in new) for old, new in pairs for y in years_in_ids):
            break
    return earlier


def _digits(text: str) -> int:
    return int("".join(DIGITS.findall(text)))


def _scaled(written: str, scale: Scale) -> str:
    digits = str(abs(scale(_digits(written)))).zfill(3)
    if len(digits) != len("".join(DIGITS.findall(written))):
        return digits[:-2] + written[-3] + digits[-2:]
    each = iter(digits)
    return re.sub(r"\d", lambda _: next(each), written)


def _moved(written: str, earlier: timedelta) -> str:
    """Move a date, and drop its time of day."""
    parts = [int(part) for part in DIGITS.findall(written)[:3]]
    separator = DIGITS.sub("", written)[0]
    if parts[0] > 31:
        order = ["%Y", "%m", "%d"][: len(parts)]
    else:
        order = ["%m", "%d", "%Y"] if parts[1] > 12 else ["%d", "%m", "%Y"]
    given = dict(zip(order, parts, strict=True))
    first_of_month = date(given["%Y"], min(max(given["%m"], 1), 12), 1)
    moved = first_of_month + timedelta(days=given.get("%d", 1) - 1) - earlier
    return moved.strftime(separator.join(order))
