import sqlite3
from contextlib import closing

import duckdb
import fastavro
import pandas as pd
import pytest

from streamgrade.errors import StreamgradeError
from streamgrade.events.models import TrialRecorded
from streamgrade.store.backup import Backup
from support.messages import append_raw, foreign_message, own_schema_with
from support.records import case, label, match, payment, trace


def rows_of(store, table):
    with closing(sqlite3.connect(store / "log/0.db")) as db:
        return db.execute(f"SELECT * FROM {table}").fetchall()


def test_backup_restores_the_log_its_config_and_its_incidents_exactly(cli):
    cli.feed(trace("acknowledged", note=float("nan")), label("acknowledged", "INV-2"))
    cli("ack", "--all")
    cli.feed(
        trace("open"),
        trace("historic", final=match(confidence=0.8)),
        label("open", "INV-2"),
        label("historic", "INV-2"),
    )
    newer = own_schema_with(TrialRecorded, add=[{"name": "region", "type": "string"}])
    cli.write(newer, ".streamgrade/schemas/newer.avsc")
    append_raw(cli.store, foreign_message(newer, region="eu"), b"junk")
    cli("consume", "--once", "--config", cli.config("threshold: 0.7"))
    cli("export", "--events", "backup")

    copy = ("--store", cli.folder / "copy")
    assert "Restored 8 events" in cli("ingest", "backup/partition-0.avro", *copy).out
    assert "already had 8" in cli("ingest", "backup/partition-0.avro", *copy).out
    cli("consume", "--once", *copy)
    for table in ("events", "dead_letters"):
        assert rows_of(copy[1], table) == rows_of(cli.store, table)
    for command in (
        ["report"],
        ["incidents"],
        ["incidents", "--historic"],
        ["show", "acknowledged"],
    ):
        assert cli.json(*command, *copy) == cli.json(*command) != []

    with (cli.folder / "backup/partition-0.avro").open("rb") as file:
        assert next(fastavro.reader(file))["event"]["case_id"] == "acknowledged"


def test_backup_moves_a_store_to_kafka_and_back(cli, kafka):
    cli.feed(*(r for n in range(30) for r in (trace(f"c{n}"), label(f"c{n}", f"INV-{n % 2}"))))
    cli("ack", "--case", "c0")
    cli("export", "--events", "first")
    cli("ingest", "first/partition-0.avro", *kafka, "--store", "fed")
    cli("consume", "--once", *kafka, "--store", "fed")
    cli("export", "--events", "second", "--store", "fed")
    cli("ingest", *sorted(cli.folder.glob("second/*.avro")), "--store", "back")
    cli("consume", "--once", "--store", "back")
    assert cli.outcomes("report", "--store", "back") == cli.outcomes()
    assert len(cli.json("incidents", "--store", "back")) == 14


@pytest.mark.parametrize("cut", ["in a block", "between blocks", "in the header"])
def test_cut_backup_is_refused_and_nothing_is_stored(cli, cut):
    cli.ingest(*(trace(f"c{n}") for n in range(5001)))
    cli("export", "--events", ".")
    whole = (cli.folder / "partition-0.avro").read_bytes()
    block_end = whole.rindex(whole[-16:], 0, -16) + 16
    size = {"in a block": block_end - 99, "between blocks": block_end, "in the header": 99}[cut]
    said = cli("ingest", cli.write(whole[:size]), "--store", "copy", status=2).err
    assert "cut short" in said or "not a whole file" in said
    assert not (cli.folder / "copy").exists()


def test_grades_open_in_duckdb_and_pandas(cli):
    cli.ingest(
        *(case("a", category="fx", payment=payment(700)), label("a", "INV-2")),
        trace("a", trialId="t", at="2026-04-03T09:30:00Z", latencyMs=5),
        trace("b", final=None),
    )
    cli("export", "--grades", "grades.parquet")
    first, second = pd.read_parquet("grades.parquet").to_dict("records")
    wanted = {
        "case": "a",
        "trial": "t",
        "category": "fx",
        "outcome": "wrong-match-auto",
        "amount_minor": 700,
    }
    assert wanted.items() <= first.items()
    assert first["at"] == pd.Timestamp("2026-04-03T09:30:00Z")
    assert second["outcome"] == "invalid-output"

    cli("export", "--grades", "grades.parquet", "--threshold", "0.99")
    query = "SELECT outcome, confidence, latency_ms FROM 'grades.parquet'"
    assert duckdb.sql(query).fetchall() == [
        ("wrong-match", 0.95, 5),
        ("invalid-output", None, None),
    ]


def test_extractors_grades_have_a_column_for_each_field(cli):
    gold = {"kind": "fields", "fields": {"vendor": "Acme", "po": None, "lines": [{"sku": "a"}]}}
    cli.ingest(trace(final={"vendor": "ACME", "po": "7", "lines": []}), label(expected=gold))
    config = cli.config("task: extract\nfields: {vendor: text, po: text, 'lines[].sku': text}")
    cli("consume", "--once", "--config", config)
    cli("export", "--grades", "grades.parquet")
    (row,) = pd.read_parquet("grades.parquet").to_dict("records")
    assert (row["outcome:vendor"], row["outcome:po"], row["missing:lines[].sku"]) == (
        "correct",
        "hallucinated",
        1,
    )


def test_backup_with_a_flipped_bit_is_refused_or_reads_the_same(cli):
    cli.ingest(*(trace(f"c{n}") for n in range(40)))
    append_raw(cli.store, b"junk")
    cli("export", "--events", ".")
    path = cli.folder / "partition-0.avro"
    whole, messages, refused = path.read_bytes(), list(Backup(path)), 0
    for place in range(len(whole) - 1500, len(whole), 11):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        try:
            assert list(Backup(path)) == messages
        except StreamgradeError:
            refused += 1
    assert refused > 100
