"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import logging
import os
import signal
import sqlite3
import sys
from typing import Annotated

import typer

from streamgrade.cli import (
    audit,
    cases,
    consume,
    curate,
    decisions,
    demo,
    erasing,
    export,
    gates,
    incidents,
    ingest,
    judge,
    reports,
    running,
    serve,
    versions,
)
from streamgrade.errors import StreamgradeError
from streamgrade.garbage import collect_garbage_rarely
from streamgrade.present.output import say

BAD_USAGE_OR_INPUT = 2

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    ingest.ingest,
    consume.consume,
    serve.serve,
    reports.report,
    reports.replay,
    decisions.sweep,
    audit.audit,
    decisions.drift,
    decisions.collisions,
    reports.grade,
    incidents.incidents,
    incidents.show,
    incidents.ack,
    incidents.dead_letters,
    cases.init,
    cases.check_cases,
    curate.curate,
    running.run,
    gates.baseline,
    gates.gate,
    gates.compare,
    versions.versions,
    versions.runs,
    versions.replays,
    export.export,
    erasing.erase,
    erasing.retention,
):
    app.command()(command)
app.add_typer(judge.app)


class _Saying(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


_SAYING = _Saying()


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"streamgrade {version('streamgrade')}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Record an agent's trials, grade them as they stream, and replay them under new rules."""


def run(arguments: list[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    # Only streamgrade's own messages: it explains its libraries' failures itself.
    logger = logging.getLogger("streamgrade")
    logger.setLevel(logging.INFO)
    logger.addHandler(_SAYING)
    try:
        app(arguments, prog_name="streamgrade")
    except StreamgradeError as error:
        say(str(error))
    except UnicodeEncodeError:
        say("An argument is not valid Unicode. Set the terminal's encoding to UTF-8.")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        say(f"{where}{error.strerror or error}. Check the path, its permissions and free space.")
    except sqlite3.Error as error:
        say(
            f"Can't use the store: {error}. Check its permissions and free space. If a view is "
            "damaged, delete the store's views folder; `streamgrade consume` rebuilds it."
        )
    sys.exit(BAD_USAGE_OR_INPUT)


def main() -> None:
    # Nothing here multiplies matrices, and starting BLAS threads slows every command.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    collect_garbage_rarely()
    # Unwind, so that scratch copies of payments are deleted.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    run()
