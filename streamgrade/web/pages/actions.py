"""What a reviewer can do. Each action is an event, and leads to a page that shows its effect."""

import time
from collections.abc import Callable
from contextlib import closing
from http import HTTPStatus
from urllib.parse import parse_qsl, quote

from anyio import from_thread
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from streamgrade.clock import now_micros
from streamgrade.events.codec import Entry, encode
from streamgrade.events.models import AcknowledgedTrial, IncidentAcknowledged, TrialRecorded
from streamgrade.events.problems import BadEventError
from streamgrade.store.directory import Store
from streamgrade.store.view import View
from streamgrade.stream.waiting import has_consumer, settle, wait_for_consumer
from streamgrade.web.pages.case_page import asked_case, form_for, render_case
from streamgrade.web.pages.case_sheet import CaseSheet
from streamgrade.web.pages.forms import DAMAGED_FORM, FormError, Posted
from streamgrade.web.pages.labelling import event_id, label_entry
from streamgrade.web.pages.reading import NO_BOUND, reading
from streamgrade.web.pages.rendering import case_url, page
from streamgrade.web.refusals import Refusal
from streamgrade.web.site import site_of

MAX_FORM_BYTES = 2 * 1024 * 1024
# With no consumer running, an action grades a backlog of up to this many events itself.
_SHORT_BACKLOG_EVENTS = 20_000
_KAFKA_PATIENCE_SECONDS = 3
_YEAR_SECONDS = 365 * 24 * 3600
_MAX_REMEMBERED_CHARS = 200


async def posted_form(request: Request) -> Posted:
    async with site_of(request).bodies.read(request, MAX_FORM_BYTES) as body:
        return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))


def record(request: Request, entry: Entry) -> None:
    """Store the event, and give the live view a moment to take it in. Call it in a thread."""
    site = site_of(request)
    if len(entry.message) > site.writer.max_event_bytes:
        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "This is too large for the topic.")
    if _position_of(site.store, entry) is None:
        from_thread.run(site.writer.append, [entry])
    store, deadline = site.store, time.monotonic() + _KAFKA_PATIENCE_SECONDS
    while not (found := _position_of(store, entry)):
        is_followed = any(has_consumer(store, partition) for partition in store.partitions())
        if not site.target or not is_followed or time.monotonic() > deadline:
            return
        time.sleep(0.05)
    partition, position = found
    version, config = store.live_version()
    with closing(store.open_log(partition)) as log:
        if not (view := View.open(store.view_path(version, partition), config, log)):
            return
        with closing(view):
            is_near = position - view.progress().position <= _SHORT_BACKLOG_EVENTS
            if site.target or has_consumer(store, partition):
                wait_for_consumer(store, partition, view, position)
            elif is_near:
                settle(store)


def _position_of(store: Store, entry: Entry) -> tuple[int, int] | None:
    for partition in store.partitions():
        with closing(store.open_log(partition)) as log:
            if stored := log.find(entry.case_id, entry.identity):
                return partition, stored.position
    return None


def _back_to(sheet: CaseSheet, action: str, entry: Entry | None) -> Response:
    trial = (sheet.trial.run, sheet.trial.id) if sheet.trial else ("", "")
    address = case_url(sheet.case_id, *trial, done=action, event=entry and entry.identity)
    return RedirectResponse(address, HTTPStatus.SEE_OTHER)


def on_post(act: Callable[[Request, Posted], Response]) -> Callable[[Request], object]:
    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(act, request, await posted_form(request))

    return page(endpoint)


@on_post
def label(request: Request, posted: Posted) -> Response:
    action = "withdraw" if "withdraw" in posted else "label"
    with reading(request) as store:
        sheet = asked_case(request, store)
        form = form_for(request, sheet)
        try:
            entry = label_entry(sheet, None if action == "withdraw" else form.read(posted), posted)
        except (FormError, BadEventError) as error:
            form.keep(posted, error)
            return render_case(request, store, sheet, form)
    record(request, entry)
    return remember_reviewer(_back_to(sheet, action, entry), posted)


def remember_reviewer(response: Response, posted: Posted) -> Response:
    reviewer = quote(posted.get("reviewer", "").strip()[:_MAX_REMEMBERED_CHARS])
    response.set_cookie("reviewer", reviewer, _YEAR_SECONDS, httponly=True, samesite="lax")
    return response


@on_post
def acknowledge(request: Request, posted: Posted) -> Response:
    """Close the incidents that the page showed, and none that became known since."""
    with reading(request) as store:
        sheet = asked_case(request, store)
        view, named = sheet.view, list[AcknowledgedTrial]()
        try:
            own_id, seen_to = event_id(posted), min(int(posted.get("seen_to", "")), NO_BOUND)
            having = {"case_id": sheet.case_id}
            if "whole_case" not in posted:
                having["position"] = str(sheet.position)
            for incident in view.incidents.newest("open", having, (seen_to + 1, 0, ""), NO_BOUND):
                trial = view.log.load(incident.position, TrialRecorded)
                named.append({"run": trial.run, "trial_id": trial.id, "outcome": incident.outcome})
            event = IncidentAcknowledged(
                id=own_id,
                case_id=sheet.case_id,
                at=now_micros(),
                incidents=named,
                note=posted.get("note", "").strip(),
            )
            entry = encode(event)
        except (ValueError, OverflowError, FormError):
            raise Refusal(HTTPStatus.BAD_REQUEST, DAMAGED_FORM) from None
        if not named and not view.log.find(entry.case_id, entry.identity):
            return _back_to(sheet, "ack", None)
    record(request, entry)
    return _back_to(sheet, "ack", entry)
