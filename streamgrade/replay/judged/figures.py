"""The judges' part of a report."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamgrade.analysis.statistics import ratio
from streamgrade.events.models import TextJudged
from streamgrade.events.times import DAY
from streamgrade.grading.extract import rules
from streamgrade.grading.graders import outcomes_of
from streamgrade.progress import progress_bar
from streamgrade.replay.judged.families import kinship_warning
from streamgrade.replay.judged.scores import Checks, JudgeName, judgements, score_of
from streamgrade.replay.judged.texts import TextReader
from streamgrade.replay.reading import Graded
from streamgrade.replay.units import trial_keys

# Below this, agreement is by convention no better than fair.
WEAK_KAPPA = 0.4


class _Tally:
    def __init__(self) -> None:
        self.scores: dict[str, list[float]] = defaultdict(list)
        self.met: Counter[str] = Counter()
        self.asked: Counter[str] = Counter()
        self.failures: Counter[str] = Counter()
        self.outdated = 0
        self.agents: set[str] = set()

    def add(self, event: TextJudged | None, outcome: str, agent: str) -> None:
        self.agents.add(agent)
        if event is None:
            self.outdated += 1
        elif (score := score_of(event)) is None:
            self.failures[event.failure or "unreadable"] += 1
        else:
            self.scores[outcome].append(score)
            self.met.update(event.met)
            self.asked.update(event.met + event.unmet)

    def figures(self) -> dict[str, Any]:
        return {
            **_summary([score for scores in self.scores.values() for score in scores]),
            "criteria": {name: self.met[name] for name in sorted(self.asked)},
            "by_outcome": {name: _summary(scores) for name, scores in sorted(self.scores.items())},
            "failures": dict(self.failures),
            "outdated": self.outdated,
        }


def _summary(scores: Sequence[float]) -> dict[str, Any]:
    return {
        "scored": len(scores),
        "passed": scores.count(1),
        "mean_score": ratio(sum(scores), len(scores)),
    }


def judge_figures(graded: Graded) -> list[dict[str, Any]]:
    """Return the figures of each judge and kind of text, among the report's trials."""
    tallies: dict[tuple[JudgeName, str], _Tally] = defaultdict(_Tally)
    for judge, field, event, outcome, agent in _judged_trials(graded):
        tallies[judge, field].add(event, outcome, agent)
    checks, found = Checks(graded.logs, graded.positions), []
    for (judge, field), tally in sorted(tallies.items()):
        check = checks.of(judge)
        warnings = [kinship_warning(judge.model, agent) for agent in sorted(tally.agents)]
        found.append(
            {
                "field": field or "explanation",
                **judge._asdict(),
                **check,
                **tally.figures(),
                "warnings": list(filter(None, [check_warning(check["agreement"]), *warnings])),
            }
        )
    return found


def check_warning(agreement: dict[str, Any]) -> str | None:
    if agreement["kappa"] is None:
        why = f": kappa is undefined, as {agreement['undefined_because']}" * bool(
            agreement["texts"]
        )
        return f"This model and prompt have not been checked{why}. See `streamgrade judge check`."
    if agreement["interval"][0] < WEAK_KAPPA:
        return (
            f"This judge's kappa may be under {WEAK_KAPPA}, so don't rely on its scores. Label "
            "more texts, or try another model or rubric."
        )
    return None


def _judged_trials(graded: Graded) -> Iterator[tuple[JudgeName, str, TextJudged | None, str, str]]:
    keys = trial_keys(graded.trials)
    order = np.argsort(keys, kind="stable")
    keys, outcomes = keys[order], outcomes_of(graded.config)
    # No trial is dated more than a day after it came, so older scores are of other trials.
    earliest = graded.selection.span[0] - DAY
    for number, (log, up_to) in enumerate(zip(graded.logs, graded.positions, strict=True)):
        by_case = defaultdict(list)
        for judged in log.all_of(TextJudged, up_to):
            if judged.at >= earliest and graded.selection.run in (None, judged.run):
                by_case[judged.case_id].append(judged)
        fields = sorted({event.field for events in by_case.values() for event in events})
        reader = TextReader(log, fields, graded.selection, graded.as_of)
        with progress_bar("Reading scores", "cases", len(by_case)) as bar:
            for case_id, events in by_case.items():
                history = (stored for stored in log.history(case_id) if stored.position <= up_to)
                for judge, text, event in judgements(reader.read(history), events):
                    key, field = number << 47 | text.position, text.subject.field
                    place = int(keys.searchsorted(key))
                    if place == len(keys) or keys[place] != key:
                        continue
                    # A field's own outcome says more than its document's.
                    codes = graded.trials.columns.get(f"code:{field}")
                    if codes is None:
                        outcome = outcomes[graded.trials["outcome"][order[place]]]
                    else:
                        outcome = rules.OUTCOMES[codes[order[place]] & rules.OUTCOME_BITS]
                    yield judge, field, event, outcome, text.trial.model
                bar.update()
