"""The trials whose outcome differs between two gradings of the same trials."""

from collections.abc import Iterable, Iterator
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

_FLIP_SCHEMA = {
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
    fields = _field_outcomes(old, new)
    # A document's outcome is that of its worst field, which hides a flip in any other.
    in_a_field = np.logical_or.reduce([before != after for before, after in fields.values()])
    changed, names = _changed(old, new, in_a_field)
    changed = nameable(changed)
    chosen = changed.take(np.lexsort((changed["case"], -np.abs(changed["amount_minor"])))[:limit])
    was, now = Explainer(old), Explainer(new)
    can_explain = [side.graded_under.is_reproducible() for side in (old, new)]
    for place in with_progress(range(len(chosen)), "Explaining", "trials"):
        index = int(chosen["index"][place])
        group, (currency,) = (chosen.names[chosen[c][place]] for c in ("group", "currency"))
        trial, _ = now.trial(index)
        flipped: dict[str, Any] = {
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
        if _are_extractions(old, new):
            flipped["field_flips"] = [
                {"field": field, "from": names[before[index]], "to": names[after[index]]}
                for field, (before, after) in fields.items()
                if before[index] != after[index]
            ]
        yield flipped


def flips_table(
    old: Graded, new: Graded, flipped: Iterable[dict[str, Any]]
) -> tuple[dict[str, str], Iterator[list[Any]]]:
    """Return the columns' kinds, and a row for each flipped trial."""
    schema = _FLIP_SCHEMA | ({"field_flips": "text"} if _are_extractions(old, new) else {})
    worded = (trial | {"field_flips": ", ".join(field_flips_in(trial))} for trial in flipped)
    return schema, ([trial[column] for column in schema] for trial in worded)


def field_flips_in(trial: dict[str, Any]) -> list[str]:
    return ['"{field}" {from} -> {to}'.format(**flip) for flip in trial.get("field_flips", ())]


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


def _are_extractions(old: Graded, new: Graded) -> bool:
    return old.config.task == new.config.task == "extract"


def _field_outcomes(old: Graded, new: Graded) -> dict[str, list[NDArray[Any]]]:
    """Return each trial's old and new outcome, in each field that both sides grade."""
    if not (isinstance(old.config, ExtractConfig) and isinstance(new.config, ExtractConfig)):
        return {}
    from streamgrade.grading.extract.layout import cell_counts, worst_outcomes

    return {
        field: [worst_outcomes(cell_counts(side.trials.columns, field)) for side in (old, new)]
        for field in new.config.fields
        if field in old.config.fields
    }
