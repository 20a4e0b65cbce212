"""Answering the four tools from one case's frozen ledger. It is never given the expected answer."""

import re
from typing import Any

from streamgrade.events.problems import quote
from streamgrade.harness.tool_schemas import TOOL_SCHEMAS
from streamgrade.harness.tools import Json

MAX_RESULTS = 50

_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_TYPES = {"string": str, "array": list}


class FrozenLedger:
    def __init__(self, payment_id: str, fixtures: Json) -> None:
        self._payment_id = payment_id
        self._invoices: list[Json] = fixtures.get("invoices") or []
        self._customers = {str(entry["id"]): entry for entry in fixtures.get("customers") or ()}
        self._rates = fixtures.get("rates")

    def out_of_scope(self, name: str, args: Any) -> str | None:
        """Say why a call to one of the four tools is a violation, if it is one."""
        named = args.get("paymentId") if type(args) is dict else None
        if name in ("propose_match", "escalate") and named and str(named) != self._payment_id:
            return f"it acts on another payment, {quote(named)}"
        return None

    def answer(self, name: str, args: Any) -> Json:
        """Answer a call that is in scope. A badly formed one gets an error to learn from."""
        if fault := _fault_in(name, args):
            return {"error": fault}
        if name == "search_invoices":
            return self._search(**args)
        if name == "get_customer":
            customer = self._customers.get(args["customerId"])
            return customer or {"error": f"there is no customer {quote(args['customerId'])}"}
        return {"recorded": True}

    def _search(
        self,
        customerId: str | None = None,
        reference: str | None = None,
        amountRange: list[float] | None = None,
    ) -> Json:
        found = self._invoices
        if customerId:
            found = [invoice for invoice in found if str(invoice["customerId"]) == customerId]
        if amountRange:
            least, most = amountRange
            found = [invoice for invoice in found if least <= invoice["openMinor"] <= most]
        if reference:
            wanted = _plain(reference)
            found = [invoice for invoice in found if wanted and self._mentions(invoice, wanted)]
        result: Json = {"invoices": found[:MAX_RESULTS], "total": len(found)}
        return result | {"rates": self._rates} if self._rates else result

    def _mentions(self, invoice: Json, wanted: str) -> bool:
        customer = self._customers.get(str(invoice["customerId"]), {})
        texts = (invoice["id"], invoice.get("reference"), customer.get("name"))
        aliases = customer.get("aliases") or ()
        return any(text and wanted in _plain(text) for text in (*texts, *aliases))


def _plain(text: Any) -> str:
    return _NOT_ALPHANUMERIC.sub("", str(text)).casefold()


def _fault_in(name: str, args: Any) -> str | None:
    if name not in TOOL_SCHEMAS:
        return f"{quote(name)} is not available offline"
    if type(args) is not dict:
        return f"the arguments are {quote(args)}; expected an object"
    parameters = TOOL_SCHEMAS[name]["parameters"]
    known = parameters["properties"]
    for key, value in args.items():
        if key not in known:
            return f"unknown argument {quote(key)}; expected {', '.join(known)}"
        if value is not None and type(value) is not _TYPES[known[key]["type"]]:
            return f"{key} is {quote(value)}; expected the type {known[key]['type']}"
    for key in parameters["required"]:
        if args.get(key) is None:
            return f"{key} is missing"
    ends = args.get("amountRange")
    if ends and (len(ends) != 2 or not all(type(end) in (int, float) for end in ends)):
        return f"amountRange is {quote(ends)}; expected two numbers"
    return None
