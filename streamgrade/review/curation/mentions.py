"""Finding the numbers in a text, and how each is related to the ledger's identifiers."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA

DIGITS = re.compile(r"\d+")
DATE = re.compile(
    r"(?<!\d)(?<!\d[./-])(?:(?:19|20)\d\d([./-])[01]\d(?:\1[0-3]\d(?:[T ]\d\d:[\d:.+-]{2,21})?)?"
    r"|[0-3]?\d([./-])[0-3]?\d\2(?:19|20)\d\d)(?![./-]?\d)"
)
AMOUNT = re.compile(r"(?<!\d)(?<!\d[.,])(?:\d{1,3}(?:[.,']\d{3}){1,5}|\d{1,15})[.,]\d\d(?![.,]?\d)")
_COUNT = re.compile(r"(?<![\d-])(?:\d\d? ?%|\d\d? (?:of|von|de|sur) \d\d?(?!\d))")
_YEAR = re.compile(r"20[0-3]\d")
_NUMERIC_PART = re.compile(r"\d(?:.*\d)?")
_SPLIT = re.compile(r"[\W_]{1,3}")
_LOOKALIKES = {"O": "0", "o": "0", "l": "1", "I": "1"}
_RANGE = re.compile(r" ?(?:[-\u2013]|\.\.+|to|bis|à) ?(?:[A-Za-z]{1,4}[- ]?)?")
_MOST_PIECES = 4
# Shorter numbers are days, months and counts, unless the ledger has them.
_LEAST_DIGITS = 3

Run = re.Match[str]


class Mention(NamedTuple):
    number: str
    # Where its last digits are in the text, with None for a letter that stands for one.
    places: Sequence[int | None]
    # The numbers that it must stay as close to as it is now.
    relatives: Collection[str] = ()
    # It ends a range, so the order of its relatives matters.
    ends_range: bool = False


def number_of(digits: str) -> str:
    """Zeros in front are padding, and a digit is the same in every script."""
    return (digits if digits.isascii() else "".join(str(int(d)) for d in digits)).lstrip("0")


class Identifiers:
    """The numbers in one case's ids."""

    def __init__(self, ids: Iterable[str], answer_ids: Iterable[str], amounts: Collection[int]):
        self.numbers: set[str] = set()
        self._amounts = {str(abs(amount)) for amount in amounts}
        self.years: set[str] = set()
        self._numeric_parts: set[str] = set()
        for name in ids:
            runs = DIGITS.findall(name)
            own = [run for run in runs if not _YEAR.fullmatch(run)] or runs
            self.numbers.update(map(number_of, own))
            self.years.update(runs)
            self._numeric_parts.update(_NUMERIC_PART.findall(name))
        self.numbers.discard("")
        self.years = set(filter(_YEAR.fullmatch, self.years)) - self.numbers
        self._sorted = sorted(self.numbers)
        cited = {number_of(run) for name in answer_ids for run in DIGITS.findall(name)}
        self.in_answer = cited & self.numbers

    def in_id(self, name: str) -> list[Mention]:
        return [_whole(run) for run in DIGITS.finditer(name) if run[0] not in self.years]

    def figures(self, text: str) -> list[Run]:
        """Return the dates, amounts and counts, but none that is how an id is written."""
        amounts = (
            found
            for found in AMOUNT.finditer(text)
            if number_of(found[0][:-3] if found[0][:-3].isdecimal() else "") not in self.numbers
            or number_of("".join(DIGITS.findall(found[0]))) in self._amounts
        )
        found = (*DATE.finditer(text), *amounts, *_COUNT.finditer(text))
        return [figure for figure in found if figure[0] not in self._numeric_parts]

    def is_amount(self, run: Run) -> bool:
        """Whether it is one of the case's amounts, in whole or in minor units."""
        number = number_of(run[0])
        return number not in self.numbers and bool({number, number + "00"} & self._amounts)

    def mentions(self, text: str, keeps_values: bool) -> Iterator[Mention]:
        skipped = {place for figure in self.figures(text) for place in range(*figure.span())}
        runs = [run for run in DIGITS.finditer(text) if run.start() not in skipped]
        index, last = 0, None
        while index < len(runs):
            run, gap = runs[index], text[runs[index - 1].end() : runs[index].start()]
            size, mention = self._split(runs[index : index + _MOST_PIECES])
            mention = mention or (last and self._continuation(last, gap, run)) or self._single(run)
            if mention and not (mention.relatives or mention.number in self.numbers):
                is_value = self.is_amount(run) or _YEAR.fullmatch(run[0])
                mention = None if is_value and keeps_values else mention
            if mention:
                yield mention
            index, last = index + size, mention

    def _split(self, runs: Sequence[Run]) -> tuple[int, Mention | None]:
        """Find a number that a bank or a person broke into pieces; return how many."""
        digits, places = runs[0][0], list[int | None](range(*runs[0].span()))
        pieces, found = [number_of(digits)], None
        for before, run in pairwise(runs):
            gap = run.string[before.end() : run.start()]
            if gap in _LOOKALIKES:
                digits, places = digits + _LOOKALIKES[gap], [*places, None]
            elif not _SPLIT.fullmatch(gap):
                break
            digits, places = digits + run[0], [*places, *range(*run.span())]
            pieces.append(number_of(run[0]))
            number, known = number_of(digits), self.numbers.intersection(pieces)
            if known.issuperset(pieces) or self.years.intersection(pieces):
                continue
            if number in self.numbers:
                found = len(pieces), Mention(number, places, known)
            elif not (found or known) and len(number) > _LEAST_DIGITS:
                near = self._near(number) if max(map(len, pieces)) < len(number) - 1 else ()
                found = (len(pieces), Mention(number, places, near)) if near else None
        return found or (1, None)

    def _continuation(self, last: Mention, gap: str, run: Run) -> Mention | None:
        """Find the end of a range (4151-4153), or a short form of the next number (5120/88)."""
        first, is_range = last.number, bool(_RANGE.fullmatch(gap))
        if first not in self.numbers or not (is_range or _SPLIT.fullmatch(gap)):
            return None
        own = number_of(run[0])
        number = own if own in self.numbers else number_of(first[: -len(run[0])] + run[0])
        is_count = len(run[0]) == 1 and " " in gap
        if number not in self.numbers or number == first or len(number) != len(first) or is_count:
            return None
        between = [n for n in self._sorted if len(n) == len(first) and first <= n <= number]
        if is_range and len(between) > 2:
            return Mention(number, range(*run.span()), between, ends_range=True)
        return None if number == own else Mention(number, range(*run.span()), [first])

    def _single(self, run: Run) -> Mention | None:
        number, places = number_of(run[0]), range(*run.span())
        if not number or run[0] in self.years:
            return None
        if number in self.numbers:
            # A slip can land on another invoice's number.
            slips = () if number in self.in_answer else self.in_answer & {*self._near(number)}
            return Mention(number, places, [*slips, *self._containing(number, 4)])
        if run[0][:4] in self.years and len(run[0]) >= 4 + _LEAST_DIGITS:
            number, places = number_of(run[0][4:]), places[4:]
            return Mention(number, places, () if number in self.numbers else self._near(number))
        if len(run[0]) >= _LEAST_DIGITS:
            inside = [n for n in self._sorted if len(n) >= _LEAST_DIGITS and n in number]
            relatives = [*self._near(number), *self._containing(number, _LEAST_DIGITS), *inside]
            return Mention(number, places, relatives)
        is_cut_off = re.search(r"[A-Z]-$", run.string[max(0, run.start() - 2) : run.start()])
        starts = [n for n in self._sorted if n.startswith(number)] if is_cut_off else []
        return Mention(number, places, starts) if is_cut_off else None

    def _near(self, number: str) -> list[str]:
        found = process.extract(
            number, self._sorted, scorer=OSA.distance, score_cutoff=1, limit=None
        )
        return [near for near, _, _ in found]

    def _containing(self, number: str, least_digits: int) -> list[str]:
        if len(number) < least_digits:
            return []
        return [longer for longer in self._sorted if number in longer and number != longer]


def _whole(run: Run) -> Mention:
    return Mention(number_of(run[0]), range(*run.span()))
