"""The held-out slice of a case set, of which only totals are ever shown.

Its cases enter the log in a category of their own and under stand-in ids. So every view knows
them, however it was built, and no output can give away an id or a category that it never had.
"""

import hashlib

import numpy as np

from streamgrade.analysis.trials import CATEGORY, Trials
from streamgrade.grading.config import MatchConfig

HELD_OUT = "held-out"


def why_ungradable(config: MatchConfig) -> str:
    """Without their categories, the slice's cases would quietly get the default threshold."""
    if not config.thresholds or HELD_OUT in config.thresholds:
        return ""
    return (
        "Held-out cases hide their category, so the config's thresholds can't reach them. Add "
        f"{HELD_OUT} to thresholds; the lowest of the others hides no wrong match."
    )


def stand_in_id(case_id: str) -> str:
    return f"{HELD_OUT}-{hashlib.sha256(case_id.encode()).hexdigest()[:16]}"


def nameable(trials: Trials) -> Trials:
    """Return the trials whose cases may be listed one by one."""
    groups = [n for n, group in trials.in_use("group").items() if group[CATEGORY] == HELD_OUT]
    return trials.take(~np.isin(trials["group"], groups)) if groups else trials
