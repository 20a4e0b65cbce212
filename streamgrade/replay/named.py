"""Starting, resuming and showing a replay that is kept under a name."""

import logging
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from streamgrade.clock import now_micros
from streamgrade.errors import StreamgradeError
from streamgrade.events.erasing import ErasedAmong
from streamgrade.replay import regrade
from streamgrade.replay.reading import Graded, Workspace
from streamgrade.replay.regrade import Question
from streamgrade.replay.saved import Plan, SavedReplay, saved_replays
from streamgrade.replay.units import Regraded, plan_units
from streamgrade.store.directory import Store

logger = logging.getLogger(__name__)


def named_replay(
    workspace: Workspace, name: str, question: Question, asked: dict[str, str]
) -> tuple[Graded, Graded]:
    """`asked` has the options as typed. Empty, or as at first, it goes on with the same replay."""
    saved = SavedReplay(workspace.store, name)
    with saved.held():
        plan = saved.plan()
        if plan is None:
            plan = _start(workspace, saved, question, asked)
        elif asked and asked != plan.asked:
            raise StreamgradeError(
                f"The replay {name} was made with other options. Leave them out to see it, use "
                f"another --name, or run `streamgrade replays --drop {name}`."
            )
        _leave_out_erased(workspace.store, saved, plan)
        old = _live_side(workspace, saved, plan)
        config = workspace.store.config_of(plan.version)
        question = Question(config, plan.selection, plan.as_of, plan.what_if)
        new = regrade.regraded(
            workspace, old, question, plan.units, saved.shelf(plan.version, plan.reuses_live)
        )
        if not plan.is_done:
            plan.is_done = True
            saved.save_plan(plan)
    return regrade.paired(old, new)


def _start(
    workspace: Workspace, saved: SavedReplay, question: Question, asked: dict[str, str]
) -> Plan:
    logger.info("Starting the replay %s.", saved.name)
    regrade.require_comparable(workspace.config, question.config)
    erased = _erased_in(workspace.store, workspace.partitions)
    old, store = regrade.live_grades(workspace, question.selection), workspace.store
    if old.version not in store.versions():
        store.add_version(old.config)
    plan = Plan(
        created_at=now_micros(),
        asked=asked,
        live_version=old.version,
        version=store.add_version(question.config),
        what_if=question.what_if,
        reuses_live=regrade.reuses_grades(old.graded_under, question),
        selection=question.selection,
        as_of=question.as_of,
        positions=dict(zip(workspace.partitions, old.positions, strict=True)),
        gaps=old.gaps,
        units=regrade.units_for(workspace, old),
        erased=erased,
    )
    saved.save_plan(plan)
    # The live view moves on, so the replay keeps what it was compared with.
    saved.put("live", Regraded(old.trials, old.dead_letters))
    return plan


def forget(root: Path, erased_among: ErasedAmong, before: int | None) -> None:
    store = Store(root)
    for saved in saved_replays(store):
        try:
            plan = saved.plan()
        except StreamgradeError:
            saved.drop()  # It is of no use, and there is no telling which cases it names.
            continue
        if plan and plan.erased != _erased_in(store, plan.positions):
            with saved.held():
                if plan := saved.plan():
                    _leave_out_erased(store, saved, plan)


def _erased_in(store: Store, partitions: Iterable[int]) -> dict[int, int]:
    erased = {}
    for partition in set(partitions) & set(store.partitions()):
        with closing(store.open_log(partition)) as log:
            if removed := log.erasing().removed:
                erased[partition] = removed
    return erased


def _leave_out_erased(store: Store, saved: SavedReplay, plan: Plan) -> None:
    """The parts have the cases' grades, and the units' bounds are case ids. Both are made anew."""
    if plan.erased == (erased := _erased_in(store, plan.positions)):
        return
    saved.drop_parts()
    plan.units, plan.erased = [], erased
    for partition in filter(store.partitions().__contains__, plan.positions):
        with closing(store.open_log(partition)) as log:
            plan.units += plan_units(partition, log, plan.positions[partition])
    saved.save_plan(plan)


def _live_side(workspace: Workspace, saved: SavedReplay, plan: Plan) -> Graded:
    workspace.restrict_to(plan.positions)
    config = workspace.store.config_of(plan.live_version)
    old = replace(
        workspace.blank(plan.selection), version=plan.live_version, config=config, gaps=plan.gaps
    )
    if kept := saved.get("live"):
        return replace(old, trials=kept.trials, dead_letters=kept.unreadable)
    saved.shelf(plan.live_version, False).require_reproducible(config)
    question = Question(config, plan.selection, None, False, is_check=True)
    old = regrade.regraded(workspace, old, question, plan.units)
    saved.put("live", Regraded(old.trials, old.dead_letters))
    return old
