"""Pairing gold and predicted line items, so that as many values as possible agree."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

# An item's normalised values, one for each field.
Item = tuple[Hashable, ...]
Pair = tuple[int | None, int | None]


def pair_items(gold: Sequence[Item], predicted: Sequence[Item]) -> list[Pair]:
    """Return the indexes of each pair, with None for the partner of an item that is left over."""
    # Some best assignment pairs every two equal items, and most items are equal.
    waiting: dict[Item, list[int]] = defaultdict(list)
    for index, item in enumerate(predicted):
        waiting[item].append(index)
    partners = {g: waiting[item].pop() for g, item in enumerate(gold) if waiting.get(item)}
    rows = [g for g in range(len(gold)) if g not in partners]
    columns = [p for indexes in waiting.values() for p in indexes]
    if len(rows) == len(columns) == 1:
        partners[rows[0]] = columns[0]
    elif rows and columns:
        # Sorted, so that the order on the page can't decide between equally good assignments.
        rows.sort(key=lambda g: repr(gold[g]))
        columns.sort(key=lambda p: repr(predicted[p]))
        best = _assign([gold[g] for g in rows], [predicted[p] for p in columns])
        partners |= {rows[row]: columns[column] for row, column in best}
    taken = set(partners.values())
    return [
        *((g, partners.get(g)) for g in range(len(gold))),
        *((None, p) for p in range(len(predicted)) if p not in taken),
    ]


def _assign(gold: list[Item], predicted: list[Item]) -> list[tuple[int, int]]:
    # SciPy is slow to load, and most documents never come this far.
    from scipy.optimize import linear_sum_assignment

    numbers: dict[Hashable, int] = {None: 0}
    left, right = (
        np.array([[numbers.setdefault(value, len(numbers)) for value in item] for item in side])
        for side in (gold, predicted)
    )
    # Agreeing that there is no value only breaks ties.
    worth = np.where(left == 0, 1, left.size + 1)
    agreement = np.zeros((len(left), len(right)), np.int64)
    for field in range(left.shape[1]):
        agreement += (left[:, field, None] == right[:, field]) * worth[:, field, None]
    rows, columns = linear_sum_assignment(agreement, maximize=True)
    return list(zip(rows.tolist(), columns.tolist(), strict=True))
