import json
import os
import shutil
import sqlite3
import tarfile
from contextlib import closing

import pytest

from streamgrade.clock import now_micros
from streamgrade.erasure import request
from streamgrade.erasure.announcing import announce, erasures
from streamgrade.erasure.removing import finish_erasures
from streamgrade.events.codec import encode
from streamgrade.events.erasing import cases_named_in
from streamgrade.events.models import CallsAdded, CaseLabelled
from streamgrade.intake.recorder.spool import SpoolWriter
from streamgrade.intake.records import Defaults, convert
from streamgrade.replay import units
from streamgrade.replay.reading import open_workspace
from streamgrade.store import log_erasing
from streamgrade.store.directory import Store
from streamgrade.store.log import Log
from streamgrade.store.log_records import DeadLetter, Message
from support import documents
from support.erasing import PAYER, SECRET, backup_in, counts, files_with, secret_records
from support.processes import wait_until
from support.records import ROOT, case, label, match, trace
from support.stores import open_cases

OTHERS = [
    trace("a", latencyMs=300),
    label("a"),
    trace("wrong", final=match("INV-9")),
    label("wrong"),
    trace("zz"),
]
OUTCOMES = {"correct-match": 1, "wrong-match-auto": 1, "pending": 1}


def test_byte_search_of_the_store_finds_nothing_of_the_payer(cli, monkeypatch):
    secret = secret_records()
    cli.feed(*secret, *OTHERS)
    # Three versions, and two handovers that name the incident.
    for threshold in (0.5, 0.6):
        cli("consume", "--once", "--config", cli.config(f"threshold: {threshold}"))
    # A kept replay, whose units are bounded by case ids.
    monkeypatch.setattr(units, "UNIT_EVENTS", 1)
    monkeypatch.setattr(units, "cores", lambda: 1)
    cli("replay", "--name", "kept")
    # A dead letter, a reject, and a message that can't be read.
    cli.ingest(secret[1] | {"final": PAYER})
    bad = [secret[1] | {"costUsd": PAYER}, trace("a", costUsd="free")]
    cli.ingest(*bad, options=["--skip-invalid"])
    store = Store(cli.store)
    with closing(store.open_log()) as log:
        log.append_messages([Message(json.dumps(secret[0]).encode(), 1, 1), Message(b"?", 1, 1)])
    # An agent's open spool, and an unfinished run's copy.
    spool = SpoolWriter(cli.store / "spool-payments")
    for record in (trace("waiting"), secret[0]):
        spool.write(json.dumps(record).encode())
    (cli.store / "runs").mkdir()
    with closing(Log(cli.store / "runs" / "0.db", store.decoder)) as journal:
        lines = map(json.dumps, (OTHERS[0], secret[1]))
        journal.append([convert(line, Defaults(10**15)).entry for line in lines])
    holders = {name.split("/")[0] for name in files_with(cli.store)}
    assert holders == {"log", "views", "replays", "rejects", "spool-payments", "runs"}

    assert cli("erase", "--case", SECRET).out == "Erased 1 case, with 3 events.\n"

    assert files_with(cli.store) == []
    assert cli.outcomes() == cli.outcomes("replay", "--name", "kept") == OUTCOMES
    assert cli("report").err == ""
    assert open_cases(cli) == ["wrong"]
    assert [letter["bytes"] for letter in cli.json("dead-letters")] == [1]
    assert len(files_with(cli.store / "rejects", "free")) == 2
    spool.write(json.dumps(trace("later")).encode())
    cli("ingest", spool.seal())
    assert cli.outcomes("replay")["pending"] == 3
    with closing(Log(cli.store / "runs" / "0.db", store.decoder)) as journal:
        assert len(journal.history("a")) == 1


def test_running_consumer_erases_and_counts_as_if_the_case_had_never_come(cli, start_consumer):
    late = [trace("moved", run="quokka-run2", latencyMs=5), case("moved", category="fx")]
    cli.ingest(*OTHERS, *late, *secret_records())
    consumer = start_consumer()
    consumer.metrics_when(lambda metrics: metrics.sum("open_incidents") == 2)
    (view,) = cli.store.glob("views/*/0.db")
    inode = view.stat().st_ino

    cli("erase", "--case", SECRET, "--case", "moved")

    erased = consumer.metrics()
    assert files_with(cli.store) == []
    assert "quokka" not in erased.text
    assert view.stat().st_ino == inode
    # A name that was blanked can come again.
    again = trace("new", run="quokka-run")
    cli.ingest(again)
    erased = consumer.metrics_when(lambda metrics: metrics.sum("trials", run="quokka-run") == 1)
    assert "rebuilding" not in consumer.output
    cli.ingest(*OTHERS, again, options=["--store", "clean"])
    clean = start_consumer("--store", "clean").metrics_when(lambda m: m.sum("trials") == 4)
    assert counts(erased) == counts(clean)


def test_nothing_brings_an_erased_case_back(cli):
    cli.feed(*OTHERS, *secret_records())
    cli.ingest(secret_records()[1] | {"final": PAYER})
    cli("export", "--events", "before")
    cli("erase", "--case", SECRET)

    resent = cli.ingest(*secret_records(), trace(SECRET, at="?"), options=["--skip-invalid"])
    assert "Dropped 3 records of cases that were erased" in resent.err
    assert "Dropped 4 records" in cli("ingest", backup_in(cli, "before")).err
    shutil.rmtree(cli.store / "views")
    cli("consume", "--once")
    assert files_with(cli.store) == []
    assert cli.outcomes() == OUTCOMES


def test_view_that_is_put_back_from_before_the_erasure_is_not_read(cli):
    cli.feed(*secret_records(), *OTHERS)
    shutil.copytree(cli.store / "views", "old-views")
    cli("erase", "--case", SECRET)
    shutil.copytree("old-views", cli.store / "views", dirs_exist_ok=True)
    assert "rebuilding" in cli("consume", "--once").err
    assert cli.outcomes() == OUTCOMES
    assert files_with(cli.store) == []


def test_damaged_view_does_not_stop_an_erasure(cli):
    cli.feed(*secret_records(), *OTHERS)
    with closing(sqlite3.connect(*cli.store.glob("views/*/0.db"), isolation_level=None)) as view:
        view.execute("UPDATE cases SET state = x'c1'")
    cli("erase", "--case", SECRET)
    assert files_with(cli.store) == []
    cli("consume", "--once")
    assert cli.outcomes() == OUTCOMES


def test_damaged_page_of_the_log_is_reported_and_the_way_out_works(cli):
    cli.feed(*secret_records(), *OTHERS)
    with closing(sqlite3.connect(path := cli.store / "log" / "0.db")) as db:
        ((page,),) = db.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'bookmark'")
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), b"\x09quokka", (page - 1) * 4096 + 7)
    assert "damaged pages" in cli("erase", "--case", SECRET, status=2).err
    assert files_with(cli.store) == ["log/0.db"]
    cli("export", "--events", "backup")
    shutil.rmtree(cli.store)
    cli("ingest", backup_in(cli, "backup"))
    assert cli.outcomes("replay") == OUTCOMES
    assert files_with(cli.store) == []


def test_backup_carries_the_erasure_and_the_open_incidents(cli):
    cli.feed(*secret_records("first"), *OTHERS, *secret_records())
    # Only the handover keeps this incident open, and it stands at an event that is erased.
    cli("consume", "--once", "--config", cli.config("threshold: 0.99"))
    cli("export", "--events", "before")
    cli("erase", "--case", SECRET, "--case", "first")
    cli("export", "--events", "after")
    for backups in (
        [backup_in(cli, "after")],
        [backup_in(cli, "before"), backup_in(cli, "after")],
        [],
    ):
        shutil.rmtree(cli.store if backups else cli.store / "views")
        for backup in backups:
            cli("ingest", backup)
        cli.feed(*secret_records())
        assert files_with(cli.store) == []
        assert sum(cli.outcomes().values()) == 3
        assert open_cases(cli) == ["wrong"]


def test_id_that_was_never_seen_is_kept_out_and_only_then_is_the_format_raised(cli):
    cli.feed(*OTHERS)
    cli("retention", "--keep", "90d")
    assert Store(cli.store).settings()["format"] == 1
    assert "had no events of" in cli("erase", "--case", SECRET).err
    assert Store(cli.store).settings()["format"] == 2
    cli.feed(*secret_records())
    assert files_with(cli.store) == []
    assert cli.outcomes() == OUTCOMES


def test_no_position_is_used_twice_and_an_empty_store_still_reports(cli):
    cli.feed(*secret_records())
    cli("erase", "--case", SECRET)
    assert cli.outcomes() == cli.outcomes("replay") == {}
    cli.feed(trace("next"))
    with closing(Store(cli.store).open_log()) as log:
        assert [stored.position for stored in log.read(0, 99)] == [4, 5]


def test_erasure_that_stops_after_any_step_is_finished_by_the_next_consumer(cli, monkeypatch):
    monkeypatch.setattr(log_erasing, "_SLICE_CASES", 2)
    cli.feed(*OTHERS, *secret_records(), *secret_records("z-quokka"))
    announce(Store(cli.store), None, erasures([SECRET, "z-quokka"]))
    assert "being erased" in cli("export", "--events", "x", status=2).err
    shutil.copytree(cli.store, "start")
    steps, is_stopped = 0, True
    while is_stopped:
        shutil.rmtree(cli.store)
        shutil.copytree("start", cli.store)
        with closing(finish_erasures(Store(cli.store), 0)) as job:
            is_stopped = len(list(zip(range(steps), job, strict=False))) == steps
        steps += 1
        cli("consume", "--once")
        assert files_with(cli.store) == []
        assert cli.outcomes() == OUTCOMES
    assert steps > 5


@pytest.mark.parametrize("failing", ["remove_events", "finish_removal", "note_scrubbed"])
def test_erasure_that_fails_between_two_files_needs_no_rebuild(cli, monkeypatch, failing):
    def fail(*_):
        raise sqlite3.OperationalError("disk I/O error")

    cli.feed(*OTHERS, *secret_records())
    with monkeypatch.context() as patched:
        patched.setattr(log_erasing.LogEraser, failing, fail)
        cli("erase", "--case", SECRET, status=2)
        assert "not finished: disk I/O error" in cli("consume", "--once", status=2).err
    assert "rebuilding" not in cli("consume", "--once").err
    assert files_with(cli.store) == []
    assert cli.outcomes() == OUTCOMES


def test_erase_does_not_claim_success_while_a_reader_holds_the_old_pages(cli, monkeypatch):
    monkeypatch.setattr(request, "PATIENCE_SECONDS", 0)
    cli.feed(*secret_records(), *OTHERS)
    with closing(sqlite3.connect(cli.store / "log" / "0.db")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM events").fetchall()
        assert "still reading" in cli("erase", "--case", SECRET, status=2).err
        assert cli.outcomes() == OUTCOMES
        reader.rollback()
        cli("erase", "--case", SECRET)
        assert files_with(cli.store) == []


def test_released_store_is_erased_from(cli):
    with tarfile.open(ROOT / "tests" / "support" / "format-1.tar.gz") as archive:
        archive.extractall("old", filter="data")
    (store,) = (path.parent for path in cli.folder.glob("old/**/store.json"))
    (incident, *_) = cli.json("incidents", "--store", store)
    before = cli.json("replay", "--store", store)["trials"]
    cli("erase", "--case", incident["case"], "--store", store)
    cli("consume", "--once", "--store", store)
    assert incident not in cli.json("incidents", "--store", store)
    assert cli.outcomes("report", "--store", store) == cli.outcomes("replay", "--store", store)
    assert cli.json("report", "--store", store)["trials"] < before


def test_erasure_that_an_earlier_release_could_not_read_takes_effect(cli):
    cli.feed(*secret_records(), *OTHERS)
    with closing(Store(cli.store).open_log()) as log:
        log.add_dead_letter(DeadLetter(1, None, "unknown schema", erasures([SECRET])[0].message))
    cli("consume", "--once")
    assert files_with(cli.store) == []
    assert cli.json("dead-letters") == []


def test_mistyped_store_or_empty_id_is_refused(cli):
    assert "There is no store" in cli("erase", "--case", "c", status=2).err
    assert not cli.store.exists()
    assert "--case is empty" in cli("erase", "--case", "", status=2).err


def test_payments_are_private_even_in_a_folder_that_others_can_read(cli):
    mask = os.umask(0)
    try:
        cli.store.mkdir(0o755)
        cli.feed(*secret_records(), trace(SECRET, at="?"), options=["--skip-invalid"])
        cli("replay", "--name", "kept")
    finally:
        os.umask(mask)
    folders = {name.split("/")[0] for name in files_with(cli.store)}
    assert len(folders) == 4
    assert {(cli.store / folder).stat().st_mode & 0o777 for folder in folders} == {0o700}


LABEL = encode(CaseLabelled(id="l", case_id="é1", at=1, expected="null")).message


@pytest.mark.parametrize(
    "message",
    [
        b'{"id": "\\u00e91", "fixtures": {"invoices": [{"id": "7"}]}}',
        '{"id": "7", "Case_ID": "é1"}'.encode(),
        '{"calls": [{"id": "7"}], "caseId": "é1", "final": {'.encode(),
        "{'caseId': 'é1', 'amount': 7}".encode(),
        '["é1", "Acme, Inc"]'.encode(),
        "Acme;é1;77\n".encode(),
        LABEL[:-3],
        b"\0\0\0\0\1" + LABEL[10:],
    ],
)
def test_broken_record_is_known_by_its_case(message):
    assert cases_named_in(message) & {"é1", "7"} == {"é1"}


def test_erased_case_leaves_a_running_servers_pages_and_cannot_be_posted_again(cli, start_server):
    cli.feed(*secret_records(), *OTHERS)
    server = start_server()

    def page(path, **query):
        return server.client.get(path, params=query).text

    wait_until(lambda: SECRET in page("/search", q=PAYER))
    assert any(name.startswith("search/") for name in files_with(cli.store))

    cli("erase", "--case", SECRET)

    server.post(*secret_records())
    assert "Dropped 3 records of erased cases" in server.output
    assert [p for p in ("/", "/incidents", "/search") if "quokka" in page(p).lower()] == []
    assert SECRET not in page("/search", q=PAYER)
    assert files_with(cli.store) == []


def test_erased_document_leaves_the_counts_of_every_field(cli):
    cli("consume", "--once", "--config", cli.config(documents.CONFIG))
    for name, vendor in (("d", "Acme"), (SECRET, PAYER)):
        cli.feed(
            documents.output(name, vendor=vendor, tax=5, route=vendor),
            documents.gold(name, vendor=vendor, tax=None, route=vendor),
        )
    cli("erase", "--case", SECRET)
    assert files_with(cli.store) == []
    assert open_cases(cli) == ["d"]
    assert documents.counts(cli.json("report"), "tax") == {"hallucinated": 1}
    assert cli.json("report")["fields"] == cli.json("replay")["fields"]


def test_histogram_loses_a_trial_that_a_late_call_had_regraded(cli):
    cli.feed(trace(trialId="t"), trace("other"))
    late = CallsAdded(id="x", case_id="c", at=now_micros(), trial_id="t", calls=[{"name": "pay"}])
    with closing(Store(cli.store).open_log()) as log:
        log.append([encode(late)])
    cli("consume", "--once")
    cli("erase", "--case", "c")
    with open_workspace(Store(cli.store)) as workspace:
        (view,) = workspace.live_views()
        assert [trials for _, _, _, trials, _ in view.tallies.histograms()] == [1]
