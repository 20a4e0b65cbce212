"""The label of a payment: invoices picked from its ledger, or an escalation."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from rapidfuzz.fuzz import partial_ratio

from streamgrade.events.contents import Allocation, Expected, ExpectedMatch
from streamgrade.events.problems import quote
from streamgrade.grading.match.references import References
from streamgrade.web.pages.forms import DAMAGED_FORM, FormError, LabelForm, Posted
from streamgrade.web.pages.paperwork import Paperwork, as_typed, read_amount, whole_units
from streamgrade.web.pages.rendering import as_text

MAX_OFFERED_INVOICES = 40
_BLANK_ROWS = 2
_ALIKE_NAMES = 90


class Row(NamedTuple):
    invoice_id: str
    # As JSON in ASCII, so that the id comes back exactly, whatever it holds.
    key: str


def likeliest_invoices(paperwork: Paperwork) -> list[str]:
    """Return a short ledger whole. Of a long one, those that the payment points to come first."""
    invoices, payment = paperwork.invoices, paperwork.payment
    if len(invoices) <= MAX_OFFERED_INVOICES:
        return list(invoices)
    references = References(as_text(payment.get("remittance", "")))
    payer = as_text(payment.get("payer", ""), 200).casefold()

    def distance(invoice_id: str) -> tuple[bool, ...]:
        balance = invoices[invoice_id].get("openMinor")
        return (
            not references.cite(invoices[invoice_id]),
            balance != payment.get("amountMinor"),
            partial_ratio(paperwork.customer_of(invoice_id).casefold(), payer) < _ALIKE_NAMES,
            balance == 0,
        )

    return sorted(invoices, key=distance)[:MAX_OFFERED_INVOICES]


class MatchForm(LabelForm):
    template = "match_form.html"

    def __init__(self, paperwork: Paperwork, start: Expected | None) -> None:
        super().__init__()
        self.paperwork = paperwork
        self.rows: list[Row] = []
        self.blank_rows = range(_BLANK_ROWS)
        self.values["kind"] = "escalate" if start and start["kind"] == "escalate" else "match"
        allocations: Sequence[Allocation] = ()
        if start and start["kind"] == "escalate":
            self.values["reasons"] = ", ".join(start.get("reasonTags") or ())
        elif start and start["kind"] == "match":
            allocations = start["allocations"]
            if start.get("escalateAlsoAcceptable"):
                self.values["may_escalate"] = "on"
        for allocation in allocations:
            self.values[f"pick:{len(self.rows)}"] = "on"
            self._add_row(allocation["invoiceId"], whole_units(allocation["amountMinor"]))
        picked = {allocation["invoiceId"] for allocation in allocations}
        for invoice_id in likeliest_invoices(paperwork):
            if invoice_id not in picked:
                self._add_row(invoice_id, self._likely_amount(invoice_id))
        currencies = {paperwork.currency, *map(paperwork.currency_of, paperwork.invoices)}
        self.has_several_currencies = len(currencies) > 1
        self.not_offered = len(paperwork.invoices.keys() - {row.invoice_id for row in self.rows})

    def _add_row(self, invoice_id: str, minor_units: int | None) -> None:
        if minor_units is not None:
            typed = as_typed(minor_units, self.paperwork.currency_of(invoice_id))
            self.values[f"amount:{len(self.rows)}"] = typed
        self.rows.append(Row(invoice_id, json.dumps(invoice_id)))

    def _likely_amount(self, invoice_id: str) -> int | None:
        paperwork = self.paperwork
        balance = whole_units(paperwork.invoices[invoice_id].get("openMinor"))
        paid = whole_units(paperwork.payment.get("amountMinor"))
        if balance and paid and paperwork.currency_of(invoice_id) == paperwork.currency:
            return min(balance, paid)
        return balance or None

    def read(self, posted: Posted) -> Expected:
        if posted.get("kind") == "escalate":
            tags = [tag.strip() for tag in posted.get("reasons", "").split(",")]
            return {"kind": "escalate", "reasonTags": list(filter(None, tags))}
        allocations = []
        for name, value in posted.items():
            kind, _, row = name.partition(":")
            if kind == "pick":
                invoice_id = _picked(posted.get(f"invoice:{row}", ""))
                allocations.append(self._allocation(invoice_id, posted.get(f"amount:{row}", "")))
            elif kind == "other":
                amount = posted.get(f"other_amount:{row}", "")
                if value.strip():
                    allocations.append(self._allocation(value.strip(), amount))
                elif amount.strip():
                    raise FormError(f"The amount {quote(amount)} has no invoice. Type its number.")
        if not allocations:
            raise FormError("Tick or type at least one invoice, or choose to escalate.")
        expected: ExpectedMatch = {"kind": "match", "allocations": allocations}
        if "may_escalate" in posted:
            expected["escalateAlsoAcceptable"] = True
        return expected

    def _allocation(self, invoice_id: str, text: str) -> Allocation:
        currency = self.paperwork.currency_of(invoice_id)
        minor_units = read_amount(text, currency)
        if minor_units is None:
            raise FormError(
                f"The amount for {quote(invoice_id)} is {quote(text)}. Write it in "
                f"{currency or 'minor units'}, as in {as_typed(125_050, currency)}."
            )
        return {"invoiceId": invoice_id, "amountMinor": minor_units}


def _picked(key: str) -> str:
    try:
        return str(json.loads(key))
    except (ValueError, RecursionError):
        raise FormError(DAMAGED_FORM) from None
