"""An event-sourced trace store with a streaming grader."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamgrade.intake.recorder.recorder import Recorder
    from streamgrade.intake.recorder.trial import Trial

__all__ = ["Recorder", "Trial"]

_HOMES = {
    "Recorder": "streamgrade.intake.recorder.recorder",
    "Trial": "streamgrade.intake.recorder.trial",
}


def __getattr__(name: str) -> Any:
    """Load each name on first use, so that no program pays for what it doesn't call."""
    if name not in _HOMES:
        raise AttributeError(f"module 'streamgrade' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
