"""The commands for whoever was paged: `incidents`, `show`, `ack` and `dead-letters`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamgrade.cli.options import AsJson, Kafka, KafkaConfig, Limit, StoreDir, Topic
from streamgrade.errors import StreamgradeError
from streamgrade.present.output import Screen, print_json, say, say_warnings
from streamgrade.present.text import counted
from streamgrade.store.root import DEFAULT_STORE

if TYPE_CHECKING:
    from streamgrade.store.view import View


def incidents(
    store: StoreDir = DEFAULT_STORE,
    historic: Annotated[
        bool, typer.Option("--historic", help="List what a new grader version found in the past.")
    ] = False,
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """List the open incidents, the newest first."""
    from streamgrade.present.listings import show_incidents
    from streamgrade.replay.history import describe_incident, incidents_in

    with _live_views(store) as views:
        found = incidents_in(views, "historic" if historic else "open")
        listed = [describe_incident(*pair) for pair in found[: _limit(limit, as_json)]]
    if as_json:
        print_json(listed)
    else:
        show_incidents(Screen(), listed, len(found), "historic" if historic else "open")


def show(
    case: Annotated[str | None, typer.Argument(metavar="ID", help="The case id.")] = None,
    case_option: Annotated[str | None, typer.Option("--case", hidden=True)] = None,
    store: StoreDir = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """Show one case's history, and why each trial got its outcome."""
    from streamgrade.present.listings import show_story
    from streamgrade.replay.history import case_story

    case = case or case_option
    if not case:
        raise StreamgradeError("Name the case: streamgrade show ID.")
    with _live_views(store) as views:
        story = case_story(views, case)
    if as_json:
        print_json(story)
    else:
        show_story(Screen(), story)


def ack(
    case: Annotated[str | None, typer.Option(metavar="ID", help="This case's incidents.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every open incident.")] = False,
    note: Annotated[str, typer.Option(metavar="TEXT", help="What was done about them.")] = "",
    store: StoreDir = DEFAULT_STORE,
    kafka: Kafka = None,
    topic: Topic = None,
    kafka_config: KafkaConfig = None,
) -> None:
    """Close open incidents. Later ones still page."""
    from streamgrade.intake.acknowledging import acknowledgements
    from streamgrade.intake.sinks import open_sink, target_of
    from streamgrade.replay.history import case_story, incidents_in, trial_of
    from streamgrade.store.directory import Store
    from streamgrade.stream.waiting import settle

    if every == (case is not None):
        raise StreamgradeError("Pass either --case ID or --all.")
    with _live_views(store) as views:
        named = [
            (incident, trial_of(incident, view).id)
            for incident, view in incidents_in(views, "open")
            if every or incident.case_id == case
        ]
        if case is not None and not named:
            case_story(views, case)  # Refuses an id that the store doesn't have.
    if named:
        target = target_of(store, kafka, topic, kafka_config)
        with closing(open_sink(store, target)) as sink:
            sink.append(acknowledgements(named, note))
        if target or not settle(Store(store)):
            say("The incidents close as soon as a consumer has read this.")
    else:
        say(f"None is open under grader version {Store(store).live_version()[0]}.")
    print(f"Acknowledged {counted(len(named), 'incident')}.")


def dead_letters(
    store: StoreDir = DEFAULT_STORE,
    retry: Annotated[
        bool, typer.Option("--retry", help="First take in those that can now be read.")
    ] = False,
    limit: Limit = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with the bytes.")] = False,
    kafka: Kafka = None,
    topic: Topic = None,
    kafka_config: KafkaConfig = None,
) -> None:
    """List the messages that could not be graded, and why."""
    from streamgrade.events.times import format_time
    from streamgrade.intake.otlp.waiting import unmapped_in
    from streamgrade.intake.retrying import retry_dead_letters
    from streamgrade.intake.sinks import target_of
    from streamgrade.present.listings import show_dead_letters
    from streamgrade.replay.history import dead_letters_in
    from streamgrade.store.directory import Store

    for reason, count, last_at in unmapped_in(store):
        last = format_time(last_at, "seconds")
        say(f"OpenTelemetry, {counted(count, 'time')}, last at {last}: {reason}.")
    with _live_views(store) as views:
        if retry:
            target = target_of(store, kafka, topic, kafka_config)
            recovered = retry_dead_letters(Store(store), [view.log for view in views], target)
            say(f"Sent {counted(recovered, 'dead letter')} in again.")
        total = sum(view.dead_letter_count().letters for view in views)
        listed = list(islice(dead_letters_in(views, as_json), _limit(limit, as_json)))
    if as_json:
        print_json(listed)
    else:
        show_dead_letters(Screen(), listed, total)


def _limit(limit: int | None, as_json: bool) -> int | None:
    return 50 if limit is None and not as_json else limit


@contextmanager
def _live_views(root: Path) -> Iterator[list["View"]]:
    from streamgrade.replay.reading import open_workspace
    from streamgrade.store.directory import Store

    with open_workspace(Store(root)) as workspace:
        views = workspace.live_views()
        say_warnings(workspace.gaps([view.progress().position for view in views]).warnings())
        yield views
