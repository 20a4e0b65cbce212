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
from streamgrade.grading.extract.coverage import coverage_of
from streamgrade.grading.extract.grader import ExtractGrader
from streamgrade.grading.extract.normalisers import is_blank
from streamgrade.grading.extract.paths import with_blanks


def score_fields(
    pairs: Iterable[tuple[Mapping[str, Any] | None, Any]],
    config: Mapping[str, Any],
    *,
    max_listed: int = 100,
) -> dict[str, Any]:
    """Grade each (gold, prediction), and return the figures of `streamgrade grade --json`.

    `config` has the keys of a config file. Gold is read as the rows of a table are: a key that
    it leaves out is null. Gold of None is pending.
    """
    if not isinstance(config, Mapping):
        raise StreamgradeError("config is not a dict. Load a config file with yaml.safe_load.")
    if max_listed < 0:
        raise StreamgradeError(f"max_listed is {max_listed}; expected 0 or more.")
    settings = parse_config({"task": "extract", **config})
    if not isinstance(settings, ExtractConfig):
        raise StreamgradeError("score_fields grades the extract task. Remove the config's task.")
    given = list(pairs)
    for number, pair in enumerate(given):
        if not isinstance(pair, tuple | list) or len(pair) != 2 or not _is_gold(pair[0]):
            raise StreamgradeError(
                f"Pair {number} is not (gold, prediction), with gold as a dict or None."
            )
    outputs = [read_output(prediction) for _, prediction in given]
    named = coverage_of(
        settings,
        [gold for gold, _ in given if gold is not None],
        [output if isinstance(output, dict | Mapping) else {} for output in outputs],
    ).labelled

    def sides(index: int) -> tuple[dict[str, Any], Any]:
        gold = given[index][0]
        return {} if gold is None else with_blanks(gold, named), outputs[index]

    def inspect(index: int) -> tuple[str, Cells]:
        gold, output = sides(index)
        return _text_at(gold, settings.id_field) or str(index), comparer.compare(gold, output)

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


def _text_at(gold: Mapping[str, Any], key: str) -> str:
    value = gold.get(key)
    return "" if value is None or is_blank(value) else str(value)


def _as_trials(grades: Any, golds: list[Mapping[str, Any]], config: ExtractConfig) -> Trials:
    key = "" if "category" in config.fields else "category"
    categories: dict[str, int] = {}
    cases: dict[str | int, int] = {}
    groups, case_numbers = [], []
    for index, gold in enumerate(golds):
        groups.append(categories.setdefault(_text_at(gold, key) or UNCATEGORISED, len(categories)))
        case_numbers.append(cases.setdefault(_text_at(gold, config.id_field) or index, len(cases)))
    unrecorded = np.full(len(golds), np.nan)
    columns = {name: np.ascontiguousarray(grades[name]) for name in grades.dtype.names} | {
        "position": np.arange(len(golds)),
        "case": np.array(case_numbers, np.int64),
        "group": np.array(groups, np.int64),
        "latency_ms": unrecorded,
        "cost_usd": unrecorded,
    }
    return Trials(columns, [("default", "offline", category) for category in categories])
