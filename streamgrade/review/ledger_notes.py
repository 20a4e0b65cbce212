"""What a person needs of a ledger to book a payment, beyond its ids and balances.

Only these keys are read: a producer's others may hold what the agent made of the payment.
"""

from collections.abc import Mapping
from typing import Any

from streamgrade.grading.match.policy import currency_code

INVOICE_NOTES = {"reference": "reference", "date": "dated", "dueDate": "due"}
_MOST_LISTED = 10


def invoice_notes(invoice: Mapping[str, Any]) -> list[str]:
    given = (key for key in INVOICE_NOTES if invoice.get(key) not in (None, ""))
    return [f"{INVOICE_NOTES[key]} {invoice[key]}" for key in given]


def customer_names(fixtures: Any) -> dict[str, str]:
    """By id, each with the other names under which it pays."""
    names = {}
    for customer in objects_in(fixtures, "customers"):
        if name := customer.get("name"):
            aliases = customer.get("aliases")
            others = ", ".join(map(str, aliases[:_MOST_LISTED])) if type(aliases) is list else ""
            names[str(customer.get("id"))] = f"{name} (also {others})" if others else str(name)
    return names


def exchange_rates(fixtures: Any, payment: Mapping[str, Any]) -> list[str]:
    paid_in = currency_code(payment.get("currency"))
    rates = (
        f"1 {rate['from']} = {rate['rate']} {rate['to']}"
        for rate in objects_in(fixtures, "rates")
        if {"from", "to", "rate"} <= rate.keys()
        and paid_in in (currency_code(rate["from"]), currency_code(rate["to"]))
    )
    return list(rates)[:_MOST_LISTED]


def objects_in(fixtures: Any, kind: str) -> list[dict[str, Any]]:
    """Fixtures may have any shape."""
    listed = fixtures.get(kind) if isinstance(fixtures, dict) else None
    return [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []
