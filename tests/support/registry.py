"""A real schema registry, and a gateway to it that can ask for a login, use TLS and fail."""

import json
import re
import ssl
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from support.processes import fetch
from support.records import ROOT
from support.services import Server, free_port, require

API = "/apis/ccompat/v6"


class Apicurio(Server):
    def __init__(self, folder):
        require("java", "install Java 17 or newer (apt-get install default-jre-headless)")
        require("mvn", "install Maven (apt-get install maven)")
        port = free_port()
        self.origin = f"http://127.0.0.1:{port}"
        self.url = self.origin + API
        super().__init__(folder, [ROOT / "deploy/local/registry", port])

    def is_ready(self):
        with suppress(OSError):
            return fetch(f"{self.url}/subjects")


class Gateway:
    """Set `fault` to a status and a body, or to "hang". Once closed, it refuses connections."""

    def __init__(self, registry, authorization=None, pem=None):
        self.fault = None
        self.requests = []
        self._registry, self._authorization, self._pem = registry, authorization, pem
        self._port = free_port()
        self._closed = threading.Event()
        self.url = f"{'https' if pem else 'http'}://127.0.0.1:{self._port}{API}"

    def __enter__(self):
        gateway = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers["Content-Length"] or 0))
                status, answer = gateway._answer(self.command, self.path, self.headers, body)
                with suppress(OSError):
                    self.send_response(status)
                    self.send_header("Content-Length", str(len(answer)))
                    self.end_headers()
                    self.wfile.write(answer)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._closed.clear()
        self._server = ThreadingHTTPServer(("127.0.0.1", self._port), Handler)
        if self._pem:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self._pem)
            tls.load_cert_chain(self._pem)
            tls.verify_mode = ssl.CERT_REQUIRED
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, method, path, headers, body):
        self.requests.append(f"{method} {path.removeprefix(API)}")
        if self.fault == "hang":
            self._closed.wait()
            return 504, b""
        if self.fault:
            return self.fault[0], json.dumps(self.fault[1]).encode()
        if headers["Authorization"] != self._authorization:
            return 401, b'{"error_code": 401, "message": "Unauthorized"}'
        # This Apicurio has no GUIDs, so here a schema's GUID is its id, written as one.
        path = re.sub(r"guids/([\w-]+)", lambda guid: f"ids/{uuid.UUID(guid[1]).int}", path)
        with httpx.Client(verify=False, trust_env=False, timeout=30) as client:
            response = client.request(
                method,
                self._registry.origin + path,
                content=body,
                headers={"Content-Type": headers["Content-Type"] or "application/json"},
            )
        answer = response.json()
        if isinstance(answer, dict) and "id" in answer:
            answer["guid"] = str(uuid.UUID(int=answer["id"]))
        return response.status_code, json.dumps(answer).encode()
