import json
import shutil
import sqlite3
import stat
from contextlib import closing

import pytest

from streamgrade.events.codec import encode
from streamgrade.events.models import IncidentAcknowledged, TrialRecorded
from streamgrade.store.directory import Store
from support.records import label, trace


def test_store_is_private_and_stays_out_of_git(cli):
    cli.feed(trace())
    assert stat.S_IMODE(cli.store.stat().st_mode) == 0o700
    assert stat.S_IMODE((cli.store / "log/0.db").stat().st_mode) == 0o600
    assert (cli.store / ".gitignore").read_text() == "*\n"


def test_store_in_a_folder_with_other_files_hides_none_of_them_from_git(cli):
    cli.ingest(trace(), options=["--store", "."])
    assert not (cli.folder / ".gitignore").exists()


@pytest.mark.parametrize("command", [["report"], ["consume", "--once"], ["ingest", "-"]])
def test_newer_format_is_refused(cli, command):
    cli.feed(trace())
    (cli.store / "store.json").write_text(json.dumps({"format": 3}))
    assert "has format 3, and this streamgrade reads up to 2" in cli(*command, status=2).err


@pytest.mark.parametrize("damage", ["deleted", "garbage", "half overwritten", "other format"])
def test_unusable_view_is_rebuilt(cli, damage):
    cli.feed(*(trace(f"c{n}") for n in range(500)))
    (view,) = cli.store.glob("views/*/0.db")
    if damage == "deleted":
        view.unlink()
    elif damage == "other format":
        with closing(sqlite3.connect(view)) as db:
            db.execute("PRAGMA user_version = 99")
    else:
        keep = view.read_bytes()[: 8192 if damage == "half overwritten" else 0]
        view.write_bytes(keep.ljust(view.stat().st_size, b"?"))
    cli.feed(label("c1"))
    assert cli.outcomes() == {"pending": 499, "correct-match": 1}


def test_view_of_a_log_that_was_restored_from_a_backup_is_not_trusted(cli):
    cli.feed(trace("a"))
    shutil.copytree(cli.store / "log", "backup")
    cli.feed(trace("lost"))
    shutil.copytree("backup", cli.store / "log", dirs_exist_ok=True)
    cli.feed(label("a"))
    assert cli.outcomes() == {"correct-match": 1}


def test_second_consumer_is_refused_until_the_first_is_gone(cli, start_consumer):
    first = start_consumer()
    first.metrics()
    assert "Another consumer" in cli("consume", "--once", status=2).err
    first.kill()
    cli("consume", "--once")


def test_event_damaged_after_its_grade_does_not_stop_the_consumer_for_good(cli):
    cli.ingest(trace("a"), trace("b", final=None))
    cli("consume", "--once", "--config", cli.config("policy: {}"))
    log = cli.store / "log/0.db"
    log.write_bytes(log.read_bytes().replace(b'"confidence":0.95', b'"confidence":0.15'))
    cli.feed({"id": "a", "fixtures": {"invoices": []}})
    report = cli.json("report")
    assert (report["trials"], report["dead_letters"]) == (1, 1)


def test_rare_events_are_found_through_an_index(tmp_path):
    log = Store.open_for_writing(tmp_path).open_log()
    head = {"case_id": "c", "at": 10**15}
    notes = [IncidentAcknowledged(id=str(n), incidents=[], **head) for n in range(3)]
    trials = [TrialRecorded(id=str(n), calls=[], final="null", **head) for n in range(2000)]
    log.append([encode(event) for event in (notes[0], *trials, *notes[1:])])
    steps = []
    log._db.set_progress_handler(lambda: steps.append(1), 1)
    assert [event.id for event in log.all_of(IncidentAcknowledged, up_to=2002)] == ["0", "1"]
    assert len(steps) < len(trials)
