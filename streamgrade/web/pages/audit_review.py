"""Blind review: an audit's payments one by one, with nothing that the agent said or did."""

from collections.abc import Iterator
from http import HTTPStatus

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from streamgrade.events.models import CaseDrawn
from streamgrade.events.problems import BadEventError
from streamgrade.intake.tables.match_labels import AUDIT_SOURCE
from streamgrade.replay.audited.recorded import recorded_audits
from streamgrade.review.audit.blind import Blind, blind_payments
from streamgrade.web.pages.actions import on_post, record, remember_reviewer
from streamgrade.web.pages.case_sheet import CaseSheet, read_case
from streamgrade.web.pages.forms import FormError, LabelForm, Posted
from streamgrade.web.pages.labelling import label_entry, label_form
from streamgrade.web.pages.reading import Reading, reading
from streamgrade.web.pages.rendering import page, render, url
from streamgrade.web.refusals import Refusal


@page
def audit_page(request: Request) -> Response:
    """Show the next payment that needs a label."""
    audit, after = (request.query_params.get(name, "") for name in ("audit", "after"))
    with reading(request) as store:
        for blind in _waiting(store, audit, after):
            if sheet := _blind_sheet(store, blind):
                return _render(request, store, blind, sheet, label_form(sheet))
        return render(
            request, "audit.html", warnings=store.warnings, blind=None, is_end=bool(after)
        )


@on_post
def audit_label(request: Request, posted: Posted) -> Response:
    audit, case_id = (request.query_params.get(name, "") for name in ("audit", "id"))
    with reading(request) as store:
        logs = [view.log for view in store.views]
        identity = CaseDrawn.model_construct(id=audit).identity()
        draws = [
            (index, log.load(stored.position, CaseDrawn))
            for index, log in enumerate(logs)
            if (stored := log.find(case_id, identity))
        ]
        blind = next(blind_payments(logs, store.config, draws), None)
        if not blind or not (sheet := _blind_sheet(store, blind)):
            raise Refusal(HTTPStatus.NOT_FOUND, "The audit has no such payment. Open Audit again.")
        form = label_form(sheet)
        try:
            entry = label_entry(sheet, form.read(posted), posted, AUDIT_SOURCE + audit)
        except (FormError, BadEventError) as error:
            form.keep(posted, error)
            return _render(request, store, blind, sheet, form)
    record(request, entry)
    onward = RedirectResponse(url("/audit", audit=audit, after=case_id), HTTPStatus.SEE_OTHER)
    return remember_reviewer(onward, posted)


def _waiting(store: Reading, audit_id: str, after: str) -> Iterator[Blind]:
    """Go through the newest audit first, from just after a payment of one of them."""
    logs = [view.log for view in store.views]
    audits = recorded_audits(logs, [log.end() for log in logs])[::-1]
    start = next((n for n, audit in enumerate(audits) if audit.opened.id == audit_id), 0)
    for audit in audits[start:]:
        last = after if audit.opened.id == audit_id else ""
        draws = [(index, draw) for index, draw in audit.draws if draw.case_id > last]
        yield from (b for b in blind_payments(logs, store.config, draws) if not b.is_labelled)


def _blind_sheet(store: Reading, blind: Blind) -> CaseSheet | None:
    if sheet := read_case(store.views, blind.case_id):
        sheet.facts = sheet.file.facts_for(blind.set_version)
        sheet.paperwork.payment = blind.payment
        sheet.paperwork.invoices = dict(sorted(sheet.paperwork.invoices.items()))
    return sheet


def _render(
    request: Request, store: Reading, blind: Blind, sheet: CaseSheet, form: LabelForm
) -> Response:
    status = HTTPStatus.BAD_REQUEST if form.problem else HTTPStatus.OK
    values = {"blind": blind, "paperwork": sheet.paperwork, "form": form, "here": "/audit"}
    return render(request, "audit.html", status, warnings=store.warnings, **values)
