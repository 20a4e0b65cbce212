"""Who may use the server. Every route is behind this."""

import base64
import hmac
from contextlib import suppress
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamgrade.loopback import names_this_machine
from streamgrade.web.refusals import Refusal, answer_to

HEALTH_PATH = "/healthz"

# Each applies unless the route has set its own.
_PROTECTIONS = {
    b"content-security-policy": b"default-src 'none'; style-src 'self' 'unsafe-inline'; "
    b"img-src 'self' data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    b"cross-origin-resource-policy": b"same-origin",
    b"cross-origin-opener-policy": b"same-origin",
    b"x-content-type-options": b"nosniff",
    # Under no-referrer, a browser would hide the Origin of these pages' own forms.
    b"referrer-policy": b"same-origin",
    b"cache-control": b"no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token.encode() if token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = dict(message["headers"])
                added = [header for header in _PROTECTIONS.items() if header[0] not in own]
                message["headers"] = [*message["headers"], *added]
            await send(message)

        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        refusal = None if scope["path"] == HEALTH_PATH else self._refusal(scope)
        await (answer_to(refusal) if refusal else self._app)(scope, receive, send_protected)

    def _refusal(self, scope: Scope) -> Refusal | None:
        headers = Headers(scope=scope)
        if _is_from_another_site(scope["method"], headers):
            return Refusal(
                HTTPStatus.FORBIDDEN,
                "Another site's page can't use this server. Send from a program, or open this "
                "server's own pages.",
            )
        if self._token is None:
            # A site that points its own name at 127.0.0.1 would count as this one to a browser.
            if names_this_machine(headers.get("host", "")):
                return None
            return Refusal(
                HTTPStatus.FORBIDDEN,
                "Without a token, this server answers only as localhost. Use that name, or "
                "start it with STREAMGRADE_TOKEN set.",
            )
        if hmac.compare_digest(_offered_token(headers.get("authorization", "")), self._token):
            return None
        return Refusal(
            HTTPStatus.UNAUTHORIZED,
            "The token is missing or wrong. Send `Authorization: Bearer TOKEN`; in a browser, "
            "give any user name, and the token as the password.",
            {"WWW-Authenticate": 'Basic realm="streamgrade"'},
        )


def _is_from_another_site(method: str, headers: Headers) -> bool:
    if site := headers.get("sec-fetch-site"):
        # Alerts link here, and the page that has the link can't read what it opens.
        follows_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
        return site not in ("same-origin", "none") and not follows_link
    # Browsers send Sec-Fetch-Site only over HTTPS and to localhost. Programs send neither header.
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")


def _offered_token(authorization: str) -> bytes:
    """Browsers use Basic and not a cookie, which they would send to the host's other ports too."""
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return value.strip().encode("latin-1")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return b""
