"""An eager matcher: it takes the closest invoice and never escalates. Don't deploy it."""

import re
from collections import Counter
from typing import Any

from streamgrade import Tools

Json = dict[str, Any]

_NUMBER = re.compile(r"\d{3,}")
# With nothing to choose from, it still answers.
_NO_INVOICE = {"id": "unknown", "currency": "", "amountMinor": 1, "openMinor": 1}


def agent(payment: Json, tools: Tools) -> Json:
    tools.add_cost(0)
    found = tools.search_invoices()
    numbers = _NUMBER.findall(payment.get("remittance") or "")
    options = []
    for invoice in found["invoices"] or [_NO_INVOICE]:
        due = invoice["openMinor"] or invoice["amountMinor"]
        paid = round(payment["amountMinor"] / _rate(invoice, payment, found.get("rates", [])))
        by_amount = max(0, min(paid, due)) / max(abs(paid), abs(due), 1)
        by_number = max((_likeness(number, invoice["id"]) for number in numbers), default=0)
        options.append((0.7 * by_number + 0.3 * by_amount, invoice["id"], paid))
    closeness, invoice_id, amount = max(options)
    allocations = [{"invoiceId": invoice_id, "amountMinor": amount}]
    tools.propose_match(payment["id"], allocations)
    return {
        "action": "match",
        "allocations": allocations,
        "confidence": round(0.6 + 0.37 * closeness, 3),
        "explanation": f"{invoice_id} is the closest invoice.",
    }


def _rate(invoice: Json, payment: Json, rates: list[Json]) -> float:
    pair = invoice["currency"], payment["currency"]
    return next((rate["rate"] for rate in rates if (rate["from"], rate["to"]) == pair), 1)


def _likeness(number: str, invoice_id: str) -> float:
    """From 0 to 1: half for having the same digits, and half for having them in the same places."""
    digits = "".join(filter(str.isdigit, invoice_id))
    shared = (Counter(number) & Counter(digits)).total()
    in_place = sum(a == b for a, b in zip(number, digits, strict=False))
    return (shared + in_place) / (2 * max(len(number), len(digits)))
