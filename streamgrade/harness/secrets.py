"""Keeping API keys out of traces and messages. Servers and clients quote them in their errors."""

import json
import os

# Local servers take stand-ins such as "x" or "none", which are no secret and are common words.
_SHORTEST_SECRET = 8
# Long values are cut short before they get here, which can leave the start of a key.
_SHORTEST_START = 12


class Redactor:
    def __init__(self, key_variable: str) -> None:
        keys = {
            value.strip()
            for name, value in os.environ.items()
            if name == key_variable or name.endswith("API_KEY")
        }
        secrets = {key for key in keys if len(key) >= _SHORTEST_SECRET}
        spellings = secrets | {json.dumps(secret)[1:-1] for secret in secrets}
        starts = {
            # No start ends in half of a JSON escape.
            spelling[:end].rstrip("\\")
            for spelling in spellings
            for end in range(_SHORTEST_START, len(spelling))
        }
        self._spellings = sorted(spellings | starts, key=len, reverse=True)
        self._heads = {spelling[:_SHORTEST_SECRET] for spelling in spellings}

    def __call__(self, text: str) -> str:
        # Nearly every trace has no key, and is spared a search for each length of one.
        if any(head in text for head in self._heads):
            for spelling in self._spellings:
                text = text.replace(spelling, "[redacted]")
        return text
