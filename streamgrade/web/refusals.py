"""Answers other than success, for programs."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

RETRY_SOON = {"Retry-After": "1"}
RETRY_AFTER_OUTAGE = {"Retry-After": "5"}


class Refusal(HTTPException):
    """Raised in any route. Its `detail` names the cause and the fix."""

    def __init__(
        self, status: HTTPStatus, detail: str, headers: Mapping[str, str] | None = None, **more: Any
    ) -> None:
        super().__init__(status, detail, headers)
        self.more = more


def answer_to(error: HTTPException) -> Response:
    body = {"error": error.detail} | (error.more if isinstance(error, Refusal) else {})
    # ASCII, since the message may quote half of a surrogate pair.
    return Response(json.dumps(body) + "\n", error.status_code, error.headers, "application/json")
