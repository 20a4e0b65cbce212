"""An extraction report's figures, with the documents behind them."""

from collections.abc import Callable, Hashable, Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from streamgrade.analysis.confusion import MAX_LABELS, LabelNames
from streamgrade.analysis.field_figures import extract_figures
from streamgrade.analysis.trials import Trials
from streamgrade.events import jsontext
from streamgrade.grading.extract import rules
from streamgrade.grading.extract.comparing import Cells, predicted_label
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.extract.layout import cell_counts

# Rows hold no values, so this compares one trial again. It returns the case id and the cells.
Inspect = Callable[[int], tuple[str, Cells]]


def field_report(
    trials: Trials, config: ExtractConfig, inspect: Inspect, max_listed: int
) -> dict[str, Any]:
    inspect = lru_cache(1024)(inspect)
    names = {
        name: _label_names(trials, name, inspect)
        for name, field in config.fields.items()
        if field.type == "label"
    }
    report = extract_figures(trials, config, names)
    for name, figures in report["fields"].items():
        costs = dict(config.fields[name].costs)
        costliest = sorted(costs, key=lambda outcome: (-costs[outcome], outcome == "missing"))
        for key, measures in (
            ("mistakes", costliest),
            ("forbidden_cells", ["forbidden"]),
            ("bad_labels", ["bad_label"]),
        ):
            figures[key] = list(islice(_listed(trials, name, measures, inspect), max_listed))
    report["categories"] = {
        category: extract_figures(part, config, names) for category, part in trials.by_category()
    }
    return report


def _label_names(trials: Trials, field: str, inspect: Inspect) -> LabelNames:
    """Find out what the commonest label numbers stand for, from one trial of each."""
    sides = np.concatenate([trials[f"gold:{field}"], trials[f"predicted:{field}"]])
    numbers, firsts, counts = np.unique(sides, return_index=True, return_counts=True)
    commonest = [n for n in np.argsort(-counts, kind="stable")[: MAX_LABELS + 1] if numbers[n]]
    names = {}
    for place in commonest[:MAX_LABELS]:
        is_predicted, index = divmod(int(firsts[place]), len(trials))
        code, _, _, gold, predicted = inspect(index)[1][field][0]
        names[int(numbers[place])] = str(predicted_label(code, predicted) if is_predicted else gold)
    return names


def _listed(
    trials: Trials, field: str, measures: list[str], inspect: Inspect
) -> Iterator[dict[str, Any]]:
    counts = cell_counts(trials.columns, field)
    for measure in measures:
        for index in np.flatnonzero(counts[measure]):
            case_id, cells = inspect(int(index))
            for code, raw_gold, raw, gold, predicted in cells[field]:
                outcome = rules.OUTCOMES[code & rules.OUTCOME_BITS]
                if outcome == measure or code & rules.NOTES.get(measure, 0):
                    yield {
                        "case": case_id,
                        "outcome": outcome,
                        "gold": _strict_json(raw_gold),
                        "predicted": _strict_json(raw),
                        "gold_normalised": _shown(gold),
                        "predicted_normalised": _shown(predicted),
                    }


def _shown(value: Hashable) -> str | None:
    if isinstance(value, Decimal):
        return f"{value:f}"
    return None if value is None else str(value)


def _strict_json(value: Any) -> Any:
    """What strict JSON can't hold, such as NaN, is shown as its text."""
    try:
        text = jsontext.dump(value)
    except (TypeError, ValueError):
        return str(value)
    return jsontext.parse_or(text, text, allow_nan=False)
