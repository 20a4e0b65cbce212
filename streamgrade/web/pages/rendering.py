"""From a template to a response. Whatever a template is given is written as text."""

import base64
import hashlib
import inspect
from collections.abc import Awaitable, Callable
from functools import cache, wraps
from http import HTTPStatus
from importlib.resources import files
from typing import Any
from urllib.parse import unquote, urlencode

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from streamgrade.errors import StreamgradeError
from streamgrade.events.problems import quote
from streamgrade.events.times import format_time
from streamgrade.present.text import counted, harmless, minute, share, shortened

MAX_SHOWN_CHARS = 5000

_STYLE = (files("streamgrade.web.pages") / "templates" / "style.css").read_text(encoding="utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; img-src data:; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'"
)


def url(path: str, /, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return f"{path}?{given}" if given else path


def case_url(case_id: str, run: str = "", trial_id: str = "", **more: object) -> str:
    return url("/case", id=case_id, run=run, trial=trial_id, **more)


def as_text(value: Any, max_chars: int = MAX_SHOWN_CHARS) -> str:
    """Write text as it is, and any other value as JSON."""
    return shortened(value, max_chars) if isinstance(value, str) else quote(value, max_chars)


def _lines(value: Any, max_chars: int = MAX_SHOWN_CHARS) -> Markup:
    """Keep the line breaks, which are otherwise spelled out like any control character."""
    text = as_text(value, max_chars).replace("\r\n", "\n")
    return Markup("\n").join(map(harmless, text.split("\n")))


def _indented(json_text: str) -> Markup:
    try:
        return _lines(msgspec.json.format(json_text[: 4 * MAX_SHOWN_CHARS]))
    except (msgspec.DecodeError, RecursionError):
        return _lines(json_text)


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("streamgrade.web.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=lambda value: harmless(value) if type(value) is str else value,
    )
    environment.globals |= {
        "style": Markup(_STYLE),
        "url": url,
        "case_url": case_url,
        "counted": counted,
        "share": share,
    }
    environment.filters |= {
        "text": as_text,
        "lines": _lines,
        "indented": _indented,
        "commas": "{:,}".format,
        "minute": lambda micros: minute(format_time(micros)),
    }
    return environment


def compile_templates() -> None:
    """Spare the first visitor of each page the wait."""
    for name in _templates().list_templates(["html"]):
        _templates().get_template(name)


def render(request: Request, template: str, status: int = HTTPStatus.OK, **values: Any) -> Response:
    reviewer = unquote(request.cookies.get("reviewer", ""))
    values = {"warnings": (), "here": request.url.path, "reviewer": reviewer} | values
    html = _templates().get_template(template).render(values)
    return HTMLResponse(html, status, {"Content-Security-Policy": _POLICY})


def page(endpoint: Callable[[Request], Any]) -> Callable[[Request], Awaitable[Response]]:
    """Answer a failure with a page. An endpoint that is not async runs in a thread."""

    @wraps(endpoint, assigned=("__name__", "__doc__"))
    async def answer(request: Request) -> Response:
        try:
            response: Response = await (
                endpoint(request)
                if inspect.iscoroutinefunction(endpoint)
                else run_in_threadpool(endpoint, request)
            )
        except HTTPException as error:
            return render(request, "problem.html", error.status_code, problem=error.detail)
        except StreamgradeError as error:
            status = HTTPStatus.INTERNAL_SERVER_ERROR
            return render(request, "problem.html", status, problem=str(error))
        return response

    return answer
