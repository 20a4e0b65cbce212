"""The `serve` command."""

import os
import re
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from streamgrade.cli.options import Kafka, KafkaConfig, OtlpConfig, StoreDir, Topic, read_mapping
from streamgrade.cli.stopping import stop_requests
from streamgrade.errors import StreamgradeError
from streamgrade.present.output import say
from streamgrade.store.root import DEFAULT_STORE

DEFAULT_PORT = 9787
_TOKEN_VARIABLE = "STREAMGRADE_TOKEN"


def serve(
    store: StoreDir = DEFAULT_STORE,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="The port; 0 takes a free one.")
    ] = DEFAULT_PORT,
    host: Annotated[
        str,
        typer.Option("--host", metavar="HOST", help="The address. Any but loopback needs a token."),
    ] = "127.0.0.1",
    token_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help=f"Holds the token, in place of {_TOKEN_VARIABLE}."),
    ] = None,
    otlp_config: OtlpConfig = None,
    kafka: Kafka = None,
    topic: Topic = None,
    kafka_config: KafkaConfig = None,
) -> None:
    """Take records and OpenTelemetry traces over HTTP, and serve the review pages.

    It stores and shows; `consume`, run beside it, grades.
    """
    from streamgrade.intake.sinks import target_of
    from streamgrade.store.directory import Store
    from streamgrade.stream.waiting import has_consumer
    from streamgrade.web import server
    from streamgrade.web.app import build_app
    from streamgrade.web.site import Site
    from streamgrade.web.writer import Writer

    token, target = _read_token(token_file), target_of(store, kafka, topic, kafka_config)
    mapping = read_mapping(otlp_config)
    with ExitStack() as resources:
        listener = resources.enter_context(server.listen(host, port, token is not None))
        opened = Store.open_for_writing(store)
        writer = resources.enter_context(closing(Writer(opened, target)))
        app = build_app(Site(opened, target, writer, mapping=mapping), token)
        where = f"the topic {target.topic}" if target else f"the store {store}"
        if not any(has_consumer(opened, number) for number in opened.partitions()):
            options = "--store and Kafka options" if target else "--store"
            say(
                "No consumer is grading this store yet, so reports and pages won't show new "
                f"records. Run `streamgrade consume` beside this, with the same {options}."
            )
        # uvicorn stops on a signal and then raises it again, which must not count as a failure.
        with stop_requests():
            say(f"Serving on {server.url_of(listener)}; records go to {where}.")
            server.run(app, listener)


def _read_token(path: Path | None) -> str | None:
    token = path.read_text(errors="replace") if path else os.environ.get(_TOKEN_VARIABLE, "")
    if not path and not token:
        return None
    if not re.fullmatch(r"[!-~]{16,1024}", token.strip()):
        raise StreamgradeError(
            f"The token in {path or _TOKEN_VARIABLE} must be 16 to 1,024 ASCII characters with no "
            "spaces. `openssl rand -hex 24` makes one."
        )
    return token.strip()
