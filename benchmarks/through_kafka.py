"""A real broker on the same machine: events a second, and the time from publish to /metrics."""

import bisect
import json
import multiprocessing
import random
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.harness import (
    Settings,
    running_consumer,
    scrape,
    show,
    show_timing,
    timed,
    total,
    write_week,
)
from benchmarks.kafka_race import race
from streamgrade.clock import now_micros
from streamgrade.demo.traffic import payment_records
from streamgrade.intake.records import Defaults, convert
from streamgrade.stream.kafka.sink import KafkaSink
from streamgrade.stream.kafka.target import Target

_LOCAL_KAFKA = Path(__file__).parents[1] / "deploy" / "local" / "kafka"
_TRIALS_PER_SECOND = 2000
_TICKS_PER_SECOND = 20
_SECONDS = 20


def run(settings: Settings) -> None:
    if not (shutil.which("java") and shutil.which("mvn")):
        print("Kafka is left out: install Java 17 and Maven.")
        return
    with local_broker(settings.folder / "kafka") as hosts:
        for trials in settings.sizes:
            week, records = write_week(settings, trials)
            target = Target(hosts, f"week-{trials}")
            options = ("--kafka", hosts, "--topic", target.topic)
            store = ("--store", settings.folder / f"fed-{trials}")
            publishing = timed("ingest", week, *options, *store)
            show_timing("ingest --kafka", trials, publishing, records, "records")
            race(target, settings.folder, trials, records)
        _latency(settings, Target(hosts, "latency"))


@contextmanager
def local_broker(folder: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = folder.with_suffix(".log")
    command = [sys.executable, str(_LOCAL_KAFKA), "--port", str(port), "--dir", str(folder)]
    with (
        log.open("wb") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as broker,
    ):
        try:
            while "Kafka Server started" not in log.read_text():
                if broker.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.2)
            yield f"127.0.0.1:{port}"
        finally:
            broker.terminate()


def _publish_steadily(target: Target, seed: int) -> list[float]:
    """Publish a case, a trace and a label for each trial; return when each tick's were due."""
    rng, now, per_tick = random.Random(seed), now_micros(), _TRIALS_PER_SECOND // _TICKS_PER_SECOND
    ticks = [
        [
            convert(json.dumps(record), Defaults(now)).entry
            for number in range(per_tick)
            for record in payment_records(f"pay-{tick}-{number}", now, rng)
        ]
        for tick in range(_SECONDS * _TICKS_PER_SECOND)
    ]
    with closing(KafkaSink(target)) as sink:
        # From the schedule and not the send, so that a publisher that falls behind hides nothing.
        started = time.time()
        due = [started + tick / _TICKS_PER_SECOND for tick in range(len(ticks))]
        for at, entries in zip(due, ticks, strict=True):
            time.sleep(max(0, at - time.time()))
            sink.append(entries)
    return due


def _latency(settings: Settings, target: Target) -> None:
    trials, per_tick = _SECONDS * _TRIALS_PER_SECOND, _TRIALS_PER_SECOND // _TICKS_PER_SECOND
    options = ("--kafka", target.hosts, "--topic", target.topic)
    with (
        running_consumer(*options, "--store", settings.folder / "latency") as url,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        publishing = pool.submit(_publish_steadily, target, settings.seed)
        counts, seen_at = [0.0], [0.0]
        while counts[-1] < trials and not (publishing.done() and publishing.exception()):
            time.sleep(0.1)
            counts.append(total(scrape(url), "trials"))
            seen_at.append(time.time())
        delays = [
            seen_at[bisect.bisect_left(counts, (tick + 1) * per_tick)] - due
            for tick, due in enumerate(publishing.result())
        ]
    show(
        f"publish to /metrics, {_TRIALS_PER_SECOND:,} trials a second",
        trials,
        f"{statistics.quantiles(delays, n=100)[98] * 1000:.0f} ms",
        f"p99; median {statistics.median(delays) * 1000:.0f} ms, scraping every 100 ms",
    )
