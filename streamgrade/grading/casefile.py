"""What is known of one case, and which of it applies to a trial.

Times decide, and the log's order only breaks ties, so events may arrive in any order. A set
version of "" means that the event named none.
"""

from typing import Any

import msgspec

UNCATEGORISED = "uncategorised"

# A label as a task keeps it: named parts, each of which a later label replaces on its own.
LabelParts = dict[str, Any]


class Opening(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """The case event that gives the payment and the ledger."""

    position: int
    # Of those, so that recording the same case again regrades nothing.
    checksum: int
    amount_minor: int
    currency: str


class Opened(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """The case events of one set version. Each part is the latest that was stated, and its time."""

    opening: tuple[int, Opening]
    category: tuple[int, str] = (0, "")
    label: tuple[int, LabelParts | None] = (0, None)
    # Stands in for a category that is not stated. It depends on the label, so it is by set version.
    derived: dict[str, str] | None = None


class Labels(msgspec.Struct, array_like=True, gc=False):
    """The label records of one set version, reduced to what still stands."""

    parts: dict[str, tuple[int, Any]] = {}
    category: tuple[int, str] | None = None
    withdrawn_at: int | None = None


class Facts(msgspec.Struct, frozen=True, gc=False):
    """What applies to one trial."""

    set_version: str
    category: str
    label: LabelParts | None
    opening: Opening | None
    # The set versions that an unstamped trial might belong to, if there are several.
    ambiguous_between: tuple[str, ...] = ()
    is_derived: bool = False

    def as_stated(self) -> "Facts":
        """Undo a derived category. A threshold can only go by one that the case states."""
        return msgspec.structs.replace(self, category=UNCATEGORISED) if self.is_derived else self


class CaseFile(msgspec.Struct, array_like=True, gc=False):
    openings: dict[str, Opened] = {}
    labels: dict[str, Labels] = {}

    def open(
        self, set_version: str, at: int, category: str, label: LabelParts | None, opening: Opening
    ) -> None:
        """Take in a case event. An agent that records its payment must not undo a label."""
        ledger_at = at if opening.checksum else 0
        opened = self.openings.get(set_version)
        if opened is None:
            opened = self.openings[set_version] = Opened((ledger_at, opening))
        elif ledger_at >= opened.opening[0]:
            known = opened.opening[1]
            opened.opening = (ledger_at, known if known.checksum == opening.checksum else opening)
        if category and at >= opened.category[0]:
            opened.category = (at, category)
        if label is not None and at >= opened.label[0]:
            opened.label = (at, label)

    def label(self, set_version: str, at: int, category: str, parts: LabelParts | None) -> None:
        """Take in a label record. One without parts withdraws all that is not later."""
        labels = self.labels.get(set_version) or self.labels.setdefault(set_version, Labels())
        if labels.withdrawn_at is not None and at < labels.withdrawn_at:
            return
        if parts is None:
            labels.withdrawn_at = at
            labels.parts = {name: part for name, part in labels.parts.items() if part[0] > at}
            if labels.category and labels.category[0] <= at:
                labels.category = None
        else:
            for name, value in parts.items():
                if name not in labels.parts or at >= labels.parts[name][0]:
                    labels.parts[name] = (at, value)
        if category and (labels.category is None or at >= labels.category[0]):
            labels.category = (at, category)

    def facts_for(self, set_version: str) -> Facts:
        """Return what applies to a trial that is stamped with `set_version`."""
        if not set_version:
            candidates = self._versions_for_unstamped_trial()
            if len(candidates) > 1:
                each = [self.facts_in(version) for version in candidates]
                found = {(facts.category, facts.is_derived) for facts in each}
                category, is_derived = found.pop() if len(found) == 1 else (UNCATEGORISED, False)
                return Facts("", category, None, None, tuple(sorted(candidates)), is_derived)
            set_version = candidates[0] if candidates else ""
        return self.facts_in(set_version)

    def facts_in(self, set_version: str) -> Facts:
        opened = self.openings.get(set_version) or self.openings.get("")
        labels = self.labels.get(set_version) or self.labels.get("")
        category, label = (opened.category[1], opened.label[1]) if opened else ("", None)
        if labels:
            label = dict(label) if label and labels.withdrawn_at is None else {}
            for name, (_, value) in labels.parts.items():
                label[name] = value
            if labels.category:
                category = labels.category[1]
        opening = opened.opening[1] if opened else None
        if not category and opened and opened.derived:
            category = opened.derived.get(set_version) or opened.derived[""]
            return Facts(set_version, category, label or None, opening, (), True)
        return Facts(set_version, category or UNCATEGORISED, label or None, opening)

    def _versions_for_unstamped_trial(self) -> list[str]:
        if "" not in self.openings:
            return [*self.openings] or [version for version in self.labels if version]
        # A live case that was later copied into a case set still owns its live trials.
        if len(self.openings) > 1 or "" in self.labels:
            return []
        return [*self.labels]
