"""What can be wrong with a set's cases, apart from their having changed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NotRequired

from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict

from streamgrade.analysis.held_out import HELD_OUT
from streamgrade.events import jsontext
from streamgrade.events.contents import MinorUnits, Payment, read_expected, validate
from streamgrade.events.models import Name
from streamgrade.events.problems import BadEventError, quote
from streamgrade.grading.match.policy import FAILED_CHECK, ledger_of, run_checks
from streamgrade.harness.case_sets.reading import SETTINGS_FILE, Case, SetSettings


class _Payment(Payment):
    id: Name


class _Invoice(TypedDict):
    id: Name
    customerId: Name
    currency: Name
    amountMinor: MinorUnits
    openMinor: MinorUnits


class _Customer(TypedDict):
    id: Name
    aliases: NotRequired[list[str]]


_Rate = TypedDict(
    "_Rate", {"from": Name, "to": Name, "rate": Annotated[float, Field(strict=True, gt=0)]}
)


class _Fixtures(TypedDict):
    invoices: list[_Invoice]
    customers: NotRequired[list[_Customer] | None]
    rates: NotRequired[list[_Rate] | None]


class _Runnable(TypedDict):
    payment: _Payment
    fixtures: _Fixtures
    expected: dict[str, Any]


_validate_runnable = TypeAdapter(_Runnable).validator.validate_python


def problems_in(cases: Sequence[Case], settings: SetSettings) -> Iterator[str]:
    places: dict[str, str] = {}
    for case in cases:
        if case.id in places:
            yield f"{case.place}: the id {quote(case.id)} is repeated from {places[case.id]}"
        places.setdefault(case.id, case.place)
        yield from (f"{case.place}: {fault}" for fault in faults_in(case, settings))
    counts = Counter(case.category for case in cases)
    least = settings.min_cases_per_category
    for category in sorted({*counts, *settings.categories}):
        if counts[category] < least:
            yield f"the category {quote(category)} has {counts[category]} cases; it needs {least}"


def require_runnable(record: dict[str, Any]) -> None:
    """Raise BadEventError unless an agent can be run on it. An id that is a number becomes text."""
    validate(_validate_runnable, record)


def faults_in(case: Case, settings: SetSettings) -> Iterator[str]:
    try:
        yield from _faults(case, settings)
    except BadEventError as error:
        yield str(error)


def _faults(case: Case, settings: SetSettings) -> Iterator[str]:
    if case.category == HELD_OUT:
        yield f"the category {quote(HELD_OUT)} is kept for the slice; rename it"
    elif settings.categories and case.category not in settings.categories:
        yield f"the category {quote(case.category)} is not among those in {SETTINGS_FILE}"
    runnable: _Runnable = validate(_validate_runnable, case.record)
    invoices = runnable["fixtures"]["invoices"]
    for invoice_id, count in Counter(invoice["id"] for invoice in invoices).items():
        if count > 1:
            yield f"its ledger has the invoice {quote(invoice_id)} {count} times"
    expected = read_expected(jsontext.dump(runnable["expected"]))
    if expected is None or expected["kind"] == "fields":
        yield 'expected.kind is "fields"; a case set is for matching'
    elif expected["kind"] == "match":
        pairs = [(item["invoiceId"], item["amountMinor"]) for item in expected["allocations"]]
        for fault in _contradictions(pairs, runnable, settings.tolerance_minor):
            yield f"the expected answer contradicts its ledger: {fault}"


def _contradictions(pairs: list[tuple[str, int]], case: _Runnable, tolerance: int) -> Iterator[str]:
    ledger = ledger_of(case["payment"], case["fixtures"])
    checks = run_checks(pairs, ledger, tolerance)
    yield from (fault for check, fault in zip(checks, FAILED_CHECK, strict=True) if check is False)
    for invoice in case["fixtures"]["invoices"]:
        amounts = [amount for invoice_id, amount in pairs if invoice_id == invoice["id"]]
        low, high = sorted((0, invoice["openMinor"]))
        if amounts and low != high and not low - tolerance <= sum(amounts) <= high + tolerance:
            yield f"{quote(invoice['id'])} gets {sum(amounts)}, and has {invoice['openMinor']} open"
