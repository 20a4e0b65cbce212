"""What has to be known of a whole file or request before its first record can be encoded."""

import hashlib
import re
from contextlib import suppress

from streamgrade.events.problems import BadEventError
from streamgrade.intake.converting import Chunk
from streamgrade.intake.records import CASE, parse_record

_MAY_NAME_SET_VERSION = re.compile(r'"\s*set[ _-]?version', re.IGNORECASE).search


class Survey:
    def __init__(self) -> None:
        self.records = 0
        # Those that its cases name.
        self.set_versions: set[str] = set()
        self._hash = hashlib.sha256()

    @property
    def digest(self) -> bytes:
        """Of the records alone, so that saving a file with other line ends doesn't make it new."""
        return self._hash.digest()

    def add(self, chunk: Chunk) -> None:
        for _, text in chunk:
            self._hash.update(text.encode(errors="surrogateescape"))
            if _MAY_NAME_SET_VERSION(text):
                with suppress(BadEventError):
                    kind, record = parse_record(text)
                    version = record.get("setVersion")
                    if kind == CASE and type(version) in (str, int) and version != "":
                        self.set_versions.add(str(version))
        self.records += len(chunk)
