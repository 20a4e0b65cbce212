"""Graded trials as columns, and the ways to slice them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgrade.grading.casefile import UNCATEGORISED
from streamgrade.grading.match.grader import DERIVED
from streamgrade.grading.task import Columns

VERSION_KEYS = ("set_version", "prompt_version", "model", "tool_schema_version")
RUN, MODE, CATEGORY = range(3)
_NAMED_COLUMNS = ("group", "versions", "currency")
# With this many case numbers to each trial, a sort is cheaper than a table of them all.
_SPARSE = 32


@dataclass(frozen=True)
class Trials:
    columns: Columns
    # What the numbers in the columns `group`, `versions` and `currency` stand for.
    names: Sequence[tuple[str, ...]]
    # What has been worked out from those columns, each of which takes a pass over them.
    _known: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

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
        return self._same_trials({name: self.columns[name] for name in columns})

    def with_columns(self, columns: Columns) -> "Trials":
        """Add or replace columns, other than `case` and those that stand for names."""
        return self._same_trials(self.columns | columns)

    def _same_trials(self, columns: Columns) -> "Trials":
        same = Trials(columns, self.names)
        object.__setattr__(same, "_known", self._known)
        return same

    def in_use(self, column: str) -> dict[int, tuple[str, ...]]:
        if column not in self._known:
            values = self[column]
            is_constant = len(values) and values.min() == values.max()
            used = values[:1] if is_constant else np.flatnonzero(np.bincount(values))
            self._known[column] = {n: self.names[n] for n in used.tolist()}
        return dict(self._known[column])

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

    def places(self, part: int) -> tuple[list[str], NDArray[np.unsignedinteger[Any]]]:
        """Return the runs, modes or categories in order, and each trial's place among them."""
        if part not in self._known:
            values = self.values_of("group", part)
            places = {value: place for place, value in enumerate(values)}
            place_of_group = np.zeros(len(self.names), np.min_scalar_type(len(values)))
            for number, group in self.in_use("group").items():
                place_of_group[number] = places[group[part]]
            self._known[part] = values, place_of_group.take(self["group"])
        values, place_of_trial = self._known[part]
        return values, place_of_trial

    def split_by(self, part: int) -> Iterator[tuple[str, "Trials"]]:
        """Yield the trials of each run, mode or category."""
        values, place_of_trial = self.places(part)
        if len(values) == 1:
            yield values[0], self
            return
        order = np.argsort(place_of_trial, kind="stable")
        ends = np.cumsum(np.bincount(place_of_trial))
        for value, which in zip(values, np.split(order, ends), strict=False):
            yield value, self.take(which)

    def repeated(self) -> NDArray[np.intp]:
        """Return the indices of the trials whose case has more than one."""
        if "repeated" not in self._known:
            cases = self["case"]
            # Cases are numbered as they come, so this spares most shadow traffic the count.
            if (cases[1:] > cases[:-1]).all():
                self._known["repeated"] = np.arange(0)
            else:
                self._known["repeated"] = np.flatnonzero((np.bincount(cases) > 1).take(cases))
        return np.asarray(self._known["repeated"])

    def case_slots(self) -> NDArray[np.int64]:
        """Number the cases below len(self): each gets the index of its last trial."""
        cases = self["case"]
        size = int(cases.max(initial=0)) + 1
        if size > _SPARSE * len(cases):
            _, from_end, which = np.unique(cases[::-1], return_index=True, return_inverse=True)
            return np.asarray(len(cases) - 1 - from_end[which[::-1]])
        slot_of_case = np.empty(size, np.int64)
        slot_of_case[cases] = np.arange(len(self))
        return np.asarray(slot_of_case[cases])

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
