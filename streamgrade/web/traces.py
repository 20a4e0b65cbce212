"""POST /v1/traces: OTLP over HTTP."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus

from google.protobuf.json_format import MessageToJson  # type: ignore[import-untyped]
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)
from starlette.requests import Request
from starlette.responses import Response

from streamgrade.events import jsontext
from streamgrade.intake.otlp.conventions import BAD_ID
from streamgrade.web.refusals import Refusal
from streamgrade.web.site import Site, site_of
from streamgrade.web.span_receiver import JSON, PROTOBUF


@asynccontextmanager
async def receiving(site: Site) -> AsyncIterator[None]:
    sweeping = asyncio.create_task(site.receiver.keep_sweeping())
    try:
        yield
    finally:
        sweeping.cancel()
        await asyncio.wait([sweeping])
        site.receiver.close()


async def post_traces(request: Request) -> Response:
    site = site_of(request)
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    try:
        if media_type not in (PROTOBUF, JSON):
            raise Refusal(
                HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"Send Content-Type {PROTOBUF} or {JSON}."
            )
        async with site.bodies.read(request) as body:
            problems = await site.receiver.receive(body, media_type)
    except Refusal as refusal:
        return _status(refusal, media_type)
    answer = ExportTraceServiceResponse()
    if problems:
        answer.partial_success.rejected_spans = problems[BAD_ID]
        answer.partial_success.error_message = "; ".join(problems)
    content = answer.SerializeToString() if media_type == PROTOBUF else MessageToJson(answer)
    return Response(content, media_type=media_type)


def _status(refusal: Refusal, media_type: str) -> Response:
    """OTLP wants a google.rpc.Status, encoded as the request was."""
    if media_type == PROTOBUF:
        # A Status's message is field 2 as well, which saves a dependency.
        content = ExportTracePartialSuccess(error_message=refusal.detail).SerializeToString()
    else:
        media_type, content = JSON, jsontext.dump_bytes({"message": refusal.detail})
    return Response(content, refusal.status_code, refusal.headers, media_type)
