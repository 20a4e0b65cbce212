"""The same regrade, written for each peer as its own documentation advises.

All but the bare loop read a file in which every trace is already joined with its label.
"""

import gc
import json
import sys
import time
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


def with_inspect_ai(path: Path, threshold: float) -> tuple[Counter[str], float]:
    """Inspect regrades its own log, so the traces first go through an evaluation, untimed."""
    from inspect_ai import Task, eval, score
    from inspect_ai.dataset import Sample
    from inspect_ai.log import read_eval_log
    from inspect_ai.model import ModelOutput
    from inspect_ai.scorer import Score, scorer
    from inspect_ai.solver import solver

    @solver
    def stored_output() -> Any:
        async def solve(state: Any, generate: Any) -> Any:
            state.output = ModelOutput.from_content("stored", json.dumps(state.metadata["final"]))
            return state

        return solve

    @scorer(metrics=[])
    def outcome() -> Any:
        async def grade(state: Any, target: Any) -> Score:
            final, expected = json.loads(state.output.completion), json.loads(target.text)
            return Score(value=outcome_of(state.metadata["calls"], final, expected, threshold))

        return grade

    with path.open() as lines:
        samples = [
            Sample(trace["caseId"], target=json.dumps(trace["expected"]), metadata=trace)
            for trace in map(json.loads, lines)
        ]
    task = Task(samples, solver=stored_output())
    (log,) = eval(task, "mockllm/model", log_dir=str(path.parent / "inspect"), display="none")
    started = time.perf_counter()
    scored = score(read_eval_log(log.location), [outcome()], display="none", copy=False)
    counts = Counter(sample.scores["outcome"].value for sample in scored.samples)
    return counts, time.perf_counter() - started


def with_json(path: Path, threshold: float) -> Counter[str]:
    """A bare loop. It reads the records that streamgrade was given, and so joins them itself."""
    # Its lists hold no cycles, and searching them for garbage would double its time.
    gc.disable()
    traces, labels = [], {}
    with path.open() as lines:
        for record in map(json.loads, lines):
            if "final" in record:
                traces.append(record)
            elif "expected" in record:
                labels[record["caseId"]] = record["expected"]
    return Counter(
        outcome_of(t["calls"], t["final"], labels.get(t["caseId"]), threshold) for t in traces
    )


if __name__ == "__main__":
    name, path, threshold = sys.argv[1:]
    __import__(name)
    started = time.perf_counter()
    found = globals()[f"with_{name}"](Path(path), float(threshold))
    counts, seconds = found if type(found) is tuple else (found, time.perf_counter() - started)
    print(json.dumps({"outcomes": counts, "seconds": seconds}))
