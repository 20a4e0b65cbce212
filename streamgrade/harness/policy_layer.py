"""The policy layer, to put in front of a real ledger."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from streamgrade.events import jsontext
from streamgrade.events.contents import read_payment
from streamgrade.events.problems import BadEventError
from streamgrade.grading.config import MatchConfig
from streamgrade.grading.match import rules
from streamgrade.grading.match.answer import read_final
from streamgrade.grading.match.policy import FAILED_CHECK, UNKNOWN_CHECK, ledger_of, run_checks
from streamgrade.intake.recorder.serialising import to_json


class Decision(NamedTuple):
    auto_apply: bool
    #: Why the payment goes to review; empty if it doesn't.
    reasons: tuple[str, ...]

    def __bool__(self) -> bool:
        """A tuple is true whatever it holds, and `if apply_policy(...)` must not apply all."""
        return self.auto_apply


def apply_policy(
    output: Any,
    payment: Any,
    invoices: Sequence[Any] | None,
    *,
    threshold: float,
    thresholds: Mapping[str, float | str] | None = None,
    category: str | None = None,
    tolerance_minor: int = 0,
    rates: Sequence[Mapping[str, Any]] = (),
) -> Decision:
    """Decide whether the agent's output may go to the ledger without review.

    These are the grader's own checks, with one difference: a check that lacks its data sends the
    payment to review. Values may be dicts, dataclasses or pydantic models. `thresholds` is the
    config's: by category, each a number or "never", and before `threshold`.
    """
    if not 0 <= threshold <= 1 or tolerance_minor < 0:
        raise ValueError("threshold must be from 0 to 1, and tolerance_minor at least 0.")
    if thresholds:
        config = MatchConfig.model_validate({"thresholds": dict(thresholds)})
        if not category:
            return Decision(False, ("the thresholds are by category, and it has none",))
        if (own := config.threshold_for(category)) is not None:
            threshold = own
    answer = read_final(to_json(output).decode())
    if answer.action != rules.MATCHED:
        return Decision(False, (answer.fault or "the agent escalated",))
    try:
        known_payment = read_payment(to_json(payment).decode())
    except BadEventError as error:
        return Decision(False, (str(error),))
    fixtures = jsontext.parse(to_json({"invoices": invoices, "rates": rates}).decode())
    checks = run_checks(answer.allocations, ledger_of(known_payment, fixtures), tolerance_minor)
    reasons = [
        failed if check is False else unknown
        for check, failed, unknown in zip(checks, FAILED_CHECK, UNKNOWN_CHECK, strict=True)
        if not check
    ]
    if threshold == math.inf:
        reasons.append("its category is never applied without review")
    elif answer.confidence < threshold:
        reasons.append(f"confidence {answer.confidence} is under the threshold {threshold}")
    is_applied = rules.would_be_applied(answer.action, all(checks), answer.confidence, threshold)
    return Decision(is_applied, tuple(reasons))
