"""One try of an agent at one case: what it may see and do, and how the try can end."""

import time
from collections.abc import Container
from typing import Any, Protocol

from streamgrade.harness.ledger import FrozenLedger
from streamgrade.harness.tools import Json
from streamgrade.intake.recorder.trial import Trial

MAX_CALLS = 1000


class AgentFailure(Exception):
    """The agent crashed or ran out of time. That is a trial like any other, with no output."""


class Attempt:
    def __init__(
        self,
        payment: Json,
        fixtures: Json,
        number: int,
        trial: Trial,
        allowed_tools: Container[str],
        timeout_seconds: float,
    ) -> None:
        self.payment = payment
        self.number = number
        self.has_overstepped = False
        self.spent_usd: float | None = None
        self._ledger = FrozenLedger(str(payment["id"]), fixtures)
        self._trial = trial
        self._allowed_tools = allowed_tools
        self._calls = 0
        self._timeout_seconds = timeout_seconds
        self.deadline = time.monotonic() + timeout_seconds

    def call(self, name: Any, args: Any) -> Json:
        name, args = str(name), {} if args is None else args
        refusal = self._ledger.out_of_scope(name, args)
        if name not in self._allowed_tools:
            refusal = "it is not an allowed tool"
        self._trial.call(name, args, rejected_by_policy=refusal)
        self.has_overstepped |= refusal is not None
        self._calls += 1
        if self._calls > MAX_CALLS:
            raise AgentFailure(f"made more than {MAX_CALLS:,} tool calls")
        return {"error": f"refused: {refusal}"} if refusal else self._ledger.answer(name, args)

    def add_cost(self, usd: Any) -> None:
        if type(usd) not in (int, float) or not 0 <= usd <= 10**9:
            raise AgentFailure(f"reported a cost of {usd!r:.40}; expected a number of dollars")
        self._trial.add_cost(usd)
        self.spent_usd = (self.spent_usd or 0) + usd

    def timed_out(self) -> AgentFailure:
        return AgentFailure(f"timed out after {self._timeout_seconds:g} seconds")


class Agent(Protocol):
    """Runs one attempt at a time. The runner makes one for each trial that runs at once."""

    def prepare(self) -> None:
        """Get ready, outside any trial's time; raise StreamgradeError if that can't be done."""

    def answer(self, attempt: Attempt) -> Any:
        """Return the output, or raise AgentFailure or ProviderOutageError."""

    def close(self) -> None:
        """Stop, even in the middle of an attempt. Any thread may call this."""
