"""Prometheus, Alertmanager and a webhook, run with the files under deploy/."""

import json
import re
import shutil
import threading
import urllib.parse
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from services.deployed import INSTALL_PROMETHEUS

from support.processes import fetch
from support.services import Server, require

# The configs' waits are cut to this, so that a test takes seconds. The rules stay as they are.
TICK_SECONDS = 0.5
_WAITS = r"\b(scrape_interval|evaluation_interval|group_wait|group_interval): \w+"


def prometheus_program():
    return require("prometheus", INSTALL_PROMETHEUS)


def alertmanager_program():
    how = "install Alertmanager (apt-get install prometheus-alertmanager)"
    return shutil.which("alertmanager") or require("prometheus-alertmanager", how)


def copy_config(source, target, rewrite):
    """Copy a folder, with each file passed through `rewrite` and its waits shortened."""
    shutil.copytree(source, target)
    for path in target.rglob("*.y*ml"):
        path.write_text(
            re.sub(_WAITS, rf"\1: {TICK_SECONDS * 1000:.0f}ms", rewrite(path.read_text()))
        )
    return target


class HttpServer(Server):
    def __init__(self, folder, command, port):
        super().__init__(folder, command)
        self.url = f"http://127.0.0.1:{port}"

    def is_ready(self):
        try:
            return bool(fetch(f"{self.url}/-/ready"))
        except OSError:
            return False


class PrometheusApi:
    def __init__(self, port):
        self._url = f"http://127.0.0.1:{port}/api/v1"

    def get(self, path, **parameters):
        answer = json.loads(fetch(f"{self._url}/{path}?{urllib.parse.urlencode(parameters)}"))
        assert not answer.get("warnings")
        return answer["data"]

    def query(self, query):
        return self.get("query", query=query)["result"]

    def values(self, query):
        return [float(series["value"][1]) for series in self.query(query)]


class Webhook(ThreadingTCPServer):
    """Keeps the notifications that it is sent."""

    def __init__(self):
        received = self.received = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
