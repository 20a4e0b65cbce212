"""What must hold once a store has recovered."""

import json
from collections import Counter, defaultdict
from contextlib import closing
from fractions import Fraction
from math import comb
from statistics import mean

import pytest
from faults.reference import case_of

from streamgrade.clock import now_micros
from streamgrade.events.codec import encode
from streamgrade.events.models import (
    CallsAdded,
    IncidentAcknowledged,
    TrialRecorded,
    TrialSuperseded,
)
from streamgrade.grading.match.grader import OUTCOMES
from streamgrade.intake.records import Defaults, convert
from streamgrade.replay.history import incidents_in, trial_of
from streamgrade.replay.reading import open_workspace
from streamgrade.replay.regrade import Question, grade_once
from streamgrade.replay.scope import Selection
from streamgrade.replay.verifying.checking import check_store
from streamgrade.store.directory import Store

COSTS = {"missed-match": 1, "invalid-output": 1, "wrong-match": 3, "wrong-match-auto": 50}
WINDOWS = {"5m": 300, "1h": 3600, "24h": 86_400, "7d": 604_800}


def entry_of(record):
    head = {"id": "amendment", "case_id": case_of(record), "at": now_micros()}
    if "supersedes" in record:
        return encode(TrialSuperseded(trial_id=record["supersedes"], **head))
    if "lateFor" in record:
        return encode(CallsAdded(trial_id=record["lateFor"], calls=record["calls"], **head))
    return convert(json.dumps(record), Defaults(now_micros())).entry


def in_log(root, records):
    """Return those of the records that the embedded log has."""
    if not Store.exists(root) or not Store(root).partitions():
        return []
    with closing(Store(root).open_log()) as log:
        return [record for record in records if log.find(*entry_of(record)[:2])]


def _outcomes(graded):
    columns = (graded.trials[name].tolist() for name in ("log", "position", "outcome"))
    trials = [
        (graded.logs[log].load(at, TrialRecorded), code)
        for log, at, code in zip(*columns, strict=True)
    ]
    return sorted((trial.case_id, trial.id, OUTCOMES[code]) for trial, code in trials)


def assert_recovered(root, reference, paged_for=("wrong-match-auto", "forbidden")):
    """The live view and a clean replay give each trial, once, the reference's outcome."""
    store = Store(root)
    wanted = sorted((t["caseId"], t["trialId"], t["outcome"]) for t in reference.trials())
    with open_workspace(store, workers=1) as workspace:
        views = workspace.live_views()
        live = workspace.read(views, workspace.version, Selection())
        clean = grade_once(workspace, Question(workspace.config, Selection(), None, False))
        assert _outcomes(live) == wanted
        assert _outcomes(clean) == wanted
        assert (live.gaps.warnings(), live.dead_letters, clean.dead_letters) == ([], 0, 0)
        for case_id, records in reference.cases.items():
            kinds = [type(log.decode(s)) for log in workspace.logs for s in log.history(case_id)]
            assert len(kinds) - kinds.count(IncidentAcknowledged) == len(records), case_id
        assert not any(log.history(c) for log in workspace.logs for c in reference.erased)
        found = {(i.case_id, trial_of(i, v).id, i.outcome) for i, v in incidents_in(views, "open")}
        assert [i for i in found ^ reference.open if i[2] in paged_for] == []
    # It compares the running counts, which /metrics serves, with those of a new view.
    assert check_store(store).findings == []


def _assert_figures(figures, trials):
    assert +Counter(figures["outcomes"]) == Counter(trial["outcome"] for trial in trials)
    by_case = defaultdict(list)
    for trial in trials:
        if trial["labelled"]:
            by_case[trial["caseId"]].append(trial["outcome"])
    costs = [[COSTS.get(o, 0) for o in case if o != "forbidden"] for case in by_case.values()]
    means = [mean(case) for case in costs if case]
    assert figures["cost_per_case"] == (pytest.approx(mean(means)) if means else None)
    for k in range(1, max(map(len, by_case.values()), default=0) + 1):
        chances = [
            Fraction(comb(sum(o.startswith("correct") for o in case), k), comb(len(case), k))
            for case in by_case.values()
            if len(case) >= k
        ]
        assert figures["pass_hat_k"][str(k)] == pytest.approx(float(mean(chances)))


def assert_report(report, trials):
    _assert_figures(report, trials)
    assert set(report["categories"]) == {trial["category"] for trial in trials}
    for name, figures in report["categories"].items():
        _assert_figures(figures, [trial for trial in trials if trial["category"] == name])


def assert_metrics(metrics, reference, checks_incidents=True):
    trials = [trial for trial in reference.trials() if trial["mode"] != "offline"]

    def exported(name, **labels):
        samples = metrics.select(name, **labels)
        assert all(sample.value >= 0 for sample in samples)
        return {(s.labels["category"], s.labels["outcome"]): s.value for s in samples if s.value}

    def counted(chosen):
        return Counter((trial["category"], trial["outcome"]) for trial in chosen)

    assert exported("trials") == counted(trials)
    for window, seconds in WINDOWS.items():
        assert exported("window_trials", window=window) == counted(
            trial for trial in trials if trial["age"] < seconds
        )
    if checks_incidents:
        category = {trial["caseId"]: trial["category"] for trial in trials}
        assert exported("open_incidents") == Counter(
            (category[case_id], outcome) for case_id, _, outcome in reference.open
        )
    waiting = [trial["age"] for trial in trials if trial["outcome"] == "pending"]
    assert metrics.sum("oldest_pending_age_seconds") == pytest.approx(
        max(waiting, default=0), abs=120
    )
