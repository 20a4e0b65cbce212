"""The figures of a plug-in task, from its outcomes, pass set and costs."""

from typing import Any

import numpy as np

from streamgrade.analysis.cases import Cases, Mask
from streamgrade.analysis.match_counts import nothing_auto_applied
from streamgrade.analysis.statistics import median_and_p95, ratio
from streamgrade.analysis.trials import Trials
from streamgrade.grading.plugin.config import GRADER_ERROR, PluginConfig


def plugin_figures(trials: Trials, config: PluginConfig) -> dict[str, Any]:
    """A trial that is pending, or that the plug-in failed on, is in no rate and has no cost."""
    names, cases, graded = config.all_outcomes, Cases(trials), trials["labelled"]
    counts = np.bincount(trials["outcome"], minlength=len(names)).tolist()
    outcomes = dict(zip(names, counts, strict=True))
    passed = _among(trials, config, config.passes)
    costs = np.array([config.costs.get(name, 0.0) for name in names])[trials["outcome"]]
    return {
        "trials": len(trials),
        "cases": cases.having(None),
        "graded_trials": int(graded.sum()),
        "passed_trials": int(passed.sum()),
        "outcomes": outcomes,
        "pass_rate": ratio(passed.sum(), graded.sum()),
        "cost_per_case": cases.mean(costs, graded),
        "total_cost": float(costs.sum()) if graded.any() else None,
        "latency_ms": median_and_p95(trials["latency_ms"]),
        "spend_usd": median_and_p95(trials["cost_usd"]),
        **cases.pass_rates(graded, passed),
        "auto_applied": nothing_auto_applied(),
    }


def plugin_patterns(
    trials: Trials, config: PluginConfig, limit: int
) -> list[tuple[int, dict[str, int]]]:
    """Return the cases with a grader error, then those with an incident, then other failures."""
    cases = Cases(trials)
    tiers = [
        cases.count(_among(trials, config, [GRADER_ERROR])) > 0,
        cases.count(_among(trials, config, config.incidents)) > 0,
        cases.count(trials["labelled"] & ~_among(trials, config, config.passes)) > 0,
        cases.count(None) > 0,
    ]
    order = np.argsort(np.select(tiers, range(len(tiers)), len(tiers)), kind="stable")
    slots = order[: min(limit, cases.having(None))].tolist()
    return cases.patterns(slots, trials["outcome"], config.all_outcomes)


def _among(trials: Trials, config: PluginConfig, outcomes: list[str]) -> Mask:
    return np.isin(trials["outcome"], [config.all_outcomes.index(name) for name in outcomes])
