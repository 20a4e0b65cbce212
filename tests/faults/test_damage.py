"""A damaged log is reported and never graded as if whole. A damaged view is rebuilt."""

import json
import random
import shutil
import sqlite3
import struct
from contextlib import closing

import pytest
from faults.counts import FLIPS
from faults.victims import status_here

from streamgrade.clock import now_micros
from streamgrade.erasure.announcing import announce, erasures
from streamgrade.events.times import SECOND
from streamgrade.store.directory import Store
from streamgrade.stream.consumer import Consumer
from streamgrade.stream.feeds import EmbeddedFeed
from streamgrade.stream.metrics.endpoint import metrics_text
from support.processes import Metrics, fetch
from support.records import ROOT, ago, label, trace

THEN = ago(days=2)
RECORDS = [
    record
    for n in range(100, 160)
    for record in (
        trace(f"c{n}", trialId="1", run="r", at=THEN, latencyMs=n),
        label(f"c{n}", "INV-2" if n == 159 else "INV-1", at=THEN),
    )
]
WHOLE = {"correct-match": 59, "wrong-match-auto": 1}


def execute(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def replace_in(path, old, new):
    before, found, after = path.read_bytes().rpartition(old)
    assert found
    path.write_bytes(before + new + after)


def view_of(cli):
    return Store(cli.store).view_path(Store(cli.store).live_version()[0], 0)


def found_by_verify(cli, *options, status=1):
    result = json.loads(cli("verify", "--json", *options, status=status).out)
    assert all(finding["fix"] or finding["repaired"] for finding in result["findings"])
    return [finding["kind"] for finding in result["findings"]]


def gate(cli, status):
    return cli("gate", "--run", "r", "--gates", cli.config("{}"), status=status)


# Each hides the one wrong match, so that a gate would pass.
HIDING = {
    "changed byte": ("events-damaged", lambda log: replace_in(log, b"INV-2", b"INV-1")),
    "changed case": (
        "events-damaged",
        lambda log: execute(log, "UPDATE events SET case_id = 'c101x' WHERE position = 119"),
    ),
    "lost event": (
        "events-lost",
        lambda log: execute(log, "DELETE FROM events WHERE position = 119"),
    ),
    "lost end": (
        "events-lost",
        lambda log: execute(log, "DELETE FROM events WHERE position > 118"),
    ),
}


@pytest.mark.parametrize("damage", HIDING)
def test_log_that_lacks_an_event_is_never_graded_as_if_whole(cli, damage):
    cli.feed(*RECORDS)
    gate(cli, 1)
    kind, apply = HIDING[damage]
    apply(cli.store / "log/0.db")
    assert found_by_verify(cli) == [kind]
    assert cli.json("replay")["warnings"]
    # Without an end, the view is all that knows of the loss.
    if damage != "lost end":
        shutil.rmtree(cli.store / "views")
    assert cli.json("replay", "--threshold", "0.5")["warnings"]
    gate(cli, 3)

    with closing(Consumer(Store(cli.store), None, EmbeddedFeed())) as consumer:
        while not consumer.is_caught_up:
            consumer.step()
        metrics = Metrics(metrics_text(consumer).decode())
    assert metrics.sum("dead_letters") == 1
    # The alert goes by this.
    assert metrics.sum("newest_dead_letter_timestamp_seconds") > now_micros() / SECOND - 3600
    for command in (
        ["report"],
        ["sweep"],
        ["replay"],
        ["replay", "--threshold", "0.5"],
        ["replay", "--config", cli.config("policy: {}")],
    ):
        assert "Dead letters, left out" in cli.json(*command)["warnings"][0]
    gate(cli, 3)
    assert "streamgrade verify" in cli.json("dead-letters")[0]["reason"]
    assert found_by_verify(cli, "--repair") == [kind]


def test_pages_say_that_the_log_has_lost_events(cli, start_server):
    cli.feed(*RECORDS)
    HIDING["lost end"][1](cli.store / "log/0.db")
    server = start_server()
    assert "The log has lost events" in fetch(server.url)
    cli("consume", "--once")
    assert "Dead letters, left out" in fetch(server.url)

    # Nothing is acknowledged into a file that has been deleted.
    server.post(trace("before", trialId="1"))
    for path in cli.store.glob("log/0.db*"):
        path.unlink()
    server.post(trace("after", trialId="1"), status=503)
    server.post(trace("after", trialId="1"))
    assert cli.json("replay")["trials"] == 1


@pytest.mark.parametrize("kept_bytes", [0, 100, 4096, -4096, -100])
def test_truncated_log_stops_every_command_or_is_found_by_verify(cli, kept_bytes):
    cli.ingest(*RECORDS)
    log = cli.store / "log/0.db"
    log.write_bytes(log.read_bytes()[:kept_bytes])
    assert set(found_by_verify(cli)) <= {"log-corrupt", "events-damaged", "events-lost"}
    for command in (["consume", "--once"], ["report"], ["replay"]) if kept_bytes != -100 else ():
        assert "0.db is damaged" in cli(*command, status=2).err


def test_table_whose_definition_is_changed_and_still_valid_is_found(cli):
    cli.feed(*RECORDS)
    replace_in(view_of(cli), b"DEFAULT 'open'", b"DEFAULT 'opem'")
    assert found_by_verify(cli) == ["view-differs"]
    replace_in(cli.store / "log/0.db", b"INTEGER PRIMARY KEY,", b"INTEGER PRIMAR_ KEY,")
    assert found_by_verify(cli) == ["log-corrupt"]


def test_index_that_names_an_unknown_function_is_found(cli):
    cli.feed(*RECORDS)
    replace_in(cli.store / "log/0.db", b"events (substr", b"events (subctr")
    assert found_by_verify(cli) == ["log-corrupt"]


def flip(path, place, bit):
    data = bytearray(path.read_bytes())
    data[place] ^= 1 << bit
    path.write_bytes(data)


# The six events are on the second page, whose header counts them and then points to each.
UNREADABLE = {
    "key": lambda log: replace_in(log, b"(\n    position INTEGER", b"(\n    position INTEGEP"),
    "version": lambda log: flip(log, 63, 2),
    "count of rows": lambda log: flip(log, 4096 + 4, 1),
    "place of the last row": lambda log: flip(log, 4096 + 18, 3),
}


@pytest.mark.parametrize("named", UNREADABLE)
def test_log_with_a_changed_structure_gives_no_new_view(cli, named):
    cli.feed(*RECORDS[-6:])
    UNREADABLE[named](cli.store / "log/0.db")
    shutil.rmtree(cli.store / "views")
    assert found_by_verify(cli) == ["log-corrupt"]
    assert "is damaged" in cli("consume", "--once", status=2).err


def test_case_id_that_has_become_a_blob_is_still_graded(cli):
    cli.ingest(*RECORDS)
    execute(cli.store / "log/0.db", "UPDATE events SET case_id = x'63313539' WHERE position = 119")
    cli("consume", "--once")
    assert cli.outcomes() == WHOLE


def test_deleted_log_is_not_taken_for_a_new_store(cli):
    cli.feed(*RECORDS)
    (cli.store / "log/0.db").unlink()
    assert found_by_verify(cli) == ["log-missing"]
    assert "has lost its log" in cli("report", status=2).err
    cli.feed(*(trace(f"new{n}") for n in range(200)))
    assert cli.json("report")["dead_letters"] == 1
    assert found_by_verify(cli) == ["events-lost"]


def test_consumer_stops_when_its_log_is_deleted(cli, start_consumer):
    cli.ingest(trace())
    consumer = start_consumer()
    consumer.metrics_when(lambda m: m.sum("trials") == 1)
    (cli.store / "log/0.db").unlink()
    assert consumer.process.wait(60) == 2
    assert "deleted or replaced" in consumer.output


def test_holes_that_erasure_left_are_no_loss_and_hide_none(cli):
    cli.feed(*RECORDS)
    cli("erase", "--case", "c100", "--case", "c130")
    assert found_by_verify(cli, status=0) == []
    # As the log was before it noted its holes.
    execute(cli.store / "log/0.db", "DROP TABLE holes; PRAGMA user_version = 3")
    assert found_by_verify(cli, status=0) == []
    execute(cli.store / "log/0.db", "DELETE FROM events WHERE position IN (3, 60, 63)")
    assert "3 (position 3, 60, 63)" in cli("verify", status=1).out
    # A restore would number them anew, and look whole.
    assert "position 3" in cli("export", "--events", "backup", status=2).err


def test_unfinished_erasure_is_not_called_damage(cli):
    cli.feed(*RECORDS)
    announce(Store(cli.store), None, erasures(["c100"]))
    execute(view_of(cli), "DELETE FROM cases WHERE case_id = 'c100'")
    assert found_by_verify(cli, status=3) == ["unchecked"]


@pytest.mark.parametrize("damage", ["page", "cut", "changed byte", "erasure"])
def test_salvage_and_the_records_again_give_a_store_that_verifies(cli, damage):
    cli.feed(*RECORDS, trace("unsure", trialId="1", at=THEN), label("unsure", "INV-2", at=THEN))
    cli("ack", "--case", "unsure")
    cli("erase", "--case", "c100")
    cli("consume", "--once", "--config", cli.config("threshold: 0.99"))
    cli("export", "--events", "backup")
    log = cli.store / "log/0.db"
    data = log.read_bytes()
    if damage == "page":
        start = data.index(b"INV-1") // 4096 * 4096
        log.write_bytes(data[:start] + bytes(4096) + data[start + 4096 :])
    elif damage == "cut":
        log.write_bytes(data[:-4096])
    elif damage == "erasure":
        execute(log, "UPDATE events SET checksum = 0 WHERE case_id = ''")
    else:
        replace_in(log, b"INV-1", b"INV-7")
    damaged = log.read_bytes()

    cli("verify", "--salvage", "new", status=1)
    assert log.read_bytes() == damaged
    assert "not empty" in cli("verify", "--salvage", "new", status=2).err
    new = ["--store", "new"]
    assert 20 < cli.json("replay", *new)["trials"] <= 60
    cli.ingest(*RECORDS, options=new)
    cli("ingest", "backup/partition-0.avro", *new)
    cli("consume", "--once", *new)
    cli("verify", *new)
    assert cli.outcomes("report", *new) == {"correct-match": 58, "wrong-match": 2}
    assert ["salvaged" in letter["reason"] for letter in cli.json("dead-letters", *new)] == [True]
    if damage in ("changed byte", "erasure"):
        assert [incident["case"] for incident in cli.json("incidents", *new)] == ["c159"]


VIEW_DAMAGE = {
    "grades": lambda view: replace_in(view, struct.pack("<d", 0.95), struct.pack("<d", 0.05)),
    "counts": lambda view: execute(view, "UPDATE totals SET trials = trials + 1 WHERE span = 0"),
    "cases": lambda view: execute(view, "DELETE FROM cases WHERE case_id = 'c101'"),
    "incidents": lambda view: execute(view, "UPDATE incidents SET state = 'opem'"),
    "histograms": lambda view: execute(view, "UPDATE histograms SET total = total + 1"),
    "SQLite says": lambda view: view.write_bytes(view.read_bytes()[:8192].ljust(99_999, b"?")),
    "gone": lambda view: view.unlink(),
}


@pytest.mark.parametrize("named", VIEW_DAMAGE)
def test_damaged_view_is_found_and_rebuilt(cli, named):
    cli.feed(*RECORDS)
    whole = cli.json("report")
    VIEW_DAMAGE[named](view_of(cli))
    assert named in cli("verify", status=1).out
    assert len(found_by_verify(cli, "--repair", status=0)) == 1
    assert "is whole" in cli("verify").out
    assert cli.json("report") == whole
    assert len(cli.json("incidents")) == 1


@pytest.mark.parametrize("column", ["position", "checksum"])
def test_view_whose_place_in_the_log_is_damaged_does_not_blame_the_log(cli, column):
    cli.feed(*RECORDS)
    whole = cli.json("report")
    execute(view_of(cli), f"UPDATE progress SET {column} = {column} + 1")
    assert found_by_verify(cli) == ["view-differs"]
    cli("consume", "--once")
    assert cli.json("report") == whole
    cli("verify")


def test_view_is_repaired_beside_a_running_consumer(cli, start_consumer):
    cli.feed(*RECORDS)
    VIEW_DAMAGE["counts"](view_of(cli))
    consumer = start_consumer()
    consumer.metrics_when(lambda m: m.sum("trials") == 62)
    cli("verify", "--repair")
    consumer.metrics_when(lambda m: m.by("outcome", "trials") == WHOLE)
    cli("verify")


def test_views_of_other_tasks_and_of_earlier_versions_are_whole(cli):
    fields = {"kind": "fields", "fields": {"vendor_name": "A", "tax_amount": "1.00"}}
    cli.ingest(trace(final={"vendor_name": "B"}), {"caseId": "c", "expected": fields})
    extract = (ROOT / "consumers/extract.yaml").read_text()
    for config in (extract, "task: extract\nfields: {vendor_name: text}"):
        cli("consume", "--once", "--config", cli.config(config))
    assert cli.json("verify") == {
        "verdict": "whole",
        "logs": 1,
        "events": 2,
        "views": 2,
        "findings": [],
    }


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("file", ["log", "view"])
def test_flipped_bit_is_found_or_changes_no_result(cli, file):
    cli.feed(*RECORDS[-24:])
    shutil.copytree(cli.store, "whole")
    path, whole = cli.store / "log/0.db" if file == "log" else view_of(cli), cli.json("report")
    data, rng, found = path.read_bytes(), random.Random(0), 0
    # Most of a small file is unused, and zero.
    for place in rng.sample([n for n, byte in enumerate(data) if byte], FLIPS):
        shutil.rmtree(cli.store)
        shutil.copytree("whole", cli.store)
        flip(path, place, rng.randrange(8))
        status = status_here("verify")
        found += status == 1
        if file == "view":
            if status:
                cli("verify", "--repair")
            assert cli.json("report") == whole, place
            continue
        assert status in (0, 1), place
        shutil.rmtree(cli.store / "views")
        if status_here("consume", "--once") == 0 and status_here("report") == 0:
            report = cli.json("report")
            assert report == whole or (status and report["warnings"]), place
        else:
            assert status, place
    assert found > FLIPS / 4
