"""Requests to an OpenAI-compatible endpoint, and whose fault each failure is."""

import time
import urllib.error
import urllib.request
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.events.limits import MAX_RECORD_BYTES
from streamgrade.harness.agents.worker import is_outage_status
from streamgrade.harness.attempt import AgentFailure
from streamgrade.harness.tools import Json, ProviderOutageError
from streamgrade.loopback import ProxyForOthers


class RequestRefused(Exception):
    """The server is up, and won't take this request as it is."""


class OptionNames(NamedTuple):
    """Where the user sets each of these, for messages."""

    endpoint: str
    model: str
    key_variable: str


_RUN_OPTIONS = OptionNames("--endpoint", "--model", "--api-key-env")


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would send the key on to wherever a redirect points."""

    def redirect_request(self, *_: Any) -> None:
        return None


class Endpoint:
    def __init__(self, base_url: str, key: str, names: OptionNames = _RUN_OPTIONS) -> None:
        self._names = names
        try:
            parts = urlsplit(base_url)
            is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_usable = False
        if not is_usable or "@" in parts.netloc or not base_url.isascii():
            raise StreamgradeError(
                f"{names.endpoint} is not a base URL such as http://127.0.0.1:8080/v1. A key goes "
                f"in the variable that {names.key_variable} names, never in the URL."
            )
        if not (key.isascii() and key.isprintable()):
            raise StreamgradeError("The API key has characters that no header can hold. Reset it.")
        path = parts.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self._url = parts._replace(path=path).geturl()
        self._headers = {"Content-Type": "application/json", "User-Agent": "streamgrade"}
        if key:
            self._headers["Authorization"] = f"Bearer {key}"
        self._opener = urllib.request.build_opener(_NoRedirects, ProxyForOthers)

    def complete(self, body: Json, deadline: float) -> tuple[Json, Any]:
        """Return the reply's message and its usage, or raise TimeoutError at the deadline."""
        try:
            status, text = self._post(jsontext.dump_bytes(body), deadline)
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            if isinstance(error, TimeoutError):
                raise
            raise ProviderOutageError(f"can't reach the endpoint ({cause})") from None
        said = f"HTTP {status}: {' '.join(text.split())}"
        # llama.cpp's answer to a tool call that the model garbled. Retrying would hide the fault.
        if status == 500 and "Failed to parse" in text:
            raise AgentFailure(f"the server could not read its output: {said}")
        if is_outage_status(status):
            raise ProviderOutageError(said)
        if 300 <= status < 400:
            raise StreamgradeError(
                f"The endpoint redirects (HTTP {status}), and the key is never sent on. Pass its "
                f"final address as {self._names.endpoint}."
            )
        if status in (400, 413, 422):
            raise RequestRefused(said)
        if status != 200:
            endpoint, model, variable = self._names
            raise StreamgradeError(
                f"Check {endpoint}, {model} and the key in the variable that {variable} names. "
                f"The endpoint answered {said}"
            )
        try:
            reply = jsontext.parse(text)
            return {**reply["choices"][0]["message"]}, reply.get("usage")
        except (ValueError, LookupError, TypeError):
            raise ProviderOutageError(f"the reply is no chat completion; {said}") from None

    def _post(self, data: bytes, deadline: float) -> tuple[int, str]:
        request = urllib.request.Request(self._url, data, self._headers)
        try:
            response = self._opener.open(request, timeout=_remaining(deadline))
        except urllib.error.HTTPError as refusal:
            response = refusal
        body = bytearray()
        with response:
            while len(body) < MAX_RECORD_BYTES and (chunk := response.read1(65536)):
                body += chunk
                _remaining(deadline)
            return response.status, body.decode(errors="replace")


def _remaining(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds
