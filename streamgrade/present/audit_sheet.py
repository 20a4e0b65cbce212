"""An audit's sample as a sheet for a reviewer, which `ingest --gold` takes back."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from streamgrade.errors import StreamgradeError
from streamgrade.grading.extract.locales import is_currency_code
from streamgrade.intake.tables.match_labels import AUDIT_SOURCE
from streamgrade.present.table_files import write_table, written_whole
from streamgrade.present.text import harmless, money
from streamgrade.review.audit.blind import Blind
from streamgrade.review.ledger_notes import invoice_notes

_TO_FILL_IN = ("invoiceId", "amount", "kind", "reviewer")
_WIDTHS = {
    **{"caseId": 18, "paid": 16, "paidOn": 12, "payer": 24, "remittance": 40, "ledger": 56},
    **dict.fromkeys(_TO_FILL_IN, 14),
    **{"currency": 10, "setVersion": 12, "source": 18},
}
# A spreadsheet's cell holds 32,767.
_CELL_CHARS = 30_000


def check_sheet_path(path: Path) -> None:
    if path.suffix.lower() not in (".xlsx", ".csv"):
        raise StreamgradeError(f"--out is {path}; expected a name that ends in .xlsx or .csv.")
    if path.exists():
        raise StreamgradeError(f"{path} exists, and may hold a reviewer's work. Pick another name.")
    if not path.parent.is_dir():
        raise StreamgradeError(f"There is no folder {path.parent}. Create it, or change --out.")


def _currency(record: dict[str, Any]) -> str:
    return str(record.get("currency", "")).strip().upper()


def _amount(record: dict[str, Any], key: str) -> str:
    amount, currency = record.get(key), _currency(record)
    if type(amount) is int and is_currency_code(currency):
        return money(amount, currency)
    return "" if amount is None else f"{amount} minor units"


def write_sheet(path: Path, payments: Iterable[Blind]) -> None:
    rows = (
        [text if len(text) <= _CELL_CHARS else f"{text[:_CELL_CHARS]} [cut]" for text in _row(each)]
        for each in payments
    )
    if path.suffix.lower() == ".csv":
        write_table(path, dict.fromkeys(_WIDTHS, "text"), rows)
    else:
        _write_workbook(path, rows)


def _row(blind: Blind) -> list[str]:
    payment, ledger = blind.payment, []
    for invoice in blind.invoices:
        customer = str(invoice.get("customerId", "an unknown customer"))
        balance, total = _amount(invoice, "openMinor"), _amount(invoice, "amountMinor")
        facts = [f"{balance or 'an unknown amount'} open", *invoice_notes(invoice)]
        if total not in ("", balance):
            facts[0] += f" of {total}"
        name = blind.customer_names.get(customer, customer)
        ledger.append(f"{invoice['id']} of {name}: {', '.join(facts)}")
    # An allocation is in its invoice's currency. Where that may be either, the reviewer says which.
    currencies = {
        _currency(invoice) or _currency(payment) for invoice in blind.invoices or [payment]
    }
    return [
        blind.case_id,
        harmless(_amount(payment, "amountMinor")),
        *(harmless(str(payment.get(key, ""))) for key in ("date", "payer", "remittance")),
        "\n".join(map(harmless, ledger + blind.rates)),
        *[""] * len(_TO_FILL_IN),
        harmless(currencies.pop()) if len(currencies) == 1 else "",
        blind.set_version,
        AUDIT_SOURCE + blind.audit,
    ]


def _write_workbook(path: Path, rows: Iterable[list[str]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment, Font, PatternFill
    from openpyxl.utils import get_column_letter

    book = Workbook(write_only=True)
    sheet = book.create_sheet("audit")
    sheet.freeze_panes = "B2"
    for number, width in enumerate(_WIDTHS.values(), 1):
        sheet.column_dimensions[get_column_letter(number)].width = width
    wrapped, yellow = Alignment(wrap_text=True, vertical="top"), PatternFill("solid", "FFF8DC")

    def cell(text: str, column: str) -> Any:
        # XML has no place for these two, even escaped.
        made = WriteOnlyCell(sheet, text.translate({0xFFFE: "\ufffd", 0xFFFF: "\ufffd"}) or None)
        # Text stays text: no formula runs, and an id keeps its leading zeros.
        made.data_type, made.alignment = "s" if text else "n", wrapped
        made.number_format = "General" if column == "amount" else "@"
        if column in _TO_FILL_IN:
            made.fill = yellow
        return made

    header = [cell(name, name) for name in _WIDTHS]
    for each in header:
        each.font = Font(bold=True)
    sheet.append(header)
    for row in rows:
        sheet.append(list(map(cell, row, _WIDTHS)))
    with written_whole(path) as draft:
        book.save(draft)
