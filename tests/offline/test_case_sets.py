import json
from collections import Counter

import pytest

from support.projects import gate, invoice, run, set_case, write_agent, write_set
from support.records import expect, expect_escalation, trace


def slices(cli):
    cases = json.loads((cli.folder / "cases/set.lock").read_text())["cases"]
    return {case_id: locked["slice"] for case_id, locked in cases.items()}


@pytest.mark.parametrize(
    ("cases", "says"),
    [
        ([set_case("a", expected=expect("INV-2")), set_case("b")], 'all.jsonl:1: "a" has changed'),
        ([set_case("a"), set_case("b"), set_case("c")], '"c" is new'),
        ([set_case("a")], '"b" is gone'),
    ],
)
def test_change_needs_a_new_version_even_to_update_the_lock(cli, cases, says):
    write_set(cli, [set_case("a"), set_case("b")])
    write_set(cli, cases, lock=False)
    for options in ([], ["--update"]):
        assert says in cli("check-cases", *options, status=2).err
    assert says in run(cli, *write_agent(cli, "return RIGHT"), status=2).err

    cli.write("setVersion: v2", "cases/set.yaml")
    assert "out of date" in cli("check-cases", status=2).err
    cli("check-cases", "--update")
    assert "v2" in cli("check-cases").out

    cli.write("setVersion: v1", "cases/set.yaml")
    assert "was used before" in cli("check-cases", "--update", status=2).err


def test_layout_order_and_notes_are_no_change(cli):
    write_set(cli, [set_case("a"), set_case("b")])
    (cli.folder / "cases/all.jsonl").unlink()
    edited = [set_case("b", note="why"), dict(reversed(set_case("a").items()))]
    cli.write(
        json.dumps(edited, indent=2).replace("\n", "\r\n").encode("utf-8-sig"), "cases/x.json"
    )
    assert "2 cases, no problem" in cli("check-cases").out


def ledger(*invoices):
    return {"fixtures": {"invoices": list(invoices)}}


@pytest.mark.parametrize(
    ("bad", "says"),
    [
        (set_case("a"), 'the id "a" is repeated from cases/all.jsonl:1'),
        (set_case("b", expected=expect("INV-9")), "an invoice is not in the ledger"),
        (set_case("b", expected=expect(amount=99)), "don't add up to the payment"),
        (set_case("b", **ledger(invoice(openMinor=0))), "already settled"),
        (set_case("b", **ledger(invoice(openMinor=40))), '"INV-1" gets 100, and has 40 open'),
        (set_case("b", **ledger(invoice(), invoice())), 'has the invoice "INV-1" 2 times'),
        (set_case("b", **ledger(invoice(openMinor="1"))), "fixtures.invoices[0].openMinor is"),
        (set_case("b", expected=None), "expected is null"),
        (set_case("b", setVersion="v0"), 'set.yaml says "v1"'),
        (set_case("b", category="held-out"), "kept for the slice"),
        (trace(), "this is a trace"),
    ],
)
def test_check_names_the_line_of_a_bad_case(cli, bad, says):
    write_set(cli, [set_case("a"), bad], lock=False)
    line = cli("check-cases", "--update", status=2).err.splitlines()[0]
    assert line.startswith("cases/all.jsonl:2: ")
    assert says in line
    assert not (cli.folder / "cases/set.lock").exists()


def test_category_under_its_minimum_is_named_even_if_it_is_empty(cli):
    settings = "setVersion: 1\ncategories: [exact, fx]\nminCasesPerCategory: 2"
    write_set(cli, 1, settings, lock=False)
    said = cli("check-cases", status=2).err
    assert '"exact" has 1 cases; it needs 2' in said
    assert '"fx" has 0 cases' in said


def test_files_of_a_newer_format_are_refused(cli):
    write_set(cli)
    lock = cli.folder / "cases/set.lock"
    lock.write_text(lock.read_text().replace('"format": 1', '"format": 2'))
    assert "Upgrade" in cli("check-cases", status=2).err
    cli.write("format: 2\nsetVersion: v1", "cases/set.yaml")
    assert "set.yaml: in format, 2 is newer" in cli("check-cases", status=2).err


def test_subsets_are_stratified_and_stay_as_the_set_grows(cli):
    def cases(count):
        return [set_case(f"{name}{n}", name) for name in "ab" for n in range(count)]

    write_set(cli, cases(10))
    before = slices(cli)
    for name in "ab":
        counts = Counter(s for case_id, s in before.items() if case_id[0] == name)
        assert counts == {"smoke": 2, "held-out": 2, "rest": 6}
    write_set(cli, cases(30), "setVersion: v2")
    assert before.items() <= slices(cli).items()
    assert Counter(slices(cli).values()) == {"smoke": 4, "held-out": 12, "rest": 44}


def test_held_out_slice_runs_only_when_asked_and_shows_only_totals(cli):
    write_set(
        cli, [set_case(f"secret{n}", "rare", expected=expect_escalation()) for n in range(10)]
    )
    hidden = [case_id for case_id, name in slices(cli).items() if name == "held-out"]
    agent = write_agent(cli, "return RIGHT")
    run(cli, *agent, name="full")
    assert len(cli.json("report")["case_patterns"]) == 8
    assert all(cli("show", case_id, status=2) for case_id in hidden)

    shown = [run(cli, *agent, "--subset", "held-out").out]
    for rebuilt in (False, True):
        if rebuilt:
            for path in cli.store.glob("views/*/*"):
                path.unlink()
            cli("consume", "--once")
        report = cli.json("report", "--run", "r")
        assert (report["outcomes"]["wrong-match-auto"], report["case_patterns"]) == (2, [])
        assert list(report["categories"]) == ["held-out"]
        result = gate(cli, "r", "--junit", "g.xml", "--markdown", "g.md", status=1)
        rule = result["rules"]["cases with wrong-match-auto in held-out"]
        assert (rule["cases"], rule["held_out_cases"]) == ([], 2)
        shown += [json.dumps(result), *((cli.folder / n).read_text() for n in ("g.xml", "g.md"))]
        shown += [
            cli(name, "--cases", 99, *j).out
            for name in ("report", "replay")
            for j in ([], ["--json"])
        ]
    shown += cli("baseline", "--run", "r")[1:]
    assert [text for text in [*hidden, "held-out-"] if text in "".join(shown)] == []
