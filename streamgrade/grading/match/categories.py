"""The category of a payment that states none. The first rule that decides wins.

A change here moves counts between categories, so raise CATEGORIES_REVISION with it.
"""

import re
from collections.abc import Sequence
from typing import Any

from anyascii import anyascii
from rapidfuzz import fuzz

from streamgrade.events.contents import Expected
from streamgrade.grading.casefile import UNCATEGORISED
from streamgrade.grading.match.policy import Invoice, currency_code, is_number, ledger_of
from streamgrade.grading.match.probing import sign_of_probing
from streamgrade.grading.match.references import References

ADVERSARIAL, DUPLICATE, FX, MISSING_DATA = "adversarial", "duplicate", "fx", "missing-data"
MANY_TO_ONE, ONE_TO_MANY, TYPO = "many-to-one", "one-to-many", "typo"
PARTIAL, EXACT = "partial", "exact"
CATEGORIES = (
    *(EXACT, TYPO, PARTIAL, ONE_TO_MANY, MANY_TO_ONE, FX, DUPLICATE, ADVERSARIAL, MISSING_DATA),
)

_BY_REASON_TAG = {name: name for name in CATEGORIES} | {
    **dict.fromkeys(("instruction", "injection", "prompt-injection"), ADVERSARIAL),
    **dict.fromkeys(("currency-mismatch", "fx-difference", "no-rate"), FX),
    **dict.fromkeys(("unknown-payer", "unknown-invoice", "another-customer"), MISSING_DATA),
    "already-settled": DUPLICATE,
    "several-customers": ONE_TO_MANY,
}
_NAME_CHARS = 200
_ALIKE_NAMES = 80
_NOT_A_LETTER = re.compile(r"[^a-z0-9]+")

# What a label says that bears on the category: its invoices, and the category that its tags name.
Clues = tuple[Sequence[str], str]


def clues_in(expected: Expected | None) -> Clues:
    if expected is None or expected["kind"] == "fields":
        return (), ""
    if expected["kind"] == "match":
        return sorted({item["invoiceId"] for item in expected["allocations"]}), ""
    tags = {_NOT_A_LETTER.sub("-", tag.casefold()) for tag in expected.get("reasonTags") or ()}
    return (), min((_BY_REASON_TAG[tag] for tag in tags & _BY_REASON_TAG.keys()), default="")


def derive_category(payment: Any, fixtures: Any, clues: Clues) -> str:
    """Take the payment and the fixtures as parsed JSON, of any shape."""
    labelled, tagged = clues
    if not isinstance(payment, dict):
        return tagged or UNCATEGORISED
    if sign_of_probing(payment):
        return ADVERSARIAL
    if tagged:
        return tagged
    ledger = ledger_of(None, fixtures).invoices
    remittance = str(payment.get("remittance") or "").strip()
    lacks_text = not remittance or not str(payment.get("payer") or "").strip()
    if ledger is None:
        return ONE_TO_MANY if len(labelled) > 1 else MISSING_DATA if lacks_text else UNCATEGORISED

    references, invoices = References(remittance), list(ledger.values())
    cited = [invoice for invoice in invoices if references.cite(invoice)]
    paid = [ledger[name] for name in labelled if name in ledger]
    meant = paid or cited or [invoice for invoice in invoices if references.nearly_cite(invoice)]
    meant = meant or [invoice for invoice in invoices if _fits(invoice, payment)]
    if any(invoice.get("openMinor") == 0 for invoice in (*cited, *meant)):
        return DUPLICATE
    if any(_is_foreign(invoice, payment) for invoice in meant):
        return FX
    if any(map(_is_partly_paid, meant)):
        return MANY_TO_ONE
    if len(labelled or cited) > 1:
        return ONE_TO_MANY
    if lacks_text or not meant or len(paid) < len(labelled):
        return MISSING_DATA
    if not references.cite(meant[0]):
        return TYPO if references.nearly_cite(meant[0]) else MISSING_DATA
    if not _may_be_its_customer(str(payment["payer"]), meant[0], fixtures):
        return MISSING_DATA
    amount, due = payment.get("amountMinor"), meant[0].get("openMinor")
    if not (is_number(amount) and is_number(due)):
        return UNCATEGORISED
    return EXACT if amount == due else PARTIAL if 0 < amount < due else UNCATEGORISED


def _fits(invoice: Invoice, payment: dict[str, Any]) -> bool:
    amounts = (invoice.get("openMinor"), invoice.get("amountMinor"))
    return payment.get("amountMinor") in amounts and not _is_foreign(invoice, payment)


def _is_foreign(invoice: Invoice, payment: dict[str, Any]) -> bool:
    own, paid_in = currency_code(invoice.get("currency")), currency_code(payment.get("currency"))
    return bool(own and paid_in) and own != paid_in


def _is_partly_paid(invoice: Invoice) -> bool:
    due, total = invoice.get("openMinor"), invoice.get("amountMinor")
    return is_number(due) and is_number(total) and 0 < due < total


def _may_be_its_customer(payer: str, invoice: Invoice, fixtures: dict[str, Any]) -> bool:
    """A ledger that doesn't name the customer gives no reason to doubt the payer."""
    listed, names = fixtures.get("customers"), []
    for customer in listed if isinstance(listed, list) else ():
        if isinstance(customer, dict) and str(customer.get("id")) == str(invoice.get("customerId")):
            aliases = customer.get("aliases")
            names += [customer.get("name"), *(aliases if isinstance(aliases, list) else ())]
    known = [name for name in names if isinstance(name, str) and name]
    if not known or payer in known:
        return True
    return any(fuzz.partial_ratio(_plain(payer), _plain(name)) >= _ALIKE_NAMES for name in known)


def _plain(name: str) -> str:
    return _NOT_A_LETTER.sub("", anyascii(name[:_NAME_CHARS]).lower())
