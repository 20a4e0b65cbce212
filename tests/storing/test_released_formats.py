"""What a release stored must open, whole, in every later one. Never regenerate these files."""

import shutil

import pytest

from support.records import ROOT, label, trace


@pytest.fixture
def released(cli):
    """A small synthetic store of format 1, with a version switch, and its backup."""
    shutil.unpack_archive(ROOT / "tests/support/format-1.tar.gz", cli.folder)


def assert_whole(cli):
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


def test_store_of_format_1_opens_with_its_kept_replay(cli, released):
    (cli.folder / "store").rename(cli.store)
    assert_whole(cli)
    assert cli.outcomes("replay", "--name", "kept")["wrong-match"] == 3


def test_backup_of_format_1_is_restored(cli, released):
    cli("ingest", "backup/partition-0.avro")
    assert_whole(cli)
