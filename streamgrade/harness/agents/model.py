"""A tool-calling model as an agent."""

from contextlib import suppress
from typing import Any, NamedTuple

from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.harness.agents.endpoint import Endpoint, RequestRefused
from streamgrade.harness.attempt import AgentFailure, Attempt
from streamgrade.harness.tool_schemas import TOOL_SCHEMAS
from streamgrade.harness.tools import Json, ProviderOutageError

MAX_TURNS = 20
_TOOLS = [
    {"type": "function", "function": {"name": name, **schema}}
    for name, schema in TOOL_SCHEMAS.items()
]


class Prices(NamedTuple):
    """In dollars for a million tokens."""

    input: float
    output: float


class ModelAgent:
    def __init__(
        self, endpoint: Endpoint, model: str, prompt: str, options: Json, prices: Prices | None
    ) -> None:
        self._endpoint = endpoint
        self._prompt = prompt
        self._settings = {"model": model, "tools": _TOOLS, "temperature": 0} | options
        self._prices = prices

    def prepare(self) -> None:
        pass

    def close(self) -> None:
        pass

    def answer(self, attempt: Attempt) -> Any:
        messages: list[Json] = [
            {"role": "system", "content": self._prompt},
            {"role": "user", "content": jsontext.dump(attempt.payment)},
        ]
        for turn in range(MAX_TURNS):
            message = self._ask(attempt, messages, is_first=turn == 0)
            calls = message.get("tool_calls")
            if not calls:
                return message.get("content")
            if type(calls) is not list or not all(map(_is_call, calls)):
                raise AgentFailure("sent tool_calls that name no function")
            messages.append(
                {"role": "assistant", "content": message.get("content"), "tool_calls": calls}
            )
            for call in calls:
                result = attempt.call(call["function"]["name"], _arguments(call["function"]))
                content = jsontext.dump(result)
                messages.append(
                    {"role": "tool", "tool_call_id": call.get("id"), "content": content}
                )
        raise AgentFailure(f"gave no answer in {MAX_TURNS} turns")

    def _ask(self, attempt: Attempt, messages: list[Json], is_first: bool) -> Json:
        """A first request that is refused or unanswered is not the model's failure."""
        # A seed for each trial, so that at a higher temperature the trials differ, repeatably.
        body = {"seed": attempt.number} | self._settings | {"messages": messages}
        try:
            message, usage = self._endpoint.complete(
                {key: value for key, value in body.items() if value is not None}, attempt.deadline
            )
        except TimeoutError:
            if is_first:
                raise ProviderOutageError("no reply came within --timeout") from None
            raise attempt.timed_out() from None
        except RequestRefused as refusal:
            if is_first:
                raise StreamgradeError(
                    "Check --model and --model-options, and that the server supports tools. "
                    f"It refused the first request with {refusal}"
                ) from None
            raise AgentFailure(f"the server refused its conversation with {refusal}") from None
        if self._prices:
            with suppress(LookupError, TypeError):
                spent = usage["prompt_tokens"] * self._prices.input
                attempt.add_cost((spent + usage["completion_tokens"] * self._prices.output) / 1e6)
        return message


def _is_call(call: Any) -> bool:
    return type(call) is dict and type(call.get("function")) is dict and "name" in call["function"]


def _arguments(function: Json) -> Any:
    """Arguments that are not JSON stay text, and the tool then says what is wrong with them."""
    arguments = function.get("arguments") or {}
    return jsontext.parse_or(arguments, arguments) if type(arguments) is str else arguments
