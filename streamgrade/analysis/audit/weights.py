"""What each payment weighs, given the audits that could have drawn it."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgrade.analysis.audit.sample import BANDS, POOLED, bands_of
from streamgrade.analysis.trials import CATEGORY, Trials
from streamgrade.events.models import Stratum


class Draw(NamedTuple):
    # The index of one of the payment's covered trials.
    trial: int
    chance: float
    category: str


class Audit(NamedTuple):
    # The indices of the trials that it could have drawn.
    covers: NDArray[np.int64]
    strata: Sequence[Stratum]
    draws: Sequence[Draw]


class Weighted(NamedTuple):
    """Trials, with columns on their payments: `covered`, `audits`, `chance` and `weight`."""

    overall: Trials
    by_category: Trials
    # Those that a drawn payment has left or joined since. What is in them depends on the draw.
    unsteady_categories: set[str]


def weigh(trials: Trials, audits: Sequence[Audit]) -> Weighted:
    bands, (names, categories) = bands_of(trials), trials.places(CATEGORY)
    moved, unsteady = np.zeros(len(trials), bool), set()
    for draw in (draw for audit in audits for draw in audit.draws):
        if draw.category != (now := names[categories[draw.trial]]):
            moved[draw.trial] = True
            unsteady |= {draw.category, now}
    is_moved = np.isin(trials["case"], trials["case"][moved])
    trials = Trials(trials.columns | {"moved": is_moved}, trials.names)

    # A payment that was not drawn has no record of its stratum, and its category may have changed.
    overall = _with_weights(
        trials, audits, (_least_chances(audit.strata)[bands[audit.covers]] for audit in audits)
    )
    if unsteady or any(_may_be_misplaced(trials, audit, names, categories) for audit in audits):
        return Weighted(overall, overall, unsteady)
    own_chances = (
        _chances_by_category(audit.strata, names)[categories[audit.covers], bands[audit.covers]]
        for audit in audits
    )
    return Weighted(overall, _with_weights(trials, audits, own_chances), unsteady)


def _least_chances(strata: Sequence[Stratum]) -> NDArray[np.float64]:
    """For each band, the least chance from there up, where a payment's other trials may be."""
    least = min(s["drawn"] / s["payments"] for s in strata)
    return np.array(
        [
            min((s["drawn"] / s["payments"] for s in strata if s["band"] >= band), default=least)
            for band in BANDS
        ]
    )


def _chances_by_category(strata: Sequence[Stratum], names: list[str]) -> NDArray[np.float64]:
    chances = {
        name: _least_chances([s for s in strata if s["category"] == name])
        for name in {s["category"] for s in strata}
    }
    others = chances.get(POOLED, _least_chances(strata))
    return np.array([chances.get(name, others) for name in names])


def _may_be_misplaced(
    trials: Trials, audit: Audit, names: list[str], categories: NDArray[Any]
) -> bool:
    """Whether a category has more matched payments than the audit found, or a payment has two."""
    had: dict[str, int] = {}
    for stratum in audit.strata:
        had[stratum["category"]] = had.get(stratum["category"], 0) + stratum["payments"]
    matched = audit.covers[~np.isnan(trials["confidence"][audit.covers])]
    cases = trials["case"][matched]
    of_case = np.full(int(cases.max(initial=0)) + 1, len(names))
    of_case[cases] = categories[matched]
    if (of_case[cases] != categories[matched]).any():
        return True
    has = np.bincount(of_case, minlength=len(names))[: len(names)].tolist()
    return any(n > had.get(name, had.get(POOLED, 0)) for name, n in zip(names, has, strict=True))


def _with_weights(
    trials: Trials, audits: Sequence[Audit], least_chances: Iterable[NDArray[np.float64]]
) -> Trials:
    """Audits share a payment by its chance in each, so that its weight is 1 on average.

    No draw then weighs more than 1 / `chance`, which the bound relies on.
    """
    case = trials["case"]
    covered = np.zeros(len(trials), bool)
    count, chance, weight = np.zeros((3, int(case.max(initial=0)) + 1))
    for audit, of_trials in zip(audits, least_chances, strict=True):
        covered[audit.covers] = True
        least = np.zeros(len(chance))
        np.maximum.at(least, case[audit.covers], of_trials)
        count += least > 0
        chance += least
        for draw in audit.draws:
            weight[case[draw.trial]] += least[case[draw.trial]] / draw.chance
    np.divide(weight, chance, out=weight, where=chance > 0)
    of_case = {"audits": count, "chance": chance, "weight": weight}
    columns = {name: values[case] for name, values in of_case.items()}
    return Trials(trials.columns | columns | {"covered": covered}, trials.names)
