"""The trials whose outcome differs between two gradings of the same trials."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgrade.analysis.held_out import nameable
from streamgrade.analysis.trials import CATEGORY, RUN, Trials, flips
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.graders import outcomes_of
from streamgrade.progress import with_progress
from streamgrade.replay.explaining import Explainer
from streamgrade.replay.reading import Graded

FLIP_SCHEMA = {
    **dict.fromkeys(("case", "trial", "run", "category"), "text"),
    "at": "time",
    **dict.fromkeys(("from", "to", "from_reason", "to_reason", "currency"), "text"),
    "amount_minor": "integer",
}
_RULES_GONE = "The rules or the plug-in of this version have changed since."


def flip_counts(old: Graded, new: Graded) -> tuple[list[Any], dict[str, list[Any]]]:
    """Return the flip matrix as a list, overall and for each category."""
    changed, names = _changed(old, new, False)
    by_category = {
        category: flips(part["from"], part["to"], names) for category, part in changed.by_category()
    }
    return flips(changed["from"], changed["to"], names), by_category


def flipped_trials(old: Graded, new: Graded, limit: int | None) -> Iterator[dict[str, Any]]:
    """Yield the flipped trials with their reasons, the largest payments first."""
    changed, names = _changed(old, new, _any_field_changed(old, new))
    changed = nameable(changed)
    chosen = changed.take(np.lexsort((changed["case"], -np.abs(changed["amount_minor"])))[:limit])
    was, now = Explainer(old), Explainer(new)
    can_explain = [side.graded_under.is_reproducible() for side in (old, new)]
    for place in with_progress(range(len(chosen)), "Explaining", "trials"):
        index = int(chosen["index"][place])
        group, (currency,) = (chosen.names[chosen[c][place]] for c in ("group", "currency"))
        trial, _ = now.trial(index)
        yield {
            "case": trial.case_id,
            "trial": trial.id,
            "run": group[RUN],
            "category": group[CATEGORY],
            "at": trial.at,
            "from": names[chosen["from"][place]],
            "to": names[chosen["to"][place]],
            "from_reason": was.reason(index) if can_explain[0] else _RULES_GONE,
            "to_reason": now.reason(index) if can_explain[1] else _RULES_GONE,
            "currency": currency or None,
            "amount_minor": int(chosen["amount_minor"][place]) if currency else None,
        }


def _changed(old: Graded, new: Graded, also: NDArray[np.bool_] | bool) -> tuple[Trials, list[str]]:
    """Return the flipped trials, and the outcomes that their `from` and `to` stand for."""
    before, after = old.trials["outcome"], new.trials["outcome"]
    names = list(dict.fromkeys(outcomes_of(old.config) + outcomes_of(new.config)))
    # A plug-in has outcomes of its own, so the two sides may number theirs differently.
    if tuple(names) != outcomes_of(new.config):
        after = np.array([names.index(name) for name in outcomes_of(new.config)], np.uint8)[after]
    index = np.flatnonzero((before != after) | also)
    trials = new.trials.only(("case", "group", "currency", "amount_minor"))
    changed = trials.with_columns({"from": before, "to": after}).take(index)
    return changed.with_columns({"index": index}), names


def _any_field_changed(old: Graded, new: Graded) -> NDArray[np.bool_]:
    """A document's outcome is that of its worst field, which hides a flip in any other."""
    changed = np.zeros(len(new.trials), bool)
    if isinstance(old.config, ExtractConfig) and isinstance(new.config, ExtractConfig):
        from streamgrade.grading.extract.layout import cell_counts, worst_outcomes

        for field in old.config.fields.keys() & new.config.fields.keys():
            was, now = (worst_outcomes(cell_counts(s.trials.columns, field)) for s in (old, new))
            changed |= was != now
    return changed
