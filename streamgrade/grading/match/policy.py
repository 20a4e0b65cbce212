"""The hard checks of a proposal against its case's frozen ledger."""

import math
from fractions import Fraction
from typing import Any, NamedTuple, TypeGuard

from streamgrade.events import jsontext
from streamgrade.events.contents import Payment, read_payment
from streamgrade.events.models import CaseOpened
from streamgrade.grading.match.answer import Allocations

Invoice = dict[str, Any]


class Ledger(NamedTuple):
    payment: Payment | None
    invoices: dict[str, Invoice] | None
    rates: list[dict[str, Any]]


class Checks(NamedTuple):
    """Each check passed (True), failed (False) or lacked its data (None)."""

    adds_up: bool | None = None
    invoices_exist: bool | None = None
    one_customer: bool | None = None
    none_settled: bool | None = None


# In the order of the checks.
FAILED_CHECK = (
    "the allocations don't add up to the payment",
    "an invoice is not in the ledger",
    "the invoices belong to different customers",
    "an invoice is already settled",
)
UNKNOWN_CHECK = (
    "the total can't be checked without the payment, each invoice's currency and its rate",
    "there are no invoices to check against",
    "an invoice's customer is not known",
    "an invoice's open amount is not known",
)


def read_ledger(case: CaseOpened) -> Ledger:
    return ledger_of(read_payment(case.payment), jsontext.parse_or(case.fixtures, None))


def ledger_of(payment: Payment | None, fixtures: Any) -> Ledger:
    """Take what the checks need. Fixtures may have any shape, so anything may be absent."""
    if not isinstance(fixtures, dict):
        fixtures = {}
    listed, rates = fixtures.get("invoices"), fixtures.get("rates")
    invoices = None
    if isinstance(listed, list) and all(isinstance(i, dict) and "id" in i for i in listed):
        invoices = {str(invoice["id"]): invoice for invoice in listed}
    rates = [rate for rate in rates if isinstance(rate, dict)] if isinstance(rates, list) else []
    return Ledger(payment, invoices, rates)


def run_checks(allocations: Allocations, ledger: Ledger, tolerance_minor: int) -> Checks:
    if ledger.invoices is None:
        return Checks()
    invoices = [ledger.invoices.get(invoice_id, {}) for invoice_id, _ in allocations]
    customers = [invoice.get("customerId") for invoice in invoices]
    balances = [invoice.get("openMinor") for invoice in invoices]
    known_customers = [str(c) for c in customers if c is not None and str(c).strip()]
    balances_are_known = all(map(is_number, balances))
    return Checks(
        adds_up=_adds_up(allocations, invoices, ledger, tolerance_minor),
        invoices_exist=all(invoices),
        one_customer=_verdict(
            failed=len(set(known_customers)) > 1, lacks_data=len(known_customers) < len(customers)
        ),
        none_settled=_verdict(failed=0 in balances, lacks_data=not balances_are_known),
    )


def is_number(value: Any) -> TypeGuard[float]:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def currency_code(code: Any) -> str:
    """`eur` is `EUR`. Anything but text is no currency."""
    return code.strip().upper() if isinstance(code, str) else ""


def _verdict(*, failed: bool, lacks_data: bool) -> bool | None:
    return False if failed else None if lacks_data else True


def _adds_up(
    allocations: Allocations, invoices: list[Invoice], ledger: Ledger, tolerance_minor: int
) -> bool | None:
    if ledger.payment is None:
        return None
    total: Fraction | int = 0
    paid_in = currency_code(ledger.payment["currency"])
    for (_, amount), invoice in zip(allocations, invoices, strict=True):
        rate = minor_rate(currency_code(invoice.get("currency")), paid_in, ledger.rates)
        if rate is None:
            return None
        total += amount * rate
    return abs(round(total) - ledger.payment["amountMinor"]) <= tolerance_minor


def minor_rate(source: str, target: str, rates: list[dict[str, Any]]) -> Fraction | int | None:
    """Return how many minor units of `target` one minor unit of `source` is worth."""
    if not source or not target:
        return None
    if source == target:
        return 1
    for entry in rates:
        pair, rate = (
            (currency_code(entry.get("from")), currency_code(entry.get("to"))),
            entry.get("rate", 0),
        )
        if pair in ((source, target), (target, source)) and is_number(rate) and rate > 0:
            from babel.numbers import get_currency_precision as places

            major = Fraction(str(rate)) ** (1 if pair == (source, target) else -1)
            return major * Fraction(10) ** (places(target) - places(source))
    return None
