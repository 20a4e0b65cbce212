"""Which form a case gets, and the event that it makes."""

import hashlib
from typing import Any

from pydantic import ValidationError

from streamgrade.analysis.held_out import HELD_OUT
from streamgrade.clock import now_micros
from streamgrade.events import jsontext
from streamgrade.events.codec import Entry, encode
from streamgrade.events.contents import Expected, check_contents
from streamgrade.events.jsontext import parse_or_text
from streamgrade.events.models import CaseLabelled
from streamgrade.events.problems import BadEventError, describe
from streamgrade.grading.config import MatchConfig
from streamgrade.grading.extract.comparing import read_output
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.extract.paths import ABSENT, lookup
from streamgrade.grading.match.answer import read_final
from streamgrade.grading.match.rules import ESCALATED, MATCHED
from streamgrade.web.pages.case_sheet import CaseSheet
from streamgrade.web.pages.fields_form import FieldsForm, parts_of
from streamgrade.web.pages.forms import DAMAGED_FORM, FormError, JsonForm, LabelForm, Posted
from streamgrade.web.pages.match_form import MatchForm


def label_form(sheet: CaseSheet, start: Expected | None = None) -> LabelForm:
    """Return the task's form, filled in from `start`. It shows nothing else of any answer."""
    config = sheet.view.config
    if isinstance(config, ExtractConfig):
        return FieldsForm(config, _fields(start), _fields(sheet.standing))
    like = start or sheet.standing
    is_about_invoices = like["kind"] != "fields" if like else sheet.paperwork.payment
    if isinstance(config, MatchConfig) or is_about_invoices:
        return MatchForm(sheet.paperwork, start)
    return JsonForm(start)


def _fields(expected: Expected | None) -> dict[str, Any]:
    return expected["fields"] if expected and expected["kind"] == "fields" else {}


def answer_as_label(sheet: CaseSheet) -> Expected | None:
    """Return the label under which the trial's answer would be right, if there is one."""
    if sheet.trial is None:
        return None
    config, output = sheet.view.config, read_output(parse_or_text(sheet.trial.final))
    if isinstance(config, ExtractConfig):
        if not isinstance(output, dict):
            return None
        values = {name: lookup(output, name) for name in parts_of(config)}
        return {
            "kind": "fields",
            "fields": {n: None if v is ABSENT else v for n, v in values.items()},
        }
    answer = read_final(sheet.trial.final)
    if answer.action == MATCHED:
        return {
            "kind": "match",
            "allocations": [{"invoiceId": i, "amountMinor": n} for i, n in answer.allocations],
        }
    if answer.action == ESCALATED:
        return {"kind": "escalate", "reasonTags": output["reasonTags"]}
    return None


def event_id(posted: Posted) -> str:
    """A form has a nonce, so sending it twice makes one event, and sending it changed makes two."""
    if not posted.get("nonce"):
        raise FormError(DAMAGED_FORM)
    return hashlib.blake2b(jsontext.dump_sorted(dict(posted)), digest_size=12).hexdigest()


def label_entry(
    sheet: CaseSheet, expected: Expected | None, posted: Posted, source: str = "review"
) -> Entry:
    """Make the label that replaces the standing one; None withdraws. Raises FormError."""
    labels, set_version = sheet.file.labels, sheet.facts.set_version
    if set_version not in labels and "" in labels:
        set_version = ""
    category = posted.get("category", "").strip()
    if category == HELD_OUT:
        raise FormError(f"The category {HELD_OUT} is kept for case sets. Choose another.")
    # The latest time wins, and a producer's clock may be ahead of this one.
    times = [now_micros()]
    if earlier := labels.get(set_version):
        times += [earlier.withdrawn_at or 0, *(at for at, _ in earlier.parts.values())]
    try:
        label = CaseLabelled(
            id=event_id(posted),
            case_id=sheet.case_id,
            at=max(times),
            expected=jsontext.dump(expected),
            set_version=set_version,
            category=category,
            source=source,
            reviewer=posted.get("reviewer", "").strip(),
        )
        check_contents(label, max(times))
        if expected:
            sheet.view.grader.label_parts(expected)
        return encode(label)
    except ValidationError as error:
        raise FormError(f"The {describe(error)}.") from None
    except (BadEventError, UnicodeError) as error:
        raise FormError(f"This label can't be recorded: {error}.") from None
