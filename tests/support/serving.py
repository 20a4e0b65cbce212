"""A real `serve` process."""

import json
import os

import httpx

from support.processes import CommandProcess

TOKEN = "a-token-for-these-tests"


class ServerProcess(CommandProcess):
    def __init__(self, folder, *arguments, port=0, token=None):
        env = os.environ | {"STREAMGRADE_TOKEN": token or ""}
        super().__init__(folder, "serve", "--port", port, *arguments, env=env)
        self.url = self.announced(r"Serving on (http://[^\s;]+)")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.client = httpx.Client(base_url=self.url, headers=headers, trust_env=False, timeout=60)

    def post(self, *records, status=200, **options):
        """Send records as JSON Lines, and return the answer's JSON."""
        options.setdefault("content", "".join(json.dumps(record) + "\n" for record in records))
        answer = self.client.post("/v1/records", **options)
        assert answer.status_code == status, answer.text
        return answer.json()
