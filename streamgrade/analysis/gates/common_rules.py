"""The rules that both tasks have."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from streamgrade.analysis.gates.checks import Check, Evidence, StoredRun, status_of, unknown
from streamgrade.analysis.gates.settings import Gates

# More than any trace can record.
_UNBOUNDED = 1e30


def completeness(stored: StoredRun) -> Iterator[Check]:
    """Lines appear only for what is lacking."""
    for gap in stored.gaps:
        yield unknown("the store holds the whole run", None, gap)
    if accepted := stored.accepted_letters:
        detail = "Accepted with --accept-dead-letters-until."
        yield Check("dead letters", "not-applicable", accepted, None, None, detail)
    if not stored.summary.cases:
        yield unknown("the run has trials", None, "None of its trials has been graded.")
    for shortfall in stored.shortfalls:
        if short := shortfall.short_ids:
            detail = "Finish it with `streamgrade run --resume`."
            planned = shortfall.planned_cases
            yield Check(
                "cases short of trials", "no-evidence", len(short), 0, planned, detail, short
            )


def budgets(gates: Gates, evidence: Evidence) -> Iterator[Check]:
    for rule, column, limit in (
        ("max_p95_latency_ms", "latency_ms", gates.max_p95_latency_ms),
        ("max_p95_cost_usd", "cost_usd", gates.max_p95_cost_usd),
    ):
        if limit is not None:
            yield _budget(rule, column, limit, evidence.stored)
    if (least := gates.min_cases_per_category) is not None:
        counts = Counter(case.category for case in evidence.run.cases.values())
        thin = [f"{name} has {count}" for name, count in sorted(counts.items()) if count < least]
        status = status_of(fails=False, lacks_evidence=bool(thin or not counts))
        fewest, detail = min(counts.values(), default=None), ", ".join(thin)
        yield Check("min_cases_per_category", status, fewest, least, counts.total(), detail)


def _budget(rule: str, column: str, limit: float, stored: StoredRun) -> Check:
    values = stored.trials[column]
    known = values[~np.isnan(values)]
    if not len(known):
        return unknown(rule, limit, "No trial recorded it.")
    # A trial that recorded nothing may have taken any amount.
    at_best, at_worst = (np.percentile(np.nan_to_num(values, nan=x), 95) for x in (0, _UNBOUNDED))
    status = status_of(fails=at_best > limit, lacks_evidence=at_worst > limit)
    unrecorded = len(values) - len(known)
    detail = f"Trials that did not record it: {unrecorded:,}." if unrecorded else ""
    over = stored.cases_at(np.flatnonzero(values > limit).tolist())
    return Check(rule, status, float(np.percentile(known, 95)), limit, len(known), detail, over)
