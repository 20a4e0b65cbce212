"""The review pages, on a week of traffic that is made hard: many incidents, and one long case."""

import http.client
import json
import shutil
import statistics
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode

from benchmarks.harness import Settings, graded_week, show, timed, write_week
from benchmarks.intake_ways import running_server
from streamgrade.demo.traffic import CASE_PREFIX

_LONG_CASE_TRIALS = 5000
_REPEATS = 9
_PAGES = {
    "overview": "/",
    "overview, 7 days": "/?window=7d",
    "open incidents": "/incidents",
    "open incidents of a category": "/incidents?category=duplicate",
    "a trial": f"/case?id={CASE_PREFIX}000001",
    f"a case of {_LONG_CASE_TRIALS:,} trials": "/case?id=long",
    **{
        f"search, {what}": f"/search?{urlencode(query)}"
        for what, query in {
            "no filter": {},
            "a case id's start": {"q": CASE_PREFIX},
            "a payer": {"q": "C-417 Ltd"},
            "an invoice": {"q": "INV-417417"},
            "a common word, rare outcome": {"q": "ltd", "outcome": "forbidden"},
            "the oldest day": {"until": "6d"},
            "every row read, none fits": {"category": "exact", "outcome": "forbidden"},
        }.items()
    },
}


def run(settings: Settings) -> None:
    trials, root = settings.week_trials, settings.folder / "pages"
    week, _ = write_week(settings, trials)
    shutil.copytree(graded_week(settings, trials), root)
    timed("ingest", write_incidents(settings.folder, trials // 10), "--store", root)
    timed("consume", "--once", "--store", root)
    measure(root, trials)
    index = sum(path.stat().st_size for path in (root / "search").rglob("*.db*"))
    show("disk, word index, over the input", trials, f"{index / week.stat().st_size:.2f} x")


def write_incidents(folder: Path, count: int) -> Path:
    path = folder / "incidents.jsonl"
    with path.open("w") as file:
        for number in range(count):
            case_id = "long" if number < _LONG_CASE_TRIALS else f"incident-{number}"
            trace = {"caseId": case_id, "trialId": str(number), "final": None}
            file.write(json.dumps(trace | {"calls": [{"name": "write_off"}]}) + "\n")
    return path


def measure(root: Path, trials: int) -> None:
    with (
        running_server("--store", root) as address,
        closing(http.client.HTTPConnection(address)) as connection,
    ):
        started = time.perf_counter()
        while "being indexed" in _get(connection, "/search?q=ltd"):
            time.sleep(1)
        show("indexing words, once", trials, f"{time.perf_counter() - started:.0f} s")
        for what, path in _PAGES.items():
            times = []
            for _ in range(_REPEATS):
                started = time.perf_counter()
                _get(connection, path)
                times.append((time.perf_counter() - started) * 1000)
            median, slowest = statistics.median(times), max(times)
            show(f"page: {what}", trials, f"{median:.0f} ms", f"median; slowest {slowest:.0f} ms")


def _get(connection: http.client.HTTPConnection, path: str) -> str:
    connection.request("GET", path)
    answer = connection.getresponse()
    page = answer.read().decode()
    assert answer.status == 200, f"{path}: {answer.status}"
    return page
