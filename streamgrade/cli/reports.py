"""The `report`, `replay` and `grade` commands."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamgrade.cli.ingest import read_defaults, say_conflicts, say_rejects
from streamgrade.cli.inputs import opened_inputs
from streamgrade.cli.options import (
    AsJson,
    AsOf,
    ConfigFile,
    Encoding,
    Files,
    Gold,
    GraderVersion,
    Html,
    Kafka,
    KafkaConfig,
    MaxCases,
    OtlpConfig,
    Pred,
    Run,
    SetVersion,
    Since,
    SkipInvalid,
    StoreDir,
    Threshold,
    Topic,
    Until,
    read_config,
    read_grader,
    read_mapping,
    read_selection,
    read_time,
)
from streamgrade.cli.printing import cases_to_list, print_report
from streamgrade.errors import StreamgradeError
from streamgrade.store.root import DEFAULT_STORE

if TYPE_CHECKING:
    from collections.abc import Iterable


def report(
    store: StoreDir = DEFAULT_STORE,
    run: Run = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
    html: Html = None,
    max_cases: MaxCases = None,
) -> None:
    """Show how the agent is doing, the dangerous first."""
    from streamgrade.replay.reading import open_workspace
    from streamgrade.replay.report import build_report
    from streamgrade.store.directory import Store

    selection = read_selection(run, since, until)
    with open_workspace(Store(store)) as workspace:
        graded = workspace.read(workspace.live_views(), workspace.version, selection)
        print_report(build_report(graded, cases_to_list(max_cases, as_json)), as_json, html)


def replay(
    store: StoreDir = DEFAULT_STORE,
    config: ConfigFile = None,
    version: GraderVersion = None,
    threshold: Threshold = None,
    as_of: AsOf = None,
    run: Run = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
    html: Html = None,
    max_cases: MaxCases = None,
    flips: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write every flipped trial, as .csv or .parquet."),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="Keep the result; or resume or show a kept one."
        ),
    ] = None,
    dask: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler, reading Kafka."),
    ] = None,
    kafka: Kafka = None,
    topic: Topic = None,
    kafka_config: KafkaConfig = None,
) -> None:
    """Compare the live grades with those under a new threshold or config.

    The live view and its metrics stay as they are. With nothing new, the log is regraded from
    scratch under the current config.
    """
    from streamgrade.grading.config import parse_config, version_of
    from streamgrade.present.table_files import check_table_path, write_table
    from streamgrade.replay import regrade
    from streamgrade.replay.flips import flipped_trials, flips_table
    from streamgrade.replay.reading import open_workspace, require_run
    from streamgrade.replay.report import build_changes, build_comparison
    from streamgrade.store.directory import Store

    check_table_path(flips, "--flips")
    if dask and name:
        raise StreamgradeError("A replay on Dask can't be kept. Pass --json or --html for --name.")
    if not dask and (kafka or topic):
        raise StreamgradeError("A replay reads Kafka only with --dask. Or `consume --once` first.")
    wanted, listed = read_grader(store, config, version), cases_to_list(max_cases, as_json)
    has_store = not dask or Store.exists(store)
    live = Store(store).live_version()[1] if has_store else parse_config(None)
    selection = read_selection(run, since, until)
    question = regrade.ask(live, wanted, threshold, selection, read_time("--as-of", as_of))

    def finish(old: Any, new: Any, shown: "Iterable[Any]", every: "Iterable[Any]") -> None:
        if flips:
            write_table(flips, *flips_table(old, new, every))
        if as_json or new.config.task != "match":
            print_report(build_comparison(old, new, listed, shown), as_json, html)
        else:
            print_report(build_changes(old, new, shown), as_json, html)

    if dask:
        from streamgrade.intake.sinks import target_of
        from streamgrade.replay.cluster import replay_on_cluster

        if not (target := target_of(store, kafka, topic, kafka_config)):
            raise StreamgradeError("Dask's workers read the topic. Pass --kafka HOSTS.")
        schemas = list(Store(store).schema_texts()) if has_store else []
        old, new, flipped = replay_on_cluster(
            dask, target, live, schemas, question, None if flips else listed
        )
        finish(old, new, flipped[:listed], flipped)
        return
    with open_workspace(Store(store)) as workspace:
        if name:
            from streamgrade.replay.named import named_replay

            typed = {
                "threshold": threshold,
                "as-of": as_of,
                "run": run,
                "since": since,
                "until": until,
            }
            typed["version"] = version_of(wanted) if wanted else None
            asked = {option: str(value) for option, value in typed.items() if value is not None}
            old, new = named_replay(workspace, name, question, asked)
        else:
            old, new = regrade.compare(workspace, question)
        require_run(new)
        finish(old, new, flipped_trials(old, new, listed), flipped_trials(old, new, None))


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
    html: Html = None,
    max_cases: MaxCases = None,
    set_version: SetVersion = None,
    skip_invalid: SkipInvalid = False,
    encoding: Encoding = None,
    otlp_config: OtlpConfig = None,
    # Every command takes it, so that a script can always pass it.
    store: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Grade files and report, keeping no store."""
    from streamgrade.intake.ingest import stage_files
    from streamgrade.replay.reading import open_workspace, require_run
    from streamgrade.replay.regrade import ask, grade_once
    from streamgrade.replay.report import build_report
    from streamgrade.store.directory import Store

    wanted, defaults = read_config(config), read_defaults(run, None, set_version)
    with TemporaryDirectory(prefix="streamgrade-") as folder:
        scratch = Store.open_for_writing(Path(folder))
        # After the defaults, so that `--until 0s` includes the records that got the time of intake.
        question = ask(
            scratch.live_version()[1], wanted, threshold, read_selection(run, since, until)
        )
        with (
            opened_inputs(files, gold, pred, wanted, encoding) as sources,
            stage_files(
                sources, defaults, skip_invalid, read_mapping(otlp_config), wanted
            ) as staged,
            closing(scratch.open_log()) as log,
        ):
            say_conflicts(staged.store_in(log).dead_letters, "give each its own trialId")
            say_rejects(staged, None)
        with open_workspace(scratch) as workspace:
            graded = require_run(grade_once(workspace, question))
            print_report(build_report(graded, cases_to_list(max_cases, as_json)), as_json, html)
