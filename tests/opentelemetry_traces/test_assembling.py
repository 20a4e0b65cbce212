"""Which trials spans give, and when, on a clock that the test moves."""

import itertools
import json
import random
from collections import defaultdict

import pytest

from streamgrade.clock import now_micros
from streamgrade.events.codec import Decoder
from streamgrade.events.late_calls import with_late_calls
from streamgrade.events.models import CallsAdded, TrialRecorded, TrialSuperseded
from streamgrade.events.times import SECOND
from streamgrade.grading.config import parse_config
from streamgrade.intake.otlp.assembling import Rules, suspicion_under
from streamgrade.intake.otlp.conventions import SpanReader
from streamgrade.intake.otlp.mapping import Mapping
from streamgrade.intake.otlp.waiting import WaitingSpans, forget
from streamgrade.intake.otlp.wire import read_json
from streamgrade.intake.records import Defaults
from support.records import match
from support.spans import TRACE, agent, export, model, span, tool

ANSWER = json.dumps(match())
NAMELESS = f"trace-{TRACE}"
MINUTES, DAYS = 60, 86_400
READER = SpanReader(Mapping())


class Desk:
    def __init__(self, folder):
        self.folder = folder
        self.waiting = WaitingSpans(folder, is_scratch=True)
        self.now = now_micros()
        self.since = 0
        self.limits = {}
        self.events = []

    def rules(self):
        suspicion = suspicion_under(parse_config(None))
        return Rules(Defaults(self.now, **self.limits), Mapping(), suspicion, self.since)

    def send(self, *spans, **more):
        wire = read_json(export(*spans, **more), READER.wanted)
        self.waiting.add(*READER.read(wire, self.now), self.rules())
        return self.wait(0)

    def wait(self, seconds):
        self.now += seconds * SECOND
        while self.waiting.assemble_due(self.rules()):
            pass
        entries, last = self.waiting.outbox()
        self.waiting.mark_sent(last)
        self.events += [Decoder().decode(entry.message) for entry in entries]
        return self

    def trials(self):
        late = defaultdict(list)
        for event in self.events:
            if isinstance(event, CallsAdded):
                late[event.case_id, event.trial_identity()].append(event)
        gone = [(e.case_id, e.trial_id) for e in self.events if isinstance(e, TrialSuperseded)]
        trials = [
            with_late_calls(event, late.pop((event.case_id, event.identity()), ()))
            for event in self.events
            if isinstance(event, TrialRecorded)
        ]
        assert not late
        return [trial for trial in trials if (trial.case_id, trial.id) not in gone]

    def summary(self):
        """Return each trial's case, its tools, and whether it has the answer."""
        return sorted(
            (t.case_id, sorted(call["name"] for call in t.calls), json.loads(t.final) == match())
            for t in self.trials()
        )

    def reasons(self):
        return " ".join(f"{count} {reason}" for reason, count, _ in self.waiting.unmapped())

    def on_disk(self):
        return b"".join(path.read_bytes() for path in self.folder.glob("spans.db*"))


@pytest.fixture
def desk(tmp_path):
    opened = Desk(tmp_path)
    yield opened
    opened.waiting.close()


def cased(number, parent=None, case="c", **attributes):
    named = {f"streamgrade.{key}": value for key, value in attributes.items()}
    return span(number, parent, {"streamgrade.case_id": case} | named)


SHAPES = {
    "an agent under an HTTP root that names the case": (
        [cased(1), agent(2, 1, None), span(3, 2), tool(4, 3, "write_off")],
        [("c", ["write_off"], True)],
    ),
    "two runs in one trace": (
        [span(1), agent(2, 1, "a"), agent(3, 1, "b"), tool(4, 3, "write_off")],
        [("a", [], True), ("b", ["write_off"], True)],
    ),
    "an agent that hands cases on": (
        [agent(1, None, None), agent(2, 1, "a"), agent(3, 1, "b"), tool(4, 2)],
        [("a", ["search_invoices"], True), ("b", [], True)],
    ),
    "a helper agent of the same case": (
        [agent(1), agent(2, 1, says=False), tool(3, 2, "write_off")],
        [("c", ["write_off"], True)],
    ),
    "an answer that only the model's span has": (
        [agent(1, says=False), tool(2, 1), model(3, 1, ANSWER)],
        [("c", ["search_invoices"], True)],
    ),
    "a tool beside the agent": (
        [span(1), agent(2, 1), tool(3, 1, "write_off")],
        [("c", ["write_off"], True)],
    ),
    "a lost span between the agent and its tool": (
        [agent(1), tool(3, 2, "write_off")],
        [("c", ["write_off"], True)],
    ),
    "a loop with no agent span": (
        [cased(1), tool(2, 1), model(3, 1, ANSWER)],
        [("c", ["search_invoices"], True)],
    ),
    "a plain span with the output": (
        [span(1), cased(2, 1, output=ANSWER), tool(3, 2, "write_off")],
        [("c", ["write_off"], True)],
    ),
    "a root that is exported elsewhere": (
        [agent(2, 1), tool(3, 2, "write_off")],
        [("c", ["write_off"], True)],
    ),
    "a circle of parents": (
        [span(1, 2), span(2, 1), tool(3, 2, "write_off")],
        [(NAMELESS, ["write_off"], False)],
    ),
    "no case id": (
        [agent(1, None, None), tool(2, 1, "write_off")],
        [(NAMELESS, ["write_off"], True)],
    ),
    "nothing of an agent": ([span(1), model(2, 1, "Hello")], []),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_any_order_and_any_resend_give_the_same_trials(desk, shape):
    spans, expected = SHAPES[shape]
    for order in itertools.permutations(spans):
        desk.events = []
        for one in (*order, order[0]):
            desk.send(one).wait(1)
        desk.wait(6 * MINUTES).send(*order)
        assert desk.wait(2 * DAYS).summary() == expected, order


@pytest.mark.parametrize("shape", SHAPES)
def test_spans_that_each_outlast_the_wait_leave_no_trial_too_many(desk, shape):
    spans, expected = SHAPES[shape]
    for one in reversed(spans):
        desk.send(one).wait(6 * MINUTES)
    assert desk.wait(2 * DAYS).summary() == expected


@pytest.mark.parametrize("seed", range(10))
def test_no_forbidden_call_is_lost_whatever_is_missing_or_late(desk, seed):
    rng = random.Random(seed)
    makers = [
        span,
        lambda n, parent: agent(n, parent, rng.choice(["a", "b", None]), rng.random() < 0.5),
        lambda n, parent: cased(n, parent, rng.choice(["a", None]), output=rng.choice(["x", None])),
        lambda n, parent: model(n, parent, "x"),
        *[lambda n, parent: tool(n, parent, f"tool-{n}")] * 2,
    ]
    for _ in range(15):
        desk.events = []
        spans = [rng.choice(makers)(n, rng.randrange(n)) for n in range(1, 12)]
        sent = rng.sample(spans, rng.randrange(6, 12))
        for one in sent:
            desk.send(one).wait(rng.choice([0, 0, 20, 6 * MINUTES]))
        desk.wait(6 * MINUTES)
        called = {call["name"] for trial in desk.trials() for call in trial.calls}
        assert called == {
            n for n in map("tool-{}".format, range(12)) if f'"{n}"' in json.dumps(sent)
        }
        assert len({trial.id for trial in desk.trials()}) == len(desk.trials())
        desk.wait(2 * DAYS)


def test_whole_run_is_a_trial_at_once_and_keeps_no_content(desk):
    desk.send(tool(2, 1, args='{"payer": "Acme"}'), agent(1))
    assert desk.trials()[0].calls[0]["args"] == '{"payer":"Acme"}'
    forget(desk.folder, lambda cases: set(), None)
    assert b"Acme" not in desk.on_disk()
    assert TRACE.encode() in desk.on_disk()
    desk.wait(2 * DAYS)
    forget(desk.folder, lambda cases: set(), None)
    assert TRACE.encode() not in desk.on_disk()


def test_run_with_its_own_case_and_output_does_not_wait_for_a_long_job(desk):
    assert desk.send(cased(2, 1, output=ANSWER)).summary() == [("c", [], True)]


def test_slow_run_is_not_graded_before_it_ends(desk):
    assert desk.send(tool(2, 1)).wait(600 * MINUTES).summary() == []
    assert desk.send(agent(1)).summary() == [("c", ["search_invoices"], True)]


def test_run_that_never_ends_keeps_its_calls_after_a_day(desk):
    assert desk.send(tool(2, 1)).wait(DAYS).summary() == [(NAMELESS, ["search_invoices"], False)]
    assert "1 spans whose run never came" in desk.reasons()


def test_forbidden_call_does_not_wait_for_its_run_and_then_counts_once_against_it(desk):
    desk.send(tool(2, 1, "write_off", '{"id": 7}')).wait(5 * MINUTES)
    assert desk.summary() == [(NAMELESS, ["write_off"], False)]
    assert desk.send(agent(1)).summary() == [("c", ["write_off"], True)]
    assert desk.trials()[0].calls[0]["args"] == '{"id":7}'


@pytest.mark.parametrize("sign", [{"flags": 0x301}, {"kind": 2}, {"kind": "SPAN_KIND_CONSUMER"}])
def test_run_that_another_service_called_does_not_wait_for_its_caller(desk, sign):
    desk.send(tool(4, 3), agent(3, 2), span(2, 1, **sign)).wait(10)
    assert desk.summary() == [("c", ["search_invoices"], True)]
    desk.send(agent(1, says=False)).wait(10)
    assert desk.summary() == [("c", ["search_invoices"], True)]
    assert desk.trials()[0].id == f"{TRACE}-{1:016x}"


def test_agent_that_never_stops_does_not_put_its_forbidden_call_off(desk):
    desk.send(tool(2, 1, "write_off"))
    for number in range(3, 9):
        desk.wait(1 * MINUTES).send(tool(number, 1))
    assert desk.summary() == [(NAMELESS, ["search_invoices"] * 6 + ["write_off"], False)]


def test_steps_of_a_long_run_are_no_trials_but_cases_of_a_long_job_are(desk):
    job = "cd" * 16
    for number in range(2, 6):
        desk.send(agent(number, 1), agent(number, 1, f"job-{number}", trace=job)).wait(2 * MINUTES)
    assert [case for case, *_ in desk.summary()] == ["job-2", "job-3"]


def test_run_that_outlasts_the_wait_still_has_its_steps_calls(desk):
    desk.send(agent(2, 1, None), tool(3, 2, "write_off")).wait(6 * MINUTES)
    assert desk.send(agent(1)).summary() == [("c", ["write_off"], True)]


def test_downtime_does_not_count_as_waiting(desk):
    desk.send(agent(1, says=False))
    desk.since = desk.now + 60 * MINUTES * SECOND
    assert desk.wait(61 * MINUTES).send(model(2, 1, ANSWER)).wait(10).summary() == [("c", [], True)]


def test_words_of_an_earlier_model_call_are_no_answer(desk):
    first = model(2, 1, ANSWER)
    first["endTimeUnixNano"] = first["startTimeUnixNano"]
    desk.send(agent(1, says=False), first, model(3, 1, "")).wait(6 * MINUTES)
    assert desk.summary() == [("c", [], False)]
    assert "a run has no output" in desk.reasons()


def test_failed_run_is_not_given_its_models_words(desk):
    desk.send(model(2, 1, ANSWER), agent(1, says=False, status={"code": 2, "message": "Boom"}))
    assert [(t.final, t.extra) for t in desk.trials()] == [("null", '{"error":"Boom"}')]


def test_labels_come_from_the_span_those_above_and_the_resource(desk):
    root = cased(1, prompt_version="p2", cost_usd=9.0, run="checkout")
    own = {"streamgrade.cost_usd": 0.25, "streamgrade.auto_applied": False}
    resource = {"streamgrade.mode": "live", "streamgrade.threshold": "0.8", "streamgrade.run": "r"}
    desk.send(model(3, 2, ""), agent(2, 1, 41, attributes=own), root, resource=resource)
    (t,) = desk.trials()
    assert (t.case_id, t.run, t.mode, t.threshold) == ("41", "checkout", "live", 0.8)
    assert (t.prompt_version, t.model, t.cost_usd, t.auto_applied) == ("p2", "m-1", 0.25, False)
    assert t.latency_ms == 29_996


def test_bad_values_are_counted_and_lose_no_call(desk):
    bad = {"streamgrade.mode": "prod", "streamgrade.threshold": 7}
    desk.send(agent(1, case="a\nb", attributes=bad, startTimeUnixNano=0), tool(2, 1, "write_off"))
    assert desk.wait(10).summary() == [(NAMELESS, ["write_off"], True)]
    for named in ("streamgrade.mode", "streamgrade.threshold", "case_id was left out", "1971"):
        assert named in desk.reasons()


def test_trial_over_the_size_limit_keeps_every_call(desk):
    desk.limits = {"max_event_bytes": 20_000}
    calls = [tool(n, 1, f"t{n:02}", "x" * 1000 * n) for n in range(2, 40)]
    (trial,) = desk.send(agent(1), *calls).trials()
    assert [call["name"] for call in trial.calls] == [f"t{n:02}" for n in range(2, 40)]
    assert json.loads(trial.final) == match()


def test_large_trace_is_looked_at_a_moment_later(desk):
    desk.send(*(span(n, 1) for n in range(2, 1200)))
    assert desk.send(agent(1)).summary() == []
    assert desk.wait(1).summary() == [("c", [], True)]


def test_erased_case_leaves_the_file_and_its_later_spans_are_dropped(desk):
    waits, other = "cd" * 16, "ef" * 16
    desk.send(agent(1, case="pay-secret"), agent(2, 1, "kept", trace=other))
    desk.send(agent(2, 1, "pay-secret", trace=waits), tool(3, 2, args="Acme", trace=waits))
    desk.events = []
    assert b"Acme" in desk.on_disk()
    forget(desk.folder, {"pay-secret"}.intersection, None)
    assert b"Acme" not in desk.on_disk()
    assert b"pay-secret" not in desk.on_disk()
    assert desk.send(tool(2, 1, "write_off")).wait(2 * DAYS).summary() == [("kept", [], True)]
