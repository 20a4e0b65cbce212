"""A gate's result, as the JSON that `--json` prints and that every other output is drawn from."""

from typing import Any

from streamgrade.analysis.gates.checks import Check, Evidence
from streamgrade.analysis.gates.common_rules import budgets, completeness
from streamgrade.analysis.gates.field_rules import field_checks
from streamgrade.analysis.gates.match_rules import match_checks
from streamgrade.analysis.gates.pairing import CHANGEABLE, changes, flips_of, rules_differ
from streamgrade.analysis.gates.runs import RunSummary
from streamgrade.analysis.gates.settings import Gates
from streamgrade.errors import StreamgradeError
from streamgrade.grading.config import Config, MatchConfig
from streamgrade.grading.extract.config import ExtractConfig

# The worst first.
EXIT_STATUS = {"fail": 1, "no-evidence": 3, "pass": 0}
_ORDER = [*EXIT_STATUS, "not-applicable"]


def apply_gates(gates: Gates, evidence: Evidence, config: Config) -> dict[str, Any]:
    run, baseline = evidence.run, evidence.baseline
    if isinstance(config, MatchConfig):
        checks = [*match_checks(gates, evidence, config), *budgets(gates, evidence)]
    else:
        assert isinstance(config, ExtractConfig)
        checks = [*field_checks(gates, evidence, config), *budgets(gates, evidence)]
        if not checks:
            raise StreamgradeError("The gates file has no rule. Add some, under fields or labels.")
    checks += completeness(evidence.stored)
    checks.sort(key=lambda check: _ORDER.index(check.status))
    changed = changes(baseline, run, CHANGEABLE) if baseline else []
    if baseline and rules_differ(baseline, run):
        changed.append(f"grader ({baseline.grader_version} against {run.grader_version})")
    return {
        "verdict": checks[0].status,
        "task": run.task,
        **described(run),
        "subsets": [shortfall.subset for shortfall in evidence.stored.shortfalls],
        "baseline": described(baseline) if baseline else None,
        "changes": changed,
        "flips": flips_of(evidence.pairs).as_json(run) if evidence.pairs else None,
        "rules": [_as_json(check, run) for check in checks],
    }


def described(run: RunSummary) -> dict[str, Any]:
    return {
        "run": run.run,
        "cases": len(run.cases),
        "trials": run.trials,
        "versions": run.versions,
        "mixed": run.mixed(),
        "grader_version": run.grader_version,
    }


def _as_json(check: Check, run: RunSummary) -> dict[str, Any]:
    cases = () if check.status == "pass" else check.cases
    named = run.nameable(cases)
    return vars(check) | {"cases": named, "held_out_cases": len(cases) - len(named)}
