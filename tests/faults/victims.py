"""Real processes, forked from one that has done the imports, so that a hundred start quickly."""

import os
import signal
import sys
import threading
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path

from faults.disk import Disk

from streamgrade import Recorder
from streamgrade.cli import run
from streamgrade.replay import units
from streamgrade.stream import batch

_CONTEXT = get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["pytest"]
    + [
        f"streamgrade.{name}"
        for name in ("cli.ingest", "intake.ingest", "erasure.upkeep", "replay.report", "web.app")
    ]
)


def command(*arguments):
    run([str(argument) for argument in arguments])


def status_here(*arguments):
    """Run a command in this process, for a test that allows it several statuses."""
    try:
        command(*arguments)
    except SystemExit as exited:
        return exited.code


def record(records, notes):
    """Note the number of each record once the Recorder has taken it."""
    with Path(notes).open("a", buffering=1) as taken, Recorder() as recorder:
        for number, each in enumerate(records):
            if "final" in each:
                with recorder.trial(each["caseId"], trial_id=each["trialId"]) as trial:
                    trial.call(each["calls"][0]["name"], {})
                    trial.final = each["final"]
            else:
                recorder.label(each["caseId"], each["expected"], at=each["at"])
            print(number, file=taken)
            if number % 5 == 4:
                assert recorder.flush(60)


def _live(folder, output, work, arguments, death):
    os.chdir(folder)
    sys.stdout = sys.stderr = output.open("w", buffering=1)
    # Several batches and parts, however short the log is.
    batch._MOST_EVENTS, units.UNIT_EVENTS, units.cores = 8, 8, lambda: 1
    if death is None:
        return work(*arguments)
    write, delay = death

    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    with Disk() as disk:
        disk.fail(write, 0, first=threading.Timer(delay, die).start if delay else die)
        return work(*arguments)


@contextmanager
def running(folder, work, *arguments, death=None):
    """`death` is the number of a write, and the seconds after it at which SIGKILL comes."""
    output = folder / f"{os.urandom(4).hex()}.log"
    output.touch()
    process = _CONTEXT.Process(target=_live, args=(folder, output, work, arguments, death))
    process.start()
    process.output = output
    try:
        yield process
    finally:
        process.kill()
        process.join()


def status_of(folder, work, *arguments, death=None):
    with running(folder, work, *arguments, death=death) as process:
        process.join(120)
        assert process.exitcode in (0, -signal.SIGKILL), process.output.read_text()
        return process.exitcode
