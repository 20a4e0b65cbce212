"""Reading one run from a store, with all that could be missing from it."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from itertools import chain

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
from streamgrade.events.models import AboutText, CaseOpened, IncidentAcknowledged, TrialRecorded
from streamgrade.events.problems import BadEventError, quote
from streamgrade.events.times import format_time
from streamgrade.grading.casefile import CaseFile
from streamgrade.grading.config import Config, MatchConfig
from streamgrade.grading.extract import rules as field_rules
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.extract.layout import cell_counts, is_graded
from streamgrade.grading.graders import outcomes_of
from streamgrade.progress import progress_bar
from streamgrade.replay.reading import Workspace
from streamgrade.replay.scope import Selection
from streamgrade.store.log import Log
from streamgrade.store.view import View


def gateable_config(workspace: Workspace) -> Config:
    if not isinstance(workspace.config, MatchConfig | ExtractConfig):
        raise StreamgradeError(
            "Gates, baselines and comparisons are for the match and extract tasks, and this store "
            "is graded by a plug-in. Check the figures of `streamgrade report --json` instead."
        )
    return workspace.config


def read_run(
    workspace: Workspace, views: Sequence[View], name: str, accepted_until: int | None
) -> StoredRun:
    """Dead letters that arrived up to `accepted_until` are not held against the run."""
    config = gateable_config(workspace)
    graded = workspace.read(views, workspace.version, Selection(name))
    trials = graded.trials
    indices_of: dict[int, list[int]] = defaultdict(list)
    for index, case_number in enumerate(trials["case"].tolist()):
        indices_of[case_number].append(index)

    names, codes, fields = outcomes_of(config), trials["outcome"].tolist(), _Fields(trials, config)
    cases, plans, case_ids = {}, {}, [""] * len(trials)
    with progress_bar("Reading", "cases", len(indices_of)) as bar:
        for indices in indices_of.values():
            first, view = indices[0], views[trials["log"][indices[0]]]
            position = int(trials["position"][first])
            trial = view.log.load(position, TrialRecorded)
            if plan := plan_of(trial):
                plans[trial.case_id] = plan
            cases[trial.case_id] = CaseResult(
                trials.names[trials["group"][first]][CATEGORY],
                len(indices),
                *_digests(view, trial, position, plan),
                dict(Counter(names[codes[index]] for index in indices)),
                *fields.of(indices),
            )
            for index in indices:
                case_ids[index] = trial.case_id
            bar.update()

    versions, thresholds = trials.versions(), {}
    if isinstance(config, MatchConfig):
        versions["threshold"] = thresholds_in(trials)
        thresholds = {category: thresholds_in(part) for category, part in trials.by_category()}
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
        thresholds,
    )
    gaps = graded.gaps.warnings()
    arrivals = list(_suspect_arrivals(workspace, views, name, cases))
    if hidden := [at for at in arrivals if accepted_until is None or at > accepted_until]:
        gaps.append(
            f"Dead letters that could be trials or labels of the run {quote(name)}: "
            f"{len(hidden):,}. See `streamgrade dead-letters`; mend and --retry them or, if they "
            f"don't matter, pass --accept-dead-letters-until {format_time(max(hidden))}"
        )
    accepted = len(arrivals) - len(hidden)
    return StoredRun(summary, trials, case_ids, _shortfalls(plans, cases), gaps, accepted)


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


def _digests(view: View, trial: TrialRecorded, position: int, plan: Plan | None) -> tuple[str, str]:
    """Hash the ledger that the trial ran against, and the label that it is graded by."""
    case = view.load_cases([trial.case_id]).get(trial.case_id) or CaseFile()
    facts = case.facts_for(trial.set_version)
    ledger = plan.ledger if plan else ""
    if not ledger and facts.opening:
        opened = view.log.load(facts.opening.position, CaseOpened)
        if facts.opening.position > position:
            opened = _opening_at_the_time(view.log, trial, position, opened)
        if opened.payment or opened.fixtures:
            given = (jsontext.parse_or(text, text) for text in (opened.payment, opened.fixtures))
            ledger = ledger_digest(*given)
    return ledger, short_digest(facts.label) if facts.label else ""


def _opening_at_the_time(
    log: Log, trial: TrialRecorded, position: int, latest: CaseOpened
) -> CaseOpened:
    """Return the ledger that came before the trial or in the same intake, or else the next."""
    history = log.history(trial.case_id)
    arrival = next(stored.received_at for stored in history if stored.position == position)
    known: list[CaseOpened] = []
    later: list[CaseOpened] = []
    for stored in history:
        with suppress(BadEventError):
            event = log.decode(stored)
            if type(event) is not CaseOpened or event.set_version != latest.set_version:
                continue
            is_same_intake = event.at == trial.at or stored.received_at == arrival
            if event.payment or event.fixtures:
                (known if stored.position < position or is_same_intake else later).append(event)
    return max(reversed(known), key=lambda event: event.at) if known else next(iter(later), latest)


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


def _suspect_arrivals(
    workspace: Workspace, views: Sequence[View], run: str, cases: Container[str]
) -> Iterator[int]:
    """Yield when each dead letter came, apart from those plainly of other runs or cases."""
    for view in views:
        for letter in chain((letter for _, letter in view.log.dead_letters()), view.ungraded()):
            try:
                event = workspace.store.decoder.decode(letter.message)
            except BadEventError:
                yield letter.received_at
                continue
            if isinstance(event, TrialRecorded):
                if event.run == run:
                    yield letter.received_at
            elif not isinstance(event, IncidentAcknowledged | AboutText) and event.case_id in cases:
                yield letter.received_at
