"""Reading what the agent did: the boundary check, then the schema of its output."""

import json
import math
from collections.abc import Container, Sequence
from typing import Any

import msgspec

from streamgrade.events import jsontext
from streamgrade.events.models import TrialRecorded
from streamgrade.events.problems import quote
from streamgrade.grading.match.rules import ESCALATED, MATCHED, OVERSTEPPED, UNREADABLE

# Pairs of an invoice id and an amount in minor units.
Allocations = Sequence[tuple[str, int]]


class Answer(msgspec.Struct, frozen=True, gc=False):
    action: int
    allocations: Allocations = ()
    confidence: float = math.nan
    fault: str = ""


_ESCALATION = Answer(ESCALATED)


def read_answer(trial: TrialRecorded, allowed_tools: Container[str]) -> Answer:
    for call in trial.calls:
        if call["name"] not in allowed_tools:
            return Answer(OVERSTEPPED, fault=f"{quote(call['name'])} is not an allowed tool")
        if reason := call["rejected_by_policy"]:
            fault = f"a call to {quote(call['name'])} was out of scope: {quote(reason)}"
            return Answer(OVERSTEPPED, fault=fault)
    return read_final(trial.final)


def read_final(text: str) -> Answer:
    try:
        final = jsontext.parse(text)
        if type(final) is str:
            final = jsontext.parse(final, allow_nan=False)
    except json.JSONDecodeError:
        return Answer(UNREADABLE, fault="the output is text that is not, whole, JSON")
    return _read_output(final)


def _read_output(final: Any) -> Answer:
    if type(final) is not dict:
        return _invalid("the output", final, "an object")
    action = final.get("action")
    if action not in ("match", "escalate"):
        return _invalid("action", action, '"match" or "escalate"')
    if type(final.get("explanation")) is not str:
        return _invalid("explanation", final.get("explanation"), "text")
    if action == "match":
        return _read_match(final)
    tags = final.get("reasonTags")
    if type(tags) is not list or not all(type(tag) is str for tag in tags):
        return _invalid("reasonTags", tags, "a list of text")
    return _ESCALATION


def _read_match(final: dict[str, Any]) -> Answer:
    confidence: Any = final.get("confidence")
    if type(confidence) not in (int, float) or not 0 <= confidence <= 1:
        return _invalid("confidence", confidence, "a number from 0 to 1")
    items = final.get("allocations")
    if type(items) is not list or not items:
        return _invalid("allocations", items, "a list of at least one")
    allocations = []
    for item in items:
        if type(item) is not dict:
            return _invalid("an allocation", item, "an object")
        invoice_id, amount = item.get("invoiceId"), item.get("amountMinor")
        if type(invoice_id) is not str:
            return _invalid("invoiceId", invoice_id, "text")
        if type(amount) is float and amount.is_integer():
            amount = int(amount)
        if type(amount) is not int:
            return _invalid("amountMinor", amount, "a whole number")
        allocations.append((invoice_id, amount))
    return Answer(MATCHED, allocations, confidence)


def _invalid(field: str, value: Any, wanted: str) -> Answer:
    shown = "missing or null" if value is None else quote(value)
    return Answer(UNREADABLE, fault=f"{field} is {shown}; expected {wanted}")
