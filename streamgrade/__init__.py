"""An event-sourced trace store with a streaming grader."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamgrade.analysis.scoring import score_fields
    from streamgrade.harness.policy_layer import apply_policy
    from streamgrade.harness.tools import ProviderOutageError, Tools
    from streamgrade.intake.recorder.recorder import Recorder
    from streamgrade.intake.recorder.trial import Trial

__all__ = ["ProviderOutageError", "Recorder", "Tools", "Trial", "apply_policy", "score_fields"]

_HOMES = {
    "ProviderOutageError": "streamgrade.harness.tools",
    "Recorder": "streamgrade.intake.recorder.recorder",
    "Tools": "streamgrade.harness.tools",
    "Trial": "streamgrade.intake.recorder.trial",
    "apply_policy": "streamgrade.harness.policy_layer",
    "score_fields": "streamgrade.analysis.scoring",
}


def __getattr__(name: str) -> Any:
    """Load each name on first use, so that no program pays for what it doesn't call."""
    if name not in _HOMES:
        raise AttributeError(f"module 'streamgrade' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
