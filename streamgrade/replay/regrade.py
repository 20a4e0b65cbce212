"""Regrading history under another threshold or config. The live view is only read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamgrade.analysis.trials import Trials
from streamgrade.errors import StreamgradeError
from streamgrade.grading.config import Config, MatchConfig, version_of
from streamgrade.grading.match.grader import at_threshold
from streamgrade.replay.reading import Graded, Selection, Workspace
from streamgrade.store.view import View
from streamgrade.stream.batch import catch_up
from streamgrade.stream.waiting import wait_for_consumer


def replay(
    workspace: Workspace, config: Config | None, threshold: float | None, selection: Selection
) -> tuple[Graded, Graded]:
    """Return the same trials under the live version and under the new one.

    With nothing new, the log is regraded from scratch, which checks the live view.
    """
    new_config, threshold = _settle(config, threshold, workspace.config)
    if new_config.task != workspace.config.task:
        raise StreamgradeError(
            f"The store is graded under the {workspace.config.task} task, and this config is for "
            f"{new_config.task}, so there is nothing to compare. If the store's task is the wrong "
            "one, run `streamgrade consume --once` with this config."
        )
    old = workspace.read(_up_to_date_views(workspace), workspace.version, selection)
    if (config is not None or threshold is not None) and _reuses_grades(old, new_config):
        new = replace(old, config=new_config, version=version_of(new_config))
    else:
        old, new = _paired(old, _from_scratch(workspace, new_config, old.positions, selection))
    return old, _what_if(new, threshold)


def grade_once(
    workspace: Workspace, config: Config | None, threshold: float | None, selection: Selection
) -> Graded:
    config, threshold = _settle(config, threshold, workspace.config)
    return _what_if(_from_scratch(workspace, config, workspace.ends, selection), threshold)


def _settle(
    config: Config | None, threshold: float | None, fallback: Config
) -> tuple[Config, float | None]:
    """Return the config to grade with, and the threshold that asks "what if", if one was given."""
    chosen = config or fallback
    if not isinstance(chosen, MatchConfig):
        if threshold is not None:
            raise StreamgradeError("--threshold means nothing for the extract task. Leave it out.")
        return chosen, None
    if threshold is not None:
        return chosen.with_threshold(threshold), threshold
    return chosen, chosen.threshold if config else None


def _reuses_grades(old: Graded, new: Config) -> bool:
    """Whether only the cheap settings differ, so that no trace needs reading."""
    cheap: dict[str, Any] = {"threshold": True, "costs": True, "fields": {"__all__": {"costs"}}}
    before = old.config
    if isinstance(before, MatchConfig) and isinstance(new, MatchConfig):
        if new.threshold is None and before.threshold is not None:
            return False
    # The version shows a plug-in whose source has changed since.
    elif version_of(before) != old.version:
        return False
    return before.model_dump(exclude=cheap) == new.model_dump(exclude=cheap)


def _what_if(graded: Graded, threshold: float | None) -> Graded:
    if threshold is None:
        return graded
    columns = at_threshold(graded.trials.columns, threshold)
    return replace(graded, trials=Trials(columns, graded.trials.names))


def _up_to_date_views(workspace: Workspace) -> list[View]:
    """Return the live views; in place of one that is behind its log, a copy that has caught up."""
    views = []
    for partition, view, end in zip(
        workspace.partitions, workspace.live_views(), workspace.ends, strict=True
    ):
        if not wait_for_consumer(workspace.store, partition, view, end):
            view = workspace.scratch_copy(view)
            catch_up(view, end)
        views.append(view)
    return views


def _from_scratch(
    workspace: Workspace, config: Config, positions: Sequence[int], selection: Selection
) -> Graded:
    views = [workspace.scratch_view(config, log) for log in workspace.logs]
    for view, position in zip(views, positions, strict=True):
        catch_up(view, position)
    return workspace.read(views, version_of(config), selection)


def _paired(old: Graded, new: Graded) -> tuple[Graded, Graded]:
    """Keep the trials that both sides could read. The others are counted as dead letters."""
    old_keys, new_keys = (
        side.trials["position"] * len(side.logs) + side.trials["log"] for side in (old, new)
    )
    if np.array_equal(old_keys, new_keys):
        return old, new
    return (
        replace(old, trials=old.trials.take(np.isin(old_keys, new_keys))),
        replace(new, trials=new.trials.take(np.isin(new_keys, old_keys))),
    )
