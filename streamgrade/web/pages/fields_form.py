"""The label of a document: a box for each field, and a table for each list of line items."""

from collections.abc import Mapping, Sequence
from typing import Any

from streamgrade.events.contents import Expected
from streamgrade.events.limits import MAX_RECORD_BYTES
from streamgrade.events.problems import quote
from streamgrade.grading.extract import rules
from streamgrade.grading.extract.comparing import Comparer
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.extract.normalisers import is_blank
from streamgrade.grading.extract.paths import ABSENT, items_of, lookup, split_path
from streamgrade.present.text import harmless
from streamgrade.web.pages.forms import FormError, LabelForm, Posted
from streamgrade.web.pages.rendering import as_text

_BLANK_ROWS = 3


def parts_of(config: ExtractConfig) -> dict[str, list[str] | None]:
    """Return what a label replaces as a whole: each field, and each list with its columns."""
    parts: dict[str, list[str] | None] = {}
    for outer, inner in map(split_path, config.gold_paths):
        parts[outer] = None if inner is None else [*(parts.get(outer) or ()), inner]
    return parts


def _shown(value: Any) -> str:
    return "" if value is None or value is ABSENT else harmless(as_text(value, MAX_RECORD_BYTES))


def _typed(text: str, before: Any) -> Any:
    """An untouched value keeps its JSON type: as text, 1.125 would depend on the locale."""
    return before if text == _shown(before) else text.strip() or None


class FieldsForm(LabelForm):
    template = "fields_form.html"

    def __init__(
        self, config: ExtractConfig, start: Mapping[str, Any], standing: Mapping[str, Any]
    ) -> None:
        super().__init__()
        self.parts = parts_of(config)
        self.rows: dict[str, range] = {}
        self._config, self._start, self._standing = config, start, standing
        for name, columns in self.parts.items():
            value = start.get(name, ABSENT)
            if columns is None:
                self.values[f"field:{name}"] = _shown(value)
                is_empty = value is None or is_blank(value)
            else:
                items = items_of(value) or ()
                self.rows[name] = range(len(items) + _BLANK_ROWS)
                for row, item in enumerate(items):
                    for column in columns:
                        self.values[f"item:{row}:{name}[]{column}"] = _shown(lookup(item, column))
                is_empty = not items
            if is_empty and value is not ABSENT:
                self.values[f"none:{name}"] = "on"

    def read(self, posted: Posted) -> Expected:
        fields = {}
        for name, columns in self.parts.items():
            before = self._start.get(name)
            if columns is None:
                value = _typed(posted.get(f"field:{name}", ""), before)
                has_value = value is not None and not is_blank(value)
            else:
                value = self._items(posted, name, columns, items_of(before) or ())
                has_value = bool(value)
            if has_value and f"none:{name}" in posted:
                raise FormError(f'{quote(name)} has a value, and "none" is ticked. Clear one.')
            if has_value or f"none:{name}" in posted:
                fields[name] = value if has_value or columns else None
            elif name in self._standing:
                raise FormError(f'{quote(name)} has a label. Give its value, or tick "none".')
        if not fields:
            raise FormError('Give the value of at least one field, or tick "none".')
        self._check_readable(fields)
        return {"kind": "fields", "fields": fields}

    def _items(
        self, posted: Posted, name: str, columns: list[str], before: Sequence[Any]
    ) -> list[Any]:
        items, row = [], 0
        while f"item:{row}:{name}[]{columns[0]}" in posted:
            old = before[row] if row < len(before) else None
            item = {
                column: _typed(posted.get(f"item:{row}:{name}[]{column}", ""), lookup(old, column))
                for column in columns
            }
            item = {column: value for column, value in item.items() if value is not ABSENT}
            if any(map(_shown, item.values())):
                # A list of plain values has one column, with no name.
                items.append(item.get("", item))
            row += 1
        return items

    def _check_readable(self, fields: dict[str, Any]) -> None:
        for name, cells in Comparer(self._config).compare(fields, {}).items():
            for code, gold, *_ in cells:
                if code & rules.OUTCOME_BITS == rules.BAD_LABEL:
                    kind = self._config.fields[name].type
                    raise FormError(
                        f"{quote(name)} is {quote(gold)}, which can't be read as {kind}."
                    )
