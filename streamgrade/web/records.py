"""POST /v1/records."""

from functools import partial
from http import HTTPStatus
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from streamgrade.clock import now_micros
from streamgrade.events.problems import BadEventError, quote
from streamgrade.intake.posted import (
    MAX_POSTED_RECORDS,
    BadRecordsError,
    TooManyRecordsError,
    read_posted,
)
from streamgrade.intake.records import Defaults, check_settings
from streamgrade.web.refusals import Refusal
from streamgrade.web.site import site_of

# Each query parameter's field in Defaults.
_PARAMETERS = {"run": "run", "mode": "mode", "setVersion": "set_version"}
# Checking this much takes less time than handing it over.
_SMALL_BODY_BYTES = 16 * 1024


async def post_records(request: Request) -> Response:
    site = site_of(request)
    defaults = _defaults(request, site.writer.max_event_bytes)
    async with site.bodies.read(request) as body:
        read = partial(read_posted, body, defaults, request.headers.get("idempotency-key", ""))
        try:
            entries = read() if len(body) <= _SMALL_BODY_BYTES else await site.checkers.run(read)
        except BadRecordsError as error:
            raise _refusal_of(error) from None
        except TooManyRecordsError:
            raise Refusal(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                f"The body has over {MAX_POSTED_RECORDS:,} records. Send fewer at a time.",
            ) from None
        await site.writer.append(entries)
    return JSONResponse({"accepted": len(entries)})


def _defaults(request: Request, max_event_bytes: int) -> Defaults:
    given = request.query_params
    # A misspelt `mode` would let an old evaluation page someone.
    if unknown := given.keys() - _PARAMETERS.keys():
        raise Refusal(
            HTTPStatus.BAD_REQUEST,
            f"The query has {quote(min(unknown))}; expected run, mode or setVersion.",
        )
    chosen: dict[str, Any] = {_PARAMETERS[name]: value for name, value in given.items() if value}
    defaults = Defaults(now_micros(), max_event_bytes=max_event_bytes, **chosen)
    if chosen:
        try:
            check_settings(defaults)
        except BadEventError as error:
            raise Refusal(HTTPStatus.BAD_REQUEST, f"In the query, {error}.") from None
    return defaults


def _refusal_of(error: BadRecordsError) -> Refusal:
    first = error.problems[0]
    place = f" (record {first.record})" if first.record not in (None, first.line) else ""
    return Refusal(
        HTTPStatus.BAD_REQUEST,
        f"line {first.line}{place}: {first.reason}. Nothing of this request was stored.",
        problems=[
            {"line": p.line, "record": p.record, "field": p.field, "reason": p.reason}
            for p in error.problems
        ],
    )


ROUTES = [Route("/v1/records", post_records, methods=["POST"])]
