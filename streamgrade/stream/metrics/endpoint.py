"""The HTTP port of a consumer: /metrics and /healthz. It shows no payment data."""

import logging
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest

from streamgrade.errors import StreamgradeError
from streamgrade.stream.consumer import Consumer
from streamgrade.stream.metrics.collector import ViewCollector

logger = logging.getLogger(__name__)


def metrics_text(consumer: Consumer) -> bytes:
    registry = CollectorRegistry(auto_describe=False)
    registry.register(ViewCollector(consumer))
    return generate_latest(registry)


def _respond(consumer: Consumer, path: str) -> tuple[HTTPStatus, bytes]:
    if path == "/metrics":
        return HTTPStatus.OK, metrics_text(consumer)
    if path == "/healthz":
        if problem := consumer.status.problem(time.time()):
            return HTTPStatus.SERVICE_UNAVAILABLE, f"{problem}\n".encode()
        return HTTPStatus.OK, b"ok\n"
    return HTTPStatus.NOT_FOUND, b"Try /metrics or /healthz.\n"


@contextmanager
def serving(consumer: Consumer, host: str, port: int) -> Iterator[str]:
    """Serve in the background, and yield the address of /metrics."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            try:
                status, body = _respond(consumer, self.path.partition("?")[0])
            except Exception as error:
                logger.warning("Can't read the metrics: %s", error)
                status, body = HTTPStatus.INTERNAL_SERVER_ERROR, b"See the consumer's log.\n"
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            logger.debug(format, *args)

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        # HTTPServer's own looks the host's name up, which can stall for seconds.
        server_bind = TCPServer.server_bind

        def handle_error(self, request: Any, client_address: Any) -> None:
            logger.debug("A client left before its answer.", exc_info=True)

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise StreamgradeError(
            f"Can't serve metrics on {host}:{port} ({error.strerror}). "
            "Pass another --metrics-port or --metrics-host."
        ) from None
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_address[1]}/metrics"
    finally:
        server.shutdown()
        server.server_close()
