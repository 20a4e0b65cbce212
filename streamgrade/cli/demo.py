"""The `demo` command."""

import shlex
import shutil
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from streamgrade.cli.options import Kafka, KafkaConfig, StoreDir, Topic
from streamgrade.cli.stopping import stop_requests
from streamgrade.errors import StreamgradeError
from streamgrade.present.output import HEADING, Screen, say
from streamgrade.stream.kafka.target import Target, choose_target

_NEW_THRESHOLD = 0.97


def demo(
    store: StoreDir = Path(".streamgrade-demo"),
    follow: Annotated[
        bool, typer.Option("--follow", help="Only publish: the week, then more until stopped.")
    ] = False,
    rate: Annotated[
        float, typer.Option(metavar="N", min=0, help="With --follow, payments a second.")
    ] = 2,
    kafka: Kafka = None,
    topic: Topic = None,
    kafka_config: KafkaConfig = None,
) -> None:
    """Stream a synthetic week of shadow traffic, and replay it."""
    if follow:
        _follow(store, rate, choose_target(kafka, topic, kafka_config))
    elif kafka or topic:
        raise StreamgradeError("The tour runs on its own store. To publish to Kafka, add --follow.")
    else:
        _tour(store)


def _follow(store: Path, rate: float, target: Target | None) -> None:
    with stop_requests() as stop:
        from streamgrade.demo.follow import endless_batches
        from streamgrade.demo.week import claim_for_demo
        from streamgrade.intake.sinks import open_sink

        if target is None:
            claim_for_demo(store)
        with closing(open_sink(store, target)) as sink:
            say(f"Publishing synthetic traffic to {target.topic if target else store}.")
            for batch in endless_batches(rate):
                sink.append(batch)
                if stop:
                    break


def _tour(store: Path) -> None:
    from streamgrade.demo.week import stream_week
    from streamgrade.present.listings import show_story
    from streamgrade.present.match_report import show_comparison, show_danger, show_outcomes
    from streamgrade.replay.history import case_story, incidents_in
    from streamgrade.replay.reading import open_workspace
    from streamgrade.replay.regrade import ask, compare
    from streamgrade.replay.report import build_comparison
    from streamgrade.replay.scope import Selection
    from streamgrade.store.directory import Store

    days = stream_week(store)
    screen = Screen()
    screen.line("1. A week of shadow traffic. All of it is synthetic.", HEADING)
    screen.line("   Each trial is graded as it arrives, and again when its label does.")
    for day in days:
        screen.line(
            f"   day {day.number}: {day.trials:>6,} trials, {day.pending:>5,} waiting for a label, "
            f"{day.open_incidents:>3} open incidents"
        )

    with open_workspace(Store(store)) as workspace:
        comparison = build_comparison(
            *compare(workspace, ask(workspace.config, None, _NEW_THRESHOLD, Selection())), 0
        )
        screen.heading("2. The counts, at the agent's threshold of 0.9")
        show_danger(screen, comparison["live"])
        show_outcomes(screen, comparison["live"])

        views = workspace.live_views()
        open_now = (incident for incident, _ in incidents_in(views, "open"))
        case = next(i.case_id for i in open_now if i.outcome == "wrong-match-auto")
        screen.heading("3. One of the incidents")
        story = case_story(views, case)
        for event in story["events"]:
            event.pop("fixtures", None)
        show_story(screen, story)

    screen.heading(f"4. The same week, replayed at a threshold of {_NEW_THRESHOLD}")
    show_comparison(screen, comparison)

    where = f"--store {shlex.quote(str(store))}"
    screen.heading("Try next")
    for command in (
        f"report {where} --since 24h",
        f"replay {where} --since 7d --threshold 0.99",
        f"incidents {where}",
        f"ack {where} --case {case}",
        f"consume {where}   # then open the metrics address that it prints",
        "grade YOUR-TRACES.jsonl",
    ):
        screen.line(f"  {_program()} {command}")


def _program() -> str:
    """Return how to call streamgrade from here, which may be outside its environment."""
    script = Path(sys.argv[0])
    if shutil.which("streamgrade") or script.name != "streamgrade":
        return "streamgrade"
    return shlex.quote(
        str(script.relative_to(Path.cwd()) if script.is_relative_to(Path.cwd()) else script)
    )
