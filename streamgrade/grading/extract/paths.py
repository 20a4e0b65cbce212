"""Finding a field's value in a document, by its dotted path."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from streamgrade.events import jsontext
from streamgrade.grading.extract.config import EACH
from streamgrade.grading.extract.normalisers import is_blank

# Stands for a key that isn't there, which is not the same as null.
ABSENT: Any = type("Absent", (), {"__repr__": lambda _: "absent"})()


def split_path(path: str) -> tuple[str, str | None]:
    """Return the list and the path inside its items; for a single value, the path and None."""
    outer, each, inner = path.partition(EACH)
    return outer, inner.removeprefix(".") if each else None


def lookup(document: Any, path: str) -> Any:
    """Return the value at a path. A key may itself have dots, as a table's column does."""
    if not path or document is None:
        return document
    if type(document) is not dict and not isinstance(document, Mapping):
        # Where an object should be, anything else is a value that no normaliser can read.
        return document if is_blank(document) else [document]
    value = document.get(path, ABSENT)
    dot = 0
    while value is ABSENT and (dot := path.find(".", dot + 1)) > 0:
        if path[:dot] in document:
            value = lookup(document[path[:dot]], path[dot + 1 :])
    return value


def items_of(value: Any) -> Sequence[Any] | None:
    """Return a list's items, also from JSON text in a table's cell; None if it is no list."""
    if value is ABSENT or value is None or is_blank(value):
        return ()
    if isinstance(value, np.ndarray):
        # A data frame's column of lists, as read from Parquet.
        value = value.tolist()
    if isinstance(value, str):
        value = jsontext.parse_or(value, None)
    return value if isinstance(value, list | tuple) else None


def is_named(path: str, documents: Iterable[Any]) -> bool:
    """Whether any document has the field. One with no items has said all there is of them."""
    outer, inner = split_path(path)
    values = (v for document in documents if (v := lookup(document, outer)) is not ABSENT)
    if not inner:
        return any(True for _ in values)
    has_list = has_item = False
    for value in values:
        has_list = True
        for item in items_of(value) or ():
            has_item = True
            if lookup(item, inner) is not ABSENT:
                return True
    return has_list and not has_item


def with_blanks(document: Mapping[str, Any], paths: Iterable[str]) -> dict[str, Any]:
    """Copy a row of a gold table, with a blank for each of these fields that it leaves out."""
    filled = dict(document)
    for path in paths:
        if path in filled:
            continue
        outer, inner = split_path(path)
        value = lookup(filled, outer)
        if value is ABSENT:
            filled[outer] = ""
        elif inner and (items := items_of(value)):
            filled[outer] = [
                {**item, inner: ""} if lookup(item, inner) is ABSENT else item for item in items
            ]
    return filled
