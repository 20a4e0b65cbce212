"""Writing rows as CSV or Parquet."""

import csv
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from streamgrade.errors import StreamgradeError
from streamgrade.events.times import format_time

# Column names, each with its kind: text, time (microseconds), number, integer or flag.
Schema = Mapping[str, str]

_GROUP_ROWS = 50_000
# A spreadsheet would run a cell that starts with one of these.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def check_table_path(path: Path | None, option: str) -> None:
    if path and path.suffix.lower() not in (".csv", ".parquet"):
        raise StreamgradeError(
            f"{option} is {path}; expected a name that ends in .csv or .parquet."
        )


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a private draft, which takes the file's place only if it is finished."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        draft.touch(0o600)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_table(path: Path, schema: Schema, rows: Iterable[Sequence[Any]]) -> None:
    with written_whole(path) as draft:
        (_write_csv if path.suffix.lower() == ".csv" else _write_parquet)(draft, schema, iter(rows))


def _write_csv(path: Path, schema: Schema, rows: Iterator[Sequence[Any]]) -> None:
    kinds = list(schema.values())
    # The byte-order mark tells Excel that this is UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_cell(name, "text") for name in schema)
        writer.writerows(map(_cell, row, kinds) for row in rows)


def _cell(value: Any, kind: str) -> Any:
    if kind == "time":
        return format_time(value)
    if kind == "text" and value and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value


def _write_parquet(path: Path, schema: Schema, rows: Iterator[Sequence[Any]]) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    types = {
        "text": pa.string(),
        "time": pa.timestamp("us", "UTC"),
        "number": pa.float64(),
        "integer": pa.int64(),
        "flag": pa.bool_(),
    }
    fields = pa.schema([(name, types[kind]) for name, kind in schema.items()])
    with ParquetWriter(path, fields, compression="zstd") as writer:
        while group := list(islice(rows, _GROUP_ROWS)):
            writer.write_batch(pa.record_batch(list(zip(*group, strict=True)), schema=fields))
