"""A table's rows, under the column names that the caller knows."""

import csv
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from io import TextIOWrapper
from itertools import chain, islice
from typing import Any, NamedTuple

from streamgrade.errors import StreamgradeError
from streamgrade.events.limits import MAX_NAME_CHARS, MAX_RECORD_BYTES
from streamgrade.events.problems import BadEventError, quote
from streamgrade.intake.files import read_records
from streamgrade.intake.records import parse_object
from streamgrade.intake.sources import Source
from streamgrade.progress import progress_bar

MAX_ROWS = 2_000_000
# How far down a header may be, below titles and empty rows.
MAX_TITLE_ROWS = 100
_HEADER_CHARS = 50_000
# The rarest in a column's name first.
_SEPARATORS = "\t;|,"
_TOTALS = {"total", "totals", "grand total", "subtotal", "sum"}

Row = dict[str, Any]
Cells = Iterator[tuple[int, Sequence[Any]]]


class Columns(NamedTuple):
    # The column that tells the header from a title, by each name that it may have.
    ids: Sequence[str]
    others: Sequence[str]
    # What to do about a table that lacks the id.
    advice: str


@dataclass
class Table:
    source: Source
    # Each with its line, or its row in a sheet.
    rows: list[tuple[int, Row]]
    # The line, text and fault of each row that can't be used.
    bad_rows: list[tuple[int, str, str]]
    separator: str = ""

    def refusal(self, line: int, reason: str) -> StreamgradeError:
        return StreamgradeError(f"{self.source.name}:{line}: {reason}")


def spelling(name: object) -> str:
    """Reduce a column's name to what `Tax Amount` and `tax_amount` have in common."""
    folded = unicodedata.normalize("NFC", str(name)[:MAX_NAME_CHARS]).casefold()
    return "".join(char for char in folded if unicodedata.category(char)[0] in "LNMS")


def read_table(source: Source, columns: Columns) -> Table:
    """Read every row. The id is text, under the first of its names."""
    table, id_key = Table(source, [], []), columns.ids[0]
    known = {spelling(name): name for name in columns.others}
    known |= dict.fromkeys(map(spelling, columns.ids), id_key)

    @cache
    def rename(name: str) -> str:
        return name if name in columns.others else known.get(spelling(name), name.strip())

    with progress_bar("Reading", "rows") as bar:
        for line, row in _rows(table, columns, rename):
            if len(table.rows) + len(table.bad_rows) >= MAX_ROWS:
                raise table.refusal(line, f"over the limit of {MAX_ROWS:,} rows. Split the table.")
            given = row.get(id_key)
            if type(given) is int or (type(given) is float and given.is_integer()):
                given = str(int(given))
            if type(given) is str and given.strip(" :").lower() in _TOTALS:
                table.bad_rows.append((line, quote(row, 1000), "the row is a total of the others"))
            elif type(given) is str and given.strip():
                row[id_key] = given.strip()
                table.rows.append((line, row))
            else:
                fault = f"is {quote(given)}; expected text" if given else "is empty or missing"
                table.bad_rows.append((line, quote(row, 1000), f"the row's {id_key} {fault}"))
            bar.update()
    if not table.rows and not table.bad_rows:
        raise StreamgradeError(f"{source.name} has no rows. Check that it is the right file.")
    return table


def _rows(
    table: Table, columns: Columns, rename: Callable[[str], str]
) -> Iterator[tuple[int, Row]]:
    source = table.source
    with source.open() as binary:
        head = binary.peek()
        # A pipe is copied as it is read, and an xlsx file is read from its end.
        while not binary.seekable() and binary.read(1 << 20):
            continue
    encoding = source.encoding or json.detect_encoding(head)
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise StreamgradeError(
            f"{source.name} is an old .xls workbook, or has a password. Save it as plain xlsx."
        )
    if head.startswith(b"PK\x03\x04"):
        from streamgrade.intake.tables.workbook import sheet_cells

        cells = sheet_cells(source, lambda row: _is_header(row, columns))
    elif re.match(r"[\s\ufeff]*(\{|\[\s*[{\]])", head.decode(encoding, "ignore")):
        return _objects(table, rename)
    else:
        cells = _delimited_cells(table, encoding, columns)
    return _below_header(table, cells, columns, rename)


def _objects(table: Table, rename: Callable[[str], str]) -> Iterator[tuple[int, Row]]:
    for line, text in read_records(table.source):
        try:
            given = parse_object(text)
        except BadEventError as error:
            table.bad_rows.append((line, text, str(error)))
            continue
        row = {rename(key): value for key, value in given.items()}
        if len(row) < len(given):
            _refuse_twins(table, line, [rename(key) for key in given])
        if row:
            yield line, row


def _is_header(cells: Iterable[Any], columns: Columns) -> bool:
    names = {spelling(cell) for cell in cells} - {""}
    return len(names) > 1 and not names.isdisjoint(map(spelling, columns.ids))


def _delimited_cells(table: Table, encoding: str, columns: Columns) -> Cells:
    source = table.source
    csv.field_size_limit(MAX_RECORD_BYTES)
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    start = line = 0
    try:
        with TextIOWrapper(source.open(), encoding, newline="") as file:
            lines = iter(lambda: file.readline(MAX_RECORD_BYTES), "")
            top = [text.removeprefix("\ufeff") for text in islice(lines, MAX_TITLE_ROWS)]
            rough = (re.split(f"[{_SEPARATORS}]", text[:_HEADER_CHARS]) for text in top)
            start = next((n for n, cells in enumerate(rough) if _is_header(cells, columns)), -1)
            if start < 0:
                yield from ((n, [text.strip()]) for n, text in enumerate(top, 1))
                return
            # Only the header is sniffed, since it has no decimal commas.
            table.separator = sniffer.sniff(
                top[start][:_HEADER_CHARS].strip("\r\n"), _SEPARATORS
            ).delimiter
            reader = csv.reader(
                chain(top[start:], lines),
                delimiter=table.separator,
                skipinitialspace=True,
                strict=True,
            )
            for cells in reader:
                yield start + line + 1, cells
                line = reader.line_num
    except UnicodeError:
        raise StreamgradeError(
            f"{source.name} is not {encoding} text. Name its encoding, as in --encoding cp1252."
        ) from None
    except csv.Error as error:
        raise StreamgradeError(
            f"{source.name}:{start + line + 1}: not valid CSV ({error}). Check the row's quotes."
        ) from None


def _below_header(
    table: Table, rows: Cells, columns: Columns, rename: Callable[[str], str]
) -> Iterator[tuple[int, Row]]:
    first = ""
    for line, header in islice(rows, MAX_TITLE_ROWS):  # noqa: B007
        if _is_header(header, columns):
            break
        first = first or ",".join(map(str, header)).strip(",")
    else:
        found = f"it starts with {quote(first, 100)}" if first else "it is empty"
        raise StreamgradeError(
            f"{table.source.name} has no header with the column {quote(columns.ids[0])}; {found}. "
            f"{columns.advice}"
        )
    names = [rename(str(cell)) for cell in header]
    while not names[-1]:
        names.pop()
    _refuse_twins(table, line, [n for n in names if n in (columns.ids[0], *columns.others)])
    for line, cells in rows:
        if cells == header or not any(cell != "" and not str(cell).isspace() for cell in cells):
            continue
        if any(str(cell).strip() for cell in cells[len(header) :]):
            fault = (
                f"the row has {len(cells)} cells and the header {len(header)}; "
                "a value with a separator in it needs quotes"
            )
            table.bad_rows.append((line, quote(cells, 1000), fault))
            continue
        row = dict.fromkeys(names, "") | dict(zip(names, map(_value, cells), strict=False))
        row.pop("", None)
        yield line, row


def _value(cell: Any) -> Any:
    if type(cell) is not str:
        return cell
    cell = cell.strip()
    return None if cell in ("null", "NULL") else cell


def _refuse_twins(table: Table, line: int, names: list[str]) -> None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise table.refusal(line, f"two columns stand for {quote(name)}. Rename one of them.")
        seen.add(name)
