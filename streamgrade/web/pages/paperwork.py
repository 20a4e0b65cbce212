"""A case's payment and ledger, in the units that finance uses."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from babel.numbers import get_currency_precision

from streamgrade.events.contents import Allocation
from streamgrade.events.jsontext import parse_or_text
from streamgrade.events.models import CaseOpened
from streamgrade.events.problems import quote
from streamgrade.grading.match.policy import Invoice, currency_code, ledger_of
from streamgrade.present.text import money
from streamgrade.review.ledger_notes import customer_names, exchange_rates, invoice_notes
from streamgrade.web.pages.rendering import as_text

_MAX_MINOR_UNITS = 10**18
# 1,250.50, 1 250.50 or 1250,50. What could be read in two ways is read as the pages write it.
_POINT = re.compile(r"(-?(?:\d+|[1-9]\d{0,2}(?:[, ']\d{3})+))(?:\.(\d+))?", re.ASCII)
_COMMA = re.compile(r"(-?(?:\d+|[1-9]\d{0,2}(?:[. ']\d{3})+)),(\d{1,2})", re.ASCII)


class Paperwork:
    """Fixtures may have any shape, and a trial may have no case, so any part may be empty."""

    def __init__(self, case: CaseOpened | None) -> None:
        self.case = case
        self.payment: dict[str, Any] = payment_of(case)
        self.currency = currency_in(self.payment)
        fixtures = parse_or_text(case.fixtures) if case else None
        self.invoices: dict[str, Invoice] = ledger_of(None, fixtures).invoices or {}
        self.rates = exchange_rates(fixtures, self.payment)
        self._customers = customer_names(fixtures)

    @property
    def paid(self) -> str:
        return amount(self.payment.get("amountMinor"), self.currency)

    def currency_of(self, invoice_id: str) -> str:
        """An allocation is in its invoice's currency."""
        return currency_in(self.invoices.get(invoice_id, {})) or self.currency

    def amount_on(self, invoice_id: str, minor_units: Any) -> str:
        return amount(minor_units, self.currency_of(invoice_id))

    def gap_in(self, allocations: Sequence[Allocation]) -> str:
        """Say how far allocations in the payment's own currency are from adding up to it."""
        paid = whole_units(self.payment.get("amountMinor"))
        if paid is None or any(
            self.currency_of(a["invoiceId"]) != self.currency for a in allocations
        ):
            return ""
        gap = sum(allocation["amountMinor"] for allocation in allocations) - paid
        side = "more" if gap > 0 else "less"
        return f"{amount(abs(gap), self.currency)} {side} than the payment" if gap else ""

    def customer_of(self, invoice_id: str) -> str:
        customer = self.invoices.get(invoice_id, {}).get("customerId")
        return "" if customer is None else as_text(self._customers.get(str(customer), customer))

    def notes_on(self, invoice_id: str) -> str:
        return ", ".join(invoice_notes(self.invoices.get(invoice_id, {})))


def payment_of(case: CaseOpened | None) -> dict[str, Any]:
    payment = parse_or_text(case.payment) if case else None
    return payment if isinstance(payment, dict) else {}


def currency_in(record: dict[str, Any]) -> str:
    return currency_code(record.get("currency"))


def whole_units(value: Any) -> int | None:
    is_amount = type(value) in (int, float) and abs(value) <= _MAX_MINOR_UNITS and value % 1 == 0
    return int(value) if is_amount else None


def amount(minor_units: Any, currency: str) -> str:
    if (units := whole_units(minor_units)) is None:
        return "" if minor_units is None else quote(minor_units)
    return money(units, currency) if currency else f"{units:,} minor units"


def _places(currency: str) -> int:
    return get_currency_precision(currency) if currency else 0


def as_typed(minor_units: int, currency: str) -> str:
    return f"{Decimal(minor_units).scaleb(-_places(currency)):,f}"


def read_amount(text: str, currency: str) -> int | None:
    """Return the minor units, or None. Nothing is rounded."""
    text, places = " ".join(text.split()), _places(currency)
    found = len(text) < 40 and (_POINT.fullmatch(text) or _COMMA.fullmatch(text))
    if not found or len(found[2] or "") > places:
        return None
    return whole_units(int(re.sub("[,. ']", "", found[1]) + (found[2] or "").ljust(places, "0")))
