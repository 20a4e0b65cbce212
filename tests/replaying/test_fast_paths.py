"""Each shortcut gives what the long way gives."""

import os
import random
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from scipy.special import betaincinv

from streamgrade.analysis.statistics import lower_bound, median_and_p95
from streamgrade.events import codec
from streamgrade.events.blocks import decode_block
from streamgrade.events.models import CaseLabelled, CaseOpened, TrialRecorded
from streamgrade.present import output
from streamgrade.replay import traces, units
from support.records import case, escalation, label, match, payment, trace

HEAD = {"id": "é" * 70, "case_id": "c", "at": 10**15}
CALL = {"name": "n", "args": '"\U0001f600\\u0000"', "rejected_by_policy": "", "extra": "{}"}
TRIALS = [
    TrialRecorded(**HEAD, calls=[], final=""),
    TrialRecorded(**HEAD, calls=[CALL] * 70, final="\0", threshold=0.9, auto_applied=False),
    TrialRecorded(**HEAD, calls=[CALL], final="x" * 70_000, latency_ms=0.0, auto_applied=True),
]


@pytest.mark.parametrize(
    "events",
    [
        TRIALS,
        TRIALS[:1],
        [CaseOpened(**HEAD, payment="{}"), CaseOpened(**HEAD, category="fx")],
        [CaseLabelled(**HEAD, expected="null")],
    ],
)
def test_block_holds_what_each_message_does(events):
    messages = [codec.encode(event).message for event in events]
    assert decode_block(type(events[0]), messages) == [vars(event) for event in events]


def test_block_reads_a_sloppy_boolean_as_a_single_message_does():
    sloppy = codec.encode(TRIALS[2]).message[:-2] + b"\xff\x00"
    assert codec.Decoder().decode(sloppy).auto_applied is True
    assert decode_block(TrialRecorded, [sloppy])[0]["auto_applied"] is True


def test_block_with_a_message_that_runs_on_is_not_used():
    whole = codec.encode(TRIALS[0]).message
    assert decode_block(TrialRecorded, [whole + b"\0", whole]) is None


def test_bound_and_percentiles_are_those_of_scipy_and_numpy():
    rng = random.Random(1)
    for _ in range(500):
        total = int(10 ** rng.uniform(0, 7))
        right = rng.choice([1, total, rng.randint(1, total), max(1, total - rng.randrange(50))])
        risk = 10 ** rng.uniform(-8, -1.3)
        exact = betaincinv(right, total - right + 1, risk)
        assert lower_bound(right, total, risk) == pytest.approx(exact, rel=1e-7)
    for size in (1, 2, 3, 20, 101):
        values = np.array([rng.random() for _ in range(size)] + [np.nan] * 3)
        found = median_and_p95(values)
        assert [found["median"], found["p95"]] == pytest.approx(np.nanpercentile(values, (50, 95)))


@pytest.mark.parametrize(
    "config", ["allowed_tools: [write_off]", "policy: {tolerance_minor: 0}\nthreshold: 0.6"]
)
def test_regrade_with_the_views_labels_equals_one_from_the_log_alone(cli, monkeypatch, config):
    monkeypatch.setattr(codec, "_REPAYS_LOADING_POLARS", 0)
    monkeypatch.setattr(codec, "_SMALLEST_BLOCK", 1)
    monkeypatch.setattr(traces, "BLOCK_EVENTS", 37)
    rng, records = random.Random(2), []
    for name in map(str, range(150)):
        invoice = {"id": "INV-1", "customerId": "C", "currency": "EUR", "openMinor": 100}
        ledger = {"invoices": [invoice | {"openMinor": rng.choice([0, 100])}]}
        records += [case(name, category=rng.choice("ab"), payment=payment(), fixtures=ledger)]
        records += [label(name, rng.choice(["INV-1", "INV-2"])) for _ in range(rng.randrange(3))]
        for number in range(rng.randrange(4)):
            final = rng.choice([match(), match(confidence=0.7), escalation(), "?"])
            calls = [{"name": rng.choice(["write_off", "escalate"])}] * rng.randrange(2)
            records.append(trace(name, trialId=str(number), final=final, calls=calls))
    rng.shuffle(records)
    cli.feed(*records[:400])
    cli.ingest(*records[400:])
    cli("erase", "--case", "7")

    regrade, used = traces.regrade_traces, []
    monkeypatch.setattr(traces, "regrade_traces", lambda *given: used.append(1) or regrade(*given))
    quick = cli.json("replay", "--config", cli.config(config))
    slow = cli.json("replay", "--config", cli.config(config), "--as-of", "2999-01-01")
    assert len(used) == 1
    assert quick["flips"]
    for side in (quick, slow):
        del side["selection"], side["case_patterns"], side["flipped_trials"]
    assert quick == slow


def test_table_that_fits_looks_as_rich_would_draw_it(capsys):
    rows = [["a", "1,000", ""], ["long name", "2", "note"]]
    output.Screen().table(("name", "wrong-\nmatch", ""), rows, "<><")
    drawn = output._wrapped_table([["name"], ["wrong-", "match"], [""]], rows, "<><", 80)
    assert capsys.readouterr().out == drawn + "\n"


def test_damaged_case_event_costs_a_regrade_only_that_cases_trials(cli):
    cli.feed(case("hurt", payment=payment()), trace("hurt"), trace("c"), label("c"))
    with closing(sqlite3.connect(cli.store / "log" / "0.db", isolation_level=None)) as log:
        log.execute("UPDATE events SET checksum = 1 WHERE position = 1")
    replayed = cli.json("replay", "--config", cli.config("policy: {tolerance_minor: 0}"))
    assert (replayed["trials"], replayed["dead_letters"]) == (1, 1)


def test_sqlite_that_would_cut_pages_short_is_refused(cli, monkeypatch):
    cli.feed(trace())
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 36, 0))
    assert "needs 3.37" in cli("report", status=2).err


def test_small_store_starts_no_workers_however_many_partitions_it_has():
    parts = [units.Unit(partition, "", "z", 1) for partition in range(6)]
    assert {pid for _, pid in units.run_units(lambda _: os.getpid(), parts, "", 2)} == {os.getpid()}
