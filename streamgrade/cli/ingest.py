"""The `ingest` command."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamgrade.cli.options import Encoding, Files, SetVersion, SkipInvalid, StoreDir
from streamgrade.clock import now_micros
from streamgrade.present.output import say
from streamgrade.present.text import counted
from streamgrade.store.root import DEFAULT_STORE

if TYPE_CHECKING:
    from streamgrade.intake.ingest import Staged
    from streamgrade.intake.records import Defaults


def ingest(
    files: Files,
    store: StoreDir = DEFAULT_STORE,
    run: Annotated[
        str | None, typer.Option(metavar="NAME", help="The run of traces that name none.")
    ] = None,
    mode: Annotated[
        str | None,
        typer.Option(metavar="M", help="The mode of traces that name none: shadow, live, offline."),
    ] = None,
    set_version: SetVersion = None,
    skip_invalid: SkipInvalid = False,
    encoding: Encoding = None,
) -> None:
    """Add cases, traces and labels from files."""
    from streamgrade.intake.ingest import stage_files
    from streamgrade.intake.sinks import open_sink
    from streamgrade.store.directory import Store

    with stage_files(
        files, read_defaults(run, mode, set_version), encoding, skip_invalid
    ) as staged:
        with closing(open_sink(Store.open_for_writing(store))) as sink:
            appended = staged.store_in(sink)
        say_rejects(staged, staged.rejects.save(store))

    census = staged.census
    kinds = ", ".join(counted(census.kinds[kind], kind) for kind in ("case", "trace", "label"))
    print(f"Read {kinds}. Stored {appended.new:,}; already had {appended.already_had:,}.")
    say_conflicts(appended.dead_letters, "see `streamgrade dead-letters`")
    for option, given, others in (
        ("run", run, census.other_runs),
        ("mode", mode, census.other_modes),
    ):
        if given and others:
            say(f"{counted(others, 'trace')} named another {option} than --{option}, and kept it.")


def read_defaults(run: str | None, mode: str | None, set_version: str | None) -> "Defaults":
    from streamgrade.errors import StreamgradeError
    from streamgrade.events.problems import BadEventError
    from streamgrade.intake.records import Defaults, convert

    defaults = Defaults(now_micros(), run or "default", mode or "shadow", set_version or "")
    try:
        convert('{"caseId": "sample", "calls": [], "final": null}', defaults)
    except BadEventError as error:
        raise StreamgradeError(f"--{str(error).replace('setVersion', 'set-version')}.") from None
    return defaults


def say_rejects(staged: "Staged", kept_in: Path | None) -> None:
    if staged.rejects.count:
        kept = f"; they are kept in {kept_in}" if kept_in else ""
        say("\n".join(staged.rejects.first_reasons))
        say(f"Skipped {counted(staged.rejects.count, 'bad record')}{kept}.")


def say_conflicts(count: int, advice: str) -> None:
    if count:
        say(
            f"{counted(count, 'record')} repeated an earlier trial with other content. "
            f"The first of each stands; {advice}."
        )
