"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import gc
import logging
import os
import signal
import sqlite3
import sys
from importlib import import_module
from typing import Annotated

import typer

from streamgrade.errors import StreamgradeError
from streamgrade.garbage import collect_garbage_rarely
from streamgrade.present.output import outliving_its_reader, say

BAD_USAGE_OR_INPUT = 2

# Each command's module, in the order of --help.
_COMMANDS = {
    "demo": "demo",
    "ingest": "ingest",
    "consume": "consume",
    "serve": "serve",
    "report": "reports",
    "replay": "reports",
    "sweep": "decisions",
    "audit": "audit",
    "drift": "decisions",
    "collisions": "decisions",
    "grade": "reports",
    "incidents": "incidents",
    "show": "incidents",
    "ack": "incidents",
    "dead-letters": "incidents",
    "init": "cases",
    "check-cases": "cases",
    "curate": "curate",
    "run": "running",
    "baseline": "gates",
    "gate": "gates",
    "compare": "gates",
    "versions": "versions",
    "runs": "versions",
    "replays": "versions",
    "export": "export",
    "verify": "verify",
    "erase": "erasing",
    "retention": "erasing",
    "judge": "judge",
}


class _Saying(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


_SAYING = _Saying()


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"streamgrade {version('streamgrade')}")
        raise typer.Exit


def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Record an agent's trials, grade them as they stream, and replay them under new rules."""


def build_app(wanted: str = "") -> typer.Typer:
    """Given a command's name, leave out the others, which take time to set up."""
    app = typer.Typer(
        callback=_overview,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in [wanted] if wanted in _COMMANDS else _COMMANDS:
        module = import_module(f"{__name__}.{_COMMANDS[name]}")
        if group := getattr(module, "app", None):
            app.add_typer(group)
        else:
            app.command()(getattr(module, name.replace("-", "_")))
    return app


def run(arguments: list[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    # Only streamgrade's own messages: it explains its libraries' failures itself.
    logger = logging.getLogger("streamgrade")
    logger.setLevel(logging.INFO)
    logger.addHandler(_SAYING)
    try:
        arguments = sys.argv[1:] if arguments is None else arguments
        build_app(*arguments[:1])(arguments, prog_name="streamgrade")
    except StreamgradeError as error:
        say(str(error))
    except UnicodeEncodeError:
        say("An argument is not valid Unicode. Set the terminal's encoding to UTF-8.")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        say(f"{where}{error.strerror or error}. Check the path, its permissions and free space.")
    except sqlite3.Error as error:
        say(
            f"Can't use the store: {error}. Check its permissions and free space, then run "
            "`streamgrade verify`."
        )
    sys.exit(BAD_USAGE_OR_INPUT)


def main() -> None:
    # Starting BLAS threads and looking for plug-ins slow every command. An agent may want both.
    if sys.argv[1:2] != ["run"]:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    collect_garbage_rarely()
    # Unwind, so that scratch copies of payments are deleted.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.stdout, sys.stderr = outliving_its_reader(sys.stdout), outliving_its_reader(sys.stderr)
    try:
        run()
    finally:
        # Spares the interpreter a last search for garbage, through every library's objects.
        gc.freeze()
