"""The shape of a labelled payment, by which one that a set lacks is told from those it has."""

from streamgrade.grading.match.categories import clues_in, derive_category
from streamgrade.grading.match.policy import currency_code
from streamgrade.harness.tools import Json

_INVOICES = ("one invoice", "two invoices", "three or more invoices")


def category_of(case: Json) -> str:
    return derive_category(case["payment"], case["fixtures"], clues_in(case["expected"] or None))


def pattern_of(case: Json) -> str:
    """Describe a runnable case in words that pseudonyms and synthetic values leave the same."""
    payment, expected = case["payment"], case["expected"]
    traits = [category_of(case)]
    if payment["amountMinor"] < 0:
        traits.append("a negative payment")
    if expected["kind"] != "match":
        return ", ".join([*traits, "to be escalated"])
    ledger = {invoice["id"]: invoice for invoice in case["fixtures"]["invoices"]}
    booked = [
        (item["amountMinor"], ledger[item["invoiceId"]])
        for item in expected["allocations"]
        if item["invoiceId"] in ledger
    ]
    traits.append(_INVOICES[min(len(expected["allocations"]), len(_INVOICES)) - 1])
    if any(amount < 0 for amount, _ in booked):
        traits.append("a credit note")
    if any(amount != invoice["openMinor"] for amount, invoice in booked):
        traits.append("a balance left open")
    paid_in = currency_code(payment["currency"])
    if foreign := {currency_code(invoice["currency"]) for _, invoice in booked} - {paid_in}:
        traits.append(f"{paid_in} for {' and '.join(sorted(foreign))}")
    return ", ".join(traits)
