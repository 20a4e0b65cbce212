import random
from decimal import Decimal

import pytest

from streamgrade import apply_policy
from support.projects import ESCALATES, RIGHT, invoice
from support.records import case, expect_escalation, match, payment, trace

PAID = payment()


def without(record, key):
    return {name: value for name, value in record.items() if name != key}


@pytest.mark.parametrize(
    ("output", "paid", "invoices", "says"),
    [
        (match(confidence=0.89), PAID, [invoice()], "under the threshold"),
        (ESCALATES, PAID, [invoice()], "escalated"),
        (match(confidence=float("nan")), PAID, [invoice()], "confidence is"),
        (RIGHT, PAID, [invoice(openMinor=Decimal(0))], "already settled"),
        (RIGHT, PAID, [], "not in the ledger"),
        (RIGHT, payment(101), [invoice()], "don't add up"),
        (RIGHT, None, [invoice()], "can't be checked"),
        (RIGHT, without(PAID, "currency"), [invoice()], "currency is missing"),
        (RIGHT, PAID, None, "no invoices"),
        (RIGHT, PAID, [invoice(currency="USD")], "can't be checked"),
        (RIGHT, PAID, [without(invoice(), "customerId")], "customer is not known"),
        (RIGHT, PAID, [invoice(openMinor="0")], "open amount is not known"),
        (RIGHT, PAID, [invoice(openMinor=float("nan"))], "open amount is not known"),
        (RIGHT, PAID, [invoice(customerId=" ")], "customer is not known"),
        (RIGHT, payment(101, "eur"), [invoice()], "don't add up"),
    ],
)
def test_failed_check_or_missing_data_sends_the_payment_to_review(output, paid, invoices, says):
    decision = apply_policy(output, paid, invoices, threshold=0.9)
    assert not decision
    assert says in " ".join(decision.reasons)


def test_match_is_applied_at_the_threshold_and_across_a_known_rate():
    assert apply_policy(RIGHT, PAID, [invoice()], threshold=0.95) == (True, ())
    rates = [{"from": "EUR", "to": "USD", "rate": 1.08}]
    assert apply_policy(RIGHT, payment(108, "USD"), [invoice()], threshold=0.9, rates=rates)


def test_currencies_are_the_same_in_any_case():
    assert apply_policy(RIGHT, payment(100, "eur"), [invoice(currency="EUR ")], threshold=0.9)
    rates = [{"from": "eur", "to": "Jpy", "rate": 160}]
    assert apply_policy(RIGHT, payment(160, "jpy"), [invoice()], threshold=0.9, rates=rates)


@pytest.mark.parametrize("rate", [float("nan"), float("inf"), -1, 0, None])
def test_rate_that_is_no_positive_number_is_missing_data(rate):
    rates = [{"from": "EUR", "to": "USD", "rate": rate}]
    decision = apply_policy(RIGHT, payment(-100, "USD"), [invoice()], threshold=0.9, rates=rates)
    assert "can't be checked" in decision.reasons[0]


@pytest.mark.parametrize(
    ("category", "applies"),
    [("exact", True), ("typo", False), ("fx", False), ("other", True), (None, False)],
)
def test_categorys_threshold_comes_first(category, applies):
    limits = {"threshold": 0.9, "thresholds": {"exact": 0.5, "typo": 0.99, "fx": "never"}}
    decision = apply_policy(RIGHT, PAID, [invoice()], category=category, **limits)
    assert (decision.auto_apply, not decision.reasons) == (applies, applies)


def test_given_its_data_the_policy_layer_applies_just_what_the_grader_counts(cli):
    rng, records, applied = random.Random(1), [], set()
    for n in range(200):
        invoices = [invoice(f"INV-{k}", openMinor=rng.choice([0, 100, 100])) for k in (1, 2)]
        output = match(f"INV-{rng.randint(1, 3)}", rng.choice([0.8, 0.9, 1]), rng.randint(98, 101))
        known = {"payment": PAID, "fixtures": {"invoices": invoices}}
        records += [
            case(f"c{n}", expected=expect_escalation(), **known),
            trace(f"c{n}", final=output),
        ]
        if apply_policy(output, PAID, invoices, threshold=0.9, tolerance_minor=1):
            applied.add(f"c{n}")
    config = cli.config("policy: {tolerance_minor: 1}")
    cases = cli.json("grade", cli.write(records), "--config", config, "--cases", 200)[
        "case_patterns"
    ]
    assert {c["case"] for c in cases if "wrong-match-auto" in c["outcomes"]} == applied
    assert 20 < len(applied) < 180
