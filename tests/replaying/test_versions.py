"""Any run under any version: listed, compared, as of a time, kept, resumed and dropped."""

import csv
import subprocess

import duckdb

from streamgrade.replay import regrade, units
from support.processes import STREAMGRADE, wait_until
from support.records import ago, case, expect, label, match, payment, trace


def wrong(case_id, confidence=0.95, amount=100, category="fx", **more):
    return (
        case(case_id, category=category, payment=payment(amount), at=ago(days=5)),
        trace(case_id, final=match(confidence=confidence), **more),
        label(case_id, "INV-2", at=ago(days=2)),
    )


def test_versions_and_runs_are_listed_and_an_old_version_replays(cli):
    cli.feed(*wrong("a", run="monday", at=ago(days=1)), trace("b", run="tuesday", model="m"))
    cli("consume", "--once", "--config", cli.config("threshold: 0.99\ncosts: {review: 2}"))
    old, live = cli.json("versions")
    assert (old["live"], live["live"], live["config"]["threshold"]) == (False, True, 0.99)
    assert "threshold absent, costs.review 1.0" in cli("versions").out
    assert cli.json("versions", old["version"], live["version"][:6]) == [
        {"key": "costs.review", "old": 1, "new": 2},
        {"key": "threshold", "old": None, "new": 0.99},
    ]
    assert "policy.tolerance_minor" in cli("versions", cli.config("policy: {}")).out
    assert [(r["run"], r["labelled_trials"]) for r in cli.json("runs")] == [
        ("tuesday", 0),
        ("monday", 1),
    ]
    assert "tuesday" in cli("runs").out
    assert cli.outcomes("replay", "--version", old["version"], "--run", "monday") == {
        "wrong-match-auto": 1
    }
    assert "streamgrade versions" in cli("replay", "--version", "nothing", status=2).err


def test_as_of_grades_with_only_the_labels_known_then(cli):
    cli.feed(
        trace(at=ago(days=9)),
        case(category="fx", expected=expect("INV-3"), at=ago(days=8)),
        label(at=ago(days=6)),
        label(expected=None, at=ago(days=4)),
        label(invoice="INV-2", at=ago(days=2)),
    )
    assert [
        next(iter(cli.outcomes("replay", "--as-of", f"{days}d"))) for days in (9, 7, 5, 3, 1)
    ] == [*("pending", "wrong-match-auto", "correct-match", "pending", "wrong-match-auto")]
    earliest = cli.json("replay", "--as-of", "9d")
    assert list(earliest["categories"]) == ["fx"]
    assert earliest["flipped_trials"][0]["to_reason"].startswith("The case has no label")


def test_unchanged_threshold_in_a_config_keeps_what_a_live_trial_really_did(cli):
    cli.ingest(*wrong("a", 0.85, mode="live", autoApplied=True))
    cli("consume", "--once", "--config", cli.config("threshold: 0.9"))
    for same in ("threshold: 0.9\ncosts: {review: 2}", "threshold: 0.9\nallowed_tools: []"):
        assert cli.json("replay", "--config", cli.config(same))["flips"] == []
    (flipped,) = cli.json("replay", "--config", cli.config("threshold: 0.91"))["flipped_trials"]
    assert "The trace says that it was auto-applied" in flipped["from_reason"]
    assert "0.85 is under the threshold 0.91" in flipped["to_reason"]


def test_thresholds_by_category_apply_alike_in_a_replay_and_in_the_stream(cli):
    records = [
        r for c in ("fx", "typo", "exact") for r in wrong(c, 0.95, category=c, threshold=0.5)
    ]
    cli.feed(*reversed(records))
    config = cli.config("thresholds: {fx: 0.96, typo: never}")
    replayed = cli.json("replay", "--config", config)
    assert replayed["versions"]["threshold"] == [0.5, 0.96, "never"]
    assert {name: len(f["flips"]) for name, f in replayed["categories"].items()} == {
        "exact": 0,
        "fx": 1,
        "typo": 1,
    }
    cli("consume", "--once", "--config", config)
    assert cli.json("report")["outcomes"] == replayed["outcomes"]
    assert cli.outcomes("replay", "--config", cli.config("thresholds: {fx: 0.96}")) == {
        "wrong-match": 1,
        "wrong-match-auto": 2,
    }
    assert cli.outcomes("replay", "--threshold", "0.9") == {"wrong-match-auto": 3}
    assert (
        "thresholds.fx is 96"
        in cli("replay", "--config", cli.config("thresholds: {fx: 96}"), status=2).err
    )


def test_flipped_trials_are_exported_with_reasons_and_text_stays_text(cli):
    cli.feed(*wrong("=cmd()", amount=-5), *wrong("big", amount=900), *wrong("stays", 0.99))
    for name in ("flips.csv", "flips.parquet"):
        cli("replay", "--threshold", "0.97", "--flips", name, "--cases", 0)
    with (cli.folder / "flips.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [(row["case"], row["amount_minor"]) for row in rows] == [
        ("big", "900"),
        ("'=cmd()", "-5"),
    ]
    assert "0.95 is under the threshold 0.97" in rows[0]["to_reason"]
    assert duckdb.sql("""SELECT "case", "to" FROM 'flips.parquet'""").fetchall() == [
        ("big", "wrong-match"),
        ("=cmd()", "wrong-match"),
    ]
    assert ".csv or .parquet" in cli("replay", "--flips", "flips.xlsx", status=2).err


def test_named_replay_keeps_its_result_while_the_store_moves_on_until_it_is_dropped(cli):
    cli.feed(*wrong("a"))
    options = ("--config", cli.config("allowed_tools: []\nthreshold: 0.99"), "--since", "7d")
    first = cli.json("replay", "--name", "strict", *options)
    cli.feed(label("a"), trace("b"))
    assert (
        cli.json("replay", "--name", "strict")
        == cli.json("replay", "--name", "strict", *options)
        == first
    )
    assert [(r["name"], r["done"]) for r in cli.json("replays")] == [("strict", True)]
    assert "--since 7d" in cli("replays").out
    assert "other options" in cli("replay", "--name", "strict", "--threshold", "0.5", status=2).err

    for part in cli.store.glob("replays/strict/*.npz"):
        part.write_bytes(b"damaged")
    assert cli.json("replay", "--name", "strict") == first
    cli("replays", "--drop", "strict")
    assert cli.json("replays") == []
    assert "can't name a replay" in cli("replays", "--drop", "../log", status=2).err


def test_interrupted_replay_grades_only_what_is_left(cli, monkeypatch):
    cli.feed(*(record for n in range(10) for record in wrong(f"c{n}")))
    monkeypatch.setattr(units, "UNIT_EVENTS", 5)
    monkeypatch.setattr(units, "cores", lambda: 1)
    attempts = []

    def interrupted(job, unit):
        attempts.append(unit)
        if len(attempts) == 3:
            raise KeyboardInterrupt
        return units.regrade_unit(job, unit)

    monkeypatch.setattr(regrade, "regrade_unit", interrupted)
    cli("replay", "--name", "n", "--as-of", "3d", status=130)
    assert cli.json("replays")[0]["done"] is False
    assert cli.outcomes("replay", "--name", "n") == {"pending": 10}
    assert (len(attempts), len(set(attempts))) == (6, 5)


def test_killed_replay_on_several_cores_resumes_to_the_live_counts(cli):
    cli.ingest(
        *(r for n in range(33_000) for r in (trace(f"c{n}"), label(f"c{n}", f"INV-{n % 3}")))
    )
    cli("consume", "--once")
    command = [*STREAMGRADE, "replay", "--name", "n"]
    with subprocess.Popen(command, cwd=cli.folder, stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: len(list(cli.store.glob("replays/n/*.*.npz"))) > 1)
        process.kill()
    resumed = cli.json("replay", "--name", "n")
    assert (resumed["flips"], resumed["trials"]) == ([], 33_000)
    assert resumed["outcomes"] == cli.json("report")["outcomes"]


def test_new_threshold_for_one_category_leaves_the_live_trials_of_another_alone(cli):
    cli.ingest(*wrong("a", category="typo", mode="live", autoApplied=False))
    cli("consume", "--once", "--config", cli.config("threshold: 0.9"))
    config = cli.config("threshold: 0.9\nthresholds: {fx: 0.99}")
    assert cli.json("replay", "--config", config)["flips"] == []


def test_as_of_is_not_changed_by_a_later_version_of_the_case(cli):
    cli.feed(trace(at=ago(days=9)))
    cli.feed(case(setVersion="v1", expected=expect(), at=ago(days=9)), case(setVersion="v2"))
    assert cli.outcomes("replay", "--as-of", "5d") == {"correct-match": 1}
