"""What the benchmarks share: synthetic input, timed commands and the table of results."""

import json
import os
import re
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from streamgrade.clock import now_micros
from streamgrade.demo.traffic import traffic
from streamgrade.events.times import DAY

STREAMGRADE = str(Path(sys.executable).with_name("streamgrade"))
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# An installed program has its bytecode cached, so a checkout must be allowed to cache it too.
_ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}


class Settings(NamedTuple):
    folder: Path
    sizes: Sequence[int]
    week_trials: int
    seed: int


class Timing(NamedTuple):
    seconds: float
    # Of the largest process.
    peak_mib: float


def show(what: str, size: int | str, result: str, detail: str = "") -> None:
    size = f"{size:,}" if isinstance(size, int) else size
    print(f"| {what:<44} | {size:>9} | {result:>10} | {detail}", flush=True)


def show_timing(what: str, size: int, timing: Timing, items: int = 0, unit: str = "") -> None:
    rate = f"{items / timing.seconds:,.0f} {unit} a second, " if items else ""
    show(what, size, f"{timing.seconds:.2f} s", f"{rate}{timing.peak_mib:.0f} MiB")


def timed(*arguments: object, repeats: int = 1) -> Timing:
    """Run a whole command, and return the median of its runs by the wall clock."""
    timings = []
    for _ in range(repeats):
        started = time.perf_counter()
        command = [STREAMGRADE, *map(str, arguments)]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=_ENVIRONMENT
        ) as process:
            said = process.stderr.read() if process.stderr else b""
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{' '.join(command)} failed:\n{said.decode()}")
        bytes_per_unit = 1 if sys.platform == "darwin" else 1024
        timings.append(
            Timing(time.perf_counter() - started, usage.ru_maxrss * bytes_per_unit / 2**20)
        )
    return sorted(timings)[repeats // 2]


def write_week(settings: Settings, trials: int) -> tuple[Path, int]:
    """Write a synthetic week of cases, traces and late labels; return it and its records."""
    path = settings.folder / f"week-{trials}.jsonl"
    if not path.exists():
        now = now_micros()
        with path.open("w") as file:
            for _, record in traffic(trials, now - 7 * DAY, now, settings.seed):
                file.write(json.dumps(record) + "\n")
    with path.open("rb") as lines:
        return path, sum(1 for _ in lines)


def scrape(url: str) -> str:
    with _DIRECT.open(url, timeout=60) as response:
        return str(response.read().decode())


def total(metrics: str, name: str) -> float:
    return sum(map(float, re.findall(rf"^streamgrade_{name}{{.*}} (\S+)$", metrics, re.MULTILINE)))


@contextmanager
def running_consumer(*arguments: object) -> Iterator[str]:
    """Yield the address of /metrics once the consumer has caught up."""
    command = [STREAMGRADE, "consume", "--metrics-port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=_ENVIRONMENT) as process:
        try:
            said = (re.search(r"http://\S+", line) for line in process.stderr or ())
            url = next(found[0] for found in said if found)
            while not total(metrics := scrape(url), "partition_served") or re.search(
                r"^streamgrade_partition_served\S* 0", metrics, re.MULTILINE
            ):
                time.sleep(0.1)
            yield url
        finally:
            process.terminate()
