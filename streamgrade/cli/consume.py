"""The `consume` command."""

import logging
import signal
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Annotated

import typer

from streamgrade.cli.options import ConfigFile, StoreDir, read_config
from streamgrade.present.output import say
from streamgrade.present.text import counted
from streamgrade.store.root import DEFAULT_STORE

DEFAULT_METRICS_PORT = 9788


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
) -> None:
    """Grade trials as they arrive, and serve the counts to Prometheus.

    Without --config, the store's current grader version stays.
    """
    with _stop_requests() as stop, ExitStack() as resources:
        from streamgrade.intake.recorder.delivery import Delivery
        from streamgrade.progress import progress_bar
        from streamgrade.store.directory import Store
        from streamgrade.stream.consumer import Consumer, EmbeddedFeed

        logging.basicConfig(format="%(message)s")
        logging.getLogger("streamgrade").setLevel(logging.INFO)
        wanted = read_config(config)
        opened = Store.open_for_writing(store)
        feed = EmbeddedFeed(Delivery(store).deliver)
        consumer = resources.enter_context(closing(Consumer(opened, wanted, feed)))
        consumer.follow_assignment()
        if not once or metrics_port is not None:
            from streamgrade.stream.metrics.endpoint import serving

            port = DEFAULT_METRICS_PORT if metrics_port is None else metrics_port
            address = resources.enter_context(serving(consumer, metrics_host, port))
            say(f"Grading under version {consumer.version}. Metrics: {address}")

        with progress_bar("Grading", "events") as bar:
            while not stop and not consumer.is_caught_up:
                consumer.step()
                bar.total = consumer.graded + consumer.status.lag
                bar.update(consumer.graded - bar.n)
        while not stop and not once:
            consumer.step()
    say(f"Graded {counted(consumer.graded, 'event')} under version {consumer.version}.")


@contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """Collect SIGTERM and Ctrl-C, so that the batch under way is finished first."""
    received: list[int] = []
    previous = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGTERM, signal.SIGINT)
    }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
