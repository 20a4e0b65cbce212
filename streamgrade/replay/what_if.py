"""A what-if threshold overrides what a live trial records, as it does a shadow trial's.

Figures apply it to a view's columns, which needs no trace, and explanations to one trial's event.
"""

import math

import numpy as np

from streamgrade.analysis.trials import CATEGORY, Trials
from streamgrade.events.models import TrialRecorded, unchecked
from streamgrade.grading.casefile import Facts
from streamgrade.grading.config import Config, MatchConfig
from streamgrade.grading.match.grader import at_threshold

# Where a config's thresholds override: everywhere, or in these categories.
WhatIf = bool | list[str]


def with_thresholds(trials: Trials, config: Config, what_if: WhatIf) -> Trials:
    if not (what_if and isinstance(config, MatchConfig)):
        return trials
    stated = trials.as_stated()
    of_group = np.full(len(stated.names), math.nan)
    for number, group in stated.in_use("group").items():
        of_group[number] = _threshold(config, what_if, group[CATEGORY])
    in_use = {*of_group[[*stated.in_use("group")]].tolist()}
    thresholds = in_use.pop() if len(in_use) == 1 else of_group.take(stated["group"])
    return trials.with_columns(at_threshold(trials.columns, thresholds))


def as_graded(trial: TrialRecorded, facts: Facts, config: Config, what_if: WhatIf) -> TrialRecorded:
    if trial.mode != "live" or math.isnan(_threshold(config, what_if, facts.as_stated().category)):
        return trial
    return unchecked(TrialRecorded, vars(trial) | {"mode": "shadow"})


def _threshold(config: Config, what_if: WhatIf, category: str) -> float:
    """NaN leaves the category's trials as they are."""
    applies = category in what_if if isinstance(what_if, list) else what_if
    found = config.threshold_for(category) if applies and isinstance(config, MatchConfig) else None
    return math.nan if found is None else found
