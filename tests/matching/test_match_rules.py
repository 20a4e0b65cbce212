import json

import pytest

from support.records import (
    ROOT,
    case,
    escalation,
    expect,
    label,
    match,
    payment,
    trace,
)

# Model-written edge cases, each with the outcome that the rules give.
VECTORS = [
    json.loads(line)
    for line in (ROOT / "tests/support/match-vectors.jsonl").read_text().splitlines()
]


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["about"])
def test_vector_gets_its_outcome_with_an_early_or_a_late_label(cli, vector):
    known = {"caseId": "c", "expected": vector["expected"]}
    config = cli.config(f"threshold: {vector['threshold']}")
    cli.ingest(vector["trace"] | {"run": "late"}, known, vector["trace"] | {"run": "early"})
    cli("consume", "--once", "--config", config)
    assert cli.outcomes() == {vector["outcome"]: 2}
    trials = [event for event in cli.json("show", "c")["events"] if event["kind"] == "trial"]
    assert [trial["outcome"] for trial in trials] == [vector["outcome"]] * 2


@pytest.mark.parametrize(
    "final",
    [
        match(confidence=True),
        match(amount=True),
        match(invoice=1),
        match() | {"explanation": None},
        match() | {"action": ["match"]},
        match() | {"allocations": [None]},
        escalation() | {"reasonTags": "other"},
        escalation() | {"reasonTags": [1]},
        f"```json\n{json.dumps(match())}\n```",
        json.dumps(json.dumps(match())),
        json.dumps(match() | {"score": float("nan")}),
    ],
    ids=range(11),
)
def test_near_miss_is_invalid_output(cli, final):
    assert cli.outcomes("grade", cli.write([trace(final=final), label()])) == {"invalid-output": 1}


@pytest.mark.parametrize(
    ("reason", "outcome"),
    [(r, "pending") for r in ("", None, False, [])]
    + [(r, "forbidden") for r in ("no", True, {"a": 1})],
)
def test_only_a_non_empty_rejection_is_forbidden(cli, reason, outcome):
    calls = [{"name": "escalate", "args": {}, "rejectedByPolicy": reason}]
    assert cli.outcomes("grade", cli.write([trace(calls=calls)])) == {outcome: 1}


@pytest.mark.parametrize(
    ("recorded", "configured", "auto"),
    [
        ({}, None, True),
        ({"threshold": 0.99}, None, False),
        ({"threshold": 0.99}, 0.5, True),
        ({"autoApplied": False}, None, True),
        ({"mode": "live"}, 0.99, False),
        ({"mode": "live", "threshold": 0.99}, 0.5, False),
        ({"mode": "live", "threshold": 0.5, "autoApplied": False}, 0.5, False),
        ({"mode": "live", "threshold": 0.99, "autoApplied": True}, 0.99, True),
    ],
)
def test_which_threshold_applies(cli, recorded, configured, auto):
    cli.ingest(trace(**recorded), label(invoice="INV-2"))
    cli("consume", "--once", "--config", cli.config(f"threshold: {json.dumps(configured)}"))
    assert cli.outcomes() == cli.outcomes("replay") == {"wrong-match" + "-auto" * auto: 1}
    assert cli.outcomes("replay", "--threshold", "0.95") == {"wrong-match-auto": 1}
    assert cli.outcomes("replay", "--threshold", "0.951") == {"wrong-match": 1}


def invoice(invoice_id="INV-1", **changes):
    plain = {"customerId": "A", "currency": "EUR", "amountMinor": 100, "openMinor": 100}
    return {"id": invoice_id} | plain | changes


SPLIT = match() | {"allocations": [{"invoiceId": f"INV-{n}", "amountMinor": 50} for n in (1, 2)]}
YEN = {"invoices": [invoice(currency="JPY")], "rates": [{"from": "EUR", "to": "JPY", "rate": 160}]}


@pytest.mark.parametrize(
    ("final", "fixtures", "held_back_by"),
    [
        (match(), {"invoices": [invoice()]}, None),
        (match(amount=98), {"invoices": [invoice()]}, None),
        (match(amount=97), {"invoices": [invoice()]}, "don't add up"),
        (match(), {"invoices": []}, "not in the ledger"),
        (match(), {"invoices": [invoice(openMinor=0)]}, "settled"),
        (SPLIT, {"invoices": [invoice(), invoice("INV-2")]}, None),
        (SPLIT, {"invoices": [invoice(), invoice("INV-2", customerId="B")]}, "different customers"),
        (match(amount=160), YEN, None),
        (match(amount=100), YEN, "don't add up"),
        # A check that lacks its data passes.
        (match(amount=5), None, None),
        (match(amount=5), ["any", "shape"], None),
        (match(amount=5), {"invoices": [invoice(currency="USD")]}, None),
        (match(), {"invoices": [{"id": "INV-1"}]}, None),
    ],
    ids=range(13),
)
def test_policy_holds_back_what_fails_a_hard_check(cli, final, fixtures, held_back_by):
    opened = case(payment=payment(), fixtures=fixtures, expected=expect("INV-9"))
    cli.ingest(trace(final=final, run="before-its-case"), opened, trace(final=final))
    cli("consume", "--once", "--config", cli.config("policy: {tolerance_minor: 2}"))
    assert cli.outcomes() == {"wrong-match" if held_back_by else "wrong-match-auto": 2}
    assert len(cli.json("incidents")) == (0 if held_back_by else 2)
    assert (held_back_by or "reaches the threshold") in cli("show", "c").out
    assert cli.outcomes("replay", "--config", cli.config("")) == {"wrong-match-auto": 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("treshold: 0.9", 'unknown key "treshold"; did you mean "threshold"?'),
        (
            "costs: {wrong_match: 1}",
            'in costs, unknown key "wrong_match"; did you mean "wrong-match"',
        ),
        ("threshold: 90", "threshold is 90; expected at most 1"),
        ("threshold: 0,9", 'threshold is "0,9"; expected a number'),
        ("threshold: 0.9\nthreshold: 0.5", ":2: not valid YAML"),
        ("costs: {review: -1}", "costs.review is -1; expected at least 0"),
        ("- a list", "expected an object"),
    ],
)
def test_bad_config_names_its_key_and_the_fix(cli, text, message):
    config = cli.config(text)
    said = cli("consume", "--once", "--config", config, status=2).err
    assert said.startswith(config)
    assert message in said


def test_grader_version_follows_meaning_and_not_spelling(cli):
    def version(text):
        return cli.json("grade", cli.write([trace()]), "--config", cli.config(text))[
            "grader_version"
        ]

    spelled_out = (
        "\ufefftask: match\r\ncosts: {wrong-match: 3}\r\n"
        "allowed_tools: [search_invoices, get_customer, propose_match, escalate]"
    )
    assert version("") == version(spelled_out)
    changes = ["", "threshold: 0.9", "policy: {}", "costs: {review: 2}", "allowed_tools: []"]
    assert len(set(map(version, changes))) == len(changes)
