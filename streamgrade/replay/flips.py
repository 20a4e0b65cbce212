"""The trials whose outcome differs between two gradings of the same trials."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgrade.analysis.held_out import nameable
from streamgrade.analysis.trials import CATEGORY, RUN, Trials, flips
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.graders import outcomes_of
from streamgrade.progress import progress_bar
from streamgrade.replay.explaining import Explainer
from streamgrade.replay.reading import Graded
from streamgrade.stream.status import Version

FLIP_SCHEMA = {
    **dict.fromkeys(("case", "trial", "run", "category"), "text"),
    "at": "time",
    **dict.fromkeys(("from", "to", "from_reason", "to_reason", "currency"), "text"),
    "amount_minor": "integer",
}
_RULES_GONE = "The rules or the plug-in of this version have changed since."


def flip_counts(old: Graded, new: Graded) -> tuple[list[Any], dict[str, list[Any]]]:
    """Return the flip matrix as a list, overall and for each category."""
    before, after, names = _in_common_codes(old, new)
    changed = np.flatnonzero(before != after)
    columns = {"position": changed, "group": new.trials["group"][changed]}
    by_category = {
        category: flips(before[part["position"]], after[part["position"]], names)
        for category, part in Trials(columns, new.trials.names).by_category()
    }
    return flips(before[changed], after[changed], names), by_category


def flipped_trials(old: Graded, new: Graded, limit: int | None) -> Iterator[dict[str, Any]]:
    """Yield the flipped trials with their reasons, the largest payments first."""
    before, after, names = _in_common_codes(old, new)
    changed = np.flatnonzero((before != after) | _any_field_changed(old, new))
    columns = {"position": changed, "group": new.trials["group"][changed]}
    changed = nameable(Trials(columns, new.trials.names))["position"]
    trials = new.trials
    order = np.lexsort((trials["case"][changed], -np.abs(trials["amount_minor"][changed])))
    chosen = changed[order[:limit]].tolist()
    was, now = Explainer(old), Explainer(new)
    can_explain = [Version(side.version, side.config).is_reproducible() for side in (old, new)]
    with progress_bar("Explaining", "trials", len(chosen)) as bar:
        for index in chosen:
            group, (currency,) = (trials.names[trials[c][index]] for c in ("group", "currency"))
            trial, _ = now.trial(index)
            yield {
                "case": trial.case_id,
                "trial": trial.id,
                "run": group[RUN],
                "category": group[CATEGORY],
                "at": trial.at,
                "from": names[before[index]],
                "to": names[after[index]],
                "from_reason": was.reason(index) if can_explain[0] else _RULES_GONE,
                "to_reason": now.reason(index) if can_explain[1] else _RULES_GONE,
                "currency": currency or None,
                "amount_minor": int(trials["amount_minor"][index]) if currency else None,
            }
            bar.update()


def _in_common_codes(old: Graded, new: Graded) -> tuple[NDArray[Any], NDArray[Any], list[str]]:
    """A plug-in has outcomes of its own, so the two sides may number theirs differently."""
    names = list(dict.fromkeys(outcomes_of(old.config) + outcomes_of(new.config)))
    recoded = np.array([names.index(name) for name in outcomes_of(new.config)], np.uint8)
    return old.trials["outcome"], recoded[new.trials["outcome"]], names


def _any_field_changed(old: Graded, new: Graded) -> NDArray[np.bool_]:
    """A document's outcome is that of its worst field, which hides a flip in any other."""
    changed = np.zeros(len(new.trials), bool)
    if isinstance(old.config, ExtractConfig) and isinstance(new.config, ExtractConfig):
        from streamgrade.grading.extract.layout import cell_counts, worst_outcomes

        for field in old.config.fields.keys() & new.config.fields.keys():
            was, now = (worst_outcomes(cell_counts(s.trials.columns, field)) for s in (old, new))
            changed |= was != now
    return changed
