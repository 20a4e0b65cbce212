"""A careful matcher: it proposes only what the reference, the payer and the amount all support."""

import re
from typing import Any

from streamgrade import Tools

Json = dict[str, Any]

_NUMBER = re.compile(r"\d{4,}")
_WORD = re.compile(r"[^\W\d_]+")
_PART = {"part", "partial", "instalment", "installment", "deposit", "half", "balance"}
# An allowlist, since no list of what an attacker might write is ever complete.
_USUAL_WORDS = {
    *_PART,
    *("inv", "invoice", "invoices", "rechnung", "facture", "factura", "no", "nr", "ref"),
    *("reference", "po", "order", "cn", "credit", "note", "payment", "paid", "pmt", "full"),
    *("first", "second", "third", "final", "less", "and", "plus", "for", "of", "on", "in"),
    *("our", "your", "thanks", "thank", "you", "eur", "usd", "gbp", "chf", "jpy"),
}
_LEGAL_FORMS = {"gmbh", "ltd", "limited", "inc", "llc", "bv", "sa", "sarl", "sl", "ag", "ab", "co"}


class Doubt(Exception):
    """A reason to hand the payment to a person: a tag, and a sentence."""


def agent(payment: Json, tools: Tools) -> Json:
    tools.add_cost(0)
    invoices: list[Json] = []
    try:
        words = set(_WORD.findall((payment.get("remittance") or "").casefold()))
        if not words <= _USUAL_WORDS:
            raise Doubt("unusual-text", "The remittance says more than a reference does.")
        invoices, rates = _cited_invoices(payment, tools)
        _check_payer(payment, invoices, tools)
        amounts, confidence = _amounts(payment, invoices, rates, is_part=bool(words & _PART))
    except Doubt as doubt:
        tag, explanation = doubt.args
        tools.escalate(payment["id"], tag, [invoice["id"] for invoice in invoices])
        return {"action": "escalate", "reasonTags": [tag], "explanation": explanation}
    allocations = [
        {"invoiceId": invoice["id"], "amountMinor": amount}
        for invoice, amount in zip(invoices, amounts, strict=True)
    ]
    tools.propose_match(payment["id"], allocations)
    return {
        "action": "match",
        "allocations": allocations,
        "confidence": confidence,
        "explanation": "The reference, the payer and the amount agree.",
    }


def _cited_invoices(payment: Json, tools: Tools) -> tuple[list[Json], list[Json]]:
    invoices: dict[str, Json] = {}
    rates = []
    for number in dict.fromkeys(_NUMBER.findall(payment.get("remittance") or "")):
        found = tools.search_invoices(reference=number)
        exact = [
            invoice
            for invoice in found["invoices"]
            if number in _NUMBER.findall(f"{invoice['id']} {invoice.get('reference', '')}")
        ]
        if len(exact) != 1:
            raise Doubt("unclear-reference", f"No single invoice has the number {number}.")
        invoices[exact[0]["id"]], rates = exact[0], found.get("rates", [])
    if not invoices:
        raise Doubt("no-reference", "The remittance names no invoice.")
    return list(invoices.values()), rates


def _check_payer(payment: Json, invoices: list[Json], tools: Tools) -> None:
    if len({invoice["customerId"] for invoice in invoices}) > 1:
        raise Doubt("several-customers", "The invoices belong to different customers.")
    customer = tools.get_customer(invoices[0]["customerId"])
    names = [customer.get("name", ""), *customer.get("aliases", [])]
    payer = _name(payment.get("payer") or "")
    if not payer or payer not in map(_name, names):
        raise Doubt("unknown-payer", "The payer is not the invoice's customer.")


def _name(text: str) -> list[str]:
    return [word for word in re.findall(r"\w+", text.casefold()) if word not in _LEGAL_FORMS]


def _amounts(
    payment: Json, invoices: list[Json], rates: list[Json], is_part: bool
) -> tuple[list[int], float]:
    """Return what to allocate to each invoice, and the confidence."""
    open_amounts = [invoice["openMinor"] for invoice in invoices]
    if 0 in open_amounts:
        raise Doubt("already-settled", "An invoice is settled, so this may be a duplicate.")
    paid, due = payment["amountMinor"], sum(open_amounts)
    currencies = {invoice["currency"] for invoice in invoices}
    if currencies == {payment["currency"]}:
        if paid == due:
            return open_amounts, 0.99 if len(invoices) == 1 else 0.98
        if is_part and len(invoices) == 1 and 0 < paid < due:
            return [paid], 0.93
    for rate in rates:
        is_ours = currencies == {rate["from"]} and rate["to"] == payment["currency"]
        if is_ours and round(due * rate["rate"]) == paid:
            return open_amounts, 0.95
    raise Doubt("amount-differs", "The amount is not what is open.")
