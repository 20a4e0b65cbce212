"""Stand-ins for one case's numbers.

Each number has its digits swapped through a table of its own, drawn from the key. Numbers that a
text ties together, as a typo does, share a table, which keeps every slip between them as it was. A
table keeps a number's shape, so a long one that nothing ties to the ledger, and that may be an
account, gets new digits instead.
"""

from collections.abc import Collection, Iterable, Sequence
from random import Random

from scipy.cluster.hierarchy import DisjointSet

from streamgrade.review.curation.key import Key
from streamgrade.review.curation.mentions import Identifiers, Mention

_TRIES = 60
_MOST_SHIFTED_DIGITS = 18
_LEAST_ACCOUNT_DIGITS = 5


class Numbers:
    def __init__(
        self, key: Key, known: Identifiers, mentions: Sequence[Mention], seen: Collection[str]
    ) -> None:
        """Where there is room, no stand-in is one of the numbers `seen` in the case."""
        self._key, self._known = key, known
        families = DisjointSet(known.numbers | {mention.number for mention in mentions})
        for mention in mentions:
            for relative in mention.relatives:
                families.merge(mention.number, relative)
        ordered = {mention.number for mention in mentions if mention.ends_range}
        self._stand_ins: dict[str, str] = {}
        self._taken: set[str] = set()
        members = [sorted(family, key=self._rank) for family in families.subsets()]
        for family in sorted(members, key=lambda family: self._rank(family[0])):
            is_alone = len(family) == 1 and family[0] not in known.numbers
            if is_alone and len(family[0]) >= _LEAST_ACCOUNT_DIGITS:
                self._draw_anew(family[0], seen)
            elif not self._place(family, not ordered.isdisjoint(family), seen):
                # The numbers are so dense that only one table for all can keep them apart.
                table = self._table("", 0)
                self._stand_ins = {number: number.translate(table) for number in families}
                break

    def rewrite(self, text: str, mentions: Iterable[Mention]) -> str:
        chars = list(text)
        for mention in mentions:
            stand_in = self._stand_ins.get(mention.number, "")
            for place, digit in zip(reversed(mention.places), reversed(stand_in), strict=False):
                if place is not None:
                    zero_of_its_script = ord(text[place]) - int(text[place])
                    chars[place] = chr(zero_of_its_script + int(digit))
        return "".join(chars)

    def _rank(self, number: str) -> tuple[bool, bool, str]:
        """The first of a family keeps the stand-in that it has in other cases."""
        return number not in self._known.in_answer, number not in self._known.numbers, number

    def _draw_anew(self, number: str, seen: Collection[str]) -> None:
        for attempt in range(_TRIES):
            random = Random(self._key.draw("anew", number, attempt))
            digits = random.choices("123456789", k=len(number))
            if (drawn := "".join(digits)) not in self._taken and drawn not in seen:
                break
        self._stand_ins[number] = drawn
        self._taken.add(drawn)

    def _place(self, family: list[str], keeps_order: bool, seen: Collection[str]) -> bool:
        for avoided in (seen, ()):
            for attempt in range(_TRIES):
                chosen = keeps_order and self._shifted(family, attempt)
                if keeps_order and not chosen and attempt < _TRIES // 2:
                    continue
                table = self._table(family[0], attempt)
                chosen = chosen or [number.translate(table) for number in family]
                if not any(n and (n in self._taken or n in avoided) for n in chosen):
                    self._stand_ins.update(zip(family, chosen, strict=True))
                    self._taken.update(chosen)
                    return True
        return False

    def _table(self, number: str, attempt: int) -> dict[int, int]:
        """Every digit changes but 0, so padding stays padding and an O still looks like it."""
        drawn = self._key.draw("digits", number, attempt)
        cycle = "".join(sorted("123456789", key=lambda d: drawn[int(d) * 6 : int(d) * 6 + 6]))
        return str.maketrans(cycle, cycle[1:] + cycle[0])

    def _shifted(self, family: list[str], attempt: int) -> list[str]:
        if max(map(len, family)) > _MOST_SHIFTED_DIGITS:
            return []
        first = family[0]
        shift = self._key.below(10 ** len(first), "shift", first, attempt) - int(first)
        moved = [str(abs(int(number) + shift)) for number in family]
        keeps_shape = len({n[:-2] for n in moved}) == len({n[:-2] for n in family})
        is_sound = shift and min(map(int, family)) + shift > 0 and keeps_shape
        return moved if is_sound and [*map(len, moved)] == [*map(len, family)] else []
