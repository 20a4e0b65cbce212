"""Files that are committed beside a project: JSON with a format number and one case to a line."""

import json
from pathlib import Path
from typing import TypeVar

import msgspec

from streamgrade.errors import StreamgradeError

T = TypeVar("T", bound=msgspec.Struct)


def write_case_table(path: Path, table: msgspec.Struct, file_format: int) -> None:
    """Sorted, and with a case to a line, a change makes a small diff."""
    head = {"format": file_format, **msgspec.to_builtins(table, order="deterministic")}
    cases = [f"    {_entry(*item)}" for item in head.pop("cases").items()]
    lines = [f"  {_entry(*item)}," for item in head.items()]
    text = "\n".join(["{", *lines, '  "cases": {', ",\n".join(cases), "  }", "}\n"])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def _entry(key: str, value: object) -> str:
    return f"{json.dumps(key)}: {json.dumps(value)}"


def read_case_table(path: Path, shape: type[T], file_format: int, what: str) -> T:
    try:
        table = json.loads(path.read_bytes())
        found = table.get("format") if type(table) is dict else None
        if type(found) is not int:
            raise ValueError("it has no format number")
        if found > file_format:
            raise StreamgradeError(
                f"{path} has format {found}, and this streamgrade reads up to {file_format}. "
                "Upgrade streamgrade."
            )
        return msgspec.convert(table, shape)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise StreamgradeError(
            f"{path} is not {what} ({error}). Restore it from version control."
        ) from None
