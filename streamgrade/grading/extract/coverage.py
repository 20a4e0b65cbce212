"""Which of the config's fields a set of gold documents and their predictions have."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from streamgrade.errors import StreamgradeError
from streamgrade.events.problems import quote
from streamgrade.grading.extract.config import EACH, ExtractConfig
from streamgrade.grading.extract.paths import is_named

# Enough documents, and items of each, to find a misspelt name in.
_SAMPLE = 100
_LOOKS_MISSPELT = 0.75

Documents = Sequence[Mapping[str, Any]]


class Coverage(NamedTuple):
    # Where a gold document leaves one of these out, it is null.
    labelled: list[str]
    not_in_gold: list[str]
    not_predicted: list[str]


def coverage_of(config: ExtractConfig, gold: Documents, predictions: Documents) -> Coverage:
    """Refuse a field that is misspelt or nowhere.

    Gold that comes with its predictions is complete. Alone, it may correct some fields only.
    """
    not_in_gold = [path for path in config.gold_paths if not is_named(path, gold)]
    not_predicted = [name for name in config.fields if not is_named(name, predictions)]
    nowhere = [name for name in not_predicted if name in not_in_gold]
    together = bool(gold and predictions)
    if nowhere and (together or (len(nowhere) == len(config.fields) and (gold or predictions))):
        found = _paths(gold) | _paths(predictions)
        nearest = _nearest(nowhere[0], found - set(config.gold_paths), 0.6)
        hint = (
            f"did you mean {quote(nearest)}?" if nearest else f"found {quote(sorted(found), 200)}."
        )
        where = "neither file" if together else "no column"
        raise StreamgradeError(
            f"The config's field {quote(nowhere[0])} is in {where}; {hint} "
            "Rename the column, or change the config."
        )
    if not together:
        return Coverage(
            [path for path in config.gold_paths if path not in not_in_gold],
            not_in_gold,
            not_predicted,
        )
    if config.locales and config.locales.by in not_in_gold:
        raise StreamgradeError(
            f"The config picks locales by {quote(config.locales.by)}, which gold lacks. "
            "Add that column, or change locales.by."
        )
    for side, absent, own, other in (
        ("Gold has", not_in_gold, gold, predictions),
        ("The predictions have", not_predicted, predictions, gold),
    ):
        spare = _paths(own) - _paths(other) - set(config.gold_paths) if absent else set()
        for name in absent:
            if nearest := _nearest(name, spare, _LOOKS_MISSPELT):
                raise StreamgradeError(
                    f"{side} {quote(nearest)}, and no {quote(name)}. Rename it, or add an empty "
                    f"{quote(name)} if no document has a value there."
                )
    return Coverage(config.gold_paths, not_in_gold, not_predicted)


def _nearest(name: str, found: set[str], cutoff: float) -> str | None:
    """Compare last parts, since `lines[].` would make any two of an item's fields look alike."""
    by_leaf = {path.rpartition(".")[2].casefold(): path for path in sorted(found)}
    close = difflib.get_close_matches(name.rpartition(".")[2].casefold(), by_leaf, 1, cutoff)
    return by_leaf[close[0]] if close else None


def _paths(documents: Documents) -> set[str]:
    return {
        path.removeprefix(".") for document in documents[:_SAMPLE] for path in _leaves(document)
    }


def _leaves(value: Any, path: str = "") -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _leaves(inner, f"{path}.{key}")
    elif isinstance(value, list) and EACH not in path:
        for item in value[:_SAMPLE]:
            yield from _leaves(item, path + EACH)
    else:
        yield path
