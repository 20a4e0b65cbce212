"""Holding a judge against a person's verdicts."""

import heapq
import uuid
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from streamgrade.analysis.agreement import agreement
from streamgrade.analysis.held_out import HELD_OUT
from streamgrade.clock import now_micros
from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.events.codec import encode
from streamgrade.events.models import TextReviewed, identity_of
from streamgrade.events.problems import quote
from streamgrade.intake.sinks import Sink
from streamgrade.intake.sources import Source
from streamgrade.intake.tables.reading import Columns, Row, Table, read_table
from streamgrade.progress import progress_bar
from streamgrade.replay.judged.figures import check_warning
from streamgrade.replay.judged.texts import FreeText, Subject, TextReader, events_in
from streamgrade.replay.scope import Selection
from streamgrade.review.judge.prompt import exhibit, over_limit
from streamgrade.review.judge.scoring import OUTAGE, BudgetSpent, Scorer
from streamgrade.store.log import Log

SHEET_SCHEMA = dict.fromkeys(
    ("caseId", "run", "trialId", "field", "verdict", "text", "groundTruth", "payment", "calls"),
    "text",
) | {"stamp": "text"}
_NARROWING = ("run", "trialId", "field")
_COLUMNS = Columns(
    ["caseId", "paymentId"],
    ["verdict", "stamp", *_NARROWING],
    "It needs the columns caseId and verdict; `streamgrade judge sheet` writes such a table.",
)
_VERDICTS = dict.fromkeys(("pass", "true", "yes", "y", "1", "1.0"), True) | dict.fromkeys(
    ("fail", "false", "no", "n", "0", "0.0"), False
)


class Labelled(NamedTuple):
    log: Log
    text: FreeText
    passed: bool


def sheet_rows(
    logs: Sequence[Log], fields: Sequence[str], selection: Selection, size: int
) -> list[list[str]]:
    """Draw one text from each of `size` random cases, with no sign of what a judge said."""

    def candidates() -> Iterator[FreeText]:
        with progress_bar("Reading", "cases") as bar:
            for log in logs:
                reader = TextReader(log, fields, selection)
                for history in log.histories("", log.case_bounds(2**62)[-1], log.end()):
                    if texts := [text for text in reader.read(history) if _can_be_listed(text)]:
                        yield min(texts, key=lambda text: identity_of(*text.subject[:-1]))
                    bar.update()

    rows = []
    for text in heapq.nsmallest(size, candidates(), lambda t: identity_of(t.subject.case_id)):
        seen = exhibit(text)
        context = (seen.get(key, "") for key in ("ground_truth", "payment", "calls"))
        cells = [value if type(value) is str else jsontext.dump(value) for value in context]
        rows.append([*_names(text.subject), "", text.text, *cells, _stamp(text.subject)])
    return rows


def _can_be_listed(text: FreeText) -> bool:
    return text.category != HELD_OUT and not over_limit(text)


def _stamp(subject: Subject) -> str:
    """With a letter first, so that no spreadsheet takes it for a number."""
    return f"v{subject.evidence}"


def _names(subject: Subject) -> tuple[str, ...]:
    return subject.case_id, subject.run, subject.trial_id, subject.field or "explanation"


def read_labels(source: Source, logs: Sequence[Log], fields: Sequence[str]) -> list[Labelled]:
    """A row that fits no text, or several, stops the whole table. A blank verdict is skipped."""
    table = read_table(source, _COLUMNS)
    for line, _, fault in table.bad_rows:
        raise table.refusal(line, f"{fault}. Fix or delete the row.")
    readers = [(log, TextReader(log, fields, Selection())) for log in logs]
    labels: dict[Subject, Labelled] = {}
    for line, row in table.rows:
        if not (verdict := _cell(row, "verdict").lower()):
            continue
        if verdict not in _VERDICTS:
            raise table.refusal(line, f"verdict is {quote(row['verdict'])}; expected pass or fail.")
        label = Labelled(*_find(table, line, row, readers), _VERDICTS[verdict])
        if _cell(row, "stamp") not in ("", _stamp(label.text.subject)):
            raise table.refusal(
                line,
                "the case's label or calls have changed since the sheet was written. Review the "
                "text again and clear its stamp, or delete the row.",
            )
        if labels.setdefault(label.text.subject, label).passed != label.passed:
            raise table.refusal(line, "an earlier row gives this text the other verdict. Keep one.")
    if not labels:
        raise StreamgradeError(
            f"{source.name} has no verdicts. Write pass or fail in a column named verdict."
        )
    return list(labels.values())


def _cell(row: Row, name: str) -> str:
    return "" if row.get(name) is None else str(row[name]).strip()


def _spellings(cell: str) -> tuple[str, str]:
    """A sheet has a quote mark before whatever a spreadsheet would take for a formula."""
    return cell, cell.removeprefix("'")


def _find(
    table: Table, line: int, row: Row, readers: Sequence[tuple[Log, TextReader]]
) -> tuple[Log, FreeText]:
    given = [_cell(row, name) for name in _NARROWING]
    found = [
        (log, text)
        for case_id in set(_spellings(row["caseId"]))
        for log, reader in readers
        for text in reader.read(log.history(case_id))
        if all(
            not cell or name in _spellings(cell)
            for cell, name in zip(given, _names(text.subject)[1:], strict=True)
        )
    ]
    if len(found) == 1:
        return found[0]
    case = f"the case {quote(row['caseId'])}"
    if found:
        raise table.refusal(
            line, f"{case} has {len(found)} texts. Say which in the columns run, trialId and field."
        )
    raise table.refusal(
        line,
        f"{case} has no such text with a ground truth in this store. Check the row's ids with "
        "`streamgrade show`, or delete it.",
    )


def store_labels(labels: Sequence[Labelled], sink: Sink) -> None:
    """Keep the verdicts as events, so that reports can hold any judge against them."""
    entries = []
    for log, text, passed in labels:
        reviews = events_in(log.history(text.subject.case_id), log, TextReviewed)
        # In a store that lags behind Kafka, this may repeat a verdict, which does no harm.
        if {Subject.of(e): e.passed for e in reviews}.get(text.subject) != passed:
            head = {"id": uuid.uuid4().hex, "at": now_micros()} | text.subject._asdict()
            entries.append(encode(TextReviewed.model_validate(head | {"passed": passed})))
    sink.append(entries)


def check(labels: Sequence[Labelled], scorer: Scorer) -> dict[str, Any]:
    """Score the labelled texts that have no score yet, whether or not they are in the sample."""
    verdicts, failures, over_budget = [], 0, 0
    with progress_bar("Judging", "texts", len(labels)) as bar:
        for log, text, passed in labels:
            known = scorer.known_in(log, log.history(text.subject.case_id))
            try:
                result = scorer.score(text, known.get(text.subject))
            except BudgetSpent:
                over_budget += 1
                continue
            if result.failure == OUTAGE:
                raise StreamgradeError(
                    f"The endpoint failed: {scorer.last_failure}. Run this again to resume."
                )
            if result.failure:
                failures += 1
            else:
                verdicts.append((text.subject.case_id, passed, result.passed))
            bar.update()
    figures = agreement(verdicts)
    warnings = [
        figures["kappa"] is not None and check_warning(figures),
        figures["kappa"] is None
        and "The judge counts as unchecked until both it and you pass some texts and fail others.",
        failures and f"Left out, since the judge gave them no score: {failures:,}.",
        over_budget and f"Left out, since today's budget is spent: {over_budget:,}.",
    ]
    return {
        **scorer.name._asdict(),
        **figures,
        "failures": failures,
        "over_budget": over_budget,
        "warnings": list(filter(None, warnings)),
    }
