"""The process that runs a Python agent, as one more command that speaks JSON Lines.

Apart from the harness, an agent can be killed when its time is up, can crash in any way, and has
no expected answer in its memory.
"""

import inspect
import json
import os
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from streamgrade.harness.tools import Json, ProviderOutageError, Tools
from streamgrade.intake.recorder.serialising import as_text, to_json

# What the providers' own clients raise when they can't get through.
_OUTAGE_ERRORS = {"APIConnectionError", ProviderOutageError.__name__}


def is_outage_status(status: object) -> bool:
    return type(status) is int and (status in (408, 429) or status >= 500)


class _Harness:
    """The other end, for one trial. An agent may call its tools from several threads."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._turn = threading.Lock()
        self._is_over = False

    def send(self, kind: str, **fields: Any) -> Any:
        with self._turn:
            if self._is_over:
                raise RuntimeError("These tools belong to a trial that is over.")
            self._is_over = kind not in ("call", "cost")
            self._outgoing.write(to_json({"type": kind, **fields}) + b"\n")
            self._outgoing.flush()
            return json.loads(self._incoming.readline())["result"] if kind == "call" else None

    def tools(self) -> Tools:
        return Tools(
            lambda name, args: self.send("call", name=name, args=args),
            lambda usd: self.send("cost", usd=usd),
        )


def main(reference: str) -> None:
    # The agent's own prints go to standard error, and it can't read the harness's messages.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    try:
        agent = _load(reference)
    except Exception as error:
        advice = "Name a function of (payment, tools) as module:name or file.py:name"
        fault = f"can't load {reference} ({_described(error)}). {advice}"
        _Harness(incoming, outgoing).send("crash", error=fault)
        return
    _Harness(incoming, outgoing).send("ready")
    for line in incoming:
        _run_trial(agent, json.loads(line)["payment"], _Harness(incoming, outgoing))


def _load(reference: str) -> Callable[..., Any]:
    module, _, name = reference.rpartition(":")
    sys.path.insert(0, "")
    if module.endswith(".py"):
        sys.path.insert(0, str(Path(module).resolve(strict=True).parent))
        module = Path(module).stem
    agent: Callable[..., Any] = getattr(import_module(module), name)
    inspect.signature(agent).bind("payment", "tools")
    return agent


def _run_trial(agent: Callable[..., Any], payment: Json, harness: _Harness) -> None:
    try:
        final = agent(payment, harness.tools())
        if inspect.isawaitable(final):
            final = _event_loop()(final)
    except BaseException as error:  # sys.exit() and a cancelled task are crashes too.
        names = {kind.__name__ for kind in type(error).__mro__}
        is_outage = names & _OUTAGE_ERRORS or is_outage_status(getattr(error, "status_code", None))
        harness.send("outage" if is_outage else "crash", error=_described(error))
    else:
        harness.send("final", final=final)


@cache
def _event_loop() -> Callable[[Awaitable[Any]], Any]:
    """One loop for all trials, since an agent's clients keep their connections in it."""
    import asyncio

    return asyncio.new_event_loop().run_until_complete


def _described(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    is_agents = frame.filename != __file__ and not frame.filename.startswith("<")
    where = f" at {Path(frame.filename).name}:{frame.lineno}" if is_agents else ""
    return f"{type(error).__name__}{where}: {as_text(error)}"


if __name__ == "__main__":
    main(sys.argv[1])
