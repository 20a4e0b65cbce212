"""Reviewers' match labels, one allocation a row, as label records."""

import logging
import re
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.events.problems import quote
from streamgrade.grading.extract.amounts import read_amount
from streamgrade.grading.extract.dates import read_date
from streamgrade.grading.extract.locales import is_currency_code
from streamgrade.intake.sources import Source
from streamgrade.intake.tables.reading import Columns, Row, Table, read_table

# The source of an audit's rows starts so.
AUDIT_SOURCE = "audit "

# What a label says once, on any or all of its rows.
_OF_THE_LABEL = ("at", "setVersion", "category", "source", "reviewer")
_OF_THE_ANSWER = ("kind", "reasonTags", "escalateAlsoAcceptable")
_COLUMNS = Columns(
    ["caseId", "paymentId"],
    ["invoiceId", "amountMinor", "amount", "currency", *_OF_THE_LABEL, *_OF_THE_ANSWER],
    "Match labels need caseId, invoiceId and amountMinor. For an extractor's gold, pass --config.",
)
_ANSWERS = {"invoiceId", "amountMinor", "amount", *_OF_THE_ANSWER}
# What keeps a spreadsheet from running a cell of a CSV file.
_FORMULA_GUARD = re.compile(r"^'(?= *[=+@-])")
_TRUTH = dict.fromkeys(("true", "yes", "y", "1", "x"), True) | dict.fromkeys(
    ("false", "no", "n", "0"), False
)


def match_label_records(source: Source) -> Source:
    """A bad row stops the whole table: without it, its case would get a wrong label."""
    table = read_table(source, _COLUMNS)
    for line, _, fault in table.bad_rows:
        raise table.refusal(line, f"{fault}. Fix or delete the row.")
    cases: dict[tuple[str, str], list[tuple[int, Row]]] = {}
    for line, row in table.rows:
        given = {key: value for key, value in row.items() if value not in ("", None)}
        if _is_of_audit(given) and table.separator:
            for key in given.keys() & {"caseId", "setVersion"}:
                given[key] = _FORMULA_GUARD.sub("", given[key])
        cases.setdefault((given["caseId"], str(given.get("setVersion"))), []).append((line, given))
    reviewed = [rows for rows in cases.values() if not all(_is_left_open(row) for _, row in rows)]
    if not reviewed:
        raise StreamgradeError(
            f"{source.name} has no answers. Fill in invoiceId and amount, or the kind escalate."
        )
    if left := len(cases) - len(reviewed):
        logging.getLogger(__name__).info(f"Payments of the audit with no answer yet: {left:,}.")
    records = [(rows[0][0], jsontext.dump(_label(table, rows))) for rows in reviewed]
    return replace(source, records=records)


def _is_of_audit(row: Row) -> bool:
    return str(row.get("source")).startswith(AUDIT_SOURCE)


def _is_left_open(row: Row) -> bool:
    return _is_of_audit(row) and _ANSWERS.isdisjoint(row)


def _label(table: Table, rows: list[tuple[int, Row]]) -> dict[str, Any]:
    said: Row = {}
    allocations: dict[str, dict[str, Any]] = {}
    for line, row in rows:
        for key in (*_OF_THE_LABEL, *_OF_THE_ANSWER):
            if key in row and said.setdefault(key, row[key]) != row[key]:
                raise table.refusal(
                    line,
                    f"{key} is {quote(row[key])}, but {quote(said[key])} in another row of the "
                    f"case {quote(row['caseId'])}. Keep one review of each case.",
                )
        escalates = str(said.get("kind")).lower() == "escalate"
        if ("invoiceId" in row) == escalates or (escalates and allocations):
            raise table.refusal(
                line, 'a case needs either an invoiceId in each row, or the kind "escalate".'
            )
        if escalates:
            continue
        invoice = row["invoiceId"]
        if str(invoice) in allocations:
            raise table.refusal(
                line,
                f"the invoice {quote(invoice)} is repeated in the case {quote(row['caseId'])}. "
                "Keep one row for each invoice.",
            )
        try:
            allocations[str(invoice)] = {"invoiceId": invoice, "amountMinor": _minor_units(row)}
        except ValueError as error:
            raise table.refusal(line, f"{error}.") from None

    expected: Row = {"kind": str(said.get("kind", "match")).lower()}
    if allocations:
        acceptable = said.get("escalateAlsoAcceptable", False)
        expected["allocations"] = [allocations[key] for key in sorted(allocations)]
        expected["escalateAlsoAcceptable"] = _TRUTH.get(str(acceptable).lower(), acceptable)
    else:
        tags = said.get("reasonTags", "")
        is_list = type(tags) is list
        expected["reasonTags"] = tags if is_list else re.findall(r"[^,;|\s][^,;|]*", str(tags))
    about = {key: said[key] for key in _OF_THE_LABEL if key in said}
    if type(at := about.get("at")) is str and ":" not in at:
        about["at"] = _iso_date(at)
    return {"caseId": rows[0][1]["caseId"], "expected": expected, **about}


def _iso_date(text: str) -> str:
    """Undo a spreadsheet's rewriting of a date. One with two readings stays, to be refused."""
    with suppress(ValueError):
        if (day := read_date(text, "en_US")) == read_date(text, "en_GB"):
            return day.isoformat()
    return text


def _minor_units(row: Row) -> int:
    from babel.numbers import get_currency_precision

    key, currency = "amountMinor", str(row.get("currency")).upper()
    if key not in row:
        key = "amount"
        if key not in row or not is_currency_code(currency):
            raise ValueError("the row needs amountMinor, or amount and a currency such as EUR")
    value = row[key]
    places = get_currency_precision(currency) if key == "amount" else 0
    try:
        if type(value) in (int, float):
            number = Decimal(str(value))
        elif not places and re.fullmatch(r"-?[1-9]\d{0,2}[.,](?!000)\d{3}", str(value)):
            # Where no fraction can be, the mark can only group thousands.
            number = Decimal(re.sub("[.,]", "", value))
        else:
            number = read_amount(str(value), None)
    except ValueError as error:
        raise ValueError(
            f"{key} is {quote(value)}: {error}. Write it plainly, as in 1250"
        ) from None
    minor = number.scaleb(places)
    if minor != minor.to_integral_value():
        raise ValueError(f"{key} is {quote(value)}; expected a whole number of minor units")
    return int(minor)
