"""An agent in a process of its own, which speaks JSON Lines on its standard input and output."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.harness.agents.process import LineProcess
from streamgrade.harness.attempt import AgentFailure, Attempt
from streamgrade.harness.tools import Json, ProviderOutageError

logger = logging.getLogger(__name__)

START_SECONDS = 60
_MESSAGES = ("ready", "call", "cost", "final", "crash", "outage")


class CommandAgent:
    def __init__(self, command: Sequence[str], redact: Callable[[str], str]) -> None:
        self._command = command
        self._redact = redact
        self._process: LineProcess | None = None
        self._has_answered = False
        self._is_busy = False

    def prepare(self) -> None:
        if self._process is not None:
            return
        self._is_busy, self._has_answered = True, False
        process = self._process = LineProcess(self._command)
        try:
            message = self._receive(process, time.monotonic() + START_SECONDS)
            fault = message.get("error") or 'its first message is not {"type": "ready"}'
        except EOFError as ending:
            message, fault = {}, f'it {ending} before it wrote {{"type": "ready"}}'
        except TimeoutError:
            message, fault = {}, f'it wrote no {{"type": "ready"}} in {START_SECONDS} seconds'
        if message.get("type") != "ready":
            self.close()
            raise StreamgradeError(f"The agent did not start: {str(fault).rstrip('.')}.")
        self._is_busy = False

    def answer(self, attempt: Attempt) -> Any:
        process, is_heard = self._process, False
        if process is None:
            raise AgentFailure("was stopped")
        self._is_busy = True
        try:
            opening = {"type": "trial", "payment": attempt.payment, "trial": attempt.number}
            process.write(jsontext.dump_bytes(opening), attempt.deadline)
            while (message := self._receive(process, attempt.deadline))["type"] in ("call", "cost"):
                is_heard = True
                if message["type"] == "cost":
                    attempt.add_cost(message.get("usd"))
                    continue
                result = attempt.call(message.get("name"), message.get("args"))
                reply = jsontext.dump_bytes({"type": "result", "result": result})
                process.write(reply, attempt.deadline)
        except (TimeoutError, AgentFailure) as failure:
            self.close()
            raise attempt.timed_out() if type(failure) is TimeoutError else failure from None
        except EOFError as ending:
            self.close()
            # A program that answers one payment and exits has not crashed on the next one.
            if self._has_answered and process.ended_cleanly and not is_heard:
                self.prepare()
                return self.answer(attempt)
            raise AgentFailure(str(ending)) from None
        self._is_busy, self._has_answered = False, True
        if message["type"] == "final":
            return message.get("final")
        error = str(message.get("error") or f"sent {message['type']}")
        raise ProviderOutageError(error) if message["type"] == "outage" else AgentFailure(error)

    def _receive(self, process: LineProcess, deadline: float) -> Json:
        """Return the next message. Any other line is the agent's own logging, and is passed on."""
        while True:
            line = process.read(deadline).decode(errors="replace")
            message = jsontext.parse_or(line, None)
            if type(message) is dict and message.get("type") in _MESSAGES:
                return message
            logger.info("agent: %.2000s", self._redact(line))

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.stop(politely=not self._is_busy)
