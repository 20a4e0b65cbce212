"""The port that `serve` listens on."""

import socket
from ipaddress import ip_address

import uvicorn
from starlette.types import ASGIApp

from streamgrade.errors import StreamgradeError

_SHUTDOWN_SECONDS = 5
# Longer than clients and proxies keep an idle connection, so that they are the ones to close it.
_KEEP_ALIVE_SECONDS = 75


def listen(host: str, port: int, has_token: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found)
        if not has_token and not ip_address(address[0]).is_loopback:
            raise StreamgradeError(
                f"Other machines can reach {host}, so it needs a token. Set STREAMGRADE_TOKEN or "
                "pass --token-file FILE; `openssl rand -hex 24` makes one."
            )
        listener = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (")[0]
        raise StreamgradeError(
            f"Can't serve on {host}:{port} ({reason}). Pass another --port or --host."
        ) from None
    # Connections inherit it. Without it, each answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until SIGTERM or Ctrl-C, then finish the requests under way."""
    config = uvicorn.Config(
        app,
        # It bounds the size of headers, which httptools would not.
        http="h11",
        ws="none",
        lifespan="on",
        log_level="error",
        # Addresses hold case ids and search terms.
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    uvicorn.Server(config).run([listener])
