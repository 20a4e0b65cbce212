"""What needs every partition at once: collisions, and a replay on a cluster."""

import sys
from pathlib import Path

import duckdb

from streamgrade.stream.kafka.topic import partition_of
from support.processes import wait_until
from support.records import ago, case, label, match, trace
from support.services import Server, free_port


def pays(case_id, invoice, amount, open_minor=100, payment_id=None, confidence=0.95, **more):
    ledger = {"invoices": [{"id": invoice, "currency": "EUR", "openMinor": open_minor}]}
    payment = {"id": payment_id or case_id, "amountMinor": amount, "currency": "EUR"}
    return (
        case(case_id, payment=payment, fixtures=ledger if open_minor else None),
        trace(case_id, final=match(invoice, confidence, amount), **more),
    )


def test_collisions_are_found_across_partitions(cli, kafka):
    assert partition_of("a", 6) != partition_of("b", 6)
    records = [
        *(*pays("a", "twice", 100), *pays("b", "twice", 60, at=ago(days=9))),
        *(*pays("d", "halves", 50), *pays("e", "halves", 50, open_minor=50)),
        *(*pays("f", "repeated", 100), *pays("f", "repeated", 100)),
        *(
            *pays("g", "one-payment", 100, payment_id="p"),
            *pays("h", "one-payment", 100, payment_id="p"),
        ),
        *(*pays("i", "two-runs", 100), *pays("j", "two-runs", 100, run="other")),
        *(*pays("k", "reviewed", 100), *pays("l", "reviewed", 100, confidence=0.6)),
        *(*pays("m", "credit", -30, open_minor=-30), *pays("n", "credit", -30, open_minor=-30)),
        *(*pays("o", "no-ledger", 5, open_minor=None), *pays("q", "no-ledger", 5, open_minor=None)),
    ]
    cli.ingest(*records, options=kafka)
    cli("consume", "--once", *kafka)
    found = cli.json("collisions")
    assert [(c["invoice"], c["overpaid_minor"]) for c in found["collisions"]] == [
        ("twice", 60),
        ("credit", 30),
    ]
    assert [invoice["invoice"] for invoice in found["undecided"]] == ["no-ledger"]
    assert cli.json("collisions", "--threshold", "0.5")["collisions"][0]["invoice"] == "reviewed"
    assert "EUR 0.60" in cli("collisions", "--since", "1d").out
    assert "no auto-applied match to check" in cli("collisions", "--run", "misspelt").out


def test_replay_on_a_dask_cluster_equals_the_local_one(cli, kafka, tmp_path):
    records = [
        record
        for n in range(60)
        for record in (
            *pays(f"c{n}", "INV-1", 100 + n % 2, confidence=0.9 + n / 1000),
            label(f"c{n}", f"INV-{n % 3}", at=ago(days=n % 4)),
        )
    ]
    cli.ingest(*records, options=kafka)
    address, dask = f"tcp://127.0.0.1:{free_port()}", Path(sys.executable).with_name("dask")
    quiet = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    scheduler = [dask, "scheduler", "--port", address.rpartition(":")[2], *quiet]
    worker = [dask, "worker", address, "--nthreads", 1, "--no-nanny", *quiet]
    options = ("--config", cli.config("policy: {}\nthreshold: 0.92"), "--as-of", "2.5d")
    with (
        Server(tmp_path / "scheduler", scheduler),
        Server(tmp_path / "one", worker) as one,
        Server(tmp_path / "two", worker) as two,
    ):
        wait_until(lambda: "Registered to" in one.output and "Registered to" in two.output)
        remote = cli.json("replay", "--dask", address, *kafka, *options, "--flips", "flips.parquet")
    assert not cli.store.exists()

    cli("consume", "--once", *kafka)
    local = cli.json("replay", *options)
    for key in (
        "outcomes",
        "auto_applied",
        "flips",
        "money_at_risk",
        "case_patterns",
        "flipped_trials",
    ):
        assert remote[key] == local[key]
    assert remote["live"]["outcomes"] == local["live"]["outcomes"]
    flipped = duckdb.sql("SELECT count(*) FROM 'flips.parquet'").fetchall()[0][0]
    assert flipped == sum(flip["trials"] for flip in local["flips"]) > 20
