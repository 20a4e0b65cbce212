"""Graded trials as columns, and the ways to slice them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgrade.grading.casefile import UNCATEGORISED
from streamgrade.grading.match.grader import DERIVED
from streamgrade.grading.task import Columns

VERSION_KEYS = ("set_version", "prompt_version", "model", "tool_schema_version")
RUN, MODE, CATEGORY = range(3)
_NAMED_COLUMNS = ("group", "versions", "currency")


@dataclass(frozen=True)
class Trials:
    columns: Columns
    # What the numbers in the columns `group`, `versions` and `currency` stand for.
    names: Sequence[tuple[str, ...]]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.columns[column]

    @classmethod
    def joined(cls, parts: Sequence["Trials"]) -> "Trials":
        """Join partitions, each of which numbers its own names and cases."""
        if len(parts) == 1:
            return parts[0]
        names: list[tuple[str, ...]] = []
        shifted, cases = [], 0
        for part in parts:
            numbers = {column: part[column] + len(names) for column in _NAMED_COLUMNS}
            shifted.append(part.columns | numbers | {"case": part["case"] + cases})
            names += part.names
            cases += int(part["case"].max(initial=0)) + 1
        return cls({key: np.concatenate([s[key] for s in shifted]) for key in shifted[0]}, names)

    def take(self, which: NDArray[Any]) -> "Trials":
        return replace(
            self,
            columns={
                key: column.compress(which) if which.dtype == bool else column.take(which)
                for key, column in self.columns.items()
            },
        )

    def only(self, columns: Sequence[str]) -> "Trials":
        return replace(self, columns={name: self.columns[name] for name in columns})

    def in_use(self, column: str) -> dict[int, tuple[str, ...]]:
        return {n: self.names[n] for n in np.flatnonzero(np.bincount(self[column])).tolist()}

    def values_of(self, column: str, part: int) -> list[str]:
        return sorted({names[part] for names in self.in_use(column).values()})

    def of_run(self, run: str) -> "Trials":
        wanted = [number for number, group in self.in_use("group").items() if group[RUN] == run]
        return self.take(np.isin(self["group"], wanted))

    def as_stated(self) -> "Trials":
        """Undo derived categories. A threshold can only go by a category that the case states."""
        if DERIVED not in self.columns:
            return self
        twins = [(*names[:CATEGORY], UNCATEGORISED) for names in self.names]
        groups = np.where(self[DERIVED], self["group"] + len(self.names), self["group"])
        return Trials(self.columns | {"group": groups}, [*self.names, *twins])

    def by_category(self) -> Iterator[tuple[str, "Trials"]]:
        return self.split_by(CATEGORY)

    def split_by(self, part: int) -> Iterator[tuple[str, "Trials"]]:
        """Yield the trials of each run, mode or category."""
        groups = self.in_use("group")
        values = sorted({group[part] for group in groups.values()})
        if len(values) == 1:
            yield values[0], self
            return
        places = {value: place for place, value in enumerate(values)}
        place_of_group = np.zeros(len(self.names), np.min_scalar_type(len(values)))
        for number, group in groups.items():
            place_of_group[number] = places[group[part]]
        place_of_trial = place_of_group[self["group"]]
        order = np.argsort(place_of_trial, kind="stable")
        ends = np.cumsum(np.bincount(place_of_trial))
        for value, which in zip(values, np.split(order, ends), strict=False):
            yield value, self.take(which)

    def case_slots(self) -> NDArray[np.int64]:
        """Number the cases below len(self), without a sort: each gets the index of a trial."""
        slot_of_case = np.empty(int(self["case"].max(initial=0)) + 1, np.int64)
        slot_of_case[self["case"]] = np.arange(len(self))
        return np.asarray(slot_of_case[self["case"]])

    def versions(self) -> dict[str, list[Any]]:
        """Return the distinct values of each version label, with None where a trial has none."""
        return {
            key: [value or None for value in self.values_of("versions", part)]
            for part, key in enumerate(VERSION_KEYS)
        }


def flips(old: NDArray[Any], new: NDArray[Any], outcomes: Sequence[str]) -> list[dict[str, Any]]:
    """Count the trials whose outcome code differs between two gradings of the same trials."""
    pairs = np.bincount(old.astype(np.int64) * len(outcomes) + new)
    return [
        {"from": outcomes[before], "to": outcomes[after], "trials": int(pairs[pair])}
        for pair in np.argsort(-pairs, kind="stable").tolist()
        for before, after in [divmod(pair, len(outcomes))]
        if pairs[pair] and before != after
    ]
