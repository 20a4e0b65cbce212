import csv
import random
import subprocess
import sys

import pytest

from support.documents import CONFIG, counts, gold, output, scored
from support.processes import STREAMGRADE
from support.records import ROOT, ago, label, trace


@pytest.fixture
def config(cli):
    name = cli.config(CONFIG)
    cli("consume", "--once", "--config", name)
    return name


def open_incidents(cli):
    return sorted(incident["outcome"] for incident in cli.json("incidents"))


def test_late_labels_merge_field_by_field_and_can_be_withdrawn(cli, config):
    cli.feed(output(vendor="Acme", tax="5.00"))
    assert cli.json("report")["cost_per_1000"] is None
    cli.feed(gold(tax=6, at=ago(hours=3)))
    report = cli.json("report")
    assert (counts(report, "tax"), counts(report, "vendor")) == ({"wrong": 1}, {"pending": 1})
    cli.feed(gold(vendor="ACME", at=ago(hours=2)), gold(tax=5, at=ago(hours=4)))
    report = cli.json("report")
    assert (counts(report, "tax"), counts(report, "vendor")) == ({"wrong": 1}, {"correct": 1})
    cli.feed({"caseId": "d", "expected": None})
    assert cli.outcomes() == {"pending": 1}


def test_a_critical_field_and_a_forbidden_cell_open_incidents_that_a_correction_closes(cli, config):
    cli.feed(output(vendor="x", tax=5, route="approve"), gold(vendor="y", tax=None))
    cli.feed(output("missed"), gold("missed", tax=5, route="reject"))
    assert open_incidents(cli) == ["hallucinated:tax"]
    cli("ack", "--all")
    cli.feed(gold(route="Reject"))
    assert open_incidents(cli) == ["forbidden:route"]
    assert '"route" is wrong: gold "Reject", predicted "approve"' in cli("show", "d").out
    cli.feed(gold(route="approve"))
    assert open_incidents(cli) == []


def test_tables_are_graded_through_kafka_and_a_late_correction_closes_their_incident(cli, kafka):
    config = ["--config", cli.config(CONFIG)]
    rows = "id,vendor,tax,route\n007,Müller,{},hold\n008,Acme,,hold\n".format
    files = ["--gold", cli.write(rows(18000)), "--pred", cli.write(rows('"Rs. 1,800"'))]
    cli("ingest", *files, *config, *kafka)
    cli("consume", "--once", *config, *kafka)
    assert cli.json("report")["fields"] == cli.json("grade", *files, *config)["fields"]
    assert open_incidents(cli) == ["wrong:tax"]

    cli("ingest", "--gold", cli.write("id,tax\n007,1800\n"))
    cli("consume", "--once")
    assert counts(cli.json("report"), "tax") == {"correct": 1, "abstain_ok": 1}
    assert open_incidents(cli) == []


def test_an_offline_run_opens_no_incident(cli, config):
    cli.feed(output(tax=5), gold(tax=6), options=["--mode", "offline"])
    assert (cli.outcomes(), open_incidents(cli)) == ({"wrong": 1}, [])


def test_the_report_leads_with_the_costliest_field_and_lists_its_values(cli, config):
    cli.feed(*(r for n in "abc" for r in (output(n, vendor="\x1b[2J"), gold(n, vendor="y"))))
    cli.feed(output(tax="Rs. 1,800"), gold(tax="18,000/-") | {"category": "scans"})
    text = cli("report").out
    assert 'Cost per 1,000 documents: 63,000. The field "tax" costs most' in text
    assert 'd wrong "18,000/-" 18000.00 "Rs. 1,800" 1800.00' in " ".join(text.split())
    assert 'Not graded, and so not in that cost: "route".' in text
    assert cli.json("report")["categories"]["scans"]["cost_per_1000"] == 60_000


def test_both_tasks_report_every_key_of_the_contract(cli, config):
    matching = cli.json("grade", cli.write([trace(), label()]))
    empty = cli.json("report")
    cli.feed(output(tax=5), gold(tax=5))
    extraction = cli.json("report")
    keys = {"trials", "outcomes", "auto_applied", "cost_per_case", "pass_hat_k"}
    for report in (matching, empty, extraction):
        assert report.keys() >= keys | {"categories", "fields", "cost_per_1000"}
        assert report["outcomes"].keys() >= matching["outcomes"].keys()
    assert extraction["categories"]["uncategorised"].keys() >= keys


def test_a_report_lists_values_as_its_view_saw_them(cli, config):
    cli.feed(output(tax=5), gold(tax=6))
    cli.ingest(gold(tax=5))
    assert [m["gold"] for m in cli.json("report")["fields"]["tax"]["mistakes"]] == [6]


def test_a_flip_that_leaves_the_documents_outcome_names_its_field(cli, config):
    cli.feed(output(vendor="x", tax="1.250"), gold(vendor="y", tax=1250, route=None))
    replay = ["replay", "--config", cli.config(CONFIG.replace("en_IN", "de_DE"))]
    (flipped,) = cli.json(*replay)["flipped_trials"]
    assert flipped["field_flips"] == [{"field": "tax", "from": "wrong", "to": "correct"}]
    shown = cli(*replay, "--flips", "flips.csv").out
    assert ('"tax" wrong -> correct' in shown, "wrong -> wrong" in shown) == (True, False)
    with (cli.folder / "flips.csv").open(encoding="utf-8-sig") as file:
        assert [row["field_flips"] for row in csv.DictReader(file)] == ['"tax" wrong -> correct']


def test_replay_shows_which_field_flips_and_leaves_the_live_view(cli, config):
    cli.feed(output(tax="1.250"), gold(tax=1250, vendor=None, route=None))
    german = cli.config(CONFIG.replace("en_IN", "de_DE") + "  total: money\n")
    replayed = cli.json("replay", "--config", german)
    assert replayed["field_flips"] == [
        {"field": "tax", "from": "wrong", "to": "correct", "trials": 1}
    ]
    assert replayed["flips"] == [{"from": "wrong", "to": "pending", "trials": 1}]
    assert "60,000 -> 0" in cli("replay", "--config", german).out
    dearer = cli.config(CONFIG.replace("wrong: 60", "wrong: 90"))
    assert cli.json("replay", "--config", dearer)["cost_per_1000"] == 90_000
    assert cli.json("report")["cost_per_1000"] == 60_000


def test_a_threshold_and_another_task_are_refused(cli, config):
    cli.feed(output(tax=5), gold(tax=5))
    matching = cli.config("task: match")
    assert "only for the match task" in cli("replay", "--threshold", 0.9, status=2).err
    assert "nothing to compare" in cli("replay", "--config", matching, status=2).err
    assert "its own --store" in cli("consume", "--once", "--config", matching, status=2).err


def test_a_store_that_was_consumed_without_its_config_goes_on_with_it(cli):
    cli.feed(output(tax=5) | {"calls": [{"name": "ocr"}]}, gold(tax=6))
    cli("consume", "--once", "--config", cli.config(CONFIG))
    report = cli.json("report")
    assert (counts(report, "tax"), report["dead_letters"]) == ({"wrong": 1}, 0)
    assert open_incidents(cli) == ["wrong:tax"]


def test_the_order_of_fields_in_a_config_changes_nothing(cli):
    cli.ingest(output(a="x", b="x"), gold(a="x", b="y"))
    for fields in ("{a: text, b: text}", "{b: text, a: text}"):
        cli("consume", "--once", "--config", cli.config(f"task: extract\nfields: {fields}"))
        assert counts(cli.json("report"), "b") == {"wrong": 1}


def test_odd_values_in_labels_and_outputs_are_graded(cli, config):
    odd = ["NaN", "1e999", "9" * 50, "true", "[[]]", '"\\ud800"']
    records = "".join(
        f'{{"caseId": "{n}", "calls": [], "final": {{"tax": {x}, "route": {x}, "vendor": "v"}}}}\n'
        f'{{"caseId": "{n}", "expected": {{"kind": "fields", "fields": '
        f'{{"tax": 1, "route": "r", "vendor": {x}}}}}}}\n'
        for n, x in enumerate(odd)
    )
    cli("ingest", cli.write(records))
    cli("consume", "--once")
    report = cli.json("report")
    assert counts(report, "tax") == {"missing": 4, "wrong": 2}
    assert counts(report, "vendor") == {"wrong": 3, "hallucinated": 1, "bad_label": 2}
    assert 'Unreadable gold in "vendor"' in cli("report").out


def test_a_plug_ins_source_is_part_of_the_grader_version(cli):
    cli.ingest(output(code="AB-1"), gold(code="ab-2"), output("e", code=5), gold("e", code="x"))
    config = cli.config("task: extract\nfields: {code: 'house_rules:prefix'}")
    reports = []
    for body in ("value.lower()[:2]", "value.lower()"):
        cli.write(f"def prefix(value, locale):\n    return {body}\n", "house_rules.py")
        subprocess.run([*STREAMGRADE, "consume", "--once", "--config", config], check=True)
        reports.append(subprocess.check_output([*STREAMGRADE, "report"], text=True))
    assert ["0 wrong" in reports[0], "1 wrong" in reports[1]] == [True, True]
    assert "the plug-in failed with AttributeError" in reports[0]
    assert reports[0].split()[-1] != reports[1].split()[-1]


def test_metrics_a_report_and_the_python_call_agree_after_corrections(cli, start_consumer):
    rng = random.Random(3)
    fields = {"tax": {"type": "money", "critical": True}, "lines[].amount": "money"}

    def document():
        items = [{"amount": rng.randint(1, 4)} for _ in range(rng.randint(0, 3))]
        return {"tax": rng.choice([1, 2, None, "n/a"]), "lines": items}

    pairs = [(document(), document()) for _ in range(60)]
    config = cli.config(f"task: extract\nlocale: en_US\nfields: {fields}")
    cli("consume", "--once", "--config", config)
    cli.feed(*(output(n, at=ago(hours=n % 2 * 5), **p) for n, (_, p) in enumerate(pairs)))
    cli.feed(*(gold(n, **document()) for n in range(60)))
    cli.feed(*(gold(n, **g) for n, (g, _) in enumerate(pairs)))

    metrics = start_consumer().metrics_when(lambda m: m.sum("trials"))
    report, direct, recent = cli.json("report"), scored(fields, *pairs), scored(fields, *pairs[::2])
    for field in fields:
        for window, expected in (("all", report), ("all", direct), ("1h", recent)):
            found = metrics.by("outcome", "field_outcomes", field=field, window=window)
            assert found == counts(expected, field)
    assert metrics.by("outcome", "trials") == cli.outcomes()
    assert metrics.sum("cost_per_1000", window="all") == pytest.approx(direct["cost_per_1000"])
    assert metrics.by("outcome", "open_incidents") == {
        f"{outcome}:tax": counts(report, "tax")[outcome] for outcome in ("wrong", "hallucinated")
    }


@pytest.mark.parametrize("name", ["extract.yaml", "extract-line-items.yaml"])
def test_the_shipped_configs_grade(cli, name):
    records = cli.write([output(total=1, totals={"gross": 1}), gold(total=2, totals={"gross": 2})])
    report = cli.json("grade", records, "--config", ROOT / "consumers" / name)
    assert report["cost_per_1000"] == 100_000


def test_matching_loads_none_of_the_extractors_libraries(cli):
    program = (
        "import sys, atexit; from streamgrade.cli import run\n"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
        f"run(['grade', {cli.write([trace(), label()])!r}, '--json'])"
    )
    ran = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, check=True, text=True
    )
    assert "numpy" in ran.stderr.split()
    assert {"sklearn", "babel", "openpyxl", "dateutil"}.isdisjoint(ran.stderr.split())
