"""What is kept of a span: only what a trial can need."""

from collections import Counter
from enum import IntEnum
from typing import Any, NamedTuple

import msgspec

# How often something could not be mapped, by the reason. A reason quotes no content.
Unmapped = Counter[str]
# Stands for the id of a case that was erased. No real id has a control character.
ERASED = "\0"


class Kind(IntEnum):
    PLAIN = 0
    AGENT = 1
    # Has the mapping's own output attribute, so it is a trial wherever it stands.
    ANSWER = 2
    MODEL = 3
    TOOL = 4


class TrialKey(NamedTuple):
    case_id: str
    run: str
    id: str


class Span(msgspec.Struct, array_like=True, gc=False):
    """Waits on disk across upgrades, so a new field goes last and has a default."""

    id: str
    parent: str
    # The outermost of its process.
    is_entry: bool
    kind: Kind
    start: int
    end: int
    arrived: int
    case_id: str
    # Other fields of a TrialRecorded.
    labels: dict[str, Any]
    resource_labels: dict[str, Any] = {}
    tool: str = ""
    rejected_by_policy: str = ""
    # JSON text of a tool's arguments, or of another span's output. Empty if there is none.
    content: str = ""
    error: str | None = None
    # Nothing more is to be made of it.
    is_done: bool = False
    # The trial that it is, or that it was last put in.
    trial: TrialKey | None = None

    def drop_content(self) -> None:
        self.content, self.error = "", None
        self.rejected_by_policy = self.rejected_by_policy and "refused"
