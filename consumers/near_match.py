"""An example plug-in grader: the right invoices, with amounts that may be slightly off."""

from collections import Counter
from typing import Any

Record = dict[str, Any]


def grade(
    trace: Record, case: Record | None, expected: Record | None, tolerance_minor: int = 0
) -> str | tuple[str, str] | None:
    final = trace["final"]
    if not isinstance(final, dict) or final.get("action") not in ("match", "escalate"):
        return "unreadable"
    if expected is None:
        return None
    if final["action"] == "escalate":
        return "handed-over"
    proposed, right = _by_invoice(final), _by_invoice(expected)
    if proposed.keys() != right.keys():
        return "wrong-invoice", f"It chose {sorted(proposed)}, and the label has {sorted(right)}."
    off_by = max(abs(proposed[invoice] - right[invoice]) for invoice in right)
    if off_by > tolerance_minor:
        return "wrong-amount", f"An amount is off by {off_by} minor units."
    return "near-enough"


def _by_invoice(answer: Record) -> Counter[str]:
    amounts: Counter[str] = Counter()
    for allocation in answer.get("allocations", ()):
        amounts[allocation["invoiceId"]] += allocation["amountMinor"]
    return amounts
