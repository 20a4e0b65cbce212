"""Which live cases are worth a person's look. Nothing here changes a set."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from streamgrade.events.problems import BadEventError
from streamgrade.grading.config import MatchConfig
from streamgrade.grading.match import rules
from streamgrade.grading.match.grader import OUTCOMES
from streamgrade.grading.match.probing import sign_of_probing
from streamgrade.replay.scope import Selection
from streamgrade.replay.units import Unit, run_units
from streamgrade.review.curation.key import Key
from streamgrade.review.curation.patterns import pattern_of
from streamgrade.review.curation.sources import Source, Sources
from streamgrade.store.directory import Store

OVERRULED, PROBING, NEW_PATTERN = "overruled", "probing", "new-pattern"


class Proposal(NamedTuple):
    case_id: str
    at: int
    # By kind. They hold nothing of the payment, so they can go into the set.
    reasons: dict[str, str]


class Search(NamedTuple):
    root: Path
    config: MatchConfig
    selection: Selection
    key: Key
    # The stand-in ids of the cases that were added or declined, and the set's patterns.
    decided: Collection[str]
    patterns: Collection[str]


@dataclass
class Found:
    proposals: list[Proposal] = field(default_factory=list)
    # How many cases could not be part of a set, and the id and the fault of one of them.
    unusable: int = 0
    example: tuple[str, str] = ("", "")


@dataclass
class _Part(Found):
    # The latest case of each new pattern, and how many have it.
    latest: dict[str, tuple[int, str]] = field(default_factory=dict)
    seen: Counter[str] = field(default_factory=Counter)

    def note(self, pattern: str, latest: tuple[int, str], cases: int) -> None:
        self.latest[pattern] = max(latest, self.latest.get(pattern, latest))
        self.seen[pattern] += cases


def find_proposals(search: Search, units: Sequence[Unit]) -> Found:
    """The kinds of reason take turns, each from its newest, so a flood of one hides no other."""
    whole = _Part()
    for _, part in run_units(partial(_search_unit, search), units, "Reading"):
        whole.proposals += part.proposals
        whole.unusable += part.unusable
        whole.example = max(whole.example, part.example)
        for pattern, latest in part.latest.items():
            whole.note(pattern, latest, part.seen[pattern])
    by_id = {proposal.case_id: proposal for proposal in whole.proposals}
    for pattern, (at, case_id) in whole.latest.items():
        by_id.setdefault(case_id, Proposal(case_id, at, {})).reasons[NEW_PATTERN] = (
            f"The set has no case like it ({pattern}); traffic has {whole.seen[pattern]:,}."
        )
    turns: Counter[str] = Counter()
    ranked = []
    for proposal in sorted(by_id.values(), key=lambda one: (-one.at, one.case_id)):
        kind = next(iter(proposal.reasons))
        turns[kind] += 1
        ranked.append((turns[kind], (OVERRULED, PROBING, NEW_PATTERN).index(kind), proposal))
    return Found([proposal for _, _, proposal in sorted(ranked)], whole.unusable, whole.example)


def reasons_for(source: Source) -> dict[str, str]:
    reasons = {}
    confident = [
        grade.confidence
        for grade in source.grades
        if OUTCOMES[grade.outcome] == rules.WRONG_MATCH_AUTO
        or (OUTCOMES[grade.outcome] == rules.WRONG_MATCH and grade.confidence >= grade.threshold)
    ]
    if confident:
        reasons[OVERRULED] = f"A label overruled a match with confidence {max(confident):g}."
    if sign := sign_of_probing(source.case["payment"]):
        reasons[PROBING] = f"The text looks like probing: {sign}."
    return reasons


def _search_unit(search: Search, unit: Unit) -> _Part:
    part, (since, until), run = _Part(), search.selection.span, search.selection.run
    with closing(Store(search.root).open_log(unit.partition)) as log:
        sources = Sources(log, search.config)
        for history in log.histories(*unit[1:]):
            case_id, (case, trials) = history[0].case_id, sources.read(history)
            trials = [t for t in trials if since <= t.at < until and run in (None, t.run)]
            if not trials:
                continue
            try:
                source = sources.source(history, case, trials)
            except BadEventError as error:
                part.unusable, part.example = part.unusable + 1, (case_id, str(error))
                continue
            reasons, pattern = reasons_for(source), ""
            if source.case["expected"]:
                pattern = pattern_of(source.case)
            is_new = pattern and pattern not in search.patterns
            if (reasons or is_new) and search.key.stand_in_id(case_id) not in search.decided:
                if reasons:
                    part.proposals.append(Proposal(case_id, source.at, reasons))
                if is_new:
                    part.note(pattern, (source.at, case_id), 1)
    return part
