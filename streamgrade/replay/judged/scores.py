"""Which stored score stands for a text, and whether its judge has been checked."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from streamgrade.analysis.agreement import agreement
from streamgrade.events.models import TextJudged, TextReviewed
from streamgrade.replay.judged.texts import FreeText, Subject, TextReader, events_in
from streamgrade.replay.scope import Selection
from streamgrade.store.log import Log
from streamgrade.store.log_records import Stored


class JudgeName(NamedTuple):
    model: str
    prompt_version: str


class Judgement(NamedTuple):
    judge: JudgeName
    text: FreeText
    # None if the text was only judged against a label that no longer stands.
    event: TextJudged | None


def standing(events: Iterable[TextJudged]) -> dict[tuple[JudgeName, Subject], TextJudged]:
    """Keep each judge's first score for a subject; without one, its last failure."""
    found: dict[tuple[JudgeName, Subject], TextJudged] = {}
    for event in events:
        key = JudgeName(event.model, event.prompt_version), Subject.of(event)
        if key not in found or found[key].failure:
            found[key] = event
    return found


def judgements(texts: Iterable[FreeText], events: Iterable[TextJudged]) -> list[Judgement]:
    """Pair one case's texts, as they stand, with each judge that has ever seen them."""
    stands = standing(events)
    judges: dict[tuple[str, ...], dict[JudgeName, None]] = defaultdict(dict)
    for judge, subject in stands:
        judges[subject[:-1]][judge] = None
    return [
        Judgement(judge, text, stands.get((judge, text.subject)))
        for text in texts
        for judge in judges[text.subject[:-1]]
    ]


def score_of(event: TextJudged) -> float | None:
    criteria = len(event.met) + len(event.unmet)
    return len(event.met) / criteria if criteria and not event.failure else None


class Checks:
    """Each judge's agreement with all the verdicts that people have given."""

    def __init__(self, logs: Sequence[Log], positions: Sequence[int]) -> None:
        self._verdicts: dict[JudgeName, list[tuple[str, bool, bool]]] = defaultdict(list)
        for log, up_to in zip(logs, positions, strict=True):
            reviews = {Subject.of(e): e.passed for e in log.all_of(TextReviewed, up_to)}
            for case_id in {subject.case_id for subject in reviews}:
                history = (stored for stored in log.history(case_id) if stored.position <= up_to)
                for (judge, subject), event in standing(
                    events_in(history, log, TextJudged)
                ).items():
                    if subject in reviews and score_of(event) is not None:
                        self._verdicts[judge].append((case_id, reviews[subject], not event.unmet))

    def of(self, judge: JudgeName) -> dict[str, Any]:
        figures = agreement(self._verdicts[judge])
        return {"checked": figures["kappa"] is not None, "agreement": figures}


def scores_by_trial(
    logs: Sequence[Log], log: Log, history: Sequence[Stored]
) -> dict[int, list[dict[str, Any]]]:
    """Describe the scores in one case's history, by the position of their trial."""
    events = list(events_in(history, log, TextJudged))
    if not events:
        return {}
    checks = Checks(logs, [each.end() for each in logs])
    reader = TextReader(log, sorted({event.field for event in events}), Selection())
    judged = judgements(reader.read(history), events)
    is_checked = {judge: checks.of(judge)["checked"] for judge in {j.judge for j in judged}}
    described = defaultdict(list)
    for judge, text, event in judged:
        described[text.position].append(
            {
                "field": text.subject.field or "explanation",
                **judge._asdict(),
                "checked": is_checked[judge],
                "outdated": event is None,
                "score": event and score_of(event),
                "met": event.met if event else [],
                "unmet": event.unmet if event else [],
                "failure": (event.failure or None) if event else None,
                "reason": event.reason if event else "",
            }
        )
    return described
