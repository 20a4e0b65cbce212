"""The cells of an xlsx workbook, as its user sees them."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from datetime import date, datetime, time
from functools import cache
from itertools import islice
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils import column_index_from_string

from streamgrade.errors import StreamgradeError
from streamgrade.intake.sources import Source
from streamgrade.intake.tables.reading import MAX_TITLE_ROWS, Cells, Lost

MAX_UNPACKED_BYTES = 1 << 30
_LAST_ROW = 1_048_576
# In a number's format: quoted text, an escaped character, padding, a colour, or anything else.
_FORMAT_PART = re.compile(r'"([^"]*)"|\\(.)|[_*].|\[[^\]]*\]|(.)')
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_NOT_CALCULATED = Lost(
    "is a formula that was never calculated. Open the workbook in a spreadsheet and save it."
)
_TOO_LONG = Lost(
    "is a number of over 15 digits, of which a spreadsheet keeps 15. Format the column as text, "
    "and fill it in again."
)


def sheet_cells(source: Source, is_header: Callable[[Sequence[Any]], bool]) -> Cells:
    """Yield the rows of the one visible sheet that has the header."""
    try:
        with source.path.open("rb") as file, warnings.catch_warnings():
            # They are about styles and extensions, which no value depends on.
            warnings.filterwarnings("ignore", module="openpyxl")
            archive = ZipFile(file)
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise StreamgradeError(f"{source.name} unpacks to over 1 GiB. Save it as CSV.")
            with closing(load_workbook(file, read_only=True, data_only=True)) as book:
                sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
                tables = [
                    sheet
                    for sheet in sheets
                    if any(
                        is_header([*map(_value, r)]) for r in islice(_rows(sheet), MAX_TITLE_ROWS)
                    )
                ]
                if len(tables) > 1:
                    titles = ", ".join(sheet.title for sheet in tables)
                    raise StreamgradeError(
                        f"{source.name} has such a table on several sheets ({titles}). Hide the "
                        "others, or save the right one as its own file."
                    )
                # Libraries can't calculate. They save no value, or a 0 and this request.
                is_stale = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
                chosen: Any = (tables or sheets)[0]
                # openpyxl tells merged cells only if it holds the whole workbook in memory.
                merged = _merged_cells(archive, chosen._worksheet_path)
                yield from _filled_down(_cells(chosen, source, is_stale), merged)
    except StreamgradeError:
        raise
    except Exception as error:
        # openpyxl passes on whatever its zip and XML parsers raise.
        raise StreamgradeError(
            f"{source.name} is not a readable xlsx workbook ({error}). Save it as xlsx or CSV."
        ) from None


def _merged_cells(archive: ZipFile, path: str) -> list[tuple[bytes, ...]]:
    """A piece at a time, since a sheet may be a thousand times its packed size."""
    found, tail = [], b""
    with archive.open(path) as sheet:
        while piece := sheet.read(1 << 20):
            found += _MERGED.findall(tail + piece)
            tail = piece[-100:]
    return found


def _rows(sheet: Any) -> Iterator[Sequence[Any]]:
    # Some programs write a sheet's size wrongly, which would cut rows off.
    sheet.reset_dimensions()
    # openpyxl makes up every row before the one that the file names next.
    rows = sheet.iter_rows()
    yield from islice(rows, _LAST_ROW)
    if next(rows, None) is not None:
        raise ValueError(f"it has a row past {_LAST_ROW:,}, where a sheet ends")


def _cells(sheet: Any, source: Source, is_stale: bool) -> Cells:
    # openpyxl gives a cell's value or its formula, so formulas take a second, lagging, reading.
    with closing(_formula_rows(source, sheet.title)) as formulas:
        for line, row in enumerate(_rows(sheet), 1):
            if not row:
                yield line, row
                continue
            values = [_value(cell) for cell in row]
            if doubtful := [n for n, cell in enumerate(row) if _may_lack_result(cell, is_stale)]:
                written = next(cells for number, cells in formulas if number == line)
                for n in doubtful:
                    if written[n].data_type == "f":
                        values[n] = _NOT_CALCULATED
            yield line, values


def _filled_down(rows: Cells, merged: list[tuple[bytes, ...]]) -> Cells:
    """Give a merged cell's value to each of its rows. The file has it in the first alone."""
    starts: dict[int, dict[int, int]] = defaultdict(dict)
    for left, top, bottom in merged:
        starts[int(top)][column_index_from_string(left.decode()) - 1] = int(bottom)
    carried: dict[int, tuple[int, Any]] = {}
    for line, row in rows:
        if not (carried or line in starts):
            if row or line <= MAX_TITLE_ROWS:
                yield line, row
            continue
        cells = dict(enumerate(row))
        carried = {column: span for column, span in carried.items() if span[0] >= line}
        carried |= {
            column: (end, cells.get(column, "")) for column, end in starts.pop(line, {}).items()
        }
        cells |= {column: value for column, (_, value) in carried.items()}
        yield line, [cells.get(column, "") for column in range(max(cells, default=-1) + 1)]


def _may_lack_result(cell: Any, is_stale: bool) -> bool:
    if cell is EMPTY_CELL or cell.data_type != "n":
        return False
    return cell.value is None or (is_stale and cell.value == 0)


def _formula_rows(source: Source, title: str) -> Generator[tuple[int, Sequence[Any]], None, None]:
    with source.path.open("rb") as file, closing(load_workbook(file, read_only=True)) as book:
        yield from enumerate(_rows(book[title]), 1)


def _value(cell: Any) -> Any:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str | bool):
        return value
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    if isinstance(value, date):
        return value.isoformat()
    if not isinstance(value, int | float):
        return str(value)
    if abs(value) >= 1e15:
        return _TOO_LONG
    codes, pieces = _format_of(cell.number_format)
    if type(value) is int and value >= 0 and re.fullmatch("00+", codes):
        digits = f"{value:0{len(codes)}}"
        # The first place takes whatever digits the format has no room for.
        places = [digits[: 1 - len(codes)], *digits[1 - len(codes) :], ""]
        return "".join(piece + place for piece, place in zip(pieces, places, strict=True))
    if "%" in codes:
        value *= 100
    # A spreadsheet keeps 15 digits; the rest is the noise of binary sums.
    return value if type(value) is int else float(f"{value:.15g}")


@cache
def _format_of(number_format: str) -> tuple[str, list[str]]:
    """Return the codes for a positive number, and the literal text before, between and after."""
    codes, pieces = "", [""]
    for quoted, escaped, other in _FORMAT_PART.findall(number_format):
        if other == ";":
            break
        if other and other not in "-/() ":
            codes += other
            pieces.append("")
        else:
            pieces[-1] += quoted + escaped + other
    return codes, pieces
