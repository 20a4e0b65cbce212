"""An event-sourced trace store with a streaming grader."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamgrade.analysis.scoring import score_fields
    from streamgrade.intake.recorder.recorder import Recorder
    from streamgrade.intake.recorder.trial import Trial

__all__ = ["Recorder", "Trial", "score_fields"]

_HOMES = {
    "Recorder": "streamgrade.intake.recorder.recorder",
    "Trial": "streamgrade.intake.recorder.trial",
    "score_fields": "streamgrade.analysis.scoring",
}


def __getattr__(name: str) -> Any:
    """Load each name on first use, so that no program pays for what it doesn't call."""
    if name not in _HOMES:
        raise AttributeError(f"module 'streamgrade' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
