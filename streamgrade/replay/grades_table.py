"""Graded trials as the rows of a table."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgrade.analysis.trials import VERSION_KEYS, Trials
from streamgrade.events.models import TrialRecorded
from streamgrade.grading.config import Config, MatchConfig
from streamgrade.grading.extract.config import EACH, ExtractConfig
from streamgrade.grading.graders import outcomes_of
from streamgrade.progress import progress_bar
from streamgrade.replay.reading import Graded

_CHUNK_ROWS = 20_000


def grades_table(graded: Graded) -> tuple[dict[str, str], Iterator[Sequence[Any]]]:
    """Return the columns' kinds, and a row for each trial."""
    schema = {"case": "text", "trial": "text", "grader_version": "text"}
    none = graded.trials.take(np.array([], np.int64))
    return schema | {name: kind for name, kind, _ in _columns(none, graded.config)}, _rows(graded)


def _rows(graded: Graded) -> Iterator[Sequence[Any]]:
    with progress_bar("Exporting", "trials", len(graded.trials)) as bar:
        for start in range(0, len(graded.trials), _CHUNK_ROWS):
            part = graded.trials.take(
                np.arange(start, min(start + _CHUNK_ROWS, len(graded.trials)))
            )
            values = [column.tolist() for _, _, column in _columns(part, graded.config)]
            for log, position, *row in zip(
                part["log"], part["position"].tolist(), *values, strict=True
            ):
                trial = graded.logs[log].load(position, TrialRecorded)
                yield trial.case_id, trial.id, graded.version, *row
            bar.update(len(part))


def _columns(trials: Trials, config: Config) -> Iterator[tuple[str, str, NDArray[Any]]]:
    def named(column: str, part: int) -> NDArray[Any]:
        values = np.empty(len(trials.names), object)
        for number, names in trials.in_use(column).items():
            values[number] = names[part] or None
        return np.asarray(values[trials[column]])

    def known(column: str) -> NDArray[Any]:
        return np.where(np.isfinite(trials[column]), trials[column], np.array(None))

    yield "at", "time", trials["at"]
    for part, name in enumerate(("run", "mode", "category")):
        yield name, "text", named("group", part)
    yield "outcome", "text", np.array(outcomes_of(config))[trials["outcome"]]
    yield "labelled", "flag", trials["labelled"]
    if isinstance(config, MatchConfig):
        yield "auto_applied", "flag", trials["auto_applied"]
        yield from ((name, "number", known(name)) for name in ("confidence", "threshold"))
    yield "currency", "text", (currency := named("currency", 0))
    yield (
        "amount_minor",
        "integer",
        np.where(currency.astype(bool), trials["amount_minor"], np.array(None)),
    )
    yield from ((name, "number", known(name)) for name in ("latency_ms", "cost_usd"))
    for part, name in enumerate(VERSION_KEYS):
        yield name, "text", named("versions", part)
    if isinstance(config, ExtractConfig):
        from streamgrade.grading.extract.layout import cell_counts, worst_outcomes

        for field in config.fields:
            counts, outcomes = cell_counts(trials.columns, field), outcomes_of(config)
            if EACH in field:
                yield from (
                    (f"{outcome}:{field}", "integer", counts[outcome]) for outcome in outcomes
                )
            else:
                yield f"outcome:{field}", "text", np.array(outcomes)[worst_outcomes(counts)]
