"""Every figure of an extraction report, for one set of trials."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgrade.analysis.confusion import LabelNames, confusion_figures
from streamgrade.analysis.field_counts import RATES, FieldCounts, cost_per_1000
from streamgrade.analysis.statistics import CONFIDENCE, median_and_p95, pass_hat_k
from streamgrade.analysis.trials import Trials, flips
from streamgrade.grading.extract import rules
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.extract.layout import cell_counts, is_graded, worst_outcomes

# The order in which people expect to read them.
_LISTED_OUTCOMES = (*rules.GRADED, "pending", "bad_label")


def extract_figures(
    trials: Trials, config: ExtractConfig, label_names: Mapping[str, LabelNames]
) -> dict[str, Any]:
    slots = trials.case_slots()
    fields, counted = {}, []
    for name, field in config.fields.items():
        cells = cell_counts(trials.columns, name)
        graded = is_graded(cells)
        outcomes = {outcome: int(cells[outcome].sum()) for outcome in _LISTED_OUTCOMES}
        counted.append(FieldCounts(outcomes, int(graded.sum()), field.costs))
        fields[name] = {
            "type": field.type,
            "critical": field.critical,
            **_field_figures(counted[-1], cells, slots),
        }
        if field.type == "label":
            gold, predicted = trials[f"gold:{name}"][graded], trials[f"predicted:{name}"][graded]
            fields[name] |= confusion_figures(gold, predicted, label_names[name])

    by_outcome = np.bincount(trials["outcome"], minlength=len(rules.OUTCOMES)).tolist()
    decided = (trials["outcome"] != rules.PENDING) & (trials["outcome"] != rules.BAD_LABEL)
    tries = np.bincount(slots[decided], minlength=len(slots))
    passes = np.bincount(slots[trials["outcome"] == rules.CORRECT], minlength=len(slots))
    pass_rates, pass_support = pass_hat_k(tries[tries > 0], passes[tries > 0])
    headline = cost_per_1000(counted)
    return {
        "trials": len(trials),
        "cases": _cases_among(slots),
        "labelled_trials": int(trials["labelled"].sum()),
        "labelled_cases": _cases_among(slots[trials["labelled"]]),
        "outcomes": dict(zip(rules.DOCUMENT_OUTCOMES, by_outcome, strict=False)),
        "unreadable_outputs": int(trials["unreadable"].sum()),
        "cost_per_1000": headline,
        "fields": dict(sorted(fields.items(), key=lambda item: -(item[1]["cost_per_1000"] or 0))),
        "latency_ms": median_and_p95(trials["latency_ms"]),
        "spend_usd": median_and_p95(trials["cost_usd"]),
        "pass_hat_k": pass_rates,
        "pass_hat_k_cases": pass_support,
    }


def _cases_among(slots: NDArray[np.int64]) -> int:
    return int(np.count_nonzero(np.bincount(slots)))


def _field_figures(
    counts: FieldCounts, cells: dict[str, NDArray[Any]], slots: NDArray[np.int64]
) -> dict[str, Any]:
    intervals = {}
    for rate, (_, among) in RATES.items():
        cases = _cases_among(slots[np.logical_or.reduce([cells[outcome] for outcome in among])])
        intervals[rate] = _interval(counts.rate(rate), cases)
    with_values = is_graded(cells | {"abstain_ok": np.zeros(len(slots), np.bool_)})
    intervals["f1"] = _f1_interval(counts.f1, _cases_among(slots[with_values]))
    return {
        "outcomes": counts.outcomes,
        **{rate: counts.rate(rate) for rate in RATES},
        "f1": counts.f1,
        "support": counts.whole("recall"),
        "null_support": counts.whole("hallucination_rate"),
        "intervals": intervals,
        **{note: int(cells[note].sum()) for note in rules.NOTES},
        "documents": counts.documents,
        "cost_per_1000": counts.cost_per_1000,
    }


def _interval(rate: float | None, cases: int) -> list[float] | None:
    """Return the two-sided 95% Clopper-Pearson interval.

    A case's trials and line items are not independent, so the sample's size is its cases.
    """
    if rate is None:
        return None
    from scipy.special import betaincinv

    hits, misses, tail = rate * cases, (1 - rate) * cases, (1 - CONFIDENCE) / 2
    return [
        float(betaincinv(hits, misses + 1, tail)) if rate > 0 else 0.0,
        float(betaincinv(hits + 1, misses, 1 - tail)) if rate < 1 else 1.0,
    ]


def _f1_interval(f1: float | None, cases: int) -> list[float] | None:
    """Span the two exact intervals that F1 has when its mistakes are all of one kind.

    If all are wrong values, F1 is a binomial share. If none is, F1 / (2 - F1) is.
    """
    direct = _interval(f1, cases)
    shares = _interval(None if f1 is None else f1 / (2 - f1), cases)
    if direct is None or shares is None:
        return None
    low, high = (2 * share / (1 + share) for share in shares)
    return [min(direct[0], low), max(direct[1], high)]


def field_flips(old: Trials, new: Trials, fields: list[str]) -> list[dict[str, Any]]:
    """Count, for each field, the trials whose outcome differs between two gradings."""
    return [
        {"field": name, **flip}
        for name in fields
        for flip in flips(
            worst_outcomes(cell_counts(old.columns, name)),
            worst_outcomes(cell_counts(new.columns, name)),
            rules.OUTCOMES,
        )
    ]
