"""The commands that help to choose a threshold: `sweep`, `drift` and `collisions`."""

from functools import partial
from typing import Annotated

import typer

from streamgrade.cli.options import (
    AsJson,
    AsOf,
    ConfigFile,
    GraderVersion,
    Html,
    Limit,
    Run,
    Since,
    StoreDir,
    Threshold,
    Until,
    read_grader,
    read_selection,
    read_time,
    require_matching,
)
from streamgrade.cli.printing import print_result
from streamgrade.clock import now_micros
from streamgrade.errors import StreamgradeError
from streamgrade.events.times import format_time
from streamgrade.store.root import DEFAULT_STORE

_MAX_THRESHOLDS = 1001


def sweep(
    store: StoreDir = DEFAULT_STORE,
    thresholds: Annotated[
        str | None, typer.Option(metavar="X,Y", help="The thresholds to try; 20 by default.")
    ] = None,
    min_precision: Annotated[
        float | None,
        typer.Option(metavar="P", help="Recommend the most coverage with at least this precision."),
    ] = None,
    config: ConfigFile = None,
    version: GraderVersion = None,
    as_of: AsOf = None,
    run: Run = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
    html: Html = None,
) -> None:
    """Show precision, coverage and cost at every threshold, and recommend one."""
    from streamgrade.analysis.sweep import DEFAULT_THRESHOLDS
    from streamgrade.present.sweep_report import show_sweep
    from streamgrade.replay import regrade
    from streamgrade.replay.reading import open_workspace, require_run
    from streamgrade.replay.report import build_sweep
    from streamgrade.store.directory import Store

    if min_precision is not None and not 0 < min_precision <= 0.999999:
        raise StreamgradeError("--min-precision must be above 0 and below 1, such as 0.999.")
    grid = DEFAULT_THRESHOLDS if thresholds is None else _read_thresholds(thresholds)
    selection, wanted = read_selection(run, since, until), read_grader(store, config, version)
    with open_workspace(Store(store)) as workspace:
        chosen = require_matching(wanted or workspace.config, "sweep")
        question = regrade.ask(
            workspace.config, chosen, grid[0], selection, read_time("--as-of", as_of)
        )
        graded = require_run(regrade.compare(workspace, question)[1])
        result = build_sweep(graded, chosen, grid, min_precision)
    print_result(result, show_sweep, as_json, html, "Threshold sweep")


def _read_thresholds(text: str) -> list[float]:
    try:
        grid = sorted({float(part) for part in text.replace(",", " ").split()})
    except ValueError:
        grid = []
    if not 0 < len(grid) <= _MAX_THRESHOLDS or not all(0 <= threshold <= 1 for threshold in grid):
        raise StreamgradeError(
            f"--thresholds takes up to {_MAX_THRESHOLDS:,} numbers from 0 to 1, such as 0.9,0.95."
        )
    return grid


def drift(
    store: StoreDir = DEFAULT_STORE,
    since: Annotated[
        str, typer.Option(metavar="T", help="The period's start; 7d by default.")
    ] = "7d",
    until: Until = None,
    run: Run = None,
    baseline_since: Annotated[
        str | None,
        typer.Option(metavar="T", help="The earlier period's start; as long by default."),
    ] = None,
    baseline_until: Annotated[
        str | None, typer.Option(metavar="T", help="Its end; --since by default.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare confidence, abstention and the category mix with an earlier period's."""
    from streamgrade.analysis import drift as analysis
    from streamgrade.present.findings import show_drift
    from streamgrade.replay.reading import open_workspace, require_run
    from streamgrade.replay.regrade import live_grades
    from streamgrade.replay.scope import Selection
    from streamgrade.store.directory import Store

    start, end = read_selection(run, since, until or format_time(now_micros())).span
    earlier_end = read_time("--baseline-until", baseline_until) or start
    earlier_start = read_time("--baseline-since", baseline_since)
    earlier_start = max(0, earlier_end - (end - start)) if earlier_start is None else earlier_start
    if earlier_start >= earlier_end:
        raise StreamgradeError("The earlier period is empty. Move --baseline-since back.")
    periods = [(earlier_start, earlier_end), (start, end)]
    with open_workspace(Store(store)) as workspace:
        require_matching(workspace.config, "drift")
        both = Selection(run, min(earlier_start, start), max(earlier_end, end))
        graded = require_run(live_grades(workspace, both))
    at = graded.trials["at"]
    result = {
        "warnings": graded.gaps.warnings(),
        "periods": [{"since": format_time(a), "until": format_time(b)} for a, b in periods],
        **analysis.drift(*(graded.trials.take((at >= a) & (at < b)) for a, b in periods)),
    }
    print_result(result, show_drift, as_json)


def collisions(
    store: StoreDir = DEFAULT_STORE,
    config: ConfigFile = None,
    threshold: Threshold = None,
    run: Run = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """Find invoices that the auto-applied matches of several payments together overpay."""
    from streamgrade.present.findings import show_collisions
    from streamgrade.replay import regrade
    from streamgrade.replay.collisions import find_collisions
    from streamgrade.replay.reading import open_workspace
    from streamgrade.replay.units import Job
    from streamgrade.store.directory import Store

    selection, wanted = read_selection(run, since, until), read_grader(store, config, None)
    with open_workspace(Store(store)) as workspace:
        question = regrade.ask(workspace.config, wanted, threshold, selection)
        job = Job(store, require_matching(question.config, "collisions"), selection, None)
        blank = workspace.blank(selection)
        found = find_collisions(job, regrade.units_for(workspace, blank), question.what_if)
    show = partial(show_collisions, limit=50 if limit is None else limit)
    print_result({"warnings": blank.gaps.warnings(), **found}, show, as_json)
