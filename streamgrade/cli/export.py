"""The `export` command."""

from pathlib import Path
from typing import Annotated

import typer

from streamgrade.cli.options import (
    AsOf,
    ConfigFile,
    GraderVersion,
    Run,
    Since,
    StoreDir,
    Threshold,
    Until,
    read_grader,
    read_selection,
    read_time,
)
from streamgrade.errors import StreamgradeError
from streamgrade.present.output import say_warnings
from streamgrade.present.text import counted
from streamgrade.store.root import DEFAULT_STORE


def export(
    events: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Back the whole log up, as Avro files.")
    ] = None,
    grades: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A row for each trial, as .parquet or .csv.")
    ] = None,
    store: StoreDir = DEFAULT_STORE,
    config: ConfigFile = None,
    version: GraderVersion = None,
    threshold: Threshold = None,
    as_of: AsOf = None,
    run: Run = None,
    since: Since = None,
    until: Until = None,
) -> None:
    """Write the events as a backup that `ingest` restores, or the grades as a table.

    The options that choose a grader or trials apply to the grades.
    """
    from dataclasses import replace

    from streamgrade.present.table_files import check_table_path, write_table, written_whole
    from streamgrade.replay import regrade
    from streamgrade.replay.grades_table import grades_table
    from streamgrade.replay.reading import open_workspace, require_run
    from streamgrade.store.backup import write_backup
    from streamgrade.store.directory import Store

    if not (events or grades):
        raise StreamgradeError("Pass --events DIR, --grades FILE, or both.")
    if not grades and any(
        o is not None for o in (config, version, threshold, as_of, run, since, until)
    ):
        raise StreamgradeError("A backup is always the whole log. Leave the other options out.")
    check_table_path(grades, "--grades")
    selection, wanted = read_selection(run, since, until), read_grader(store, config, version)
    with open_workspace(Store(store)) as workspace:
        say_warnings(workspace.gaps(workspace.ends).warnings())
        if events:
            events.mkdir(0o700, parents=True, exist_ok=True)
            for partition, log in zip(workspace.partitions, workspace.logs, strict=True):
                path = events / f"partition-{partition}.avro"
                with written_whole(path) as draft, draft.open("wb") as file:
                    written = write_backup(workspace.store, log, file)
                print(f"Wrote {counted(written, 'event')} to {path}.")
        if grades:
            question = regrade.ask(
                workspace.config, wanted, threshold, selection, read_time("--as-of", as_of)
            )
            graded = require_run(regrade.compare(workspace, replace(question, is_check=False))[1])
            graded = graded.without_held_out()
            write_table(grades, *grades_table(graded))
            print(f"Wrote the grades of {counted(len(graded.trials), 'trial')} to {grades}.")
