"""Deciding which trials a trace gives now, and when to look at it again."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from streamgrade.events.codec import Entry
from streamgrade.events.times import DAY, SECOND
from streamgrade.grading.config import Config, calls_that_matter
from streamgrade.intake.otlp.entries import Draft, late_entries, superseding_entry, trial_entries
from streamgrade.intake.otlp.mapping import Mapping
from streamgrade.intake.otlp.spans import ERASED, Kind, Span, TrialKey, Unmapped
from streamgrade.intake.otlp.tree import Node, grow
from streamgrade.intake.records import Defaults

KEEP = DAY
KEEP_UNRELATED = 3600 * SECOND
# Twice the time between an SDK's batches.
_SETTLE = 10 * SECOND
# Of one trace in a file: how many spans may be gone through again, for its earlier copies.
_REREAD_SPANS = 100_000

NO_CASE = "a run has no case id, so its case is named after its trace; set {}"
SKIPPED = "a run with no case id and no tool call was left out; set {}"
NO_OUTPUT = "a run has no output, and is graded as having given none; set {}"
STOOD_IN = "spans whose run never came were made a trial with no output"
UNFINISHED = "a run was left out, as its own span is missing and it made no forbidden call"
UNRELATED = "a trace has no agent or tool span"


class Rules(NamedTuple):
    defaults: Defaults
    mapping: Mapping
    may_be_forbidden: Callable[[Span], bool]
    # Of a server. Spans could not come before this, so no wait starts earlier.
    listening_since: int = 0
    # The spans are from files, and no more will come.
    is_all: bool = False


def suspicion_under(config: Config) -> Callable[[Span], bool]:
    matters = calls_that_matter(config)
    return lambda call: matters(call.tool, call.rejected_by_policy)


@dataclass
class Harvest:
    entries: list[Entry] = field(default_factory=list)
    trials: int = 0
    unmapped: Unmapped = field(default_factory=Unmapped)


def assemble(trace_id: str, spans: Sequence[Span], rules: Rules, into: Harvest) -> int | None:
    """Add what is ready, and mark it in the spans. Return when to look again; None for never."""
    earlier = _trials_of_earlier_copies(trace_id, spans, rules) if rules.is_all else _trials(spans)
    due = _Assembly(trace_id, spans, rules, into).run()
    # Last, so that a call is in its new trial before the old one goes.
    for key in sorted(earlier and earlier - _trials(spans)):
        if key.case_id != ERASED:
            into.entries.append(superseding_entry(key, rules.defaults.now))
    return due


def _trials(spans: Sequence[Span]) -> set[TrialKey]:
    return {span.trial for span in spans if span.trial}


def _trials_of_earlier_copies(trace_id: str, spans: Sequence[Span], rules: Rules) -> set[TrialKey]:
    """A file that ended after a forbidden call, and before its run, gave a trial for that call."""
    found: set[TrialKey] = set()
    if since := _alarming_since([span for span in spans if span.kind is Kind.TOOL], rules):
        ends = sorted({span.arrived for span in spans if span.arrived >= since})[:-1]
        for end in ends[: 1 + _REREAD_SPANS // len(spans)]:
            copies = [replace(span) for span in spans if span.arrived <= end]
            _Assembly(trace_id, copies, rules, Harvest()).run()
            found |= _trials(copies)
    return found


def _alarming_since(calls: list[Span], rules: Rules) -> int | None:
    """When the first call that may be forbidden came. No later span puts its trial off."""
    return min((call.arrived for call in calls if rules.may_be_forbidden(call)), default=None)


class _Assembly:
    def __init__(self, trace_id: str, spans: Sequence[Span], rules: Rules, into: Harvest) -> None:
        self._trace_id = trace_id
        self._nameless = f"trace-{trace_id}"
        self._rules = rules
        self._harvest = into
        self._nodes = grow(spans)
        self._runs = [node for node in self._nodes if node.run is node and not node.is_container]
        self._wait = round(rules.mapping.wait_seconds * SECOND)
        self._settle = min(_SETTLE, self._wait)
        self._alarms: list[int] = []
        self._newest = max(span.arrived for span in spans)
        # By the span that is missing above them.
        self._cases_under: dict[str, set[str]] = defaultdict(set)
        for run in self._runs:
            if run.case_id:
                self._cases_under[run.top.parent].add(run.case_id)

    def run(self) -> int | None:
        strays: dict[tuple[str, str], list[Node]] = defaultdict(list)
        for node in self._nodes:
            if node.run and node.run.is_container and node.span.kind is not Kind.TOOL:
                node.span.is_done = True
            elif node.span.kind >= Kind.MODEL and (not node.run or node.run.is_container):
                strays[node.top.parent, node.case_id].append(node)
        by_case: dict[str, list[Node]] = defaultdict(list)
        for run in self._runs:
            by_case[run.case_id].append(run)
        for (_, case_id), group in strays.items():
            if unplaced := [node for node in group if not node.span.is_done]:
                self._place(unplaced, by_case[case_id] if case_id else self._runs)
        for run in self._runs:
            self._take_run(run)
        for node in self._nodes:
            if (node.span.is_done or node.span.trial) and node.is_settled:
                node.span.drop_content()

        is_related = self._runs or any(n.case_id or n.span.kind is Kind.TOOL for n in self._nodes)
        newest, first = self._newest, self._nodes[0].span
        if not (is_related or strays or first.is_done) and self._is_past(newest, self._wait):
            first.is_done = True
            self._harvest.unmapped[UNRELATED] += 1
        self._is_past(newest, KEEP if is_related else KEEP_UNRELATED)
        return min(self._alarms, default=None)

    def _is_past(self, since: int, wait: int) -> bool:
        """If it is not, the trace is looked at again when it is."""
        rules = self._rules
        end = max(since + wait, rules.listening_since + min(wait, self._wait))
        if rules.is_all or end <= rules.defaults.now:
            return True
        self._alarms.append(end)
        return False

    def _take_run(self, run: Node) -> None:
        own, members = run.span, [node.span for node in run.members]
        tools = [span for span in members if span.kind is Kind.TOOL]
        # Its case may have been named since.
        is_renamed = run.case_id and own.trial and own.trial.case_id == self._nameless
        made = None if is_renamed else own.trial
        calls = [span for span in tools if not made or span.trial != made]
        has_news = not own.is_done or calls or (own.content and run.case_id)
        if made:
            self._add_late(made, calls)
        elif not has_news:
            return
        elif not self._is_ready(run, members, calls):
            run.is_waiting = True
            return
        elif (case_id := run.case_id or _sole_case(members)) or calls:
            output = own.content or (_last_output(members) if own.error is None else "")
            own.trial = self._add_trial(run, case_id, output, members)
        else:
            self._harvest.unmapped[SKIPPED.format(self._rules.mapping.case_id[0])] += 1
        for span in members:
            if own.trial and (span.trial or span.kind is Kind.TOOL):
                span.trial = own.trial
        _finish([own, *members])

    def _is_ready(self, run: Node, members: list[Span], calls: list[Span]) -> bool:
        if run.is_self_contained:
            return True
        own, alarming = run.span, _alarming_since(calls, self._rules)
        has_case = run.case_id or _sole_case(members)
        if run.top.parent and run.top.is_entry and has_case:
            # Its caller is another service, which most often exports elsewhere.
            if not self._is_past(own.arrived, self._settle):
                return False
        elif run.top.parent:
            # It may be a step of an agent that is still at work, unless it is one case of many.
            is_in_job = run.case_id and len(self._cases_under[run.top.parent]) > 1
            since = own.arrived if is_in_job else self._newest
            if not self._is_past(alarming or since, self._wait):
                return False
        if run.case_id and (own.content or own.error is not None):
            return True
        is_gradable = (own.content or _last_output(members)) if has_case else calls
        newest = max(span.arrived for span in (own, *members))
        return self._is_past(newest, self._settle if is_gradable or alarming else self._wait)

    def _place(self, strays: list[Node], runs: list[Node]) -> None:
        """Deal with the tool and model spans, of one case and one branch, that are in no run."""
        first, spans = strays[0], [node.span for node in strays]
        calls = [span for span in spans if span.kind is Kind.TOOL]
        has_ended, alarming = first.top.is_entry, _alarming_since(calls, self._rules)
        since = alarming or max(span.arrived for span in spans)
        if len(runs) == 1 and calls and self._belong_to(runs[0], first, calls[0], since):
            runs[0].members += (node for node in strays if node.span.kind is Kind.TOOL)
            for span in spans:
                if span.kind is Kind.MODEL:
                    span.is_done, span.trial = True, None
        elif stand_in := next((span.trial for span in spans if span.trial), None):
            self._add_late(stand_in, [call for call in calls if not call.trial])
            _lend(spans, stand_in)
        elif not self._is_past(since, self._wait if has_ended or alarming else KEEP):
            return
        elif not (calls or (has_ended and first.case_id and not runs)):
            self._harvest.unmapped.update([] if self._runs else [UNRELATED])
            _finish(spans)
        elif self._rules.is_all and not (has_ended or alarming):
            # A file often ends in the middle of a run, and can be taken in again later.
            self._harvest.unmapped[UNFINISHED] += 1
        else:
            _lend(spans, self._stand_in(strays, has_ended))

    def _belong_to(self, run: Node, stray: Node, call: Span, since: int) -> bool:
        if stray.top.is_entry and run.top is stray.top:
            return True
        # A span between the two was lost.
        is_within = run.top.is_entry and run.span.start <= call.start <= run.span.end
        return bool(is_within or stray.case_id) and self._is_past(since, self._wait)

    def _stand_in(self, strays: list[Node], has_ended: bool) -> TrialKey:
        first = min(strays, key=lambda node: (node.span.start, node.span.id))
        spans = [node.span for node in strays]
        if not has_ended:
            self._harvest.unmapped[STOOD_IN] += 1
        end = max(span.end for span in spans) if has_ended else 0
        error = None if has_ended else "The run's own span never came."
        head = replace(first.span, end=end, error=error, labels={})
        run = Node(head, head, first.case_id, first.labels)
        return self._add_trial(run, first.case_id, _last_output(spans) if has_ended else "", spans)

    def _add_trial(self, run: Node, case_id: str, output: str, members: list[Span]) -> TrialKey:
        own, rules, unmapped = run.span, self._rules, self._harvest.unmapped
        models = [(s.end, s.labels["model"]) for s in members if "model" in s.labels]
        labels = {"model": max(models)[1]} if models else {}
        # What a whole job cost is not what each of its runs did.
        labels |= own.resource_labels | run.labels | {"cost_usd": own.labels.get("cost_usd")}
        key = TrialKey(
            case_id or self._nameless,
            labels.pop("run", rules.defaults.run),
            f"{self._trace_id}-{own.id}",
        )
        if case_id == ERASED:
            return key
        if not case_id:
            unmapped[NO_CASE.format(rules.mapping.case_id[0])] += 1
        if not output and own.error is None:
            unmapped[NO_OUTPUT.format(rules.mapping.output[0])] += 1
        calls = [span for span in members if span.kind is Kind.TOOL]
        if rules.is_all:
            # So that the trial is the same as an earlier, shorter, copy of the file gave.
            self._add_late(key, [call for call in calls if call.arrived > own.arrived])
            calls = [call for call in calls if call.arrived <= own.arrived]
            # If the files come in another order, the trial conflicts, and these must still count.
            earlier = (call for call in calls if call.arrived < own.arrived)
            self._add_late(key, list(filter(rules.may_be_forbidden, earlier)))
        draft = Draft(key, own, labels, output, calls)
        self._harvest.entries += trial_entries(draft, rules.defaults)
        self._harvest.trials += 1
        return key

    def _add_late(self, key: TrialKey, calls: list[Span]) -> None:
        if calls and key.case_id != ERASED:
            self._harvest.entries += late_entries(key, calls, self._rules.defaults)


def _finish(spans: Iterable[Span]) -> None:
    for span in spans:
        span.is_done = True


def _lend(spans: list[Span], stand_in: TrialKey) -> None:
    """They are not done: a run that comes after all must have its calls too."""
    for span in spans:
        span.trial = span.trial or stand_in


def _sole_case(spans: list[Span]) -> str:
    cases = {span.case_id for span in spans if span.case_id}
    return cases.pop() if len(cases) == 1 else ""


def _last_output(spans: list[Span]) -> str:
    """Return the output that ends last, unless a model call began after it and so superseded it."""
    last_asked = max((span.start for span in spans if span.kind is Kind.MODEL), default=0)
    outputs = [
        (span.kind is Kind.MODEL, span.end, span.content)
        for span in spans
        if span.kind is not Kind.TOOL and span.content
        if span.end > last_asked or span.start == last_asked
    ]
    # A model's own words come before those of a step, which may be a framework's state.
    return max(outputs)[2] if outputs else ""
