"""Regrading history under another threshold or config. The live view is only read."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from streamgrade.errors import StreamgradeError
from streamgrade.grading.config import Config, MatchConfig, reads_same_labels, version_of
from streamgrade.grading.graders import files_cases_alike
from streamgrade.replay.reading import Graded, Workspace
from streamgrade.replay.saved import Shelf
from streamgrade.replay.scope import Selection
from streamgrade.replay.units import (
    Job,
    Unit,
    in_log_order,
    plan_units,
    regrade_unit,
    run_units,
    trial_keys,
)
from streamgrade.replay.what_if import WhatIf, with_thresholds
from streamgrade.store.view import View
from streamgrade.stream.batch import catch_up
from streamgrade.stream.status import Version
from streamgrade.stream.waiting import wait_for_consumer


@dataclass(frozen=True)
class Question:
    """What a replay asks: how would these trials look under this config, with these labels?"""

    config: Config
    selection: Selection
    as_of: int | None
    what_if: WhatIf
    # With nothing new, the log is regraded from scratch, which checks the live view.
    is_check: bool = False


def ask(
    live: Config,
    config: Config | None,
    threshold: float | None,
    selection: Selection,
    as_of: int | None = None,
) -> Question:
    chosen = config or live
    if not isinstance(chosen, MatchConfig):
        if threshold is not None:
            raise StreamgradeError("--threshold is only for the match task. Leave it out.")
        return Question(chosen, selection, as_of, False, config is None)
    if threshold is not None:
        return Question(chosen.with_threshold(threshold), selection, as_of, True)
    # Thresholds that stay as they are ask nothing, so what a live trial really did still counts.
    standing = live if isinstance(live, MatchConfig) else MatchConfig()
    named = sorted((chosen.thresholds or {}).keys() | (standing.thresholds or {}).keys())
    changed = [name for name in named if chosen.threshold_for(name) != standing.threshold_for(name)]
    what_if: WhatIf = chosen.threshold not in (None, standing.threshold) or changed
    return Question(chosen, selection, as_of, what_if, config is None)


def compare(workspace: Workspace, question: Question) -> tuple[Graded, Graded]:
    require_comparable(workspace.config, question.config)
    live = Version(workspace.version, workspace.config)
    old = live_grades(workspace, question.selection, _reuses_labels(live, question))
    return paired(old, regraded(workspace, old, question))


def require_comparable(live: Config, new: Config) -> None:
    if not reads_same_labels(live, new):
        raise StreamgradeError(
            f"The store is graded under the {live.task} task, and this config is for {new.task}, "
            "so there is nothing to compare. If the store's task is the wrong one, run "
            "`streamgrade consume --once` with this config."
        )


def grade_once(workspace: Workspace, question: Question) -> Graded:
    """Grade the whole log, with no view."""
    return regraded(
        workspace, workspace.blank(question.selection), replace(question, is_check=True)
    )


def live_grades(workspace: Workspace, selection: Selection, keep_copies: bool = False) -> Graded:
    """Return the whole log under the live version, even if its views are behind."""
    views = workspace.live_views()
    # Once its rules or plug-in have changed, only what it has already graded is its own.
    if not Version(workspace.version, workspace.config).is_reproducible():
        return workspace.read(views, workspace.version, selection)
    if sum(view.progress().position for view in views) * 2 < sum(workspace.ends):
        return grade_once(workspace, Question(workspace.config, selection, None, False))
    views = caught_up(workspace, views, keep_copies)
    graded = workspace.read(views, workspace.version, selection)
    return replace(graded, view_copies=[view.path for view in views]) if keep_copies else graded


def caught_up(workspace: Workspace, views: list[View], keep_copies: bool = False) -> list[View]:
    """Return views of the whole log. What no consumer has graded is graded in a scratch copy."""
    whole = []
    for partition, view, end in zip(workspace.partitions, views, workspace.ends, strict=True):
        if not wait_for_consumer(workspace.store, partition, view, end) or keep_copies:
            view = workspace.scratch_copy(view)
            if view.progress().position < end:
                catch_up(view, end)
        whole.append(view)
    return whole


def units_for(workspace: Workspace, like: Graded) -> list[Unit]:
    return [
        unit
        for index, log in enumerate(like.logs)
        for unit in plan_units(workspace.partitions[index], log, like.positions[index])
    ]


def regraded(
    workspace: Workspace,
    old: Graded,
    question: Question,
    units: list[Unit] | None = None,
    shelf: Shelf | None = None,
) -> Graded:
    """Grade the events that `old` saw. A shelf keeps each unit, and gives back those it has."""
    new = replace(
        old,
        config=question.config,
        version=shelf.version if shelf else version_of(question.config),
        as_of=question.as_of,
        what_if=question.what_if,
    )
    if old.view_copies:
        from streamgrade.replay.traces import regrade_traces

        views = list(zip(workspace.partitions, old.view_copies, strict=True))
        trials, unreadable = regrade_traces(
            workspace.store.root, views, old.trials, question.config, workspace.workers
        )
        new = replace(new, trials=trials, dead_letters=old.dead_letters + unreadable)
    elif not (shelf.reuses_live if shelf else reuses_grades(old.graded_under, question)):
        units = units_for(workspace, old) if units is None else units
        job = Job(workspace.store.root, question.config, question.selection, question.as_of)
        parts = {unit: part for unit in units if shelf and (part := shelf.get(unit))}
        missing = [unit for unit in units if unit not in parts]
        if shelf and missing:
            shelf.require_reproducible(question.config)
        for unit, part in run_units(
            partial(regrade_unit, job), missing, "Regrading", workspace.workers
        ):
            parts[unit] = part
            if shelf:
                shelf.put(unit, part)
        indices = [workspace.partitions.index(unit.partition) for unit in units]
        trials, unreadable = in_log_order([parts.pop(unit) for unit in units], indices)
        refused = sum(log.dead_letter_count().letters + len(log.all_lost()) for log in old.logs)
        new = replace(new, trials=trials, dead_letters=refused + unreadable)
    return replace(new, trials=with_thresholds(new.trials, new.config, new.what_if))


def _reuses_labels(live: Version, question: Question) -> bool:
    """Whether the traces need regrading, and the live view has joined their labels rightly."""
    if question.is_check or question.as_of is not None or reuses_grades(live, question):
        return False
    return files_cases_alike(live.config, question.config)


def reuses_grades(old: Version, question: Question) -> bool:
    """Whether only the cheap settings differ, so that no trace needs reading."""
    before, after = old.config, question.config
    if question.is_check or question.as_of is not None:
        return False
    if (
        isinstance(before, MatchConfig)
        and isinstance(after, MatchConfig)
        and after.threshold is None
    ):
        # A trial that loses its configured threshold falls back on the one in its trace.
        dropped = (before.thresholds or {}).keys() - (after.thresholds or {}).keys()
        if before.threshold is not None or dropped:
            return False
    cheap: dict[str, Any] = dict.fromkeys(("threshold", "thresholds", "costs", "passes"), True)
    cheap["fields"] = {"__all__": {"costs"}}
    is_same = before.model_dump(exclude=cheap) == after.model_dump(exclude=cheap)
    return is_same and old.is_reproducible()


def paired(old: Graded, new: Graded) -> tuple[Graded, Graded]:
    """Keep the trials that both sides could read. The others are counted as dead letters."""
    if old.trials["position"] is new.trials["position"]:
        return old, new
    old_keys, new_keys = trial_keys(old.trials), trial_keys(new.trials)
    if np.array_equal(old_keys, new_keys):
        return old, new
    return (
        replace(old, trials=old.trials.take(np.isin(old_keys, new_keys))),
        replace(new, trials=new.trials.take(np.isin(new_keys, old_keys))),
    )
