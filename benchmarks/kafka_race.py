"""Kafka to graded counts, beside Quix Streams, with one process and with two in a group.

Each side starts with no state, on a topic that is already full. Its time runs from the start of its
processes to the exit of the last, by when its state and its counts are stored.
"""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import (
    STREAMGRADE,
    Timing,
    finished,
    in_small_process,
    peer_python,
    show,
    show_timing,
    start,
)
from streamgrade.stream.kafka.copying import partition_ends
from streamgrade.stream.kafka.target import Target

_QUIX = "quixstreams==3.28.1"
_OURS = "consume --once --kafka"
# Above this many trials, only our own growth is timed.
_LARGEST_RACE = 200_000


class Result(NamedTuple):
    timing: Timing
    # By category and outcome.
    counts: Counter[tuple[str, str]]


def race(target: Target, folder: Path, trials: int, events: int) -> None:
    if trials > _LARGEST_RACE:
        alone = in_small_process(with_streamgrade, target, folder / f"alone-{target.topic}", 1)
        show_timing(_OURS, trials, alone.timing, events, "events")
        return
    results: dict[str, list[Result]] = {}
    for name, side in ((_OURS, with_streamgrade), ("Quix Streams", with_quix)):
        for processes in (1, 2):
            # The folder's name is also the group's.
            own = folder / f"{side.__name__}-{target.topic}-{processes}"
            result = in_small_process(side, target, own, processes)
            shutil.rmtree(own)
            what = name if processes == 1 else f"{name}, {processes} processes"
            show_timing(what, trials, result.timing, events, "events")
            if result.counts.total() != trials:
                sys.exit(f"{what} counted {result.counts.total()} of {trials} trials.")
            results.setdefault(name, []).append(result)
    ours, theirs = results.values()
    if any(result.counts != ours[0].counts for result in ours + theirs):
        sys.exit(f"The counts differ: {results}")
    best, peer = (min(result.timing.seconds for result in side) for side in (ours, theirs))
    detail = "each side's best, with equal counts; the target is 2"
    show("Kafka to counts, against Quix Streams", trials, f"{peer / best:.2f} x", detail)


def with_streamgrade(target: Target, folder: Path, processes: int) -> Result:
    store = ("--store", folder)
    options = ("--kafka", target.hosts, "--topic", target.topic, "--group", folder.name)
    started = time.perf_counter()
    group = [start(STREAMGRADE, "consume", "--once", *options, *store) for _ in range(processes)]
    timing = finished(group, started)
    report = json.loads(subprocess.check_output([STREAMGRADE, "report", "--json", *store]))
    counts = {
        (category, outcome): trials
        for category, figures in report["categories"].items()
        for outcome, trials in figures["outcomes"].items()
    }
    return Result(timing, Counter(counts))


def with_quix(target: Target, folder: Path, processes: int) -> Result:
    ends = [end for _, end in sorted(partition_ends(target).items())]
    command = (peer_python(_QUIX), "-m", "benchmarks.quix_peer", target.hosts, target.topic)
    marks = [folder / f"reached-{number}" for number, end in enumerate(ends) if end]
    folder.mkdir()
    # Untimed, since Quix sleeps for a second when it creates its changelog topic.
    finished([start(*command, folder)], 0)
    started = time.perf_counter()
    group = [start(*command, folder, *ends) for _ in range(processes)]
    while not all(map(Path.exists, marks)) and not any(map(_has_exited, group)):
        time.sleep(0.01)
    for process in group:
        # Popen's own methods would reap it, and lose its peak memory.
        os.kill(process.pid, signal.SIGTERM)
    timing = finished(group, started)
    with closing(sqlite3.connect(folder / "counts.db")) as db:
        counts = {(c, outcome): n for c, outcome, n in db.execute("SELECT * FROM counts")}
    return Result(timing, Counter(counts))


def _has_exited(process: subprocess.Popen[bytes]) -> bool:
    return bool(os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))
