"""Processes that check large bodies. A thread would only take turns with the one that stores."""

import asyncio
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor
from http import HTTPStatus
from typing import TypeVar

from streamgrade.pool import cores, process_executor
from streamgrade.web.refusals import RETRY_SOON, Refusal

T = TypeVar("T")

# Each holds a whole body's records.
_MAX_WORKERS = 2


class Checkers:
    def __init__(self) -> None:
        self._executor: Executor | None = None

    def close(self) -> None:
        executor, self._executor = self._executor, None
        if executor:
            executor.shutdown(cancel_futures=True)

    async def run(self, check: Callable[[], T]) -> T:
        executor = self._executor = self._executor or process_executor(min(cores(), _MAX_WORKERS))
        try:
            return await asyncio.wrap_future(executor.submit(check))
        except BrokenExecutor:
            if self._executor is executor:
                self.close()
            raise Refusal(
                HTTPStatus.SERVICE_UNAVAILABLE,
                "A worker process died, and nothing of this request was stored. Send it again, "
                "and check the machine's memory.",
                RETRY_SOON,
            ) from None
