"""Keeping API keys out of traces and messages. Servers and clients quote them in their errors."""

import json
import os

# Local servers take stand-ins such as "x" or "none", which are no secret and are common words.
_SHORTEST_SECRET = 8


class Redactor:
    def __init__(self, key_variable: str) -> None:
        keys = {
            value.strip()
            for name, value in os.environ.items()
            if name == key_variable or name.endswith("API_KEY")
        }
        secrets = {key for key in keys if len(key) >= _SHORTEST_SECRET}
        spellings = secrets | {json.dumps(secret)[1:-1] for secret in secrets}
        self._spellings = sorted(spellings, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, "[redacted]")
        return text
