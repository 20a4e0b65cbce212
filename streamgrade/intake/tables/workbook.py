"""The cells of an xlsx workbook, as its user sees them."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from datetime import date, datetime, time
from itertools import islice
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook

from streamgrade.errors import StreamgradeError
from streamgrade.intake.sources import Source
from streamgrade.intake.tables.reading import MAX_TITLE_ROWS, Cells

MAX_UNPACKED_BYTES = 1 << 30
_ZERO_PADDED = re.compile("00+")


def sheet_cells(source: Source, is_header: Callable[[Sequence[Any]], bool]) -> Cells:
    """Yield the rows of the one visible sheet that has the header."""
    try:
        with source.path.open("rb") as file, warnings.catch_warnings():
            # They are about styles and extensions, which no value depends on.
            warnings.filterwarnings("ignore", module="openpyxl")
            if sum(part.file_size for part in ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
                raise StreamgradeError(f"{source.name} unpacks to over 1 GiB. Save it as CSV.")
            with closing(load_workbook(file, read_only=True, data_only=True)) as book:
                sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
                tables = [
                    s for s in sheets if any(map(is_header, islice(_rows(s), MAX_TITLE_ROWS)))
                ]
                if len(tables) > 1:
                    titles = ", ".join(sheet.title for sheet in tables)
                    raise StreamgradeError(
                        f"{source.name} has such a table on several sheets ({titles}). Hide the "
                        "others, or save the right one as its own file."
                    )
                yield from enumerate(_rows((tables or sheets)[0]), 1)
    except StreamgradeError:
        raise
    except Exception as error:
        # openpyxl passes on whatever its zip and XML parsers raise.
        raise StreamgradeError(
            f"{source.name} is not a readable xlsx workbook ({error}). Save it as xlsx or CSV."
        ) from None


def _rows(sheet: Any) -> Iterator[list[Any]]:
    # Some programs write a sheet's size wrongly, which would cut rows off.
    sheet.reset_dimensions()
    return ([_value(cell) for cell in row] for row in sheet.iter_rows())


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
    shown_as = cell.number_format
    if type(value) is int and _ZERO_PADDED.fullmatch(shown_as):
        return f"{value:0{len(shown_as)}}"
    if shown_as.endswith("%"):
        value *= 100
    # A spreadsheet keeps 15 digits; the rest is the noise of binary sums.
    return value if type(value) is int else float(f"{value:.15g}")
