"""The `ingest` command."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamgrade.cli.inputs import opened_inputs
from streamgrade.cli.options import (
    ConfigFile,
    Encoding,
    Files,
    Gold,
    Kafka,
    KafkaConfig,
    OtlpConfig,
    Pred,
    SetVersion,
    SkipInvalid,
    StoreDir,
    Topic,
    read_config,
    read_mapping,
)
from streamgrade.clock import now_micros
from streamgrade.errors import StreamgradeError
from streamgrade.present.output import say
from streamgrade.present.text import counted
from streamgrade.store.root import DEFAULT_STORE

if TYPE_CHECKING:
    from streamgrade.intake.ingest import Staged
    from streamgrade.intake.records import Defaults


def ingest(
    files: Files = None,
    gold: Gold = None,
    pred: Pred = None,
    config: ConfigFile = None,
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
    otlp_config: OtlpConfig = None,
    kafka: Kafka = None,
    topic: Topic = None,
    kafka_config: KafkaConfig = None,
) -> None:
    """Add cases, traces and labels from files, or restore a backup.

    Tables are read by --config, or else by the store's current config. A store that has no
    config yet keeps this one.
    """
    from streamgrade.intake.ingest import stage_files
    from streamgrade.intake.restoring import is_backup, restore
    from streamgrade.intake.sinks import open_sink, target_of
    from streamgrade.store.directory import Store

    wanted = current = read_config(config)
    if Store.exists(store) and wanted:
        from streamgrade.replay.tasks import refuse_other_task

        refuse_other_task(Store(store), wanted)
    elif Store.exists(store):
        current = Store(store).live_version()[1]
    defaults, mapping = read_defaults(run, mode, set_version), read_mapping(otlp_config)
    target = target_of(store, kafka, topic, kafka_config)
    if backups := list(filter(is_backup, files or ())):
        if backups != files or any((gold, pred, config, run, mode, set_version)):
            raise StreamgradeError("A backup is restored as it is. Pass nothing else with it.")
        restored = restore(backups, store, target)
        print(f"Restored {counted(restored.new, 'event')}; already had {restored.already_had:,}.")
        if restored.dead_letters:
            fate = "left out" if target else "kept"
            say(f"{counted(restored.dead_letters, 'dead letter')} {fate}.")
        say_erased(restored.erased)
        return
    with (
        opened_inputs(files, gold, pred, current, encoding) as sources,
        closing(open_sink(store, target)) as sink,
    ):
        defaults = replace(defaults, max_event_bytes=sink.max_event_bytes)
        with stage_files(sources, defaults, skip_invalid, mapping, current) as staged:
            appended = staged.store_in(sink)
            say_rejects(staged, staged.rejects.save(store))

    if wanted and not target and "live_version" not in (opened := Store(store)).settings():
        opened.update_settings(live_version=opened.add_version(wanted))

    census = staged.census
    kinds = ", ".join(counted(census.kinds[kind], kind) for kind in ("case", "trace", "label"))
    if target:
        print(f"Read {kinds}. Published {appended.new:,} to {target.topic}; repeats count once.")
    else:
        print(f"Read {kinds}. Stored {appended.new:,}; already had {appended.already_had:,}.")
    advice = "give new predictions a new --run" if pred else "see `streamgrade dead-letters`"
    say_conflicts(appended.dead_letters, advice)
    say_erased(appended.erased)
    for option, given, others in (
        ("run", run, census.other_runs),
        ("mode", mode, census.other_modes),
    ):
        if given and others:
            say(f"{counted(others, 'trace')} named another {option} than --{option}, and kept it.")


def read_defaults(run: str | None, mode: str | None, set_version: str | None) -> "Defaults":
    from streamgrade.events.problems import BadEventError
    from streamgrade.intake.records import Defaults, check_settings

    defaults = Defaults(now_micros(), run or "default", mode or "shadow", set_version or "")
    try:
        check_settings(defaults)
    except BadEventError as error:
        raise StreamgradeError(f"--{str(error).replace('setVersion', 'set-version')}.") from None
    return defaults


def say_rejects(staged: "Staged", kept_in: Path | None) -> None:
    for reason, count in staged.unmapped.most_common():
        say(f"OpenTelemetry, {counted(count, 'time')}: {reason}.")
    if staged.rejects.count:
        kept = f"; they are kept in {kept_in}" if kept_in else ""
        say("\n".join(staged.rejects.first_reasons))
        say(f"Skipped {counted(staged.rejects.count, 'bad record')}{kept}.")


def say_erased(count: int) -> None:
    if count:
        say(f"Dropped {counted(count, 'record')} of cases that were erased or have expired.")


def say_conflicts(count: int, advice: str) -> None:
    if count:
        say(
            f"{counted(count, 'record')} repeated an earlier trial with other content. "
            f"The first of each stands; {advice}."
        )
