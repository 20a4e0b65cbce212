import random

import numpy as np
import pytest
from scipy.stats import binom

from streamgrade.analysis.sweep import DEFAULT_THRESHOLDS, recommend, sweep_points
from streamgrade.analysis.trials import Trials
from streamgrade.grading.config import MatchCosts
from streamgrade.grading.match.grader import CODE
from streamgrade.grading.match.rules import MATCHED
from support.records import ago, case, escalation, label, match, payment, trace


def labelled(count, confidence=0.95, invoice="INV-1", prefix="c", **more):
    return [
        record
        for n in range(count)
        for record in (
            trace(f"{prefix}{n}", final=match(confidence=confidence)),
            label(f"{prefix}{n}", invoice, **more),
        )
    ]


def test_each_point_equals_a_full_replay_at_its_threshold(cli):
    rng, records = random.Random(5), []
    for case_id in map(str, range(150)):
        invoices = [{"id": "INV-1", "currency": "EUR", "openMinor": rng.choice([0, 100, 100])}]
        records.append(
            case(
                case_id,
                category=rng.choice("ab"),
                payment=payment(),
                fixtures={"invoices": invoices},
            )
        )
        records += [label(case_id, rng.choice(["INV-1", "INV-1", "INV-2"]))] * (rng.random() < 0.8)
        for _ in range(rng.randrange(4)):
            final = rng.choice(
                [match(confidence=rng.choice([0, 0.5, 0.7, 0.9, 1]))] * 4 + [escalation(), "?"]
            )
            live = rng.choice([{}, {"mode": "live", "autoApplied": True}])
            records.append(
                trace(case_id, final=final, calls=[{"name": "x"}] * (rng.random() < 0.05), **live)
            )
    file, config = cli.write(records), cli.config("policy: {}")
    cli("ingest", file)
    cli("consume", "--once", "--config", config)
    sweep = cli.json("sweep", "--thresholds", "1,0,0.5,0.8,0.9")
    assert [point["threshold"] for point in sweep["points"]] == [0, 0.5, 0.8, 0.9, 1]
    for n, point in enumerate(sweep["points"]):
        full = cli.json("grade", file, "--config", config, "--threshold", point["threshold"])
        for swept, figures in [(point, full)] + [
            (sweep["categories"][c]["points"][n], full["categories"][c]) for c in "ab"
        ]:
            for key in ("outcomes", "auto_applied", "coverage", "total_cost", "cost_per_case"):
                assert swept[key] == pytest.approx(figures[key])


def test_single_threshold_needs_2995_matches_without_an_error_for_three_nines(cli):
    options = ("sweep", "--thresholds", "0.9", "--min-precision", "0.999")
    cli.feed(*labelled(2000))
    short = cli.json(*options)
    assert (short["recommended"], short["shortfall"]["labelled_matches"]) == (None, 995)
    assert "995 more labelled matches at 0.9" in cli(*options).out
    cli.feed(*labelled(995, prefix="d"))
    assert cli.json(*options)["recommended"]["threshold"] == 0.9
    # The same evidence is too little once the threshold is picked from twenty.
    assert cli.json("sweep", "--min-precision", "0.999")["recommended"] is None


def test_recommendation_has_the_most_coverage_overall_and_for_each_category(cli):
    cli.feed(
        *labelled(300, 0.99, prefix="a", category="exact"),
        *labelled(300, 0.85, prefix="b", category="exact"),
        *labelled(200, 0.6, "INV-2", prefix="c", category="fx"),
    )
    sweep = cli.json("sweep", "--min-precision", "0.98")
    assert (sweep["recommended"]["threshold"], sweep["recommended"]["coverage"]) == (0.85, 0.75)
    shown = cli("sweep", "--min-precision", "0.98").out
    assert shown.splitlines()[2].startswith("Use a threshold of 0.85")
    config = next(line for line in shown.splitlines() if "As a config" in line).partition(": ")[2]
    assert config == '{"threshold": 1, "thresholds": {"exact": 0.85, "fx": "never"}}'
    assert cli.json("replay", "--config", cli.config(config))["coverage"] == 0.75
    assert "As a config" not in cli("sweep", "--min-precision", "0.9999").out


def test_unlabelled_matches_bound_the_promise_and_repeated_trials_add_nothing(cli):
    options = ("sweep", "--thresholds", "0.9", "--min-precision", "0.95")
    cli.feed(*labelled(100), *(trace(f"u{n}") for n in range(25)))
    sweep = cli.json(*options)
    (point,) = sweep["points"]
    assert (point["precision_if_pending_wrong"], point["precision_if_pending_right"]) == (0.8, 1)
    assert sweep["recommended"] is None
    cli.feed(*(label(f"u{n}") for n in range(sweep["shortfall"]["labelled_matches"] - 1)))
    assert cli.json(*options)["shortfall"]["labelled_matches"] == 1

    cli.feed(*[trace("one", run="repeats")] * 500, label("one"))
    assert cli.json(*options, "--run", "repeats")["recommended"] is None
    assert list(cli.json("sweep")["by_run"]) == ["default", "repeats"]


def test_recommended_threshold_misses_its_precision_in_at_most_5_percent_of_worlds():
    """The hardest world: every threshold is just short of the target, and trials repeat."""
    rng, worlds, target, cases = np.random.default_rng(1), 400, 0.95, 600
    misses = naive_misses = 0
    for _ in range(worlds):
        right = np.repeat(rng.random(cases) < target - 0.0005, 3)
        columns = {
            "position": np.arange(cases * 3),
            "case": np.repeat(np.arange(cases), 3),
            "confidence": np.repeat(rng.uniform(0.5, 1, cases), 3),
            "outcome": np.where(right, CODE["correct-match"], CODE["wrong-match"]).astype(np.uint8),
            "action": np.full(cases * 3, MATCHED),
            "labelled": np.ones(cases * 3, bool),
            "passes_checks": np.ones(cases * 3, bool),
        }
        points = sweep_points(Trials(columns, []), DEFAULT_THRESHOLDS, MatchCosts())
        misses += recommend(points, target)["recommended"] is not None
        naive_misses += any((p["auto_applied"]["lower_bound"] or 0) >= target for p in points)
    allowed = binom.ppf(0.99, worlds, 0.05)
    assert misses <= allowed < naive_misses


def test_calibration_compares_confidence_with_how_often_it_is_right(cli):
    cli.feed(
        *labelled(3, 0.75),
        *labelled(1, 0.75, "INV-2", "d"),
        *labelled(4, 1, "INV-2", "e"),
        trace("unlabelled"),
    )
    calibration = cli.json("sweep")["calibration"]
    assert [(b["from"], b["matches"], b["correct"]) for b in calibration["bins"]] == [
        (0.7, 4, 3),
        (0.99, 4, 0),
    ]
    assert calibration["error"] == 0.5


@pytest.mark.parametrize(
    "options", [("--thresholds", "90"), ("--thresholds", "a"), ("--min-precision", "1")]
)
def test_bad_option_gets_an_example(cli, options):
    assert "such as 0.9" in cli("sweep", *options, status=2).err


def test_drift_needs_no_labels(cli):
    def week(days, categories, finals):
        for n, (category, final) in enumerate(zip(categories, finals, strict=True)):
            yield case(f"{days}-{n}", category=category)
            yield trace(f"{days}-{n}", final=final, at=ago(days=days))

    cli.feed(
        *week(10, "aaab", [match(confidence=0.9)] * 4),
        *week(3, "abbc", [match(confidence=0.6), match(confidence=0.9), escalation(), "?"]),
    )
    drift = cli.json("drift")
    assert (drift["abstention"]["change"], drift["invalid_output"]["change"]) == (0.25, 0.25)
    assert drift["mean_confidence"]["change"] == pytest.approx(-0.15)
    assert drift["confidence_shift"] == {"threshold": 0.9, "change": -0.5}
    assert drift["category_mix_shift"] == 0.5
    assert drift["categories"]["c"]["abstention"]["before"] is None
    assert "moved by 50.0%" in cli("drift").out
    assert "nothing to compare" in cli("drift", "--since", "1d").out


def test_shortfall_counts_the_trials_of_pending_cases(cli):
    cli.feed(*labelled(100), *[trace("p1"), trace("p2")] * 50)
    sweep = cli.json("sweep", "--thresholds", "0.9", "--min-precision", "0.9")
    assert sweep["shortfall"]["labelled_matches"] == 2
