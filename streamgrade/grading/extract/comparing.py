"""Comparing one document's gold and predicted values, field by field."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from streamgrade.events import jsontext
from streamgrade.events.problems import BadEventError
from streamgrade.grading.extract import normalisers, rules
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.extract.normalisers import Normaliser, Unreadable, is_blank, normalise
from streamgrade.grading.extract.pairing import pair_items
from streamgrade.grading.extract.paths import ABSENT, items_of, lookup, split_path

# Pairing takes time and memory in the square of this.
MAX_ITEMS = 2000

# One comparison: its code, the raw gold and predicted values, and the same two normalised.
Cell = tuple[int, Any, Any, Hashable, Hashable]
# By field. A single value has one cell, and a field of line items has one for each pair.
Cells = dict[str, list[Cell]]

_NO_ITEMS: Cell = (rules.ABSTAIN_OK, None, None, None, None)
_NOT_A_LIST = Unreadable("not a list")
_NOT_AN_OBJECT = Unreadable("the output is not an object")


class _Field(NamedTuple):
    name: str
    # Inside the document, or inside an item.
    path: str
    normaliser: Normaliser
    unparseable_is_wrong: bool
    forbidden: frozenset[tuple[Hashable, ...]]


def read_output(final: Any) -> Any:
    """Return the extractor's object, parsing text once. No output is an object of no values."""
    if final is None:
        return {}
    if isinstance(final, str):
        parsed = jsontext.parse_or(final, None)
        return parsed if type(parsed) is dict else final
    return final


class LocalePicker:
    def __init__(self, config: ExtractConfig) -> None:
        self._default = config.locale
        self._vendor_path = config.locales.by if config.locales else None
        self._by_vendor: dict[Hashable, str] = {
            normalisers.text(vendor): locale
            for vendor, locale in (config.locales.values if config.locales else {}).items()
        }

    def __call__(self, gold: Mapping[str, Any]) -> str | None:
        if not self._vendor_path:
            return self._default
        vendor = normalise(normalisers.text, lookup(gold, self._vendor_path), None)
        return self._by_vendor.get(vendor, self._default)


class Comparer:
    def __init__(self, config: ExtractConfig) -> None:
        self._singles: list[_Field] = []
        self._lists: dict[str, list[_Field]] = {}
        for name, settings in config.fields.items():
            outer, inner = split_path(name)
            forbidden = frozenset(
                tuple(normalise(normalisers.label, value, None) for value in cell)
                for cell in settings.forbidden
            )
            field = _Field(
                name,
                outer if inner is None else inner,
                normalisers.normaliser_for(settings),
                settings.unparseable == "wrong",
                forbidden,
            )
            (self._singles if inner is None else self._lists.setdefault(outer, [])).append(field)
        self._locale_of = LocalePicker(config)

    def check_size(self, document: Any) -> None:
        for path in self._lists:
            self._items(document, path)

    def compare(self, gold: Mapping[str, Any], output: Any) -> Cells:
        """Raise BadEventError if a list is over the limit, whether or not it has a label."""
        locale = self._locale_of(gold)
        is_object = isinstance(output, dict | Mapping)
        cells = {}
        value: Hashable
        for field in self._singles:
            name, path, normaliser, _, _ = field
            raw_gold = gold[path] if path in gold else lookup(gold, path)
            raw, value = output, _NOT_AN_OBJECT
            if is_object:
                raw = output[path] if path in output else lookup(output, path)
                raw = None if raw is ABSENT else raw
                value = normalise(normaliser, raw, locale)
            if raw_gold is ABSENT:
                expected = ABSENT
            elif type(raw_gold) is str and raw_gold == raw and is_object:
                expected = value
            else:
                expected = normalise(normaliser, raw_gold, locale)
            cells[name] = [_cell(field, raw_gold, raw, expected, value)]
        for path, fields in self._lists.items():
            cells |= self._compare_items(path, fields, gold, output, locale)
        return cells

    def _items(self, document: Any, path: str) -> Sequence[Any] | None:
        items = items_of(lookup(document, path)) if isinstance(document, dict | Mapping) else None
        if items and len(items) > MAX_ITEMS:
            raise BadEventError(f"{path} has {len(items):,} items; the limit is {MAX_ITEMS:,}")
        return items

    def _compare_items(
        self, path: str, fields: list[_Field], gold: Any, output: Any, locale: str | None
    ) -> Cells:
        gold_items, items = self._items(gold, path), self._items(output, path)
        raw_list = lookup(gold, path)
        if raw_list is ABSENT or gold_items is None:
            expected = ABSENT if raw_list is ABSENT else _NOT_A_LIST
            return {f.name: [_cell(f, raw_list, None, expected, None)] for f in fields}

        raw_gold = [[lookup(item, f.path) for f in fields] for item in gold_items]
        raws = [
            [None if (raw := lookup(item, f.path)) is ABSENT else raw for f in fields]
            for item in items or ()
        ]
        expected_items, values = (
            [
                tuple(
                    ABSENT if raw is ABSENT else normalise(f.normaliser, raw, locale)
                    for f, raw in zip(fields, item, strict=True)
                )
                for item in side
            ]
            for side in (raw_gold, raws)
        )
        if items is None:
            raw = lookup(output, path) if isinstance(output, Mapping) else output
            raws, values = [[raw] * len(fields)], [(_NOT_A_LIST,) * len(fields)]

        nothing = (None,) * len(fields)
        cells: Cells = {field.name: [] for field in fields}
        for g, p in pair_items(expected_items, values):
            left = (nothing, nothing) if g is None else (raw_gold[g], expected_items[g])
            right = (nothing, nothing) if p is None else (raws[p], values[p])
            for field, was, expected, raw, value in zip(fields, *left, *right, strict=True):
                # An invented item earns nothing for the values that it leaves out.
                if g is not None or value is not None:
                    cells[field.name].append(_cell(field, was, raw, expected, value))
        no_items = _cell(fields[0], raw_list, None, None, None) if not gold_items else _NO_ITEMS
        return {name: found or [no_items] for name, found in cells.items()}


def _cell(field: _Field, raw_gold: Any, raw: Any, expected: Hashable, value: Hashable) -> Cell:
    if expected is ABSENT:
        return rules.PENDING, None, raw, None, value
    code = rules.decide(expected, value, field.unparseable_is_wrong)
    if expected is None and is_blank(raw_gold):
        code |= rules.BLANK_GOLD
    if field.forbidden and (expected, predicted_label(code, value)) in field.forbidden:
        code |= rules.FORBIDDEN
    return code, raw_gold, raw, expected, value


def predicted_label(code: int, value: Hashable) -> Hashable:
    """Return the column of the confusion matrix that a prediction falls in."""
    if type(value) is not Unreadable:
        return value
    return "<unparseable>" if code & rules.OUTCOME_BITS <= rules.HALLUCINATED else None
