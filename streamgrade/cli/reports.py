"""The `report`, `replay` and `grade` commands."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from streamgrade.cli.ingest import read_defaults, say_conflicts, say_rejects
from streamgrade.cli.inputs import opened_inputs
from streamgrade.cli.options import (
    AsJson,
    ConfigFile,
    Encoding,
    Files,
    Gold,
    MaxCases,
    Pred,
    Run,
    SetVersion,
    Since,
    SkipInvalid,
    StoreDir,
    Threshold,
    Until,
    read_config,
    read_selection,
)
from streamgrade.present.output import Screen, print_json, say
from streamgrade.store.root import DEFAULT_STORE


def report(
    store: StoreDir = DEFAULT_STORE,
    run: Run = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
    max_cases: MaxCases = None,
) -> None:
    """Show how the agent is doing, the dangerous first."""
    from streamgrade.replay.reading import open_workspace
    from streamgrade.replay.report import build_report
    from streamgrade.store.directory import Store

    selection = read_selection(run, since, until)
    with open_workspace(Store(store)) as workspace:
        graded = workspace.read(workspace.live_views(), workspace.version, selection)
        _print(build_report(graded, _cases(max_cases, as_json)), as_json)


def replay(
    store: StoreDir = DEFAULT_STORE,
    config: ConfigFile = None,
    threshold: Threshold = None,
    run: Run = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
    max_cases: MaxCases = None,
) -> None:
    """Compare the live grades with those under a new threshold or config.

    The live view and its metrics stay as they are. With neither option, the log is regraded
    from scratch under the current config.
    """
    from streamgrade.replay import regrade
    from streamgrade.replay.reading import open_workspace
    from streamgrade.replay.report import build_comparison
    from streamgrade.store.directory import Store

    selection, wanted = read_selection(run, since, until), read_config(config)
    with open_workspace(Store(store)) as workspace:
        old, new = regrade.replay(workspace, wanted, threshold, selection)
        _print(build_comparison(old, new, _cases(max_cases, as_json)), as_json)


def grade(
    files: Files = None,
    gold: Gold = None,
    pred: Pred = None,
    config: ConfigFile = None,
    threshold: Threshold = None,
    run: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this run, and traces that name none.")
    ] = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
    max_cases: MaxCases = None,
    set_version: SetVersion = None,
    skip_invalid: SkipInvalid = False,
    encoding: Encoding = None,
    store: Annotated[Path | None, typer.Option(metavar="DIR", help="Not used.")] = None,
) -> None:
    """Grade files and report, keeping no store."""
    from streamgrade.intake.ingest import stage_files
    from streamgrade.replay.reading import open_workspace
    from streamgrade.replay.regrade import grade_once
    from streamgrade.replay.report import build_report
    from streamgrade.store.directory import Store

    wanted, defaults = read_config(config), read_defaults(run, None, set_version)
    # After the defaults, so that `--until 0s` includes the records that got the time of intake.
    selection = read_selection(run, since, until)
    with TemporaryDirectory(prefix="streamgrade-") as folder:
        scratch = Store.open_for_writing(Path(folder))
        with (
            opened_inputs(files, gold, pred, wanted, encoding) as sources,
            stage_files(sources, defaults, skip_invalid) as staged,
            closing(scratch.open_log()) as log,
        ):
            say_conflicts(staged.store_in(log).dead_letters, "give each its own trialId")
            say_rejects(staged, None)
        with open_workspace(scratch) as workspace:
            graded = grade_once(workspace, wanted, threshold, selection)
            _print(build_report(graded, _cases(max_cases, as_json)), as_json)


def _cases(max_cases: int | None, as_json: bool) -> int:
    return (100 if as_json else 10) if max_cases is None else max_cases


def _print(result: dict[str, Any], as_json: bool) -> None:
    if as_json:
        for warning in result["warnings"]:
            say(f"Warning: {warning}")
        print_json(result)
        return
    from streamgrade.present import extract_report, match_report

    task = match_report if result["task"] == "match" else extract_report
    (task.show_comparison if "flips" in result else task.show_report)(Screen(), result)
