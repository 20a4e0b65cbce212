"""The gate's rules for matching. Safety takes each case's worst trial."""

from collections import Counter
from collections.abc import Iterator

from streamgrade.analysis.gates.checks import Check, Evidence, status_of, unknown
from streamgrade.analysis.gates.costs import SIGNIFICANCE, CostChange
from streamgrade.analysis.gates.pairing import changes
from streamgrade.analysis.gates.settings import Gates
from streamgrade.analysis.held_out import HELD_OUT, why_ungradable
from streamgrade.analysis.match_counts import outcome_costs
from streamgrade.grading.config import MatchConfig
from streamgrade.grading.match.rules import FORBIDDEN, PENDING, WRONG_MATCH_AUTO

_MISSING = "missing cases"
_CONFIDENTLY_WRONG = "cases with wrong-match-auto"


def match_checks(gates: Gates, evidence: Evidence, config: MatchConfig) -> Iterator[Check]:
    run = evidence.run
    violations = run.trials_with(FORBIDDEN)
    status = status_of(fails=violations > 0)
    yield Check("policy violations", status, violations, 0, run.trials, "", run.having(FORBIDDEN))
    yield from _missing_cases(evidence)
    yield from _confidently_wrong(evidence)
    if HELD_OUT in run.thresholds and (reason := why_ungradable(config)):
        yield unknown("the held-out slice has a threshold", None, reason)
    if pending := run.trials_with(PENDING):
        detail, cases = "Label their cases.", run.having(PENDING)
        yield Check("pending trials", "no-evidence", pending, 0, run.trials, detail, cases)
    if gates.max_cost_increase is not None:
        yield _cost_increase(gates.max_cost_increase, evidence, config)


def _missing_cases(evidence: Evidence) -> Iterator[Check]:
    run, baseline = evidence.run, evidence.baseline
    # A case that the store may just not have is not known to be missing.
    is_sure = not evidence.stored.gaps
    for subset, planned, count, ids, _ in evidence.stored.shortfalls:
        status = status_of(fails=count > 0 and is_sure, lacks_evidence=count > 0)
        yield Check(_MISSING, status, count, 0, planned, f"Of the {subset} subset.", ids)
    if evidence.stored.shortfalls:
        return
    if baseline is None:
        detail = "The run names no subset, and there is no baseline."
        yield Check(_MISSING, "not-applicable", None, 0, None, detail)
        return
    missing = [case_id for case_id in baseline.cases if case_id not in run.cases]
    is_sure &= not changes(baseline, run, ("set_version",))
    status = status_of(fails=bool(missing) and is_sure, lacks_evidence=bool(missing))
    named = baseline.nameable(missing)
    yield Check(_MISSING, status, len(missing), 0, len(baseline.cases), "Of the baseline.", named)


def _confidently_wrong(evidence: Evidence) -> Iterator[Check]:
    run, baseline = evidence.run, evidence.baseline
    wrong = run.having(WRONG_MATCH_AUTO)
    known = set(baseline.having(WRONG_MATCH_AUTO)) & run.cases.keys() if baseline else set()
    sizes, counts, limits = (
        Counter(run.cases[case_id].category for case_id in ids) for ids in (run.cases, wrong, known)
    )
    over = sorted(category for category in counts if counts[category] > limits[category])
    # An unlike baseline can excuse nothing for certain. What it doesn't excuse fails either way.
    for category in over:
        new = [i for i in wrong if run.cases[i].category == category and i not in known]
        rule, limit = f"{_CONFIDENTLY_WRONG} in {category}", limits[category]
        yield Check(rule, "fail", counts[category], limit, sizes[category], "", new)
    if baseline is not None and evidence.why_unpaired:
        yield unknown(_CONFIDENTLY_WRONG, None, evidence.why_unpaired)
    elif not over:
        detail = "No category has more than the baseline." if wrong else ""
        yield Check(_CONFIDENTLY_WRONG, "pass", len(wrong), len(known), len(run.cases), detail)


def _cost_increase(allowed: str | float, evidence: Evidence, config: MatchConfig) -> Check:
    rule, limit = "max_cost_increase", None if isinstance(allowed, str) else allowed
    change = CostChange(evidence.pairs, outcome_costs(config.costs))
    if change.increase is None:
        return unknown(rule, limit, evidence.why_unpaired or "No case has a cost in both runs.")
    if limit is None:
        p_value, limit = change.noise()
        fails, detail = p_value <= SIGNIFICANCE, f"The limit is measured noise; p = {p_value:.2g}."
    else:
        fails, detail = change.increase > limit, ""
    unpaired = len(evidence.run.cases) - len(evidence.pairs)
    waiting = sum(old.has(PENDING) or new.has(PENDING) for old, new in evidence.pairs.values())
    if unpaired or waiting:
        detail += f" Cases that are pending or not in the baseline: {unpaired + waiting:,}."
    status = status_of(fails=fails, lacks_evidence=bool(unpaired or waiting))
    return Check(rule, status, change.increase, limit, change.cases, detail.strip(), change.dearer)
