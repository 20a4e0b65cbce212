"""Which invoices a remittance cites, and which it nearly cites."""

import re
from itertools import pairwise

from rapidfuzz import process
from rapidfuzz.distance import OSA

from streamgrade.grading.match.policy import Invoice

_DIGITS = re.compile(r"\d+")
_TOKEN = re.compile(r"[^\W_](?:[\w/-]*[^\W_])?")
# Shorter numbers are days, months and counts as often as they are invoices.
_LEAST_DIGITS = 3
# Bounds the search for typos, which compares each number with each invoice.
_MOST_NUMBERS = 50


class References:
    def __init__(self, remittance: str) -> None:
        self._runs: list[str] = _DIGITS.findall(remittance)
        self._tokens = set(_TOKEN.findall(remittance.casefold()))
        self.numbers = {run.lstrip("0") for run in self._runs if len(run) >= _LEAST_DIGITS} - {""}

    def cite(self, invoice: Invoice) -> bool:
        return any(
            name.casefold() in self._tokens or _number_in(name).lstrip("0") in self.numbers
            for name in _names_of(invoice)
        )

    def nearly_cite(self, invoice: Invoice) -> bool:
        """Whether a number is one slip away from the invoice's, or is split in two."""
        runs = self._runs[:_MOST_NUMBERS]
        whole = [run for run in runs if len(run) >= _LEAST_DIGITS]
        joined = {first + second for first, second in pairwise(runs)}
        return any(
            number in joined
            or process.extractOne(number, whole, scorer=OSA.distance, score_cutoff=1) is not None
            for number in filter(None, map(_number_in, _names_of(invoice)))
        )


def _names_of(invoice: Invoice) -> list[str]:
    return [str(name) for name in (invoice["id"], invoice.get("reference")) if name]


def _number_in(name: str) -> str:
    """The last number is the invoice's own: those before it are the year or the branch."""
    runs: list[str] = _DIGITS.findall(name)
    return runs[-1] if runs and len(runs[-1]) >= _LEAST_DIGITS else ""
