"""The audit's statistics, on synthetic worlds whose true precision is known."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import beta, binom

from streamgrade.analysis.audit.bound import audited_bound
from streamgrade.analysis.audit.figures import audited_points, audited_precision
from streamgrade.analysis.audit.sample import draw_sample
from streamgrade.analysis.audit.weights import Audit, Draw, weigh
from streamgrade.analysis.match_figures import match_breakdown
from streamgrade.analysis.trials import Trials
from streamgrade.grading.config import MatchCosts
from streamgrade.grading.match.grader import CODE, at_threshold
from streamgrade.grading.match.rules import ESCALATED, MATCHED

WORLDS = 200
# A bound that holds in 95% of worlds fails in more than this many, one time in a hundred.
MOST_FAILURES = binom.ppf(0.99, WORLDS, 0.05)
GROUPS = [("default", "shadow", name) for name in ("exact", "partial", "fx")] + [("",)]


class World:
    """Reviewers label a tenth of the matches, and seldom a wrong one, which looks settled."""

    def __init__(self, seed, error_rates, payments=2000, trials_each=1):
        self.random = random = np.random.default_rng(seed)
        self.case = np.arange(payments).repeat(trials_each)
        self.group = random.choice(3, payments, p=[0.85, 0.12, 0.03])[self.case]
        self.matched = random.random(len(self.case)) < 0.85
        self.confidence = np.where(self.matched, random.beta(12, 0.7, len(self.case)), np.nan)
        rate = np.array(error_rates)[self.group] * np.where(self.confidence < 0.96, 2, 0.6)
        self.wrong = self.matched & (random.random(len(self.case)) < rate)
        self.is_hard = np.bincount(self.case, self.wrong) > 0
        self.labelled = random.random(payments) < np.where(self.is_hard, 0.01, 0.1)
        self.audits = []

    def trials(self, threshold=0.93):
        labelled, count = self.labelled[self.case], len(self.case)
        known = np.where(self.wrong, CODE["wrong-match"], CODE["correct-match"])
        known = np.where(self.matched, known, CODE["correct-abstain"])
        columns = {
            "case": self.case,
            "group": self.group,
            "labelled": labelled,
            "outcome": np.where(labelled, known, CODE["pending"]).astype(np.uint8),
            "action": np.where(self.matched, MATCHED, ESCALATED),
            "passes_checks": np.ones(count, bool),
            "confidence": self.confidence,
            "currency": np.full(count, 3),
            "amount_minor": np.zeros(count, np.int64),
            **dict.fromkeys(("latency_ms", "cost_usd"), np.zeros(count)),
        }
        return Trials(at_threshold(columns, threshold), GROUPS)

    def audit(self, size, start=0.0, end=1.0, hard_ones_answered=1.0):
        covers = np.arange(int(start * len(self.case)), int(end * len(self.case)))
        strata, drawn = draw_sample(self.trials().take(covers), size, self.random)
        draws = [Draw(covers[n], chance, GROUPS[self.group[covers[n]]][2]) for n, chance in drawn]
        for case in self.case[[draw.trial for draw in draws]]:
            if not self.is_hard[case] or self.random.random() < hard_ones_answered:
                self.labelled[case] = True
        self.audits.append(Audit(covers, strata, draws))
        return self

    def weighed(self):
        return weigh(self.trials(), self.audits)

    def truth(self, threshold=0.93, among=True):
        applied = (self.confidence >= threshold) & among
        return 1 - len(set(self.case[applied & self.wrong])) / len(set(self.case[applied]))


def test_audited_bound_holds_where_the_plain_one_does_not():
    failures, errors, slack = Counter(), [], []
    for seed in range(WORLDS):
        world = World(seed, (0.02, 0.05, 0.15), 4000).audit(200)
        truth, audited = world.truth(), audited_precision(world.weighed().overall)
        plain = match_breakdown(world.trials(), MatchCosts())["auto_applied"]["lower_bound"]
        failures.update(audited=audited["lower_bound"] > truth)
        failures.update(plain=plain > truth)
        errors.append(audited["precision"] - truth)
        slack.append(truth - audited["lower_bound"])
    print(failures, np.mean(errors), np.median(slack))
    assert failures["audited"] <= MOST_FAILURES < failures["plain"]
    assert abs(np.mean(errors)) < 0.003
    assert np.median(slack) < 0.05


@pytest.mark.parametrize(
    "make",
    [
        lambda seed: World(seed, (0.02, 0, 0)).audit(200),
        lambda seed: World(seed, (0.1, 0.1, 0.1)).audit(150, 0, 0.7).audit(60, 0.4, 1),
        lambda seed: World(seed, (0.04, 0.1, 0.1)).audit(200, hard_ones_answered=0.3),
        lambda seed: World(seed, (0.03, 0.05, 0.1), 700, trials_each=3).audit(200),
    ],
    ids=["often no mistake drawn", "overlapping audits", "hard ones skipped", "repeated trials"],
)
def test_audited_bound_holds_overall_and_in_a_category(make):
    failures = Counter()
    for world in map(make, range(WORLDS)):
        weighed = world.weighed()
        exact = audited_precision(dict(weighed.by_category.by_category())["exact"])
        failures.update(all=audited_precision(weighed.overall)["lower_bound"] > world.truth())
        failures.update(exact=exact["lower_bound"] > world.truth(among=world.group == 0))
    print(failures)
    assert max(failures.values()) <= MOST_FAILURES


def test_overlapping_audits_estimate_without_bias():
    worlds = [World(n, (0.05, 0.2, 0.5)).audit(300, 0, 0.7).audit(90, 0.4, 1) for n in range(80)]
    errors = [audited_precision(w.weighed().overall)["precision"] - w.truth() for w in worlds]
    assert abs(np.mean(errors)) < 3 * np.std(errors) / np.sqrt(len(errors)) < 0.01


def test_sweeps_guarantees_hold_together_with_traffic_that_no_audit_covers():
    thresholds, failures = [0.5, 0.8, 0.92, 0.94, 0.96, 0.98, 0.995], 0
    for seed in range(WORLDS):
        world = World(seed, (0.03, 0.05, 0.1))
        world.wrong[1950:] = world.matched[1950:]
        points = audited_points(world.audit(400, 0, 0.975).weighed().overall, thresholds, 0.05 / 7)
        truths = map(world.truth, thresholds)
        failures += any(p["guaranteed"] > truth for p, truth in zip(points, truths, strict=True))
    print(failures)
    assert failures <= MOST_FAILURES


@pytest.mark.parametrize(("mistakes", "widening"), [(0, 1.05), (1, 1.08), (5, 1.12), (30, 1.08)])
def test_bound_at_equal_chances_is_near_clopper_pearson_and_never_above(mistakes, widening):
    bound = audited_bound(100_000, 0, mistakes / 0.01, 0.01, 1, 0.05)
    exact = beta.ppf(0.95, mistakes + 1, 1000 - mistakes)
    assert exact <= 1 - bound <= exact * widening


def test_recorded_chances_are_the_real_ones():
    world, times, expected = World(0, (0, 0, 0), 150), Counter(), {}
    trials = world.trials()
    for _ in range(400):
        strata, drawn = draw_sample(trials, 60, world.random)
        assert len(dict(drawn)) == sum(stratum["drawn"] for stratum in strata) == 60
        times.update(dict(drawn).keys())
        expected |= drawn
    assert len(expected) == sum(stratum["payments"] for stratum in strata) == 150
    for index, chance in expected.items():
        low, high = binom.interval(0.99999, 400, chance)
        assert low <= times[index] <= high
