"""The `consume` command."""

import time
from contextlib import ExitStack, closing
from typing import Annotated

import typer

from streamgrade.cli.options import ConfigFile, Kafka, KafkaConfig, StoreDir, Topic, read_config
from streamgrade.cli.stopping import stop_requests
from streamgrade.errors import StreamgradeError
from streamgrade.present.output import say
from streamgrade.present.text import counted
from streamgrade.store.root import DEFAULT_STORE

DEFAULT_METRICS_PORT = 9788
# A consumer waits out an outage, but a script that passed --once wants an answer.
_ONCE_PATIENCE_SECONDS = 15


def consume(
    store: StoreDir = DEFAULT_STORE,
    config: ConfigFile = None,
    once: Annotated[bool, typer.Option("--once", help="Catch up, then exit.")] = False,
    metrics_port: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            max=65535,
            help=f"The port of /metrics and /healthz; {DEFAULT_METRICS_PORT} by default, and none "
            "with --once. 0 takes a free one.",
        ),
    ] = None,
    metrics_host: Annotated[
        str, typer.Option(metavar="HOST", help="The address to listen on.")
    ] = "127.0.0.1",
    kafka: Kafka = None,
    topic: Topic = None,
    kafka_config: KafkaConfig = None,
    group: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The Kafka group; streamgrade-TOPIC by default."),
    ] = None,
    accept_data_loss: Annotated[
        bool,
        typer.Option("--accept-data-loss", help="Go on past events that Kafka no longer has."),
    ] = False,
) -> None:
    """Grade trials as they arrive, and serve the counts to Prometheus.

    Without --config, the store's current grader version stays. With a new one, the old version
    is served until the new one has caught up. If a consumer is running, it makes that switch.
    """
    with stop_requests() as stop, ExitStack() as resources:
        from streamgrade.erasure.upkeep import Upkeep
        from streamgrade.intake.recorder.sweeper import sweeping
        from streamgrade.intake.sinks import target_of
        from streamgrade.progress import progress_bar
        from streamgrade.replay.tasks import refuse_other_task
        from streamgrade.store.directory import Store
        from streamgrade.stream.consumer import Consumer
        from streamgrade.stream.feeds import EmbeddedFeed, Feed
        from streamgrade.stream.switching import switch_running_consumer

        wanted, target = read_config(config), target_of(store, kafka, topic, kafka_config)
        if group and not target:
            raise StreamgradeError("--group needs brokers. Pass --kafka HOSTS.")
        opened = Store.open_for_writing(store)
        refuse_other_task(opened, wanted)
        if wanted and not target and switch_running_consumer(opened, wanted, stop):
            say("The running consumer has switched to this config, and goes on.")
            return
        serves = not once or metrics_port is not None
        feed: Feed = EmbeddedFeed()
        if target:
            from streamgrade.stream.kafka.feed import KafkaFeed

            feed = KafkaFeed(opened, target, group, accept_data_loss)
        consumer = resources.enter_context(closing(Consumer(opened, wanted, feed, serves)))
        resources.enter_context(sweeping(store, target))
        upkeep = resources.enter_context(closing(Upkeep(consumer, target)))
        consumer.follow_assignment()
        if serves:
            from streamgrade.stream.metrics.endpoint import serving

            port = DEFAULT_METRICS_PORT if metrics_port is None else metrics_port
            address = resources.enter_context(serving(consumer, metrics_host, port))
            say(f"Grading under version {consumer.version.name}. Metrics: {address}")

        with progress_bar("Grading", "events") as bar:
            last_contact = time.monotonic()
            while not stop and not consumer.is_caught_up:
                consumer.step()
                upkeep.step()
                status = consumer.status
                bar.total = consumer.graded + consumer.backlog
                bar.update(consumer.graded - bar.n)
                if once and consumer.obstacle:
                    raise StreamgradeError("Gave up waiting for those partitions.")
                if status.outage is None:
                    last_contact = time.monotonic()
                elif once and time.monotonic() - last_contact > _ONCE_PATIENCE_SECONDS:
                    raise StreamgradeError(status.outage)
        while not stop and not (once and upkeep.is_done()):
            consumer.step()
            upkeep.step()
        if once and upkeep.problem:
            raise StreamgradeError("Graded, but gave up erasing. Mend that, and run this again.")
        status = consumer.status
        if not stop and len(status.partitions) < status.partition_count:
            say(
                f"This consumer got {len(status.partitions)} of {status.partition_count} "
                "partitions; others in its group have the rest. For all, pass a new --group."
            )
    say(f"Graded {counted(consumer.graded, 'event')} under version {consumer.version.name}.")
