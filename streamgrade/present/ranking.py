"""A comparison of candidates, for people."""

from streamgrade.analysis.gates.costs import SIGNIFICANCE
from streamgrade.grading.match import rules
from streamgrade.present.junit import TestCase
from streamgrade.present.markdown import Line, Page, Table
from streamgrade.present.output import CAUTION, HEADING
from streamgrade.present.text import counted, number, percent
from streamgrade.present.verdict import Result, flips, versions_table

_FIGURES = {
    "policy_violations": "policy violations",
    "wrong_match_auto_cases": "cases with wrong-match-auto",
    "cost_per_case": "cost per case",
    "cost_per_1000": "cost per 1,000 documents",
    "p95_latency_ms": "p95 latency, ms",
    "p95_cost_usd": "p95 spend, USD",
}


def ranking_page(result: Result) -> Page:
    runs = result["candidates"]
    if not runs:
        title = Line("The runs lack the evidence to be ranked.", CAUTION)
        return Page(title, [Line(reason) for reason in result["lacking"]])
    names, align = [run["run"] for run in runs], "<" + ">" * len(runs)
    rows = [("rank", *(str(run["rank"]) for run in runs))]
    rows += [
        (name, *(number(run[key]) for run in runs))
        for key, name in _FIGURES.items()
        if key in runs[0]
    ]
    rows.append(("flips against the first", *map(flips, runs)))
    parts: list[Line | Table] = [Table("Ranking", ("", *names), rows, align)]
    if "outcomes" in runs[0]:
        rows = [
            (outcome, *(f"{run['outcomes'][outcome]:,}" for run in runs))
            for outcome in runs[0]["outcomes"]
            if outcome != rules.PENDING
        ]
        parts.append(Table("Trials", ("", *names), rows, align))
    else:
        parts.append(_fields(runs))
    parts.append(versions_table(names, runs))
    order = "the safest first, then the cheapest" if "outcomes" in runs[0] else "the cheapest first"
    size = f"{len(runs)} runs of the same {counted(runs[0]['cases'], 'case')}"
    return Page(Line(f"{size}, {order}.", HEADING), parts)


def _fields(runs: list[Result]) -> Table:
    rows = [
        (
            name,
            run["run"],
            *(percent(field[rate]) for rate in ("precision", "recall", "f1")),
            f"{field['support']:,}",
            number(field["cost_per_1000"]),
            flips(field),
        )
        for name in runs[0]["fields"]
        for run in runs
        for field in [run["fields"][name]]
    ]
    headers = ("field", "run", "precision", "recall", "F1", "support", "cost per 1,000", "flips")
    return Table("Fields", headers, rows, "<<>>>>><")


def ranking_tests(result: Result) -> list[TestCase]:
    """A candidate fails if it is unsafe, or is worse than the first beyond chance."""
    tests = [TestCase("the runs are whole", "no-evidence", reason) for reason in result["lacking"]]
    for run in result["candidates"]:
        found = run["flips"]
        is_worse = found and found["bad"] > found["good"] and found["p_value"] <= SIGNIFICANCE
        is_unsafe = run.get("policy_violations") or run.get("wrong_match_auto_cases")
        figures = [f"{name} {number(run[key])}" for key, name in _FIGURES.items() if key in run]
        message = "; ".join(filter(None, [f"rank {run['rank']}", *figures, flips(run)]))
        status = "fail" if is_worse or is_unsafe else "pass"
        tests.append(TestCase(run["run"], status, message, found["bad_cases"] if found else ()))
    return tests
