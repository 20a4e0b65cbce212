"""Records a second over HTTP, from the first request to the last acknowledgement."""

import gzip
import http.client
import re
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import STREAMGRADE, Settings, show, write_week
from benchmarks.through_kafka import local_broker
from streamgrade.store.directory import Store

_BATCH_RECORDS = 1000
# The bodies are held in memory, so that reading them is not timed.
_MAX_TRIALS = 200_000
_SINGLE_REQUESTS = 5000
_GZIP = {"Content-Encoding": "gzip"}


def run(settings: Settings) -> None:
    trials = min(max(settings.sizes), _MAX_TRIALS)
    lines = write_week(settings, trials)[0].read_bytes().splitlines(keepends=True)
    batches = [
        b"".join(lines[start : start + _BATCH_RECORDS])
        for start in range(0, len(lines), _BATCH_RECORDS)
    ]
    singles = lines[:_SINGLE_REQUESTS]
    packed = [gzip.compress(batch, 1) for batch in batches]
    for what, bodies, records, clients, headers in (
        ("1,000 a request, 1 client", batches, len(lines), 1, {}),
        ("1,000 a request, 4 clients", batches, len(lines), 4, {}),
        ("1,000 a request, gzip, 4 clients", packed, len(lines), 4, _GZIP),
        ("1 a request, 1 client", singles, len(singles), 1, {}),
        ("1 a request, 16 clients", singles, len(singles), 16, {}),
    ):
        with TemporaryDirectory(dir=settings.folder) as store:
            with running_server("--store", store) as address:
                seconds = post_all(address, "/v1/records", bodies, clients, headers)
            with closing(Store(Path(store)).open_log()) as log:
                assert log.end() == records, f"{log.end()} of {records} records were stored"
        _show_rate(f"HTTP, {what}", trials if bodies is not singles else "", records, seconds)

    if not (shutil.which("java") and shutil.which("mvn")):
        print("HTTP to Kafka is left out: install Java 17 and Maven.")
        return
    with (
        local_broker(settings.folder / "kafka-for-http") as hosts,
        running_server("--store", settings.folder / "gateway", "--kafka", hosts) as address,
    ):
        seconds = post_all(address, "/v1/records", batches, 4, {})
    _show_rate("HTTP to Kafka, 1,000 a request, 4 clients", trials, len(lines), seconds)


def _show_rate(what: str, trials: int | str, records: int, seconds: float) -> None:
    show(what, trials, f"{seconds:.2f} s", f"{records / seconds:,.0f} records a second")


@contextmanager
def running_server(*arguments: object) -> Iterator[str]:
    """Yield its HOST:PORT."""
    command = [STREAMGRADE, "serve", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = (re.search(r"http://([^\s;]+)", line) for line in process.stderr or ())
            yield next(found[1] for found in said if found)
        finally:
            process.terminate()


def post_all(
    address: str, path: str, bodies: Sequence[bytes], clients: int, headers: dict[str, str]
) -> float:
    """Return the seconds taken. Each client has one connection, and waits for each answer."""
    shares = [bodies[client::clients] for client in range(clients)]
    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(partial(_post_each, address, path, headers), shares))
    return time.perf_counter() - started


def _post_each(address: str, path: str, headers: dict[str, str], bodies: Sequence[bytes]) -> None:
    with closing(http.client.HTTPConnection(address)) as connection:
        for body in bodies:
            connection.request("POST", path, body, headers)
            answer = connection.getresponse()
            said = answer.read()
            assert answer.status == 200, said
