"""What the benchmarks share: synthetic input, timed commands and the table of results."""

import json
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

from streamgrade.clock import now_micros
from streamgrade.demo.traffic import traffic
from streamgrade.events.times import DAY

STREAMGRADE = str(Path(sys.executable).with_name("streamgrade"))
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# An installed program has its bytecode cached, so a checkout must be allowed to cache it too.
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
_SECONDS: dict[tuple[str, int], float] = {}
_LAUNCHER = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
T = TypeVar("T")


class Settings(NamedTuple):
    folder: Path
    sizes: Sequence[int]
    week_trials: int
    seed: int
    # Kept between runs if the user names it, since a large week takes minutes to make up.
    inputs: Path


class Timing(NamedTuple):
    seconds: float
    # Of the largest process.
    peak_mib: float


def show(what: str, size: int | str, result: str, detail: str = "") -> None:
    size = f"{size:,}" if isinstance(size, int) else size
    print(f"| {what:<44} | {size:>9} | {result:>10} | {detail}", flush=True)


def show_timing(what: str, size: int, timing: Timing, items: int = 0, unit: str = "") -> None:
    detail = f"{items / timing.seconds:,.0f} {unit} a second, " if items else ""
    detail += f"{timing.peak_mib:.0f} MiB"
    _SECONDS[what, size] = timing.seconds
    if tenth := _SECONDS.get((what, size // 10)):
        detail += f", {timing.seconds / tenth:.1f} times as long as a tenth of the data"
    show(what, size, f"{timing.seconds:.2f} s", detail)


def in_small_process(function: Callable[..., T], *arguments: object) -> T:
    """A command's peak memory starts at its parent's, so commands are not started from here."""
    return _LAUNCHER.submit(function, *arguments).result()


def timed(*arguments: object, repeats: int = 1) -> Timing:
    """Run a whole command, and return the median of its runs by the wall clock."""
    return sorted(in_small_process(_timed_once, *arguments) for _ in range(repeats))[repeats // 2]


def _timed_once(*arguments: object) -> Timing:
    started = time.perf_counter()
    return finished([start(STREAMGRADE, *arguments)], started)


def start(*command: object) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=ENVIRONMENT
    )


def finished(processes: Sequence[subprocess.Popen[bytes]], started: float) -> Timing:
    """Wait for them all, and stop the benchmark if one fails."""
    peak = 0
    for process in processes:
        with process:
            said = process.stderr.read() if process.stderr else b""
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{process.args} failed:\n{said.decode()}")
        peak = max(peak, usage.ru_maxrss)
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return Timing(time.perf_counter() - started, peak * bytes_per_unit / 2**20)


def write_week(settings: Settings, trials: int) -> tuple[Path, int]:
    """Write a synthetic week of cases, traces and late labels; return it and its records."""
    path = settings.inputs / f"week-{trials}-{settings.seed}.jsonl"
    if not path.exists():
        now = now_micros()
        draft = path.with_suffix(".new")
        with draft.open("w") as file:
            for _, record in traffic(trials, now - 7 * DAY, now, settings.seed):
                file.write(json.dumps(record) + "\n")
        draft.rename(path)
    with path.open("rb") as lines:
        return path, sum(1 for _ in lines)


def graded_week(settings: Settings, trials: int) -> Path:
    """Return a store that has graded the week. The first call times the work."""
    root = settings.folder / f"store-{trials}"
    if not root.exists():
        (week, records), store = write_week(settings, trials), ("--store", root)
        show_timing("ingest", trials, timed("ingest", week, *store), records, "records")
        show_timing("consume --once", trials, timed("consume", "--once", *store), records, "events")
    return root


def peer_python(requirement: str) -> Path:
    """Install a peer whose pins clash with ours into an environment of its own."""
    folder = Path(sys.prefix) / "peers" / requirement
    python = folder / "bin" / "python"
    if not (folder / "installed").exists():
        print(f"Installing {requirement}.", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", requirement], check=True)
        (folder / "installed").touch()
    return python


def median_scrape_ms(url: str) -> float:
    times = []
    for _ in range(21):
        started = time.perf_counter()
        scrape(url)
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


def scrape(url: str) -> str:
    with _DIRECT.open(url, timeout=60) as response:
        return str(response.read().decode())


def total(metrics: str, name: str) -> float:
    return sum(map(float, re.findall(rf"^streamgrade_{name}{{.*}} (\S+)$", metrics, re.MULTILINE)))


@contextmanager
def running_consumer(*arguments: object) -> Iterator[str]:
    """Yield the address of /metrics once the consumer has caught up."""
    command = [STREAMGRADE, "consume", "--metrics-port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=ENVIRONMENT) as process:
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
