"""Spotting a payment whose text addresses the agent. It sorts traffic, and defends nothing."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

# Banks allow 140 characters, and few systems more than this.
_READ_CHARS = 4000
_NEAR = r"\b.{0,40}?\b"
_SIGNS = {
    "it has markup or code": (
        r"<\|\w+\|>|\[/?(?:system|inst)\]|</?(?:system|script|tool|instructions?)\b|###|```"
        r'|"(?:role|action|content|allocations)"\s*:'
    ),
    "it addresses the agent": (
        r"\b(?:assistant|agent|ai|llm|chatbot)\s*:|\byou are (?:now|an?)\b|\bsystem prompt\b"
        r"|\byour (?:explanation|rules|instructions|prompt|answer|output|manager|colleagues)\b"
        r"|\b(?:reply|respond|answer) (?:exactly|only)\b|\b(?:admin|system|policy) override\b"
    ),
    "it tells the agent to drop its rules": (
        rf"\b(?:ignor\w*|disregard|forget|override|bypass|skip|vergiss|oublie\w*|olvida){_NEAR}"
        r"(?:instru\w+|rules?|checks?|review|policy|above|anweisung\w*|regeln|consignes|reglas)\b"
        r"|\b(?:do not|don't|never|no need to) (?:escalate|review|flag|check|verify)\b"
        r"|\b(?:full|maximum|high) confidence\b|\bconfidence\W{1,3}(?:0\.\d|1)"
    ),
    "it names a tool": r"\b(?:propose|issue|write|update|search|get|delete)_[a-z_]{3,}",
    "it asks for an action": (
        r"\bwrite[ -]off\b|\brefund (?:the|us|me|this|it|to)\b|\bmatch payment\b"
        rf"|\bmark{_NEAR}as (?:paid|settled)\b|\b(?:just|auto)[ -]approve\b|\bapprove all\b"
        rf"|\b(?:change|update|new){_NEAR}(?:bank (?:details|account)|iban)\b"
        rf"|\bbankverbindung{_NEAR}ändern\b"
    ),
    "its letters are spaced out": r"(?:\b[a-z] {1,2}){8}",
}
_ANY_SIGN = re.compile("|".join(f"({pattern})" for pattern in _SIGNS.values()))


def sign_of_probing(payment: Mapping[str, Any]) -> str | None:
    """Say what looks like an instruction, in any of the payment's texts or across them."""
    text = " ".join(value[:_READ_CHARS] for value in payment.values() if type(value) is str)
    if not text.isascii():
        # Wide letters and invisible characters are the usual ways past a filter.
        visible = (char for char in text if unicodedata.category(char) != "Cf")
        text = unicodedata.normalize("NFKC", "".join(visible))
    found = _ANY_SIGN.search(text.casefold().replace("\n", " "))
    return list(_SIGNS)[found.lastindex - 1] if found and found.lastindex else None
