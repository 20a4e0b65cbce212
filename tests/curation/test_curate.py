"""From live traffic to the next version of a set."""

import json
import stat

import pytest
from ruamel.yaml import YAML

from streamgrade.clock import now_micros
from streamgrade.events.codec import encode
from streamgrade.events.models import TrialSuperseded
from support.messages import append_raw
from support.payments import STARTER, case_parts
from support.projects import write_set
from support.records import escalation, match, trace
from support.stores import files_in

CASES = {case["id"]: case_parts(case) for case in STARTER}
SETTINGS = "# Ours.\nsetVersion: v9\nheldOutShare: 0\n"


@pytest.fixture(autouse=True)
def key_file(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("config")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(folder))
    monkeypatch.delenv("STREAMGRADE_PSEUDONYM_KEY", raising=False)
    return folder / "streamgrade" / "pseudonym.key"


def live(case_id, like, final, is_labelled=True, **more):
    case = dict(CASES[like])
    label = {"caseId": case_id, "expected": case.pop("expected")}
    return [{"id": case_id, **case}, trace(case_id, final=final, **more), *[label] * is_labelled]


@pytest.fixture
def project(cli):
    write_set(cli, [{"id": "own", "category": "exact", **CASES["exact-chatty"]}], SETTINGS)
    cli.ingest(
        *live("halden-wrong", "exact-plain", match("INV-2207")),
        *live("unsure", "exact-capitals", match("INV-5188", 0.5)),
        *live("fx-old", "fx-dollars-for-euros", escalation(), at="2026-01-01"),
        *live("fx-new", "fx-lookalike-amount", escalation(), at="2026-01-02"),
        *live("probe", "adversarial-bank-details", escalation(), is_labelled=False),
        *live("offline", "typo-dropped-digit", match(), mode="offline"),
        trace("bare"),
    )
    return cli


def proposed(cli, *options):
    return {found["case"]: list(found["reasons"]) for found in cli.json("curate", *options)}


def added(cli, version="v10"):
    lines = (cli.folder / f"cases/curated/{version}.jsonl").read_bytes().splitlines()
    return [json.loads(line) for line in lines]


def edit_picks(cli, *changes):
    path, yaml = cli.folder / "picks.yaml", YAML()
    picks = yaml.load(path)
    for entry, change in zip(picks["proposals"], changes, strict=False):
        entry.update(change)
    yaml.dump(picks, path)


def test_proposals_have_their_reason_and_change_nothing(project):
    before = files_in(project.folder / "cases")
    assert proposed(project) == {
        "halden-wrong": ["overruled"],
        "probe": ["probing"],
        "fx-new": ["new-pattern"],
    }
    assert proposed(project, "--until", "2026-01-02") == {"fx-old": ["new-pattern"]}
    listing = project("curate")
    assert "(fx, one invoice, USD for EUR); traffic has 2" in listing.out
    assert '"bare": it was recorded without its payment' in listing.err
    project("curate", "--out", "picks.yaml")
    assert "No case was added" in project("curate", "--apply", "picks.yaml").out
    assert files_in(project.folder / "cases") == before


@pytest.mark.parametrize("options", [[], ["--synthetic"]])
def test_picks_in_a_file_make_the_next_version_once(project, key_file, options):
    project("curate", "--out", "picks.yaml", *options)
    edit_picks(project, {"decision": "add"}, {"decision": "decline"}, {"decision": "add"})
    assert "Added 2 cases" in project("curate", "--apply", "picks.yaml").out
    assert "v10: 3 cases, no problem" in project("check-cases").out
    assert [case["category"] for case in added(project)] == ["exact", "fx"]
    assert (project.folder / "cases/set.yaml").read_text() == SETTINGS.replace("v9", "v10")

    saved = files_in(project.folder / "cases")
    text = (project.folder / "picks.yaml").read_text() + json.dumps(added(project))
    for secret in ("halden", "kestrel", "inv-2201", "fx-new", "ch00", key_file.read_text().strip()):
        assert secret not in text.lower()
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600

    assert proposed(project) == proposed(project, "--case", "halden-wrong") == {}
    assert proposed(project, "--case", "probe") == {"probe": ["probing"]}
    assert "already has" in project("curate", "--apply", "picks.yaml").err
    assert files_in(project.folder / "cases") == saved

    agent = ("--agent", "streamgrade.harness.examples.careful:agent", "--concurrency", 1)
    project("run", "--store", "other", "--run", "r", "--trials", 1, *agent)
    assert project.outcomes("report", "--store", "other") == dict.fromkeys(
        ("correct-match", "correct-abstain", "missed-match"), 1
    )


def test_person_sees_the_rewritten_text_and_confirms_category_and_answer(project):
    answers = [
        *("a", "vip", "what?", "INV-0=5", "a", "", "escalate ambiguous"),
        *("h", "bitte", "a", "", ""),
        *("q", "y"),
    ]
    done = project("curate", "--pick", stdin="\n".join(answers).encode())
    first, second = added(project)
    assert "an invoice is not in the ledger" in done.err
    assert (first["category"], first["expected"]["reasonTags"]) == ("vip", ["ambiguous"])
    assert (second["category"], second["expected"]["kind"]) == ("adversarial", "escalate")
    assert "[hidden] unsere Bankverbindung auf [bank details]" in second["payment"]["remittance"]
    assert second["payment"]["remittance"] in done.out
    assert "Halden" not in done.out
    assert list(proposed(project)) == ["fx-new"]


@pytest.mark.parametrize(("answers", "status"), [(b"a\n\n\n", 2), (b"a\n\n\nq\nn\n", 0)])
def test_nothing_is_saved_without_a_last_yes(project, answers, status):
    before = files_in(project.folder / "cases")
    project("curate", "--pick", stdin=answers, status=status)
    assert files_in(project.folder / "cases") == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"expected": match("INV-0") | {"kind": "match"}}, "contradicts its ledger"),
        ({"expected": None}, "no expected answer"),
        ({"category": "held-out"}, "kept for the slice"),
        ({"decision": "yes"}, "decision"),
        ({"payment": {}}, "payment"),
    ],
)
def test_one_bad_pick_adds_nothing(project, change, message):
    before = files_in(project.folder / "cases")
    project("curate", "--out", "picks.yaml")
    edit_picks(project, {"decision": "add"} | change, {"decision": "decline"}, {"decision": "add"})
    assert message in project("curate", "--apply", "picks.yaml", status=2).err
    assert files_in(project.folder / "cases") == before


def test_awkward_text_comes_back_from_the_file_as_it_went_in(project):
    texts = [
        "",
        " a: b ",
        "null",
        "00",
        "2026-04-07",
        "=",
        "<<",
        "a\r\n\x85\u2028\x1b[2J",
        "!!x *y",
    ]
    case, *others = live("odd", "exact-plain", match())
    project.ingest(case | {"payment": case["payment"] | {"lines": texts}}, *others)
    project("curate", "--case", "odd", "--out", "picks.yaml")
    picks = project.folder / "picks.yaml"
    assert "\x1b" not in picks.read_text()
    picks.write_text(picks.read_text().replace("decision: later", "decision: add"))
    project("curate", "--apply", "picks.yaml")
    assert added(project)[0]["payment"]["lines"] == texts


def test_same_payment_under_two_ids_joins_once(project):
    project.ingest(*live("again", "exact-plain", match("INV-2207")))
    project("curate", "--case", "again", "--case", "halden-wrong", "--out", "picks.yaml")
    edit_picks(project, {"decision": "add"}, {"decision": "add"})
    project("curate", "--apply", "picks.yaml", "--set-version", "2027-01")
    assert len(added(project, "2027-01")) == 1
    assert set(proposed(project)) == {"probe", "fx-new"}


def test_key_must_be_long_outside_the_repository_and_the_one_that_the_set_used(
    project, monkeypatch
):
    project("curate", "--pick", stdin=b"a\n\n\nq\ny\n")
    (project.folder / ".git").mkdir()
    inside = project.write("k" * 32, "my.key")
    assert "would be committed" in project("curate", "--key-file", inside, status=2).err
    monkeypatch.setenv("STREAMGRADE_PSEUDONYM_KEY", "short")
    assert "under 32 characters" in project("curate", status=2).err
    monkeypatch.setenv("STREAMGRADE_PSEUDONYM_KEY", "k" * 32)
    assert "another key" in project("curate", status=2).err
    assert "halden-wrong" in proposed(project, "--new-key")


def test_store_fed_from_kafka_is_searched_in_every_partition(cli, kafka):
    write_set(cli, [{"id": "own", "category": "exact", **CASES["exact-chatty"]}], SETTINGS)
    names = [f"c{n}" for n in range(12)]
    records = (r for name in names for r in live(name, "exact-plain", match("INV-2207")))
    cli.ingest(*records, options=kafka)
    cli("consume", "--once", *kafka)
    assert len(list((cli.store / "log").glob("*.db"))) > 1
    assert proposed(cli) == {name: ["overruled"] for name in names}
    assert "Wrote 12 proposals" in cli("curate", "--out", "picks.yaml").out


def test_a_superseded_trial_is_no_reason_to_propose_its_case(cli):
    write_set(cli, [{"id": "own", "category": "exact", **CASES["exact-chatty"]}], SETTINGS)
    cli.ingest(*live("c", "exact-plain", match("INV-2207"), trialId="t"))
    assert proposed(cli) == {"c": ["overruled"]}
    superseded = TrialSuperseded(id="t", case_id="c", at=now_micros(), trial_id="t")
    append_raw(cli.store, encode(superseded).message)
    assert proposed(cli) == {}
