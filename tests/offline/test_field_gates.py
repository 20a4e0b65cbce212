import json

import pytest

from support.projects import gate, not_passed, run, write_agent, write_set

CONFIG = "task: extract\nlocale: en_US\nfields: {tax: money, route: label}"


def feed(cli, gold, config=CONFIG, **runs):
    """Each run is a list of predictions, in the order of the gold documents."""
    labels = [
        {"caseId": f"d{n}", "expected": {"kind": "fields", "fields": fields}}
        for n, fields in enumerate(gold)
    ]
    traces = [
        {"caseId": f"d{n}", "run": name, "calls": [], "final": final}
        for name, finals in runs.items()
        for n, final in enumerate(finals)
    ]
    cli.ingest(*labels, *traces)
    cli("consume", "--once", "--config", cli.config(config))


def taxes(*values):
    return [{"tax": value} for value in values]


@pytest.mark.parametrize(
    ("bars", "status", "value", "cases"),
    [
        ("min_precision: 0.5", 0, 2 / 4, []),
        ("min_precision: 0.51", 1, 2 / 4, ["d2", "d5"]),
        ("min_recall: 0.5", 1, 2 / 5, ["d2", "d3", "d4"]),
        ("min_f1: 0.5", 1, 4 / 9, ["d2", "d3", "d4", "d5"]),
        ("max_hallucinated_rate: 0.01", 1, 1 / 3, ["d5"]),
        ("max_hallucinated_rate: 0.5, min_null_support: 3", 0, 1 / 3, []),
        ("max_hallucinated_rate: 0.5, min_null_support: 4", 3, 1 / 3, []),
        ("min_recall: 0.1, min_support: 5", 0, 2 / 5, []),
        ("min_recall: 0.1, min_support: 6", 3, 2 / 5, []),
        ("min_recall: 0.9, min_support: 6", 3, 2 / 5, ["d2", "d3", "d4"]),
        ("max_hallucinated_rate: 0.01, min_support: 6", 1, 1 / 3, ["d5"]),
        ("require_explicit_nulls: true", 3, 1, ["d7"]),
        ("max_net_bad_flips: 5", 3, None, []),
    ],
)
def test_field_is_held_to_its_bars(cli, bars, status, value, cases):
    feed(cli, taxes(1, 1, 1, 1, 1, None, None, ""), r=taxes(1, 1, 2, None, None, 1, None, None))
    result = gate(cli, "r", rules=f"fields: {{tax: {{{bars}}}}}", status=status)
    rule = result["rules"][f"tax: {bars.partition(':')[0]}"]
    assert (rule["value"], rule["cases"]) == (value, cases)


def test_repeating_a_document_is_no_support_and_an_undefined_rate_is_no_pass(cli):
    feed(cli, taxes(1), r=taxes(1))
    cli.feed({"caseId": "d0", "run": "r", "trialId": "2", "calls": [], "final": {"tax": 1}})
    for bar in ("min_support: 2", "max_hallucinated_rate: 1"):
        gate(cli, "r", rules=f"fields: {{tax: {{{bar}}}}}", status=3)


def test_only_a_gated_field_has_to_be_labelled(cli):
    feed(cli, [{"tax": 1, "route": "a"}, {"tax": 1}], r=[{"tax": 1, "route": "a"}] * 2)
    gate(cli, "r", rules="fields: {tax: {min_f1: 1}}")
    result = gate(cli, "r", rules="fields: {route: {min_f1: 1}}", status=3)
    assert not_passed(result) == {"route: pending documents": "no-evidence"}


@pytest.mark.parametrize(
    ("cell", "status"),
    [("[Reject, approve]", 1), ("[approve, reject]", 0), ("[null, approve]", 1), ("[rejet, a]", 3)],
)
def test_one_document_in_a_forbidden_cell_fails(cli, cell, status):
    gold = [{"route": name} for name in ("reject", "reject", "approve", None)]
    feed(cli, gold, r=[{"route": name} for name in ("reject", "APPROVE", "approve", "approve")])
    result = gate(cli, "r", rules=f"labels: {{route: {{forbidden: [{cell}]}}}}", status=status)
    assert [len(rule["cases"]) for rule in result["rules"].values()] == [status == 1]


def test_flips_are_paired_by_document_against_a_run_or_a_file(cli):
    old, new = [1] * 14 + [2] * 3 + [1] * 3, [2] * 14 + [1] * 6
    feed(cli, taxes(*[1] * 20), old=taxes(*old), new=taxes(*new), part=taxes(1))
    cli("baseline", "--run", "old")
    for baseline in ("old", "baseline.json"):
        for limit, status in ((11, 0), (10, 1)):
            rules = f"fields: {{tax: {{max_net_bad_flips: {limit}}}}}"
            result = gate(cli, "new", "--baseline", baseline, rules=rules, status=status)
        rule = result["rules"]["tax: max_net_bad_flips"]
        assert (rule["detail"], len(rule["cases"])) == ("14 bad, 3 good; McNemar p = 0.013.", 14)
        gate(cli, "part", "--baseline", baseline, rules=rules, status=3)

    first, second = cli.json("compare", "new", "baseline.json")["candidates"]
    assert (first["run"], second["fields"]["tax"]["flips"]["bad"]) == ("baseline.json", 14)
    assert second["cost_per_1000"] == cli.json("report", "--run", "new")["cost_per_1000"]
    assert "14 bad, 3 good" in cli("compare", "old", "new").out

    cli("consume", "--once", "--config", cli.config(CONFIG + "\ncosts: {wrong: 9}"))
    gate(cli, "new", "--baseline", "baseline.json", rules=rules, status=1)
    cli("consume", "--once", "--config", cli.config(CONFIG.replace("en_US", "de_DE")))
    result = gate(cli, "new", "--baseline", "baseline.json", rules=rules, status=3)
    assert "normalisers" in json.dumps(result)


@pytest.mark.parametrize(
    ("rules", "says"),
    [
        ("fields: {taxes: {min_f1: 1}}", 'did you mean "tax"'),
        ("labels: {tax: {forbidden: [[a, b]]}}", "of the type label"),
        ("max_cost_increase: noise", "for matching"),
        ("fields: {tax: {}}", "has no rule"),
        ("", "has no rule"),
    ],
)
def test_gates_that_would_check_nothing_are_refused(cli, rules, says):
    feed(cli, taxes(1), r=taxes(1))
    assert says in cli("gate", "--run", "r", "--gates", cli.config(rules), status=2).err


def test_run_refuses_a_store_of_extractions(cli):
    feed(cli, taxes(1), r=taxes(1))
    write_set(cli)
    assert "for the match task" in run(cli, *write_agent(cli, "pass"), name="s", status=2).err
