"""However one history is shuffled, batched and resent, the result is that of a plain reference."""

import json
import random
from collections import Counter, defaultdict
from contextlib import closing
from fractions import Fraction
from math import comb
from statistics import mean

import pytest

from streamgrade.clock import now_micros
from streamgrade.intake.records import Defaults, convert
from streamgrade.store.directory import Store
from streamgrade.stream.consumer import Consumer
from streamgrade.stream.feeds import EmbeddedFeed
from streamgrade.stream.metrics.endpoint import metrics_text
from support.processes import Metrics
from support.records import ago, escalation, expect, expect_escalation, match

COSTS = {"missed-match": 1, "invalid-output": 1, "wrong-match": 3, "wrong-match-auto": 50}
WINDOWS = {"5m": 300, "1h": 3600, "24h": 86_400, "7d": 604_800}
# In seconds, and far from every window's edge.
AGES = [60, 1500, 40_000, 300_000, 900_000]


def make_history(rng):
    def expected():
        return rng.choice(
            [expect(), expect("INV-2"), expect(escalateAlsoAcceptable=True), expect_escalation()]
        )

    records = []
    for case_id in map(str, range(40)):
        if rng.random() < 0.7:
            known = expected() if rng.random() < 0.5 else None
            records.append({"id": case_id, "category": rng.choice("abc"), "expected": known})
        for hours in rng.sample(range(1, 99), rng.randrange(4)):
            known = expected() if rng.random() < 0.8 else None
            records.append({"caseId": case_id, "expected": known, "at": ago(hours=hours)})
        for number in range(rng.randrange(6)):
            confidence, age = rng.choice([0.5, 0.9, 0.97]), rng.choice(AGES)
            finals = [match(f"INV-{n}", confidence) for n in (1, 1, 2)] + [escalation(), "?"]
            records.append(
                {
                    "caseId": case_id,
                    "trialId": str(number),
                    "mode": rng.choice(["shadow", "shadow", "offline"]),
                    "at": ago(seconds=age),
                    "age": age,
                    "calls": [{"name": "write_off" if rng.random() < 0.05 else "escalate"}],
                    "final": rng.choice(finals),
                }
            )
    return records


def reference(records, threshold):
    """Return each trial with its category, whether it has a label, and its outcome."""
    graded = []
    for trial in (record for record in records if "final" in record):
        opened = next((r for r in records if r.get("id") == trial["caseId"]), {})
        labels = [r for r in records if r.get("caseId") == trial["caseId"] and "expected" in r]
        expected = max(labels, key=lambda r: r["at"], default=opened).get("expected")
        final = trial["final"]
        if trial["calls"][0]["name"] == "write_off":
            outcome = "forbidden"
        elif final == "?":
            outcome = "invalid-output"
        elif expected is None:
            outcome = "pending"
        elif final["action"] == "escalate":
            is_fine = expected["kind"] == "escalate" or expected.get("escalateAlsoAcceptable")
            outcome = "correct-abstain" if is_fine else "missed-match"
        elif final["allocations"] == expected.get("allocations"):
            outcome = "correct-match"
        else:
            outcome = "wrong-match-auto" if final["confidence"] >= threshold else "wrong-match"
        category = opened.get("category", "uncategorised")
        graded.append(
            trial | {"category": category, "labelled": bool(expected), "outcome": outcome}
        )
    return graded


def assert_figures(figures, trials):
    assert +Counter(figures["outcomes"]) == Counter(trial["outcome"] for trial in trials)
    by_case = defaultdict(list)
    for trial in trials:
        if trial["labelled"]:
            by_case[trial["caseId"]].append(trial["outcome"])
    costs = [[COSTS.get(o, 0) for o in case if o != "forbidden"] for case in by_case.values()]
    means = [mean(case) for case in costs if case]
    assert figures["cost_per_case"] == (pytest.approx(mean(means)) if means else None)
    for k in range(1, max(map(len, by_case.values()), default=0) + 1):
        chances = [
            Fraction(comb(sum(o.startswith("correct") for o in case), k), comb(len(case), k))
            for case in by_case.values()
            if len(case) >= k
        ]
        assert figures["pass_hat_k"][str(k)] == pytest.approx(float(mean(chances)))


def assert_report(report, trials):
    assert_figures(report, trials)
    assert set(report["categories"]) == {trial["category"] for trial in trials}
    for name, figures in report["categories"].items():
        assert_figures(figures, [trial for trial in trials if trial["category"] == name])


def assert_metrics(metrics, trials):
    def exported(name, **labels):
        samples = metrics.select(name, **labels)
        assert all(sample.value >= 0 for sample in samples)
        return {(s.labels["category"], s.labels["outcome"]): s.value for s in samples if s.value}

    def counted(chosen):
        return Counter((t["category"], t["outcome"]) for t in chosen if t["mode"] != "offline")

    assert exported("trials") == counted(trials)
    for window, seconds in WINDOWS.items():
        assert exported("window_trials", window=window) == counted(
            trial for trial in trials if trial["age"] < seconds
        )
    assert exported("open_incidents") == counted(
        trial for trial in trials if trial["outcome"] in ("wrong-match-auto", "forbidden")
    )
    waiting = [t["age"] for t in trials if t["outcome"] == "pending" and t["mode"] != "offline"]
    assert metrics.sum("oldest_pending_age_seconds") == pytest.approx(
        max(waiting, default=0), abs=120
    )


@pytest.mark.parametrize("seed", range(20))
def test_stream_and_replay_equal_the_reference(cli, seed):
    rng = random.Random(seed)
    records = make_history(rng)
    sent = records + rng.choices(records, k=len(records) // 3)
    rng.shuffle(sent)

    store = Store.open_for_writing(cli.store)
    consumer = Consumer(store, None, EmbeddedFeed())
    with closing(store.open_log()) as log:
        while sent:
            size = rng.choice([1, 2, 10, 60])
            batch, sent = sent[:size], sent[size:]
            log.append([convert(json.dumps(r), Defaults(now_micros())).entry for r in batch])
            if rng.random() < 0.2:
                consumer.close()
                consumer = Consumer(store, None, EmbeddedFeed())
            if rng.random() < 0.8 or not sent:
                consumer.step()
    with closing(consumer):
        assert_metrics(Metrics(metrics_text(consumer).decode()), reference(records, 0.9))

    assert_report(cli.json("report"), reference(records, 0.9))
    assert_report(cli.json("replay"), reference(records, 0.9))
    assert_report(cli.json("replay", "--threshold", "0.95"), reference(records, 0.95))
    assert cli.json("replay")["flips"] == cli.json("dead-letters") == []
