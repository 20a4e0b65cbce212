"""A table's rows, under the column names that the caller knows."""

import codecs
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
from streamgrade.grading.extract.normalisers import SHORTENED
from streamgrade.intake.files import read_records
from streamgrade.intake.records import parse_object
from streamgrade.intake.sources import Source
from streamgrade.progress import progress_bar

MAX_ROWS = 2_000_000
# How far down a header may be, below titles and empty rows.
MAX_TITLE_ROWS = 100
# Cells that short rows lack take memory too. Each cell that is there allows for some more.
_MAX_ABSENT_CELLS, _ABSENT_PER_CELL = 5_000_000, 20
_HEADER_CHARS = 50_000
_SEPARATORS = "\t;|,"
_TOTALS = {"total", "totals", "grand total", "subtotal", "sum"}
_SPLIT_NUMBER = re.compile(r"\d,\d{1,3}(?!\d)")

Row = dict[str, Any]
Cells = Iterator[tuple[int, Sequence[Any]]]


class Lost(NamedTuple):
    """A cell whose value the file doesn't hold."""

    cause_and_fix: str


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
    # "Tax %" is a rate, and not the tax.
    return "".join(c for c in folded if unicodedata.category(c)[0] in "LNMS" or c == "%")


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
            if type(given) is str and SHORTENED.fullmatch(given):
                raise table.refusal(
                    line,
                    f"a spreadsheet has cut the {id_key} down to {quote(given)}. Format the column "
                    "as text, and fill it in again.",
                )
            if type(given) is str and given.strip(" :").lower() in _TOTALS:
                table.bad_rows.append((line, quote(row, 1000), "the row is a total of the others"))
            elif type(given) is str and given.strip():
                row[id_key] = given.strip()
                table.rows.append((line, row))
            else:
                fault = f"is {quote(given)}; expected text" if given else "is empty or missing"
                table.bad_rows.append((line, quote(row, 1000), f"the row's {id_key} {fault}"))
            bar.update()
    if not table.rows:
        for line, _, fault in table.bad_rows:
            raise table.refusal(line, f"{fault}. No row can be used: each needs its own {id_key}.")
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

        cells = sheet_cells(source, lambda row: _as_header(row, columns) > 0)
        return _below_header(table, cells, columns, rename)
    _refuse_garbling(source)
    if re.match(r"[\s\ufeff]*(\{|\[\s*[{\]])", head.decode(encoding, "ignore")):
        return _objects(table, rename)
    return _below_header(table, _delimited_cells(table, encoding, columns), columns, rename)


def _refuse_garbling(source: Source) -> None:
    """One --encoding serves both tables, and cp1252 would read UTF-8 wrongly without an error."""
    if not source.encoding or codecs.lookup(source.encoding).name.startswith("utf"):
        return
    content = source.path.read_bytes()
    if not content.isascii() and content.decode(errors="ignore").encode() == content:
        raise StreamgradeError(
            f"{source.name} is UTF-8, which --encoding {source.encoding} would garble. Save every "
            "table as UTF-8 or xlsx, and leave the option out."
        )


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


def _as_header(cells: Iterable[Any], columns: Columns) -> int:
    """Count the known columns that a row names; 0 without the id. A title may name that too."""
    names = {spelling(cell) for cell in cells} - {""}
    if len(names) < 2 or names.isdisjoint(map(spelling, columns.ids)):
        return 0
    return 1 + len(names.intersection(map(spelling, columns.others)))


def _delimited_cells(table: Table, encoding: str, columns: Columns) -> Cells:
    source = table.source
    csv.field_size_limit(MAX_RECORD_BYTES)
    start = line = 0
    try:
        with TextIOWrapper(source.open(), encoding, newline="") as file:
            lines = iter(lambda: file.readline(MAX_RECORD_BYTES), "")
            top = [text.removeprefix("\ufeff") for text in islice(lines, MAX_TITLE_ROWS)]
            # Only the header tells the separator, since it has no decimal commas.
            fits = {
                (n, separator): _as_header(cells, columns)
                for n, text in enumerate(top)
                for separator in _SEPARATORS
                for cells in csv.reader([text[:_HEADER_CHARS]], delimiter=separator)
            }
            if not any(fits.values()):
                yield from ((n, [text.strip()]) for n, text in enumerate(top, 1))
                return
            start, table.separator = max(fits, key=fits.__getitem__)
            # A quoted name may have begun on an earlier line.
            while top[start].count('"') % 2 and "".join(top[:start]).count('"') % 2:
                start -= 1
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
    top = list(islice(rows, MAX_TITLE_ROWS))
    fits = [_as_header(cells, columns) for _, cells in top]
    if not any(fits):
        for line, cells in top:
            if [*filter(None, map(spelling, cells))] in ([spelling(name)] for name in columns.ids):
                raise table.refusal(
                    line,
                    f"the header has only the column {quote(columns.ids[0])}. Add the columns "
                    "that hold the values.",
                )
        first = next(filter(None, (",".join(map(str, cells)).strip(",") for _, cells in top)), "")
        found = f"it starts with {quote(first, 100)}" if first else "it is empty"
        raise StreamgradeError(
            f"{table.source.name} has no header with the column {quote(columns.ids[0])}; {found}. "
            f"{columns.advice}"
        )
    (line, header), *below = top[fits.index(max(fits)) :]
    names = [rename(str(cell)) for cell in header]
    while not names[-1]:
        names.pop()
    needed = {columns.ids[0], *columns.others}
    _refuse_twins(table, line, [name for name in names if name in needed])
    id_place = names.index(columns.ids[0])
    shifted_line, has_even_row, absent = 0, False, 0
    for line, cells in chain(below, rows):
        repeats_header = list(cells[id_place : id_place + 1]) == [header[id_place]]
        if repeats_header or not any(cell != "" and not str(cell).isspace() for cell in cells):
            continue
        if any(str(cell).strip() for cell in cells[len(header) :]):
            fault = (
                f"the row has {len(cells)} cells and the header {len(header)}; "
                "a value with a separator in it needs quotes"
            )
            table.bad_rows.append((line, quote(cells, 1000), fault))
            continue
        if table.separator and len(cells) == 1:
            table.bad_rows.append((line, quote(cells, 1000), "the row has one cell, like a note"))
            continue
        if table.separator == "," and len(cells) > len(header):
            is_split = _SPLIT_NUMBER.search(",".join(cells))
            shifted_line = shifted_line or (line if is_split else 0)
        if (absent := absent + len(names) - _ABSENT_PER_CELL * len(cells)) > _MAX_ABSENT_CELLS:
            raise table.refusal(
                line,
                f"the header has {len(names):,} columns, and the rows fill few of them. Remove "
                "the columns that are not used.",
            )
        has_even_row |= len(cells) == len(header)
        row: Row = dict.fromkeys(names, "") | dict(zip(names, map(_value, cells), strict=False))
        row.pop("", None)
        for name in [name for name, value in row.items() if type(value) is Lost]:
            if name in needed:
                raise table.refusal(line, f"{name} {row[name].cause_and_fix}")
            row[name] = ""
        yield line, row
    # Unless every row ends in a spare comma, this one has pushed an empty cell off its end.
    if shifted_line and has_even_row:
        raise table.refusal(
            shifted_line,
            "the row has more cells than the header. Put quotes around a number with a comma in "
            "it, or remove the comma at the end.",
        )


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
