"""A gate's result, for people."""

from collections.abc import Iterator
from typing import Any

from streamgrade.present.junit import TestCase
from streamgrade.present.markdown import Line, Page, Table
from streamgrade.present.output import CAUTION, DANGER, FINE
from streamgrade.present.text import UNDEFINED, counted, listed, number

Result = dict[str, Any]

_VERDICTS = {
    "pass": ("passes", FINE),
    "fail": ("FAILS", DANGER),
    "no-evidence": ("lacks the evidence to pass", CAUTION),
}
_STATUSES = {"pass": "pass", "fail": "FAIL", "no-evidence": "NO EVIDENCE", "not-applicable": "n/a"}
_SHOWN_CASES = 20


def verdict_page(result: Result) -> Page:
    verb, style = _VERDICTS[result["verdict"]]
    rules = result["rules"]
    parts: list[Line | Table] = [*_context(result)]
    rows = [
        (_STATUSES[rule["status"]], rule["rule"], *_figures(rule), rule["detail"]) for rule in rules
    ]
    parts.append(Table("Rules", ("", "rule", "value", "limit", "support", ""), rows, "<<>>><"))
    if behind := [(rule["rule"], cases) for rule in rules if (cases := _cases(rule))]:
        parts.append(Table("The cases behind them", ("rule", "cases"), behind, "<<"))
    sides = {"run": result} | ({"baseline": result["baseline"]} if result["baseline"] else {})
    parts.append(versions_table(list(sides), list(sides.values())))
    return Page(Line(f"The run {result['run']} {verb}.", style), parts)


def _context(result: Result) -> Iterator[Line]:
    size = f"{counted(result['trials'], 'trial')} of {counted(result['cases'], 'case')}"
    subsets = f" (subset: {', '.join(result['subsets'])})" if result["subsets"] else ""
    against = f"against the baseline {result['baseline']['run']}" if result["baseline"] else ""
    yield Line(f"{size}{subsets}, {against or 'with no baseline'}.")
    for change in result["changes"]:
        yield Line(f"Under test: {change}.")
    if result["flips"]:
        yield Line(f"Flips among {counted(result['flips']['pairs'], 'case')}: {flips(result)}.")
    if result["mixed"]:
        mixed = ", ".join(key.replace("_", " ") for key in result["mixed"])
        yield Line(f"Warning: the run's trials differ in {mixed}.", CAUTION)


def flips(figures: Result) -> str:
    found = figures["flips"]
    if not found or found["p_value"] is None:
        return ""
    return f"{found['bad']:,} bad, {found['good']:,} good (McNemar p = {found['p_value']:.2g})"


def versions_table(names: list[str], runs: list[Result]) -> Table:
    rows = [
        (key.replace("_", " "), *(listed(run["versions"].get(key, [])) for run in runs))
        for key in runs[0]["versions"]
    ]
    rows.append(("grader version", *(run["grader_version"] for run in runs)))
    return Table("Versions", ("", *names), rows, "<" * (len(runs) + 1))


def _figures(rule: Result) -> tuple[str, str, str]:
    value, limit, support = rule["value"], rule["limit"], rule["support"]
    shown = number(value), number(limit)
    # Rounded, 0.9496 would seem to meet a limit of 0.95.
    if shown[0] == shown[1] and value != limit:
        shown = f"{value:.10g}", f"{limit:.10g}"
    return *shown, UNDEFINED if support is None else f"{support:,}"


def _cases(rule: Result) -> str:
    shown, more = rule["cases"][:_SHOWN_CASES], len(rule["cases"]) - _SHOWN_CASES
    return ", ".join([*shown, *[f"and {more:,} more"] * (more > 0), *_held_out(rule)])


def _held_out(rule: Result) -> list[str]:
    return [counted(rule["held_out_cases"], "held-out case")] if rule["held_out_cases"] else []


def verdict_tests(result: Result) -> list[TestCase]:
    return [
        TestCase(
            rule["rule"],
            rule["status"],
            "value {}, limit {}, support {}. {}".format(*_figures(rule), rule["detail"]).strip(),
            [*rule["cases"], *_held_out(rule)],
        )
        for rule in result["rules"]
    ]
