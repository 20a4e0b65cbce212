import itertools
import json
import random

import numpy as np
import pytest
from scipy.stats import binomtest, multinomial
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from streamgrade import score_fields
from streamgrade.errors import StreamgradeError
from support.documents import counts, scored

LINES = {"lines[].item": "text", "lines[].amount": "money"}


def lines(*rows):
    return {"lines": [{"item": item, "amount": amount} for item, amount in rows]}


def test_the_worked_example_gives_its_figures():
    kinds = {(5, "5.00"): 345, (5, 6): 45, (5, None): 30, (None, 5): 25, (None, ""): 55}
    pairs = [({"tax": g}, {"tax": p}) for (g, p), n in kinds.items() for _ in range(n)]
    costs = {"missing": 2, "wrong": 60, "hallucinated": 60}
    report = scored({"tax": {"type": "money", "costs": costs}}, *pairs)
    tax = report["fields"]["tax"]
    assert list(tax["outcomes"].values()) == [345, 45, 30, 25, 55, 0, 0]
    assert [round(tax[key], 3) for key in ("precision", "recall", "f1")] == [0.831, 0.821, 0.826]
    assert (tax["support"], report["cost_per_1000"]) == (420, 8520)
    assert (tax["hallucination_rate"], tax["abstention_rate"]) == (25 / 80, 55 / 80)
    assert tax["intervals"]["precision"] == pytest.approx(binomtest(345, 415).proportion_ci())


def test_repeated_trials_of_one_document_do_not_narrow_an_interval():
    once = [({"id": n, "a": "x"}, {"a": "x" if n else "y"}) for n in range(10)]
    intervals = [scored({"a": "text"}, *once * k)["fields"]["a"]["intervals"] for k in (1, 5)]
    assert intervals[0]["recall"] == pytest.approx(intervals[1]["recall"])


def test_an_unparseable_prediction_is_no_value_unless_the_config_says_wrong():
    pairs = [({"tax": 5}, {"tax": "n/a"}), ({"tax": None}, {"tax": "n/a"}), ({"tax": 5}, "```{}")]
    assert counts(scored({"tax": "money"}, *pairs), "tax") == {"missing": 2, "abstain_ok": 1}
    strict = scored({"tax": "money"}, *pairs, unparseable="wrong")
    assert counts(strict, "tax") == {"wrong": 2, "hallucinated": 1}
    assert (strict["fields"]["tax"]["unparseable"], strict["unreadable_outputs"]) == (3, 1)


def test_unreadable_gold_is_listed_and_left_out_of_the_ratios():
    report = scored({"tax": "money"}, ({"tax": "n/a"}, {"tax": "n/a"}), ({"tax": 5}, '{"tax": 6}'))
    tax = report["fields"]["tax"]
    assert counts(report, "tax") == {"bad_label": 1, "wrong": 1}
    assert (tax["support"], tax["null_support"], report["cost_per_1000"]) == (1, 0, 3000)
    assert [cell["gold"] for cell in tax["bad_labels"]] == ["n/a"]


def test_without_gold_a_field_is_pending_and_has_no_figures():
    report = scored({"a": "text", "b": "text"}, (None, {"a": "x", "b": "y"}), (None, {}))
    assert counts(report, "b") == {"pending": 2}
    assert {report["fields"]["b"][key] for key in ("precision", "f1", "cost_per_1000")} == {None}
    assert (report["outcomes"]["correct"], report["fields"]["b"]["intervals"]["f1"]) == (0, None)


def test_a_field_that_only_predictions_have_is_null_in_gold():
    report = scored({"a": "text", "b": "text"}, ({"a": "x"}, {"a": "x", "b": "y"}), ({}, {}))
    assert counts(report, "b") == {"hallucinated": 1, "abstain_ok": 1}
    assert report["fields"]["b"]["implicit_nulls"] == 2


@pytest.mark.parametrize(
    ("fields", "config", "message"),
    [
        ({"totl": "text"}, {}, '"totl" is in neither file; did you mean "total"'),
        (LINES, {}, r'Gold has "lines\[\].Amount", and no "lines\[\].amount"'),
        ({"total": "money"}, {"locales": {"by": "vendor", "values": {}}}, "which gold lacks"),
    ],
)
def test_a_misspelt_field_is_refused_and_never_costs_nothing(fields, config, message):
    gold = {"total": 1, "lines": [{"item": "a", "Amount": 1}]}
    with pytest.raises(StreamgradeError, match=message):
        scored(fields, (gold, {"total": 1} | lines(("a", 1))), **config)


def test_a_data_frames_values_are_graded_as_pythons_are():
    fields = {"day": "date", "paid": "label", "tax": "money", "tags[]": "text"}
    gold = {
        "id": float("nan"),
        "day": np.datetime64("2026-04-03T10:00:00.000000000"),
        "paid": np.True_,
        "tax": np.float32("nan"),
        "tags": np.array(["a"]),
    }
    report = scored(fields, *[(gold, {"day": "3 Apr 2026", "paid": True, "tags": ["A"]})] * 2)
    assert (report["outcomes"]["correct"], report["cases"]) == (2, 2)


def test_a_faulty_argument_is_refused_with_its_fix():
    with pytest.raises(StreamgradeError, match="safe_load"):
        score_fields([], "extract.yaml")
    with pytest.raises(StreamgradeError, match="expected 0 or more"):
        score_fields([], {"fields": {"a": "text"}}, max_listed=-1)


@pytest.mark.parametrize("shares", [(0.8, 0.2, 0), (0.3, 0, 0.7), (0.6, 0.2, 0.2)])
def test_the_interval_of_f1_holds_the_true_value_95_times_in_100(shares):
    size, covered = 20, 0
    truth = 2 * shares[0] / (2 * shares[0] + 2 * shares[1] + shares[2])
    for correct, wrong in itertools.product(range(size + 1), repeat=2):
        sample = correct, wrong, size - correct - wrong
        if sample[2] >= 0 and (chance := multinomial.pmf(sample, size, shares)) > 1e-4:
            answers = np.repeat(["x", "y", ""], sample).tolist()
            report = scored({"a": "text"}, *(({"a": "x"}, {"a": answer}) for answer in answers))
            low, high = report["fields"]["a"]["intervals"]["f1"]
            covered += chance * (low <= truth <= high)
    assert 0.95 <= covered < 0.998


def test_keys_that_gold_leaves_out_are_counted_apart_from_explicit_nulls():
    a = scored({"a": "text"}, ({"a": None}, {}), ({"a": ""}, {}), ({}, {}))["fields"]["a"]
    assert (a["outcomes"]["abstain_ok"], a["implicit_nulls"]) == (3, 2)


def test_the_vendor_on_the_gold_side_picks_the_locale():
    pairs = [
        ({"vendor": vendor, "day": "2026-03-04"}, {"vendor": "Acme Inc", "day": "03/04/2026"})
        for vendor in ("ACME  inc", "Tata")
    ]
    locales = {"by": "vendor", "values": {"Acme Inc": "en-US"}}
    report = scored({"day": "date"}, *pairs, locale="en_IN", locales=locales)
    assert [
        (m["case"], m["predicted_normalised"]) for m in report["fields"]["day"]["mistakes"]
    ] == [("1", "2026-04-03")]


def test_a_dotted_path_reads_nested_objects_and_flat_columns():
    report = scored(
        {"vendor.name": "text"},
        ({"vendor": {"name": "A"}}, {"vendor.name": "a"}),
        ({"vendor": None}, {"vendor": {"name": "A"}}),
        ({"vendor.name": "A"}, {"vendor": "A"}),
    )
    assert counts(report, "vendor.name") == {"correct": 1, "hallucinated": 1, "missing": 1}


def test_line_items_that_are_left_over_are_missing_or_hallucinated():
    report = scored(
        LINES,
        (lines(("a", 1), ("b", 2), ("c", 3)), lines(("C", "3.00"), ("a", 9))),
        (lines(), lines(("x", None))),
        (lines(), {}),
    )
    assert counts(report, "lines[].item") == {
        "correct": 2,
        "missing": 1,
        "hallucinated": 1,
        "abstain_ok": 1,
    }
    amounts = counts(report, "lines[].amount")
    assert amounts == {"correct": 1, "wrong": 1, "missing": 1, "abstain_ok": 2}


def test_line_items_are_paired_as_well_as_any_order_allows_whatever_their_order():
    rng = random.Random(1)
    fields = {f"rows[].{key}": "text" for key in "abc"}
    for _ in range(60):
        gold, predicted = (
            [{key: rng.choice(["x", "y", "z", None]) for key in "abc"} for _ in range(size)]
            for size in (rng.randint(1, 4), 4)
        )
        best = max(
            sum(
                g[k] is not None and g[k] == p[k]
                for g, p in zip(gold, order, strict=False)
                for k in g
            )
            for order in itertools.permutations(predicted)
        )
        results = []
        for _ in range(2):
            report = scored(fields, ({"rows": gold}, {"rows": predicted}))
            results.append({name: counts(report, name) for name in fields})
            rng.shuffle(gold)
            rng.shuffle(predicted)
        assert sum(outcomes.get("correct", 0) for outcomes in results[0].values()) == best
        assert results[0] == results[1]


def test_a_list_past_the_limit_is_refused():
    with pytest.raises(StreamgradeError, match="lines has 2,001 items; the limit is 2,000"):
        scored(LINES, (lines(), lines(*[("a", 1)] * 2001)))


def test_label_figures_agree_with_scikit_learn():
    rng = random.Random(2)
    gold, predicted = (rng.choices(["approve", "hold", "reject", None], k=300) for _ in range(2))
    pairs = [
        ({"route": g}, {"route": p and p.upper()}) for g, p in zip(gold, predicted, strict=True)
    ]
    route = scored({"route": "label"}, *pairs)["fields"]["route"]
    assert route["confusion"]["labels"] == ["approve", "hold", "reject", "<none>"]
    matrix = confusion_matrix(
        list(map(str, gold)), list(map(str, predicted)), labels=[*route["labels"], "None"]
    )
    assert route["confusion"]["matrix"] == matrix.tolist()
    theirs = precision_recall_fscore_support(
        list(map(str, gold)), list(map(str, predicted)), labels=list(route["labels"])
    )
    for key, values in zip(("precision", "recall", "f1", "support"), theirs, strict=True):
        assert [label[key] for label in route["labels"].values()] == pytest.approx(values)


def test_the_rarest_of_very_many_labels_share_one_column():
    pairs = [({"route": "hold"}, {"route": f"invented {n}"}) for n in range(300)]
    route = scored({"route": "label"}, *pairs)["fields"]["route"]
    assert len(route["confusion"]["labels"]) == 102
    assert sum(map(sum, route["confusion"]["matrix"])) == 300
    assert route["labels"]["hold"]["precision"] is None


def test_the_result_is_strict_json_whatever_the_values_are():
    pairs = [({"a": "x"}, {"a": value}) for value in (float("nan"), float("inf"), object(), b"x")]
    text = json.dumps(scored({"a": "text"}, *pairs), allow_nan=False)
    assert counts(json.loads(text), "a") == {"missing": 4}


@pytest.mark.parametrize(
    ("fields", "config", "message"),
    [
        ({"tax": "money"}, {"locale": None}, "locale is missing, and tax needs it"),
        ({"tax": "money"}, {"locale": "english"}, "expected a locale, such as en_US"),
        ({"tax": "mony"}, {}, 'Did you mean "money"'),
        ({"tax": {"type": "money", "critcal": True}}, {}, 'did you mean "critical"'),
        ({"a": {"type": "label", "forbidden": [["x"]]}}, {}, r"expected \[gold, predicted\]"),
        ({"a[].b[].c": "text"}, {}, "A list inside a list"),
        ({"a": "text"}, {"threshold": 0.9}, 'unknown key "threshold"'),
        ({"a": "no_such_module:clean"}, {}, "Can't load the plug-in no_such_module:clean"),
        ({}, {}, "expected 1 to 500"),
    ],
)
def test_a_faulty_config_is_refused_with_its_cause(fields, config, message):
    with pytest.raises(StreamgradeError, match=message):
        scored(fields, **config)
