"""How far a judge's pass or fail agrees with a person's: Cohen's kappa, and its interval."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgrade.analysis.statistics import RISK

_CELLS = ("both_fail", "only_judge_passes", "only_person_passes", "both_pass")
_DRAWS = 4000


def agreement(verdicts: Iterable[tuple[str, bool, bool]]) -> dict[str, Any]:
    """Take each text's case id, and whether the person and the judge passed it."""
    cases: dict[str, list[int]] = defaultdict(lambda: [0] * len(_CELLS))
    for case_id, by_person, by_judge in verdicts:
        cases[case_id][2 * by_person + by_judge] += 1
    cells = np.array(list(cases.values()), np.int64).reshape(-1, len(_CELLS)).sum(axis=0)
    figures = {
        "texts": int(cells.sum()),
        "cases": len(cases),
        **dict(zip(_CELLS, cells.tolist(), strict=True)),
        "undefined_because": _why_undefined(cells.reshape(2, 2)),
    }
    if figures["undefined_because"]:
        return figures | {"kappa": None, "interval": None}
    kappa = float(_kappa(cells))
    low, high = _interval(Counter(map(tuple, cases.values())))
    return figures | {"kappa": kappa, "interval": [min(low, kappa), max(high, kappa)]}


def _why_undefined(table: NDArray[np.int64]) -> str | None:
    """Where a side gives one verdict, the formula yields 0 or 0/0 whatever the other does."""
    if not table.any():
        return "no text has both a label and a score"
    for who, verb, (fails, passes) in (
        ("the labels", "{}", table.sum(axis=1)),
        ("the judge", "{}ed", table.sum(axis=0)),
    ):
        if not (fails and passes):
            return f"{who} {verb.format('pass' if passes else 'fail')} every text"
    return None


def _kappa(cells: NDArray[Any]) -> NDArray[np.float64]:
    a, b, c, d = cells.T.astype(np.float64)
    return np.asarray(2 * (a * d - b * c) / ((a + b) * (b + d) + (a + c) * (c + d)))


def _interval(tables: Counter[tuple[int, ...]]) -> list[float]:
    """A Bayesian bootstrap over cases, since the texts of one case are not independent.

    Half a case is added to each cell, so that ten agreements out of ten don't claim certainty.
    """
    random = np.random.default_rng(0)
    texts_a_case = sum(sum(table) * n for table, n in tables.items()) / tables.total()
    drawn = random.gamma(0.5, texts_a_case, (_DRAWS, len(_CELLS)))
    for table, cases in sorted(tables.items()):
        drawn += random.gamma(cases, size=(_DRAWS, 1)) * table
    return list(map(float, np.quantile(_kappa(drawn), (RISK / 2, 1 - RISK / 2))))
