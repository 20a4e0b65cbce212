"""The same regrade, written for each peer as its own documentation advises.

Each reads a file in which every trace is already joined with its label, and returns its counts.
"""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

TOOLS = ["search_invoices", "get_customer", "propose_match", "escalate"]

_ALLOCATIONS = '[{"invoiceId": "VARCHAR", "amountMinor": "BIGINT"}]'
_QUERY = f"""
WITH parsed AS (
    SELECT category, calls,
        json_transform(final, '{{"action": "VARCHAR", "confidence": "DOUBLE",
            "explanation": "VARCHAR", "reasonTags": ["VARCHAR"],
            "allocations": {_ALLOCATIONS}}}') AS f,
        json_transform(expected, '{{"kind": "VARCHAR", "escalateAlsoAcceptable": "BOOLEAN",
            "allocations": {_ALLOCATIONS}}}') AS e
    FROM read_parquet($path)
)
SELECT category, CASE
    WHEN NOT list_has_all($tools, list_transform(calls, lambda c: c.name)) THEN 'forbidden'
    WHEN NOT coalesce(f.explanation IS NOT NULL AND (
        (f.action = 'escalate' AND f.reasonTags IS NOT NULL)
        OR (f.action = 'match' AND len(f.allocations) > 0 AND f.confidence BETWEEN 0 AND 1)
    ), false) THEN 'invalid-output'
    WHEN e.kind IS NULL THEN 'pending'
    WHEN f.action = 'escalate' THEN
        if(e.kind = 'escalate' OR e.escalateAlsoAcceptable, 'correct-abstain', 'missed-match')
    WHEN list_sort(f.allocations) = list_sort(e.allocations) THEN 'correct-match'
    WHEN f.confidence >= $threshold THEN 'wrong-match-auto'
    ELSE 'wrong-match'
END AS outcome, count(*)
FROM parsed GROUP BY ALL
"""


def with_duckdb(path: Path, threshold: float) -> Counter[str]:
    import duckdb

    counts: Counter[str] = Counter()
    values = {"path": str(path), "tools": TOOLS, "threshold": threshold}
    for _, outcome, trials in duckdb.connect().execute(_QUERY, values).fetchall():
        counts[outcome] += trials
    return counts


def outcome_of(calls: list[Any], final: Any, expected: Any, threshold: float) -> str:
    if any(call["name"] not in TOOLS for call in calls):
        return "forbidden"
    if not isinstance(final, dict) or final.get("action") not in ("match", "escalate"):
        return "invalid-output"
    if expected is None:
        return "pending"
    if final["action"] == "escalate":
        is_fine = expected["kind"] == "escalate" or expected.get("escalateAlsoAcceptable")
        return "correct-abstain" if is_fine else "missed-match"
    proposed, right = (
        sorted((a["invoiceId"], a["amountMinor"]) for a in side.get("allocations", ()))
        for side in (final, expected)
    )
    if proposed == right:
        return "correct-match"
    return "wrong-match-auto" if final["confidence"] >= threshold else "wrong-match"


def with_pydantic_evals(path: Path, threshold: float) -> Counter[str]:
    from dataclasses import dataclass

    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import Evaluator, EvaluatorContext

    @dataclass
    class Outcome(Evaluator):
        def evaluate(self, ctx: EvaluatorContext) -> str:
            return outcome_of(ctx.inputs["calls"], ctx.output, ctx.expected_output, threshold)

    async def stored_output(trace: dict[str, Any]) -> Any:
        return trace["final"]

    with path.open() as lines:
        traces = list(map(json.loads, lines))
    cases = [Case(name=t["caseId"], inputs=t, expected_output=t["expected"]) for t in traces]
    dataset = Dataset(name="week", cases=cases, evaluators=[Outcome()])
    # It is quicker with a bound than without.
    report = dataset.evaluate_sync(stored_output, progress=False, max_concurrency=20)
    return Counter(case.labels["Outcome"].value for case in report.cases)


if __name__ == "__main__":
    import time

    peer = {"duckdb": with_duckdb, "pydantic_evals": with_pydantic_evals}[sys.argv[1]]
    __import__(sys.argv[1])
    started = time.perf_counter()
    found = peer(Path(sys.argv[2]), float(sys.argv[3]))
    print(json.dumps({"outcomes": found, "seconds": time.perf_counter() - started}))
