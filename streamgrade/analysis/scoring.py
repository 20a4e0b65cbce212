"""Scoring (gold, prediction) pairs in memory, for notebooks and tests."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from streamgrade.analysis.field_report import field_report
from streamgrade.analysis.trials import Trials
from streamgrade.errors import StreamgradeError
from streamgrade.events.problems import BadEventError
from streamgrade.grading.casefile import UNCATEGORISED
from streamgrade.grading.config import parse_config
from streamgrade.grading.extract.comparing import Cells, Comparer, read_output
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.extract.grader import ExtractGrader
from streamgrade.grading.extract.paths import is_named, with_blanks


def score_fields(
    pairs: Iterable[tuple[Mapping[str, Any] | None, Any]],
    config: Mapping[str, Any],
    *,
    max_listed: int = 100,
) -> dict[str, Any]:
    """Grade each (gold, prediction), and return the figures of `streamgrade grade --json`.

    `config` has the keys of a config file. Gold is read as the rows of a table are: a key that
    one document leaves out is null, and a field that none has is pending. Gold of None is pending.
    """
    settings = parse_config({"task": "extract", **config})
    if not isinstance(settings, ExtractConfig):
        raise StreamgradeError("score_fields grades the extract task. Remove the config's task.")
    given = list(pairs)
    for number, pair in enumerate(given):
        if not isinstance(pair, tuple | list) or len(pair) != 2 or not _is_gold(pair[0]):
            raise StreamgradeError(
                f"Pair {number} is not (gold, prediction), with gold as a dict or None."
            )
    named = [p for p in settings.gold_paths if is_named(p, (g for g, _ in given if g is not None))]

    def sides(index: int) -> tuple[dict[str, Any], Any]:
        gold, prediction = given[index]
        return {} if gold is None else with_blanks(gold, named), read_output(prediction)

    def inspect(index: int) -> tuple[str, Cells]:
        gold, output = sides(index)
        return str(gold.get(settings.id_field, index)), comparer.compare(gold, output)

    grader, comparer = ExtractGrader(settings), Comparer(settings)
    grades = np.empty(len(given), [(name, code) for name, code in grader.columns])
    for index in range(len(given)):
        try:
            grades[index] = grader.grade_document(*sides(index))
        except BadEventError as error:
            raise StreamgradeError(f"Pair {index}: {error}.") from None
    trials = _as_trials(grades, [gold or {} for gold, _ in given], settings)
    return field_report(trials, settings, inspect, max_listed)


def _is_gold(gold: Any) -> bool:
    return gold is None or isinstance(gold, dict | Mapping)


def _as_trials(grades: Any, golds: list[Mapping[str, Any]], config: ExtractConfig) -> Trials:
    key = "" if "category" in config.fields else "category"
    categories: dict[str, int] = {}
    cases: dict[str | int, int] = {}
    groups, case_numbers = [], []
    for index, gold in enumerate(golds):
        category, case_id = gold.get(key), gold.get(config.id_field)
        name = str(category) if category and category == category else UNCATEGORISED
        groups.append(categories.setdefault(name, len(categories)))
        case_numbers.append(
            cases.setdefault(index if case_id is None else str(case_id), len(cases))
        )
    unrecorded = np.full(len(golds), np.nan)
    columns = {name: np.ascontiguousarray(grades[name]) for name in grades.dtype.names} | {
        "position": np.arange(len(golds)),
        "case": np.array(case_numbers, np.int64),
        "group": np.array(groups, np.int64),
        "latency_ms": unrecorded,
        "cost_usd": unrecorded,
    }
    return Trials(columns, [("default", "offline", category) for category in categories])
