import csv
import json
import re
import shlex

import numpy as np
import pytest

from streamgrade.analysis.agreement import agreement
from support.judging import completion, explained, labelled
from support.records import ROOT, label


def verdicts(*words):
    return "caseId,verdict\n" + "".join(f"c{n},{word}\n" for n, word in enumerate(words))


@pytest.fixture
def check(cli, model):
    def run(table, status=0, **settings):
        options = model.config(cli, sample=0, **settings)
        done = cli("judge", "check", cli.write(table, "v.csv"), *options, "--json", status=status)
        return done.err if status == 2 else json.loads(done.out)

    return run


def pairs(cells):
    kinds = [(False, False), (False, True), (True, False), (True, True)]
    return [kind for kind, count in zip(kinds, cells, strict=True) for _ in range(count)]


def one_a_case(cells):
    return [(str(n), *pair) for n, pair in enumerate(pairs(cells))]


@pytest.mark.parametrize("cells", [(15, 10, 5, 20), (1, 0, 0, 1), (0, 3, 4, 0), (2, 9, 1, 88)])
def test_kappa_is_the_agreement_beyond_chance(cells):
    table = np.reshape(cells, (2, 2)) / sum(cells)
    by_chance = table.sum(axis=0) @ table.sum(axis=1)
    wanted = (table.trace() - by_chance) / (1 - by_chance)
    assert agreement(one_a_case(cells))["kappa"] == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("cells", "why"),
    [
        ((0, 0, 0, 0), "no text has both a label and a score"),
        ((0, 0, 0, 9), "the labels pass every text"),
        ((5, 4, 0, 0), "the labels fail every text"),
        ((0, 4, 0, 5), "the judge passed every text"),
    ],
)
def test_kappa_is_undefined_where_a_side_never_varies(cells, why):
    found = agreement(one_a_case(cells))
    assert (found["kappa"], found["interval"], found["undefined_because"]) == (None, None, why)


def test_few_agreements_claim_no_certainty_and_repeats_of_a_case_add_none():
    few = one_a_case((5, 0, 0, 5))
    assert agreement(few)["interval"][0] < 0.6
    assert agreement(few * 20)["interval"] == pytest.approx(agreement(few)["interval"])


@pytest.mark.parametrize(
    ("chances", "kappa"), [((0.45, 0.05, 0.05, 0.45), 0.8), ((0.12, 0.08, 0.08, 0.72), 0.5)]
)
def test_interval_covers_the_true_kappa(monkeypatch, chances, kappa):
    monkeypatch.setattr("streamgrade.analysis.agreement._DRAWS", 1000)
    worlds = np.random.default_rng(1).multinomial(50, chances, 300)
    intervals = [i for cells in worlds if (i := agreement(one_a_case(cells))["interval"])]
    assert 0.92 <= np.mean([low <= kappa <= high for low, high in intervals]) <= 0.99


def test_check_unmarks_only_the_model_and_prompt_that_it_checked(cli, check, judge, figures, model):
    cli.feed(*labelled(5))
    table = verdicts("pass", "FAIL", " Yes", "1", "")
    found = check(table)
    assert (found["kappa"], found["texts"], found["only_person_passes"]) == (0.5, 4, 1)
    assert (check(table), len(model.requests)) == (found, 4)
    assert figures()["agreement"].items() <= found.items()
    report = cli("report").out
    assert "kappa 0.50" in report
    assert "may be under 0.4" in report
    assert "not checked" not in (report + cli("show", "c0").out).lower()
    check(verdicts("pass", "fail", "pass", "fail"))
    assert figures()["agreement"]["kappa"] == 1


def test_new_prompt_is_unchecked(cli, check, judge):
    cli.feed(*labelled(2), explained("other", run="new"), label("other"))
    check(verdicts("pass", "fail"))
    judge("--run", "new", rubric={"named": "Does it name the invoice?"})
    cli("consume", "--once")
    checked = {len(found["criteria"]): found["checked"] for found in cli.json("report")["judges"]}
    assert checked == {3: True, 1: False}


def test_undefined_kappa_leaves_the_judge_unchecked(cli, check, figures):
    cli.feed(*labelled(2))
    assert check(verdicts("pass", "pass"), status=3)["kappa"] is None
    assert not figures()["checked"]


def test_texts_without_a_score_are_left_out_and_counted(cli, check, model):
    cli.ingest(*labelled(4))
    model.script = [completion("?")]
    found = check(verdicts("pass", "fail", "pass", "fail"), budget={"calls_per_day": 3})
    assert [found[key] for key in ("texts", "failures", "over_budget")] == [2, 1, 1]


@pytest.mark.parametrize(
    ("table", "says"),
    [
        (verdicts("pass", "maybe"), 'v.csv:3: verdict is "maybe"'),
        (verdicts("pass", "fail", "pass"), 'v.csv:4: the case "c2" has no such text'),
        ("caseId,verdict\ntwice,pass\n", "has 2 texts"),
        ("caseId,verdict\nc0,pass\nc0,fail\n", "the other verdict"),
        ("caseId\nc0\n", 'has only the column "caseId"'),
        ("caseId,score\nc0,1\n", "has no verdicts"),
    ],
)
def test_unclear_table_is_refused_before_any_call(cli, check, model, table, says):
    cli.ingest(*labelled(2), explained("twice"), explained("twice"), label("twice"))
    assert says in check(table, status=2)
    assert model.requests == []


def test_guide_leads_from_a_config_to_a_checked_judge(cli, model):
    cli.feed(*labelled(30), explained("=1+1", "=INV-1"), label("=1+1"))
    cli.feed(explained("secret"), label("secret", category="held-out"))
    page = (ROOT / "docs/judge.md").read_text()
    config = re.search(r"```yaml\n(.*?)```", page, re.S)[1]
    cli.write(config.replace("http://127.0.0.1:8080/v1", model.url), "judge.yaml")
    for line in re.findall(r"^streamgrade (.*)", page, re.M):
        if line.startswith("judge check"):
            with (cli.folder / "verdicts.csv").open(encoding="utf-8-sig") as file:
                rows = list(csv.DictReader(file))
            assert not [cell for row in rows for cell in row.values() if cell.startswith("=")]
            with (cli.folder / "verdicts.csv").open("w") as file:
                writer = csv.DictWriter(file, rows[0])
                writer.writeheader()
                writer.writerows(row | {"verdict": "INV-1" in row["text"]} for row in rows)
        last = cli(*shlex.split(line, comments=True))
    assert re.search(r"kappa 1.00 \(95% interval 0.\d\d to 1.00\) on 31 texts", last.out)
    cli.ingest(label("c0", "INV-7"))
    assert "have changed" in cli("judge", "check", "verdicts.csv", *model.config(cli), status=2).err
    assert "exists" in cli("judge", "sheet", "verdicts.csv", *model.config(cli), status=2).err
