"""Ranking runs of the same cases, made in the same way: the safest first, then the cheapest."""

import math
from collections.abc import Sequence
from typing import Any

from streamgrade.analysis.field_counts import FieldCounts, cost_per_1000
from streamgrade.analysis.gates.costs import costs_of
from streamgrade.analysis.gates.pairing import changes, differences, flips_of, paired, rules_differ
from streamgrade.analysis.gates.runs import RunSummary
from streamgrade.analysis.gates.verdict import described
from streamgrade.analysis.match_counts import outcome_costs
from streamgrade.analysis.statistics import ratio
from streamgrade.errors import StreamgradeError
from streamgrade.events.problems import quote
from streamgrade.grading.config import Config, MatchConfig
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.match.grader import OUTCOMES
from streamgrade.grading.match.rules import FORBIDDEN, WRONG_MATCH_AUTO

_RANKED_BY = ("policy_violations", "wrong_match_auto_cases", "cost_per_case", "cost_per_1000")


def require_alike(runs: Sequence[RunSummary]) -> None:
    first = runs[0]
    for other in runs[1:]:
        found = differences(first, other)
        found += changes(first, other, ("tool_schema_version", "threshold"))
        if first.task == other.task == "match" and rules_differ(first, other):
            found.append("the config's policy or allowed tools")
        if apart := len(first.cases.keys() ^ other.cases.keys()):
            found.append(f"cases ({apart:,} are in only one)")
        if found:
            raise StreamgradeError(
                f"Can't compare {quote(first.run)} with {quote(other.run)}: they differ in "
                f"{'; '.join(found)}. Run both in the same way on the same set."
            )


def ranked(runs: Sequence[RunSummary], config: Config) -> list[dict[str, Any]]:
    """Return each run's figures, with its flips against the first."""
    scored = [(run, _figures(run, config)) for run in runs]
    scored.sort(key=lambda pair: _score(pair[1]))
    leader, scores = scored[0][0], [_score(figures) for _, figures in scored]
    for run, figures in scored:
        pairs = None if run is leader else paired(leader, run)
        figures["rank"] = scores.index(_score(figures)) + 1
        figures["flips"] = flips_of(pairs).as_json(run) if pairs else None
        for name, field in figures.get("fields", {}).items():
            field["flips"] = flips_of(pairs, name).as_json(run) if pairs else None
    return [figures for _, figures in scored]


def _score(figures: dict[str, Any]) -> list[float]:
    values = [figures[key] for key in _RANKED_BY if key in figures]
    return [math.inf if value is None else round(value, 9) for value in values]


def _figures(run: RunSummary, config: Config) -> dict[str, Any]:
    figures = described(run) | {
        "p95_latency_ms": run.p95_latency_ms,
        "p95_cost_usd": run.p95_cost_usd,
    }
    if isinstance(config, MatchConfig):
        weights = outcome_costs(config.costs)
        per_case = [costs_of(case, weights) for case in run.cases.values()]
        means = [sum(costs) / len(costs) for costs in per_case if costs]
        return figures | {
            "policy_violations": run.trials_with(FORBIDDEN),
            "wrong_match_auto_cases": len(run.having(WRONG_MATCH_AUTO)),
            "cost_per_case": ratio(sum(means), len(means)),
            "outcomes": {outcome: run.trials_with(outcome) for outcome in OUTCOMES},
        }
    assert isinstance(config, ExtractConfig)
    counts = {
        name: FieldCounts(totals.outcomes, totals.documents, config.fields[name].costs)
        for name, totals in run.fields.items()
    }
    fields = {
        name: {"precision": field.rate("precision"), "recall": field.rate("recall"), "f1": field.f1}
        | {"support": field.whole("recall"), "cost_per_1000": field.cost_per_1000}
        for name, field in counts.items()
    }
    return figures | {"cost_per_1000": cost_per_1000(counts.values()), "fields": fields}
