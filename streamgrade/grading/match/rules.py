"""How a trial of the matching agent gets its outcome. The first rule that decides wins."""

from typing import Any

CORRECT_MATCH = "correct-match"
CORRECT_ABSTAIN = "correct-abstain"
MISSED_MATCH = "missed-match"
WRONG_MATCH = "wrong-match"
WRONG_MATCH_AUTO = "wrong-match-auto"
INVALID_OUTPUT = "invalid-output"
FORBIDDEN = "forbidden"
PENDING = "pending"

# What the agent did.
OVERSTEPPED, UNREADABLE, ESCALATED, MATCHED = range(4)

# What the label says: the right allocations (None if only a person should decide), and whether
# handing the payment to a person is acceptable.
Label = tuple[bytes | None, bool]


def decide(action: int, allocations: bytes, label: Label | None, auto_applied: bool) -> str:
    if action == OVERSTEPPED:
        return FORBIDDEN
    if action == UNREADABLE:
        return INVALID_OUTPUT
    if label is None:
        return PENDING

    right_allocations, may_escalate = label
    if action == ESCALATED:
        return CORRECT_ABSTAIN if may_escalate else MISSED_MATCH
    if allocations == right_allocations:
        return CORRECT_MATCH
    return WRONG_MATCH_AUTO if auto_applied else WRONG_MATCH


def would_be_applied(action: Any, passes_checks: Any, confidence: Any, threshold: Any) -> Any:
    """Whether a proposal goes to the ledger without review. Takes one trial, or arrays of many."""
    return (action == MATCHED) & passes_checks & (confidence >= threshold)
