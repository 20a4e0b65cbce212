"""One trial: its payment, answer, calls and labels, and why it got its outcome."""

from http import HTTPStatus
from itertools import islice
from typing import Any, NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from streamgrade.errors import StreamgradeError
from streamgrade.events.contents import read_expected
from streamgrade.events.jsontext import parse_or_text
from streamgrade.events.models import (
    CaseLabelled,
    CaseOpened,
    IncidentAcknowledged,
    TextJudged,
    TrialRecorded,
    TrialSuperseded,
)
from streamgrade.events.problems import BadEventError
from streamgrade.grading.extract import rules
from streamgrade.grading.extract.comparing import read_output
from streamgrade.grading.extract.grader import ExtractGrader
from streamgrade.present.judged import score_line
from streamgrade.replay.history import SUPERSEDED
from streamgrade.replay.judged.scores import scores_by_trial
from streamgrade.web.pages.case_sheet import CaseSheet, read_case
from streamgrade.web.pages.finding import Filters, find_trials
from streamgrade.web.pages.forms import LabelForm, new_nonce
from streamgrade.web.pages.labelling import answer_as_label, label_form
from streamgrade.web.pages.listing import Listed, tone_of
from streamgrade.web.pages.reading import PAGE_ROWS, Reading, broken_link, reading
from streamgrade.web.pages.rendering import page, render
from streamgrade.web.refusals import Refusal

_SHOWN_TRIALS = 10
_SHOWN_CELLS = 500


class FieldCell(NamedTuple):
    field: str
    outcome: str
    tone: str
    gold: Any
    predicted: Any


def asked_case(request: Request, store: Reading) -> CaseSheet:
    asked = (request.query_params.get(name, "") for name in ("id", "run", "trial"))
    if not (sheet := read_case(store.views, *asked)):
        raise Refusal(
            HTTPStatus.NOT_FOUND,
            " ".join(["This store shows no such case or trial. Try a search.", *store.warnings]),
        )
    return sheet


def form_for(request: Request, sheet: CaseSheet) -> LabelForm:
    from_answer = request.query_params.get("start") == "answer"
    return label_form(sheet, answer_as_label(sheet) if from_answer else sheet.standing)


@page
def case_page(request: Request) -> Response:
    with reading(request) as store:
        sheet = asked_case(request, store)
        return render_case(request, store, sheet, form_for(request, sheet))


def render_case(request: Request, store: Reading, sheet: CaseSheet, form: LabelForm) -> Response:
    view, trial, case_id = sheet.view, sheet.trial, sheet.case_id
    outcome, reason = _explained(sheet)
    others: list[Listed] = []
    if sheet.count(TrialRecorded) > 1:
        others, _ = find_trials({0: view}, Filters(), {0: [case_id]}, {}, _SHOWN_TRIALS)
    return render(
        request,
        "case.html",
        HTTPStatus.BAD_REQUEST if form.problem else HTTPStatus.OK,
        warnings=store.warnings,
        sheet=sheet,
        trial=trial,
        paperwork=sheet.paperwork,
        address={"id": case_id, "run": trial and trial.run, "trial": trial and trial.id},
        start=request.query_params.get("start"),
        done=_what_was_done(request, sheet),
        outcome=outcome,
        tone=tone_of(outcome, view.config),
        reason=reason,
        scores=_scores(store, sheet),
        incidents=view.incidents.states_of(sheet.position),
        open_in_case=view.incidents.count("open", {"case_id": case_id}),
        answer=answer_as_label(sheet),
        output=read_output(parse_or_text(trial.final)) if trial else None,
        cells=_cells(sheet),
        shown_cells=_SHOWN_CELLS,
        labels=_labels(sheet),
        earlier_labels=max(0, sheet.count(CaseLabelled) - PAGE_ROWS),
        acknowledgements=[e for _, e in islice(sheet.newest(IncidentAcknowledged), _SHOWN_TRIALS)],
        trials=sheet.count(TrialRecorded),
        others=others,
        form=form,
        nonce=new_nonce(),
    )


def _explained(sheet: CaseSheet) -> tuple[str, str]:
    if sheet.trial is None:
        return "no trial", "No trial of this case is recorded."
    if sheet.trial.identity() in (e.trial_identity() for _, e in sheet.newest(TrialSuperseded)):
        return SUPERSEDED
    try:
        return sheet.view.grader.explain(sheet.trial, sheet.facts)
    except StreamgradeError as error:
        return "not explained", str(error)


def _scores(store: Reading, sheet: CaseSheet) -> list[str]:
    if not sheet.count(TextJudged):
        return []
    logs = [view.log for view in store.views]
    scores = scores_by_trial(logs, sheet.view.log, sheet.history_of_trial())
    return list(map(score_line, scores.get(sheet.position, ())))


def _what_was_done(request: Request, sheet: CaseSheet) -> tuple[str, str] | None:
    """Return the action that led here, and how far its event has come."""
    if not (action := request.query_params.get("done")):
        return None
    event = request.query_params.get("event", "")
    try:
        stored = sheet.view.log.find(sheet.case_id, int(event)) if event else None
    except (ValueError, OverflowError):
        raise broken_link() from None
    if stored is None:
        return action, "sent" if event else "nothing"
    return action, "graded" if stored.position <= sheet.view.progress().position else "stored"


def _cells(sheet: CaseSheet) -> list[FieldCell]:
    """Return an extractor's comparisons, the worst first."""
    grader = sheet.view.grader
    if sheet.trial is None or not isinstance(grader, ExtractGrader):
        return []
    try:
        compared = grader.compare(sheet.trial, sheet.facts)
    except BadEventError:
        return []
    cells = [
        FieldCell(field, outcome, tone_of(outcome, sheet.view.config), gold, predicted)
        for field, found in compared.items()
        for code, gold, predicted, _, _ in found
        for outcome in [rules.OUTCOMES[code & rules.OUTCOME_BITS]]
    ]
    return sorted(cells, key=lambda cell: rules.OUTCOMES.index(cell.outcome))


def _labels(sheet: CaseSheet) -> list[tuple[CaseLabelled | CaseOpened, Any]]:
    """Return the label history, the latest first, with the weakest, a case's own, at its end."""
    labels = [event for _, event in islice(sheet.newest(CaseLabelled), PAGE_ROWS)]
    labels.sort(key=lambda label: label.at, reverse=True)
    cases = [event for _, event in islice(sheet.newest(CaseOpened), PAGE_ROWS)]
    return [
        *((label, read_expected(label.expected)) for label in labels),
        *((case, expected) for case in cases if (expected := read_expected(case.expected))),
    ]
