"""A run's events on their way to the log, and what an earlier try at the run left there."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing

from streamgrade.analysis.gates.plans import PLAN_KEY, Plan, plan_of
from streamgrade.analysis.held_out import HELD_OUT
from streamgrade.clock import now_micros
from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.events.codec import Entry
from streamgrade.events.digests import ledger_digest
from streamgrade.events.models import CaseOpened, TrialRecorded, trial_identity
from streamgrade.events.problems import BadEventError, quote
from streamgrade.harness.case_sets.reading import Case
from streamgrade.harness.runner import Job
from streamgrade.harness.tools import Json
from streamgrade.intake.records import Defaults, convert
from streamgrade.intake.sinks import open_sink
from streamgrade.store import database
from streamgrade.store.directory import Store
from streamgrade.store.log import Log
from streamgrade.store.log_reading import BATCH_EVENTS
from streamgrade.stream.kafka.target import Target

logger = logging.getLogger(__name__)

# Beyond this, the list of ids could crowd a trial out of the size limit.
_MAX_LISTED_CASES = 10_000
_LABELS = {
    "setVersion": "set_version",
    "promptVersion": "prompt_version",
    "model": "model",
    "toolSchemaVersion": "tool_schema_version",
    "threshold": "threshold",
}


class Recording:
    """Each trial says what the run set out to do, so a gate can tell what is missing."""

    def __init__(
        self,
        store: Store,
        target: Target | None,
        labels: Json,
        thresholds: Mapping[str, float],
        subset: str,
        cases: Sequence[Case],
        trials: int,
        resources: ExitStack,
    ) -> None:
        self.planned = len(cases) * trials
        self.recorded = 0
        self.spent_usd = 0.0
        self._labels = labels
        self._thresholds = thresholds
        self._cases = cases
        self._plan = Plan.of(subset, [case.id for case in cases], trials)
        self._lists_cases = subset != HELD_OUT and len(cases) <= _MAX_LISTED_CASES
        self._sink = resources.enter_context(closing(open_sink(store.root, target)))
        self._logs = [
            resources.enter_context(closing(store.open_log(number)))
            for number in store.partitions()
        ]
        # A topic can't be asked what it has, so a run through Kafka keeps a copy until it is done.
        self._journal: Log | None = None
        if target is not None:
            name = hashlib.sha256(jsontext.dump_bytes([target.topic, labels["run"], subset]))
            (store.root / "runs").mkdir(0o700, exist_ok=True)
            path = store.root / "runs" / f"{name.hexdigest()[:16]}.db"
            self._journal = resources.enter_context(closing(Log(path, store.decoder)))
            self._logs.append(self._journal)

    def start(self, resume: bool) -> list[Job]:
        """Record the cases, and return the trials that are still to run."""
        # A label that can't be recorded is refused now, before anything is spent.
        self._entry(jsontext.dump(self._labels | {"caseId": "-", "calls": [], "final": None}))
        openings = [self._entry(jsontext.dump(case.record)) for case in self._cases]
        for opening in openings:
            self._refuse_changed_case(opening)
        self._warn_of_erased([opening.case_id for opening in openings])
        jobs, unconfirmed = [], []
        for job in self._all_jobs():
            case_id, identity = job.fields["caseId"], self._identity(job.number)
            for log in self._logs:
                if stored := log.find(case_id, identity):
                    self._take_earlier(log.load(stored.position, TrialRecorded), job, resume)
                    if log is self._journal:
                        unconfirmed.append(Entry(case_id, identity, stored.message))
                    break
            else:
                jobs.append(job)
        entries = openings + unconfirmed
        for start in range(0, len(entries), BATCH_EVENTS):
            self._sink.append(entries[start : start + BATCH_EVENTS])
        return jobs

    def add(self, lines: Iterable[str]) -> None:
        entries = [self._entry(self._with_case_list(line)) for line in lines]
        if entries:
            if self._journal:
                self._journal.append(entries)
            if self._sink.append(entries).dead_letters:
                raise StreamgradeError(
                    f"Something else is recording the run {quote(self._labels['run'])} too. Start "
                    "again under a new --run."
                )
            self.recorded += len(entries)

    def finish(self) -> None:
        if self._journal and self.recorded == self.planned:
            self._journal.close()
            database.remove(self._journal.path)

    def _all_jobs(self) -> Iterator[Job]:
        """Go round all the cases before repeating one, so that a run cut short is still broad."""
        shared = self._labels | {"mode": "offline"}
        plans = [
            self._plan.as_json(ledger=ledger_digest(c.record["payment"], c.record["fixtures"]))
            for c in self._cases
        ]
        for number in range(1, self._plan.trials + 1):
            for case, plan in zip(self._cases, plans, strict=True):
                fields = shared | {"caseId": case.id, "trialId": str(number), PLAN_KEY: plan}
                fields["threshold"] = self._thresholds[case.category]
                yield Job(case.record["payment"], case.record["fixtures"], number, fields)

    def _with_case_list(self, line: str) -> str:
        """Only the first trial lists the cases. The others count them."""
        if self.recorded or not self._lists_cases:
            return line
        self._lists_cases = False
        record = jsontext.parse(line)
        record[PLAN_KEY]["caseIds"] = [case.id for case in self._cases]
        return jsontext.dump(record)

    def _identity(self, number: int) -> int:
        return trial_identity(self._labels["run"], str(number))

    def _entry(self, line: str) -> Entry:
        try:
            defaults = Defaults(now_micros(), max_event_bytes=self._sink.max_event_bytes)
            return convert(line, defaults).entry
        except BadEventError as error:
            raise StreamgradeError(f"Can't record this run: {error}.") from None

    def _take_earlier(self, trial: TrialRecorded, job: Job, resume: bool) -> None:
        run = quote(trial.run)
        if not resume:
            raise StreamgradeError(
                f"The run {run} already has trials. Pass a new --run, or --resume to finish it."
            )
        changed = [key for key, name in _LABELS.items() if getattr(trial, name) != job.fields[key]]
        plan = plan_of(trial)
        if plan is None or (plan.digest, plan.trials) != (self._plan.digest, self._plan.trials):
            changed.append("subset or number of trials")
        if changed:
            raise StreamgradeError(
                f"Can't resume the run {run}: it began with another {', '.join(changed)}. Put "
                "that back, or pass a new --run."
            )
        self.recorded += 1
        self.spent_usd += trial.cost_usd or 0

    def _warn_of_erased(self, case_ids: list[str]) -> None:
        if erased := {case_id for log in self._logs for case_id in log.erased_among(case_ids)}:
            logger.warning(
                "Cases of the set that were erased from this store: %d, such as %s. Their trials "
                "are dropped, so the run will be incomplete. Take them out of the set.",
                len(erased),
                quote(min(erased)),
            )

    def _refuse_changed_case(self, opening: Entry) -> None:
        """A changed case would regrade the earlier runs against a ledger that they never saw."""
        if any(log.find(opening.case_id, opening.identity) for log in self._logs):
            return
        version = self._labels["setVersion"]
        for log in self._logs:
            for stored in log.history(opening.case_id):
                event = log.decode(stored)
                if type(event) is CaseOpened and event.set_version == version:
                    raise StreamgradeError(
                        f"The store has other cases under the set version {quote(version)}. Give "
                        "the set a new setVersion, or pass another --store."
                    )
