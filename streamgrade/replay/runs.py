"""Reading one run from a store, with all that could be missing from it."""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from streamgrade.analysis.gates.checks import StoredRun
from streamgrade.analysis.gates.plans import Plan, plan_of
from streamgrade.analysis.gates.runs import CaseResult, FieldTotals, RunSummary, Shortfall
from streamgrade.analysis.match_figures import thresholds_in
from streamgrade.analysis.statistics import median_and_p95
from streamgrade.analysis.trials import CATEGORY, Trials
from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.events.digests import ledger_digest, short_digest
from streamgrade.events.models import CaseOpened, IncidentAcknowledged, TrialRecorded
from streamgrade.events.problems import BadEventError
from streamgrade.grading.casefile import CaseFile
from streamgrade.grading.config import Config, MatchConfig
from streamgrade.grading.extract import rules as field_rules
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.extract.layout import cell_counts, is_graded
from streamgrade.grading.match.grader import OUTCOMES
from streamgrade.progress import progress_bar
from streamgrade.replay.reading import Workspace
from streamgrade.replay.scope import Selection
from streamgrade.store.view import View
from streamgrade.stream.waiting import wait_for_consumer


def gateable_config(workspace: Workspace) -> Config:
    if not isinstance(workspace.config, MatchConfig | ExtractConfig):
        raise StreamgradeError(
            "Gates, baselines and comparisons are for the match and extract tasks, and this store "
            "is graded by a plug-in. Check the figures of `streamgrade report --json` instead."
        )
    return workspace.config


def read_run(workspace: Workspace, name: str) -> StoredRun:
    config, views = gateable_config(workspace), workspace.live_views()
    for partition, view, end in zip(workspace.partitions, views, workspace.ends, strict=True):
        wait_for_consumer(workspace.store, partition, view, end)
    graded = workspace.read(views, workspace.version, Selection(name))
    trials = graded.trials
    indices_of: dict[int, list[int]] = defaultdict(list)
    for index, case_number in enumerate(trials["case"].tolist()):
        indices_of[case_number].append(index)

    outcomes, fields = _Outcomes(trials, config), _Fields(trials, config)
    cases, plans, case_ids = {}, {}, [""] * len(trials)
    with progress_bar("Reading", "cases", len(indices_of)) as bar:
        for indices in indices_of.values():
            first, view = indices[0], views[trials["log"][indices[0]]]
            trial = view.log.load(int(trials["position"][first]), TrialRecorded)
            if plan := plan_of(trial):
                plans[trial.case_id] = plan
            cases[trial.case_id] = CaseResult(
                trials.names[trials["group"][first]][CATEGORY],
                len(indices),
                *_digests(view, trial, plan),
                outcomes.of(indices),
                *fields.of(indices),
            )
            for index in indices:
                case_ids[index] = trial.case_id
            bar.update()

    versions = trials.versions()
    if isinstance(config, MatchConfig):
        versions["threshold"] = thresholds_in(trials)
    summary = RunSummary(
        name,
        config.task,
        graded.version,
        config.model_dump(mode="json", exclude_none=True),
        versions,
        median_and_p95(trials["latency_ms"])["p95"],
        median_and_p95(trials["cost_usd"])["p95"],
        fields.totals,
        cases,
    )
    gaps = graded.gaps.warnings()
    if hidden := _suspect_letters(workspace, views, name, cases):
        gaps.append(
            f"Dead letters that could be this run's trials or labels: {hidden:,}. See "
            "`streamgrade dead-letters`; mend and --retry them, or use a new --store."
        )
    return StoredRun(summary, trials, case_ids, _shortfalls(plans, cases), gaps)


class _Outcomes:
    def __init__(self, trials: Trials, config: Config) -> None:
        names = OUTCOMES if isinstance(config, MatchConfig) else field_rules.OUTCOMES
        self._outcomes = [names[code] for code in trials["outcome"].tolist()]

    def of(self, indices: list[int]) -> dict[str, int]:
        return dict(Counter(self._outcomes[index] for index in indices))


class _Fields:
    def __init__(self, trials: Trials, config: Config) -> None:
        self.totals: dict[str, FieldTotals] = {}
        self._failed: dict[str, list[bool]] = {}
        self._ungraded: dict[str, list[bool]] = {}
        for name in config.fields if isinstance(config, ExtractConfig) else ():
            cells = cell_counts(trials.columns, name)
            graded = is_graded(cells)
            outcomes = {outcome: int(cells[outcome].sum()) for outcome in field_rules.OUTCOMES}
            self.totals[name] = FieldTotals(outcomes, int(graded.sum()))
            faults = [cells[outcome] for outcome in ("wrong", "missing", "hallucinated")]
            self._failed[name] = np.logical_or.reduce(faults).tolist()
            self._ungraded[name] = (~graded).tolist()

    def of(self, indices: list[int]) -> tuple[dict[str, int], dict[str, int]]:
        failed, ungraded = (
            {name: n for name, flags in side.items() if (n := sum(flags[i] for i in indices))}
            for side in (self._failed, self._ungraded)
        )
        return failed, ungraded


def _digests(view: View, trial: TrialRecorded, plan: Plan | None) -> tuple[str, str]:
    """Hash the ledger that the trial ran against, and the label that it is graded by."""
    case = view.load_cases([trial.case_id]).get(trial.case_id) or CaseFile()
    facts = case.facts_for(trial.set_version)
    ledger = plan.ledger if plan else ""
    if not ledger and facts.opening:
        opened = view.log.load(facts.opening.position, CaseOpened)
        if opened.payment or opened.fixtures:
            ledger = ledger_digest(_parsed(opened.payment), _parsed(opened.fixtures))
    return ledger, short_digest(facts.label) if facts.label else ""


def _parsed(text: str) -> Any:
    with suppress(ValueError):
        return jsontext.parse(text)
    return text


def _shortfalls(plans: dict[str, Plan], cases: dict[str, CaseResult]) -> list[Shortfall]:
    members = defaultdict(list)
    for case_id, plan in plans.items():
        members[plan.digest].append(case_id)
    shortfalls = []
    for ids in members.values():
        plan = plans[ids[0]]
        listed = next((listed for i in ids if (listed := plans[i].case_ids)), [])
        missing = [case_id for case_id in listed if case_id not in cases]
        short = [case_id for case_id in ids if cases[case_id].trials < plan.trials]
        count = max(len(missing), plan.cases - len(ids))
        shortfalls.append(Shortfall(plan.subset, plan.cases, count, missing, short))
    return shortfalls


def _suspect_letters(
    workspace: Workspace, views: Sequence[View], run: str, cases: Container[str]
) -> int:
    """Count the dead letters, apart from those that are plainly of other runs or cases."""
    suspects = 0
    for view in views:
        for letters in ((letter for _, letter in view.log.dead_letters()), view.ungraded()):
            for letter in letters:
                try:
                    event = workspace.store.decoder.decode(letter.message)
                except BadEventError:
                    suspects += 1
                    continue
                if isinstance(event, TrialRecorded):
                    suspects += event.run == run
                elif not isinstance(event, IncidentAcknowledged):
                    suspects += event.case_id in cases
    return suspects
