"""The drawn payments as a reviewer may see them: with nothing that the agent said or did."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from streamgrade.events import jsontext
from streamgrade.events.models import CaseDrawn
from streamgrade.grading.config import Config
from streamgrade.replay.scope import CaseReader, Selection
from streamgrade.review.ledger_notes import (
    INVOICE_NOTES,
    customer_names,
    exchange_rates,
    objects_in,
)
from streamgrade.store.log import Log

_NO_TRIALS = Selection(since=2**61)
# Other keys are the producer's own, and may hold what the agent made of the payment.
_PAYMENT_KEYS = ("amountMinor", "currency", "payer", "remittance", "date")
_INVOICE_KEYS = ("id", "customerId", "currency", "amountMinor", "openMinor", *INVOICE_NOTES)


class Blind(NamedTuple):
    audit: str
    case_id: str
    set_version: str
    is_labelled: bool
    payment: dict[str, Any]
    # By id, since the order that the agent was given may be its ranking.
    invoices: list[dict[str, Any]]
    customer_names: dict[str, str]
    rates: list[str]


def blind_payments(
    logs: Sequence[Log], config: Config, draws: Iterable[tuple[int, CaseDrawn]]
) -> Iterator[Blind]:
    """Yield each payment once, in the order of the case ids, which says nothing of the strata."""
    readers = [CaseReader(log, config, _NO_TRIALS, None) for log in logs]
    distinct = {(draw.case_id, draw.set_version): (index, draw.id) for index, draw in draws}
    for (case_id, set_version), (index, audit) in sorted(distinct.items()):
        case, _ = readers[index].read(logs[index].history(case_id))
        facts = case.facts_for(set_version)
        payment = fixtures = None
        if facts.opening:
            opened = readers[index].opened_at(facts.opening.position)
            payment, fixtures = (
                jsontext.parse_awkward(text or "null") for text in (opened.payment, opened.fixtures)
            )
        payment = _only(payment, _PAYMENT_KEYS)
        invoices = (_only(invoice, _INVOICE_KEYS) for invoice in objects_in(fixtures, "invoices"))
        yield Blind(
            audit,
            case_id,
            set_version,
            facts.label is not None,
            payment,
            sorted((item for item in invoices if "id" in item), key=lambda item: str(item["id"])),
            customer_names(fixtures),
            exchange_rates(fixtures, payment),
        )


def _only(value: Any, keys: Sequence[str]) -> dict[str, Any]:
    is_object = isinstance(value, dict)
    return {key: value[key] for key in keys if is_object and value.get(key) is not None}
