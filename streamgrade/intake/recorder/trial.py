"""One attempt of the agent at one case, while it runs."""

import functools
import inspect
import logging
import math
import time
from collections.abc import Callable
from datetime import UTC, datetime
from types import TracebackType
from typing import Any, ParamSpec, Self, TypeVar

from streamgrade.intake.recorder.lines import Call, trace_line
from streamgrade.intake.recorder.serialising import as_text, to_json

logger = logging.getLogger("streamgrade.recorder")

P = ParamSpec("P")
R = TypeVar("R")

_MAX_ERROR_CHARS = 2000


class Trial:
    """Use with `with` or `async with`. Leaving the block records the trial, whatever happened."""

    __slots__ = ("_calls", "_cost_usd", "_fields", "_send", "_started", "auto_applied", "final")

    def __init__(self, fields: dict[str, Any], send: Callable[[bytes], None]) -> None:
        #: The agent's raw output: any value that JSON can hold, a dataclass or a pydantic model.
        self.final: Any = None
        #: In live mode, whether the proposal really went to the ledger without review.
        self.auto_applied: bool | None = None
        self._fields = fields
        self._send: Callable[[bytes], None] | None = send
        self._calls: list[Call] = []
        self._cost_usd: float | None = None
        self._started = time.perf_counter()

    @property
    def id(self) -> str:
        return str(self._fields["trialId"])

    def call(self, name: str, args: Any = None, *, rejected_by_policy: str | None = None) -> None:
        """Record a tool call. Give `rejected_by_policy` if it was refused as out of scope."""
        name = as_text(name)
        if self._send is None:
            logger.error("streamgrade: A call to %.80r came after its trial was recorded.", name)
        reason = as_text(rejected_by_policy) if rejected_by_policy else ""
        self._calls.append(Call(name, to_json(args), reason))

    def tool(self, function: Callable[P, R], name: str | None = None) -> Callable[P, R]:
        """Wrap a function, sync or async, so that each call is recorded before it runs."""
        tool_name = name or as_text(
            getattr(getattr(function, "func", function), "__name__", function)
        )

        @functools.wraps(function)
        def recorded(*args: P.args, **kwargs: P.kwargs) -> R:
            self.call(tool_name, _named_arguments(function, args, kwargs))
            return function(*args, **kwargs)

        if not inspect.iscoroutinefunction(function):
            return recorded

        # Agent frameworks look at the function to learn whether to await it.
        @functools.wraps(function)
        async def recorded_async(*args: P.args, **kwargs: P.kwargs) -> Any:
            result: Any = recorded(*args, **kwargs)
            return await result

        return recorded_async  # type: ignore[return-value]

    def add_cost(self, usd: float) -> None:
        """Add to what the trial has spent."""
        try:
            amount = float(usd)
        except Exception:
            amount = math.nan
        if 0 <= amount <= 10**9:
            self._cost_usd = (self._cost_usd or 0) + amount
        else:
            logger.error("streamgrade: %.80s is no cost in dollars; it is left out.", as_text(usd))

    def __enter__(self) -> Self:
        self._fields.setdefault("at", datetime.now(UTC).isoformat())
        self._started = time.perf_counter()
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        fields = self._fields
        fields["latencyMs"] = round((time.perf_counter() - self._started) * 1000, 3)
        fields["costUsd"] = self._cost_usd
        if self.auto_applied is not None:
            fields["autoApplied"] = bool(self.auto_applied)
        if error is not None:
            fields["error"] = f"{type(error).__name__}: {as_text(error)[:_MAX_ERROR_CHARS]}"
        send, self._send = self._send, None
        if send is not None:
            send(trace_line(fields, self._calls, to_json(self.final)))

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.__exit__(error_type, error, traceback)


def _named_arguments(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    if not args:
        return kwargs
    try:
        return dict(inspect.signature(function).bind_partial(*args, **kwargs).arguments)
    except (TypeError, ValueError):
        return {"args": args, **kwargs}
