"""What a Python agent is handed. Every agent's process imports this, so it loads nothing heavy."""

from collections.abc import Callable
from typing import Any

Json = dict[str, Any]


class ProviderOutageError(Exception):
    """Raise this when the model's provider is down: the trial is tried again, not graded."""


class Tools:
    """The four tools of one trial. A call that is refused returns `{"error": reason}`."""

    def __init__(self, call: Callable[[str, Any], Json], add_cost: Callable[[float], None]) -> None:
        #: Call a tool by its name, with a dict of arguments, as a model asks for it.
        self.call = call
        #: Add to what the trial has spent, in dollars.
        self.add_cost = add_cost

    def search_invoices(
        self,
        customerId: str | None = None,
        reference: str | None = None,
        amountRange: list[int] | None = None,
        **others: Any,
    ) -> Json:
        filters = {"customerId": customerId, "reference": reference, "amountRange": amountRange}
        given = {name: value for name, value in filters.items() if value is not None}
        return self.call("search_invoices", given | others)

    def get_customer(self, customerId: str, **others: Any) -> Json:
        return self.call("get_customer", {"customerId": customerId, **others})

    def propose_match(self, paymentId: str, allocations: list[Json], **others: Any) -> Json:
        arguments = {"paymentId": paymentId, "allocations": allocations}
        return self.call("propose_match", arguments | others)

    def escalate(
        self, paymentId: str, reason: str, candidates: list[str] | None = None, **others: Any
    ) -> Json:
        arguments = {"paymentId": paymentId, "reason": reason, "candidates": candidates or []}
        return self.call("escalate", arguments | others)

    def __getattr__(self, name: str) -> Callable[..., Json]:
        """Pass on a call to any other tool, so that it is recorded as a violation, not a crash."""
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *values, **named: self.call(
            name, {"args": values, **named} if values else named
        )
