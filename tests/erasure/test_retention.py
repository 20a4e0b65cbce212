import json
import os
import shutil
import time
from contextlib import closing

import pytest

from streamgrade.clock import now_micros
from streamgrade.erasure import expiring
from streamgrade.events.times import DAY
from streamgrade.intake.recorder.spool import SpoolWriter
from streamgrade.store.directory import Store
from streamgrade.store.log_records import DeadLetter
from support.erasing import SECRET, backup_in, files_with, secret_records
from support.processes import wait_until
from support.records import ago, case, label, match, trace

OLD = ago(days=40)


def cases_in(cli):
    with closing(Store(cli.store).open_log()) as log:
        return {stored.case_id for stored in log.read(0, log.end())} - {""}


def test_rule_erases_quiet_cases_and_spares_recent_labels_and_open_incidents(cli):
    cli.feed(
        *secret_records(at=OLD),
        trace("old", at=OLD),
        trace("relabelled", at=OLD),
        label("relabelled", at=ago(days=2)),
        trace("paging", at=OLD, final=match("INV-9")),
        label("paging", at=OLD),
        trace("recent"),
    )
    version = Store(cli.store).live_version()
    assert "off" in cli("retention").out
    assert len(cases_in(cli)) == 5

    assert "will be erased for good" in cli("retention", "--keep", "30d").err
    assert "30 days" in cli("retention").out
    cli("consume", "--once")
    assert cases_in(cli) == {SECRET, "relabelled", "paging", "recent"}
    assert Store(cli.store).live_version() == version
    assert cli.outcomes() == cli.outcomes("replay")

    assert "Dropped 1 record" in cli.ingest(label("old")).err
    cli("retention", "--off")
    cli.feed(trace("old-too", at=OLD))
    assert "old-too" in cases_in(cli)


def test_acknowledged_case_expires_in_its_turn_and_so_does_one_without_a_trial(cli, monkeypatch):
    cli("retention", "--keep", "4w")
    cli.feed(*secret_records(at=OLD), case("quokka-alone"))
    cli("ack", "--all")
    cli("consume", "--once")
    assert len(cases_in(cli)) == 2
    monkeypatch.setattr(expiring, "now_micros", lambda: now_micros() + 29 * DAY)
    cli("consume", "--once")
    assert files_with(cli.store) == []
    assert cli.outcomes() == {}


def test_running_consumer_takes_up_the_rule_and_a_backup_keeps_it(cli, start_consumer):
    cli.ingest(*secret_records(at=OLD)[:2], trace("recent"))
    consumer = start_consumer()
    consumer.metrics_when(lambda metrics: metrics.sum("trials") == 2)
    cli("retention", "--keep", "30d")
    consumer.metrics_when(lambda metrics: metrics.sum("trials") == 1)
    with closing(Store(cli.store).open_log()) as log:
        wait_until(lambda: log.erasing().is_done)
    assert consumer.stop() == 0
    assert files_with(cli.store) == []
    cli("export", "--events", "backup")
    shutil.rmtree(cli.store)
    cli("ingest", backup_in(cli, "backup"))
    assert "30 days" in cli("retention").out


def test_old_history_that_comes_under_a_rule_is_kept_for_the_rules_term(cli, monkeypatch):
    cli("retention", "--keep", "10d")
    cli.feed(trace("old", at=OLD))
    cli("retention", "--keep", "20d")
    cli.feed(label("old", at=OLD))
    assert cli.outcomes() == {"correct-match": 1}
    monkeypatch.setattr(expiring, "now_micros", lambda: now_micros() + 21 * DAY)
    cli("consume", "--once")
    assert cases_in(cli) == set()


def test_what_no_erasure_can_find_expires_once_the_store_has_erased_a_case(cli):
    nameless, named = {"payer": "quokka"}, trace("mendable", costUsd="free")
    cli.feed(trace(), nameless, named, trace("gone", costUsd="free"), options=["--skip-invalid"])
    spool = SpoolWriter(cli.store / "spool-unreachable")
    for record in (nameless, named):
        spool.write(json.dumps(record).encode())
    spool.seal()
    for name in files_with(cli.store):
        os.utime(cli.store / name, (0, time.time() - 31 * 86_400))
    letters = [(31, b"quokka"), (31, json.dumps(named).encode()), (29, b"recent")]
    with closing(Store(cli.store).open_log()) as log:
        for days, message in letters:
            log.add_dead_letter(DeadLetter(now_micros() - days * DAY, None, "not Avro", message))
    cli("consume", "--once")
    assert len(files_with(cli.store)) == 3

    assert "after 30 days" in cli("erase", "--case", "gone").err
    assert "removed after 30 days: 3." in cli("consume", "--once").err
    assert files_with(cli.store) == []
    assert len(files_with(cli.store, "mendable")) == 3
    assert len(cli.json("dead-letters")) == 2
    assert "removed" not in cli("consume", "--once").err


def test_rule_removes_old_rejects_spools_and_dead_letters_with_a_warning(cli):
    for text in ("quokka", "recent"):
        cli.ingest(trace(), {"note": text}, options=["--skip-invalid"])
        spool = SpoolWriter(cli.store / "spool-unreachable")
        spool.write(json.dumps(trace(text)).encode())
        spool.seal()
    for name in files_with(cli.store):
        os.utime(cli.store / name, (0, time.time() - 40 * 86_400))
    with closing(Store(cli.store).open_log()) as log:
        log.add_dead_letter(DeadLetter(now_micros() - 40 * DAY, None, "not Avro", b"quokka"))
        log.add_dead_letter(DeadLetter(now_micros(), None, "not Avro", b"recent"))
    cli("consume", "--once")
    assert len(files_with(cli.store)) == 3

    cli("retention", "--keep", "30d")
    said = cli("consume", "--once").err
    assert "Undelivered records in" in said
    assert "Dead letters that the retention rule removed: 1" in said
    assert files_with(cli.store) == []
    assert len(files_with(cli.store, "recent")) == 3


def test_case_set_outlives_the_rule_and_a_run_says_which_cases_are_erased(cli, monkeypatch):
    cli("init")
    run = ["run", "--agent", "streamgrade.harness.examples.careful:agent", "--subset", "smoke"]
    cli(*run, "--run", "first", "--trials", "1")
    cases = cases_in(cli)
    cli("retention", "--keep", "1d")
    monkeypatch.setattr(expiring, "now_micros", lambda: now_micros() + 2 * DAY)
    cli("consume", "--once")
    assert cases_in(cli) == cases
    cli("erase", "--case", min(cases))
    assert "erased from this store: 1" in cli(*run, "--run", "second", "--trials", "1").err


@pytest.mark.parametrize("age", ["6m", "0d", "90", "1.5d", "99999d"])
def test_age_that_may_be_a_slip_is_refused(cli, age):
    assert "such as 90d" in cli("retention", "--keep", age, status=2).err
