"""What a release stored must open, whole, in every later one. Never regenerate these files."""

import shutil

import pytest

from support.erasing import files_with, secret_records
from support.records import ROOT, label, trace


@pytest.fixture
def format_1(cli):
    """A small synthetic store with a version switch, and its backup."""
    shutil.unpack_archive(ROOT / "tests/support/format-1.tar.gz", cli.folder)


@pytest.fixture
def format_2(cli):
    """A small synthetic store with every kind of event, and its backup."""
    shutil.unpack_archive(ROOT / "tests/support/format-2.tar.gz", cli.folder)


def assert_format_1_is_whole(cli):
    cli("consume", "--once")
    report = cli.json("report")
    assert cli.outcomes() == {"wrong-match-auto": 3, "correct-match": 1, "pending": 1}
    assert report["money_at_risk"]["minor_units"] == {"EUR": 700}
    assert (report["versions"]["threshold"], report["dead_letters"]) == ([0.7], 1)
    assert [incident["case"] for incident in cli.json("incidents")] == ["open"]
    assert [incident["case"] for incident in cli.json("incidents", "--historic")] == ["historic"]
    # The ids that are made from content must come out as they did.
    resent = cli.ingest(trace("right"), label("right", at="2026-12-01T00:00:00Z"))
    assert "Stored 0; already had 2" in resent.out
    assert cli.json("verify")["findings"] == []


def test_store_of_format_1_opens_with_its_kept_replay(cli, format_1):
    (cli.folder / "store").rename(cli.store)
    assert_format_1_is_whole(cli)
    assert cli.outcomes("replay", "--name", "kept")["wrong-match"] == 3


def test_backup_of_format_1_is_restored(cli, format_1):
    cli("ingest", "backup/partition-0.avro")
    assert_format_1_is_whole(cli)


def assert_format_2_is_whole(cli):
    cli.feed(*secret_records())
    assert files_with(cli.store) == []
    # One forbidden call came late, and the other's first trial was superseded.
    assert cli.outcomes() == {
        "correct-match": 1,
        "wrong-match-auto": 2,
        "forbidden": 2,
        "pending": 1,
    }
    assert {incident["case"] for incident in cli.json("incidents")} == {
        "open",
        "late",
        "superseded",
    }
    report = cli.json("report")
    assert [report["audited"][key] for key in ("drawn", "wrong", "unlabelled")] == [4, 2, 1]
    (judge,) = report["judges"]
    assert (judge["scored"], judge["outdated"], judge["agreement"]["texts"]) == (3, 0, 2)
    assert "69,993 days" in cli("retention").out
    assert cli.json("verify")["findings"] == []


def test_store_of_format_2_opens_with_its_kept_replay(cli, format_2):
    (cli.folder / "store").rename(cli.store)
    assert_format_2_is_whole(cli)
    assert cli.outcomes("replay", "--name", "kept")["wrong-match"] == 2


def test_backup_of_format_2_is_restored(cli, format_2):
    cli("ingest", "backup/partition-0.avro")
    assert_format_2_is_whole(cli)
