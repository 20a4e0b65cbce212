"""The `judge` command, with `judge sheet` and `judge check`."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamgrade.cli.gates import LACKS_EVIDENCE
from streamgrade.cli.options import (
    AsJson,
    Encoding,
    Kafka,
    KafkaConfig,
    Run,
    Since,
    StoreDir,
    Topic,
    read_selection,
    read_yaml,
)
from streamgrade.cli.printing import print_result
from streamgrade.cli.stopping import stop_requests
from streamgrade.errors import StreamgradeError
from streamgrade.present.output import say
from streamgrade.present.text import counted
from streamgrade.store.root import DEFAULT_STORE

if TYPE_CHECKING:
    from streamgrade.intake.sinks import Sink
    from streamgrade.review.judge.settings import JudgeSettings
    from streamgrade.review.judge.state import JudgeState
    from streamgrade.store.directory import Store

JudgeConfig = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="The judge's config, in YAML.")
]
RetryFailed = Annotated[
    bool, typer.Option("--retry-failed", help="Ask again about the texts that got no score.")
]

app = typer.Typer(name="judge", rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def judge(
    context: typer.Context,
    config: JudgeConfig = None,
    once: Annotated[bool, typer.Option("--once", help="Catch up, then exit.")] = False,
    run: Run = None,
    since: Since = None,
    retry_failed: RetryFailed = False,
    store: StoreDir = DEFAULT_STORE,
    kafka: Kafka = None,
    topic: Topic = None,
    kafka_config: KafkaConfig = None,
) -> None:
    """Have a model score a sample of the free text. No outcome changes."""
    if name := context.invoked_subcommand:
        if any((config, once, run, since, retry_failed, kafka, topic, store != DEFAULT_STORE)):
            raise StreamgradeError(f"Put the options after `{name}`.")
        return
    from streamgrade.clock import now_micros
    from streamgrade.events.digests import short_digest
    from streamgrade.events.times import DAY
    from streamgrade.review.judge.consumer import JudgeConsumer
    from streamgrade.review.judge.scoring import Scorer
    from streamgrade.store.locks import Lock

    opened, settings = _read(store, config)
    selection, lock = read_selection(run, since, None), Lock(store / "locks" / "judge")
    if not lock.acquire():
        raise StreamgradeError(f"A judge is already running on {store}. Stop it first.")
    with ExitStack() as resources:
        resources.callback(lock.release)
        state, sink = resources.enter_context(_outlets(store, kafka, topic, kafka_config))
        scorer = Scorer(settings, state, sink, retry_failed)
        plan = short_digest([scorer.name, settings.sample, sorted(settings.fields), run, since])
        state.follow(plan, start_over=retry_failed)
        stops = resources.enter_context(stop_requests())
        say(
            f"Judging {settings.sample * 100:g}% of the labelled cases with {settings.model} "
            f"(prompt {scorer.name.prompt_version})."
        )
        consumer = JudgeConsumer(
            opened, settings, selection, plan, state, scorer, lambda: bool(stops)
        )
        with closing(consumer):
            consumer.run(once)
        failures = ", ".join(f"{n:,} {kind}" for kind, n in scorer.counts.items() if kind)
        calls, usd = state.spent(now_micros() // DAY)
        print(
            f"Scored {counted(scorer.counts[''], 'text')}. Failures: {failures or 'none'}. "
            f"Still queued: {counted(state.queued(), 'case')}. Today: {calls:,} of "
            f"{counted(settings.budget.calls_per_day, 'call')}"
            + (f", ${usd:,.4f}." if settings.prices else ".")
        )
        if once and scorer.counts["outage"]:
            raise StreamgradeError("The endpoint failed for some texts. Run this again to resume.")


@app.command()
def sheet(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The .csv file to write.")],
    config: JudgeConfig = None,
    size: Annotated[int, typer.Option(metavar="N", min=1, help="N texts; 100 by default.")] = 100,
    run: Run = None,
    since: Since = None,
    store: StoreDir = DEFAULT_STORE,
) -> None:
    """Write random texts for you to pass or fail, without the judge's scores."""
    from streamgrade.present.table_files import write_table
    from streamgrade.replay.reading import open_workspace
    from streamgrade.review.judge.checking import SHEET_SCHEMA, sheet_rows
    from streamgrade.review.judge.prompt import Prompt

    opened, settings = _read(store, config)
    if file.suffix.lower() != ".csv" or file.exists():
        raise StreamgradeError(f"{file} exists, or does not end in .csv. Name a new .csv file.")
    with open_workspace(opened) as workspace:
        rows = sheet_rows(workspace.logs, settings.fields, read_selection(run, since, None), size)
    if not rows:
        raise StreamgradeError("No trial has both a text and a label. Ingest labels first.")
    write_table(file, SHEET_SCHEMA, rows)
    print(f"Wrote {counted(len(rows), 'text')} to {file}.")
    say("Under verdict, write pass where every answer is yes, and otherwise fail:")
    for question in Prompt(settings).rubric.values():
        say(f"- {question}")


@app.command()
def check(
    file: Annotated[
        str,
        typer.Argument(metavar="FILE", help="Your verdicts: CSV, TSV, xlsx, JSON or JSON Lines."),
    ],
    config: JudgeConfig = None,
    retry_failed: RetryFailed = False,
    as_json: AsJson = False,
    encoding: Encoding = None,
    store: StoreDir = DEFAULT_STORE,
    kafka: Kafka = None,
    topic: Topic = None,
    kafka_config: KafkaConfig = None,
) -> None:
    """Measure the judge's agreement with your verdicts, as Cohen's kappa.

    Texts that have no score yet are judged first. Exits with 3 if kappa is undefined.
    """
    from streamgrade.intake.sources import source_named
    from streamgrade.present.judged import show_check
    from streamgrade.replay.reading import open_workspace
    from streamgrade.review.judge import checking
    from streamgrade.review.judge.scoring import Scorer

    opened, settings = _read(store, config)
    with ExitStack() as resources:
        logs = resources.enter_context(open_workspace(opened)).logs
        source = source_named(file, encoding, resources)
        labels = checking.read_labels(source, logs, settings.fields)
        state, sink = resources.enter_context(_outlets(store, kafka, topic, kafka_config))
        scorer = Scorer(settings, state, sink, retry_failed)
        checking.store_labels(labels, sink)
        result = checking.check(labels, scorer)
    print_result(result, show_check, as_json)
    if result["kappa"] is None:
        raise typer.Exit(LACKS_EVIDENCE)


def _read(root: Path, config: Path | None) -> tuple["Store", "JudgeSettings"]:
    from streamgrade.review.judge.settings import JudgeSettings
    from streamgrade.store.directory import Store

    if config is None:
        raise StreamgradeError(
            "The judge is off until it is configured. Pass --config FILE, with at least the keys "
            "endpoint and model."
        )
    settings, store = read_yaml(config, JudgeSettings.parse), Store(root)
    task = store.wanted_config().task
    if task == "extract" and not settings.fields:
        raise StreamgradeError(
            f"This store grades an extractor. Name its free-text fields in {config}."
        )
    if task == "match" and settings.fields and "live_version" in store.settings():
        raise StreamgradeError(f"This store grades matches. Remove fields from {config}.")
    return store, settings


@contextmanager
def _outlets(
    root: Path, kafka: str | None, topic: str | None, kafka_config: Path | None
) -> Iterator[tuple["JudgeState", "Sink"]]:
    from streamgrade.intake.sinks import open_sink, target_of
    from streamgrade.review.judge.state import JudgeState

    target = target_of(root, kafka, topic, kafka_config)
    with closing(open_sink(root, target)) as sink, closing(JudgeState(root)) as state:
        yield state, sink
