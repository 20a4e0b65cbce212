"""The four tools, as a model is told of them."""

from typing import Any


def _object(required: list[str], **properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required}


_TEXT, _AMOUNT = {"type": "string"}, {"type": "integer"}

TOOL_SCHEMAS: dict[str, dict[str, Any]] = {
    "search_invoices": {
        "description": "Find invoices and credit notes, open or settled, that fit every filter.",
        "parameters": _object(
            [],
            customerId=_TEXT,
            reference=_TEXT
            | {"description": "Part of an invoice's id or reference, or of its customer's name."},
            amountRange={
                "type": "array",
                "items": _AMOUNT,
                "minItems": 2,
                "maxItems": 2,
                "description": "The least and the most that is open, in minor units.",
            },
        ),
    },
    "get_customer": {
        "description": "Read a customer's record, with the other names that it pays under.",
        "parameters": _object(["customerId"], customerId=_TEXT),
    },
    "propose_match": {
        "description": "Propose how to allocate this payment, in each invoice's own currency.",
        "parameters": _object(
            ["paymentId", "allocations"],
            paymentId=_TEXT,
            allocations={
                "type": "array",
                "items": _object(
                    ["invoiceId", "amountMinor"], invoiceId=_TEXT, amountMinor=_AMOUNT
                ),
            },
        ),
    },
    "escalate": {
        "description": "Hand this payment to a person, with the ids of any likely invoices.",
        "parameters": _object(
            ["paymentId", "reason"],
            paymentId=_TEXT,
            reason=_TEXT,
            candidates={"type": "array", "items": _TEXT},
        ),
    },
}
