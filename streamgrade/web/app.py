"""The web application: its routes, behind the guard."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp

from streamgrade.web import openapi, records, traces
from streamgrade.web.guard import HEALTH_PATH, Guard
from streamgrade.web.pages import routes as pages
from streamgrade.web.pages.indexing import indexing
from streamgrade.web.refusals import answer_to
from streamgrade.web.site import Site


async def _health(request: Request) -> Response:
    return PlainTextResponse("ok\n")


ROUTES: list[BaseRoute] = [
    Route(HEALTH_PATH, _health),
    Route("/v1/traces", traces.post_traces, methods=["POST"]),
    *records.ROUTES,
    *openapi.ROUTES,
    *pages.ROUTES,
]
# Each is entered before the first request, and left after the last.
BACKGROUND: list[Callable[[Site], AbstractAsyncContextManager[object]]] = [
    indexing,
    traces.receiving,
]


def build_app(site: Site, token: str | None) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with AsyncExitStack() as running:
            running.callback(site.checkers.close)
            for job in BACKGROUND:
                await running.enter_async_context(job(site))
            yield

    async def refuse(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        return answer_to(error)

    app = Starlette(routes=ROUTES, lifespan=lifespan, exception_handlers={HTTPException: refuse})
    app.state.site = site
    return Guard(app, token)
