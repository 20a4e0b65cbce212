import json
import random
from collections import Counter
from contextlib import closing
from itertools import combinations
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from scipy.stats import binom, binomtest

from streamgrade.analysis.gates.costs import CostChange
from streamgrade.analysis.gates.pairing import Flips
from streamgrade.analysis.gates.runs import CaseResult
from streamgrade.store.directory import Store
from streamgrade.store.log_records import DeadLetter
from support.projects import ESCALATES, RIGHT, UNSURE, WRONG, gate, not_passed, set_case, traces
from support.records import label, payment, trace

NOISE = "max_cost_increase: noise"
WEIGHTS = {"correct-match": 0, "missed-match": 1, "wrong-match": 3, "wrong-match-auto": 50}


def feed(cli, old, new, cases=None, **more):
    cases = cases or [set_case(case_id) for case_id in old | new]
    cli.feed(*cases, *traces("old", old), *traces("new", new, **more))


@pytest.fixture(params=["run", "file"])
def baseline(request, cli):
    """Returns the options that name the run `old`, in the store or saved."""

    def options():
        if request.param == "file":
            cli("baseline", "--run", "old")
        return "--baseline", "baseline.json" if request.param == "file" else "old"

    return options


def test_one_wrong_match_auto_in_500_trials_fails_a_run_that_is_better_on_average(cli, baseline):
    old = {f"c{n}": [RIGHT] * 3 + [ESCALATES] * 2 for n in range(100)}
    feed(cli, old, {case_id: [RIGHT] * 5 for case_id in old} | {"c7": [RIGHT] * 4 + [WRONG]})
    result = gate(cli, "new", *baseline(), rules=NOISE, status=1)
    assert not_passed(result) == {"cases with wrong-match-auto in exact": "fail"}
    assert result["rules"]["cases with wrong-match-auto in exact"]["cases"] == ["c7"]
    assert result["rules"]["max_cost_increase"]["value"] == pytest.approx(-0.3)
    assert result["trials"] == 500


def test_baselines_wrong_cases_excuse_only_their_own_category_and_only_if_they_ran(cli, baseline):
    cases = [set_case("a"), set_case("b"), set_case("x", "fx")]
    feed(cli, {"a": [WRONG], "b": [RIGHT], "x": [RIGHT]}, {}, cases)
    cli.feed(
        *traces("same", {"a": [RIGHT], "b": [WRONG], "x": [RIGHT]}),
        *traces("moved", {"a": [RIGHT], "b": [RIGHT], "x": [WRONG]}),
        *traces("fewer", {"b": [WRONG], "x": [RIGHT]}),
    )
    assert "Warning: it has 1 case with a wrong-match-auto" in cli("baseline", "--run", "old").err
    gate(cli, "same", *baseline())
    gate(cli, "same", status=1)
    assert [*not_passed(gate(cli, "moved", *baseline(), status=1))] == [
        "cases with wrong-match-auto in fx"
    ]
    result = gate(cli, "fewer", *baseline(), status=1)
    assert result["rules"]["missing cases"]["cases"] == ["a"]
    assert result["rules"]["cases with wrong-match-auto in exact"]["limit"] == 0


@pytest.mark.parametrize(
    ("limit", "status"), [("noise", 1), (0.5, 0), (0.49, 1)], ids=["noise", "at", "over"]
)
def test_cost_increase_is_held_to_its_limit(cli, limit, status):
    feed(cli, {"a": [RIGHT] * 5, "b": [RIGHT] * 5}, {"a": [ESCALATES] * 5, "b": [RIGHT] * 5})
    result = gate(
        cli, "new", "--baseline", "old", rules=f"max_cost_increase: {limit}", status=status
    )
    assert result["rules"]["max_cost_increase"]["cases"] == ["a"] * status
    assert (result["flips"]["bad"], result["flips"]["good"]) == (1, 0)


def results(*outcomes):
    return CaseResult("c", len(outcomes), "", "labelled", dict(Counter(outcomes)))


def test_noise_agrees_with_listing_every_shuffle():
    old, new = [0, 0, 0, 1, 3], [0, 1, 3, 3, 50]
    name_of = {cost: name for name, cost in WEIGHTS.items()}
    pair = tuple(results(*map(name_of.get, side)) for side in (old, new))
    sums = [sum(chosen) for chosen in combinations(old + new, 5)]
    exact = sum(total >= sum(new) for total in sums) / len(sums)
    assert CostChange({"c": pair}, WEIGHTS).noise().p_value == pytest.approx(exact, abs=0.01)


def test_unchanged_noisy_agent_fails_the_cost_gate_in_at_most_5_percent_of_reruns():
    rng, reruns = random.Random(6), 300
    # One rare outcome carries most of the cost, and the cases differ in how hard they are.
    odds = [[1, rng.random() * 0.4, rng.random() * 0.1, rng.random() * 0.03] for _ in range(12)]

    def fails(worse_by):
        pairs = {
            str(n): tuple(
                results(*rng.choices([*WEIGHTS], [own[0] / factor, *own[1:]], k=5))
                for factor in (1, worse_by)
            )
            for n, own in enumerate(odds)
        }
        return CostChange(pairs, WEIGHTS).noise().p_value <= 0.05

    assert 0 < sum(fails(1) for _ in range(reruns)) <= binom.ppf(0.99, reruns, 0.05)
    assert sum(fails(20) for _ in range(20)) >= 10


@pytest.mark.parametrize(("bad", "good"), [(14, 3), (3, 14), (5, 5), (1, 0), (60, 40)])
def test_mcnemar_is_exact_and_two_sided(bad, good):
    p_value = Flips(["c"] * bad, ["c"] * good, 500).p_value
    assert p_value == pytest.approx(binomtest(bad, bad + good).pvalue)
    assert {bad, good} != {14, 3} or round(p_value, 3) == 0.013


def test_change_under_test_is_named_and_is_still_comparable(cli):
    labels = {"promptVersion": "p2", "model": "m2", "toolSchemaVersion": "t2", "threshold": 0.8}
    feed(cli, {"a": [RIGHT]}, {"a": [RIGHT]}, **labels)
    changes = gate(cli, "new", "--baseline", "old", rules=NOISE)["changes"]
    assert len(changes) == 4
    assert "threshold (0.9 against 0.8)" in changes
    said = cli("compare", "old", "new", status=2).err
    assert ["tool schema" in said, "threshold" in said, "model" in said] == [True, True, False]


@pytest.mark.parametrize(
    ("records", "differs"),
    [
        ([set_case("a", setVersion="v2"), *traces("new", {"a": [RIGHT]}, setVersion="v2")], "set"),
        ([set_case("a", payment=payment(101)), *traces("new", {"a": [RIGHT]})], "fixtures"),
        ([label("a", "INV-2"), *traces("new", {"a": [UNSURE]})], "labels"),
        (traces("new", {"a": [RIGHT] * 2}), "trials per case"),
    ],
)
def test_unlike_runs_are_never_compared(cli, records, differs):
    feed(cli, {"a": [RIGHT]}, {})
    cli("baseline", "--run", "old")
    cli.feed(*records)
    for rules in ("", NOISE):
        result = gate(cli, "new", "--baseline", "baseline.json", rules=rules, status=3)
        assert f"differs in {differs}" in result["rules"]["cases with wrong-match-auto"]["detail"]
        assert result["flips"] is None
    assert differs in cli("compare", "baseline.json", "new", status=2).err


@pytest.mark.parametrize(
    "rule", [NOISE, "max_p95_latency_ms: 1", "max_p95_cost_usd: 1", "min_cases_per_category: 2"]
)
def test_rule_without_evidence_gives_3_and_a_failure_beside_it_gives_1(cli, rule):
    feed(cli, {"a": [WRONG]}, {"a": [RIGHT]})
    assert not_passed(gate(cli, "new", rules=rule, status=3)) == {rule.split(":")[0]: "no-evidence"}
    gate(cli, "old", rules=rule, status=1)


@pytest.mark.parametrize(
    ("latencies", "status"),
    [([10] * 39 + [999], 0), ([10] * 39 + [None], 0), ([10, 999], 1), ([10, None], 3)],
)
def test_budget_allows_for_trials_that_recorded_nothing(cli, latencies, status):
    trials = [trace(trialId=str(n), latencyMs=ms) for n, ms in enumerate(latencies)]
    cli.feed(label(), *trials)
    result = gate(cli, "default", rules="max_p95_latency_ms: 100", status=status)
    assert result["rules"]["max_p95_latency_ms"]["cases"] == ["c"] * (status == 1)


def test_pending_trial_gives_3_until_its_label_is_in_the_log(cli):
    cli.feed(trace())
    assert gate(cli, "default", status=3)["rules"]["pending trials"]["cases"] == ["c"]
    cli("baseline", "--run", "default", status=3)
    cli.ingest(label())
    gate(cli, "default")


def test_gate_grades_what_no_consumer_has_and_leaves_the_store_as_it_was(cli, baseline):
    cli.ingest(set_case("a"), *traces("old", {"a": [RIGHT]}), *traces("new", {"a": [WRONG]}))
    gate(cli, "old")
    gate(cli, "new", *baseline(), status=1)
    assert cli.json("report")["trials"] == 0
    cli("consume", "--once")
    cli.ingest(label("a", "INV-2"))
    gate(cli, "new")
    gate(cli, "old", status=1)
    assert "no run" in cli("gate", "--run", "nwe", "--gates", "gates.yaml", status=2).err


@pytest.mark.parametrize("order", [1, -1], ids=["case first", "case last"])
def test_runs_in_one_store_are_unlike_if_the_ledger_changed_between_them(cli, order):
    cli.ingest(*[set_case("a"), *traces("old", {"a": [RIGHT]})][::order])
    cli.ingest(*traces("same", {"a": [RIGHT]}))
    cli.ingest(*[set_case("a", payment=payment(101)), *traces("new", {"a": [RIGHT]})][::order])
    gate(cli, "same", "--baseline", "old", rules=NOISE)
    gate(cli, "new", "--baseline", "old", rules=NOISE, status=3)
    assert "fixtures" in cli("compare", "old", "new", status=2).err


def test_thresholds_are_compared_category_by_category(cli):
    feed(cli, {"a": [RIGHT], "x": [RIGHT]}, {}, [set_case("a"), set_case("x", "fx")])
    cli("consume", "--once", "--config", cli.config("thresholds: {fx: never, exact: 0.8}"))
    cli("baseline", "--run", "old")
    result = gate(cli, "old", "--baseline", "baseline.json")
    assert (result["changes"], result["mixed"]) == ([], [])
    cli("consume", "--once", "--config", cli.config("thresholds: {fx: 0.8, exact: never}"))
    assert gate(cli, "old", "--baseline", "baseline.json")["changes"] == [
        'threshold of exact (0.8 against "never")',
        'threshold of fx ("never" against 0.8)',
    ]
    said = cli("compare", "baseline.json", "old", status=2).err
    assert ("threshold of fx" in said, "policy" in said) == (True, False)


def test_dead_letter_stops_a_gate_unless_it_is_plainly_of_another_run(cli):
    feed(cli, {"a": [RIGHT]}, {"a": [RIGHT]})
    cli.feed(*traces("old", {"a": [WRONG]}))
    gate(cli, "new")
    gate(cli, "old", status=3)
    gate(cli, "new", "--baseline", "old", status=3)
    assert json.loads(cli("compare", "old", "new", "--json", status=3).out)["candidates"] == []
    with closing(Store(cli.store).open_log()) as log:
        log.add_dead_letter(DeadLetter(1, None, "unreadable", b"?"))
        advice = gate(cli, "new", status=3)["rules"]["the store holds the whole run"]["detail"]
        accept = advice.split()[-2:]
        assert gate(cli, "new", *accept)["rules"]["dead letters"]["value"] == 1
        cli("baseline", "--run", "new", *accept)
        log.add_dead_letter(DeadLetter(2, None, "unreadable", b"later"))
    gate(cli, "new", *accept, status=3)


def test_no_verdict_is_printed_if_its_file_cannot_be_written(cli):
    cli.feed(label(), trace())
    command = ("gate", "--run", "default", "--gates", cli.config(""), "--json")
    for option in ("--junit", "--markdown"):
        assert cli(*command, option, cli.folder, status=2).out == ""


def test_compare_ranks_the_safe_before_the_cheap(cli):
    cases = {f"c{n}": [RIGHT] for n in range(60)}
    feed(cli, cases | {"c0": [WRONG]}, {case_id: [ESCALATES] for case_id in cases})
    cli.feed(*traces("best", cases), *traces("part", {"c0": [RIGHT]}))
    ranked = cli.json("compare", "old", "new", "best", "--junit", "c.xml")["candidates"]
    assert [(run["rank"], run["run"]) for run in ranked] == [(1, "best"), (2, "new"), (3, "old")]
    for run in ranked:
        reported = cli.json("report", "--run", run["run"])["cost_per_case"]
        assert run["cost_per_case"] == pytest.approx(reported)
    assert ranked[2]["cost_per_case"] < ranked[1]["cost_per_case"]
    assert ranked[2]["flips"]["bad_cases"] == ["c0"]
    assert ElementTree.parse("c.xml").find("testsuite").get("failures") == "2"
    assert "59 are in only one" in cli("compare", "best", "part", status=2).err


@pytest.mark.parametrize(
    "text",
    ["a|b\\|c", "<img src=x> ]]> &amp;", "`` [x](http://y) **z** _z_", "@team #1 :tada: www.x.io"],
)
def test_users_text_stays_text_in_markdown_and_xml(cli, text):
    cli.feed(set_case(text, text), *traces(text + "\uffff", {text: [WRONG]}))
    gate(cli, text + "\uffff", "--junit", "out/g.xml", "--markdown", "out/g.md", status=1)
    failure = ElementTree.parse("out/g.xml").find(".//failure")
    assert failure.text == text

    blocks = MarkdownIt().enable("table").parse((cli.folder / "out/g.md").read_text())
    inlines = [block.children for block in blocks if block.type == "inline"]
    assert {part.type for parts in inlines for part in parts} == {"text", "code_inline"}
    plain = "".join(part.content for parts in inlines for part in parts if part.type == "text")
    assert [mark for mark in ("@", "#", ":tada", "www.") if mark in plain] == []
    cells = ["".join(part.content for part in parts).replace("\\ |", "\\|") for parts in inlines]
    assert text in cells


@pytest.mark.parametrize(
    ("rules", "says"),
    [
        ("max_cost_increse: noise", 'did you mean "max_cost_increase"'),
        ("max_cost_increase: 5%", "neither noise nor a number"),
        ("max_p95_latency_ms:", "has no value"),
        ("fields: {tax: {min_f1: 0.9}}", "for the extract task"),
    ],
)
def test_rule_that_cannot_be_applied_is_refused(cli, rules, says):
    cli.feed(label(), trace())
    assert says in cli("gate", "--run", "default", "--gates", cli.config(rules), status=2).err


FIRST_RELEASES_BASELINE = """{
  "format": 1, "run": "old", "task": "match", "graderVersion": "0", "config": {"task": "match"},
  "versions": {"set_version": [null]}, "p95LatencyMs": null, "p95CostUsd": null, "fields": {},
  "cases": {"a": {"category": "exact", "trials": 1, "ledger": "8364a593fd75",
                  "label": "0367bd5a950f", "outcomes": {"wrong-match-auto": 1}}}
}"""


def test_baseline_of_format_1_stays_readable_and_a_newer_or_broken_one_is_refused(cli):
    feed(cli, {}, {"a": [WRONG]})
    gate(cli, "new", "--baseline", cli.write(FIRST_RELEASES_BASELINE, "b.json"), rules=NOISE)
    for old, new, says in [
        ('"format": 1', '"format": 2', "Upgrade"),
        ('"trials": 1', '"trials": 2', "don't add up"),
        ('"cases"', "<<<<<<< HEAD", "is not a baseline"),
    ]:
        name = cli.write(FIRST_RELEASES_BASELINE.replace(old, new), "b.json")
        command = ("gate", "--run", "new", "--baseline", name, "--gates", "gates.yaml")
        assert says in cli(*command, status=2).err
