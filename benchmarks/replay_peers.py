"""A week under a new threshold and under a full regrade, beside DuckDB and pydantic-evals."""

import json
import subprocess
import sys
import time
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from benchmarks import peers
from benchmarks.harness import STREAMGRADE, Settings, show, show_timing, timed, write_week

_THRESHOLD = 0.97
_SAMPLE_TRIALS = 10_000
_CALL = pa.struct([("name", pa.string()), ("args", pa.string())])
_TRACES = pa.schema(
    [(name, pa.string()) for name in ("caseId", "category", "final", "expected")]
    + [("calls", pa.list_(_CALL))]
)


def run(settings: Settings) -> None:
    if not (find_spec("duckdb") and find_spec("pydantic_evals")):
        print("The replay peers are left out: pip install -c constraints.txt -e '.[bench]'")
        return
    trials = settings.week_trials
    week, records = write_week(settings, trials)
    store = ("--store", settings.folder / "week")
    show_timing("ingest", trials, timed("ingest", week, *store), records, "records")
    show_timing("consume --once", trials, timed("consume", "--once", *store), records, "events")
    parquet, sample = settings.folder / "week.parquet", settings.folder / "sample.jsonl"
    # In a process of its own, since a child's peak memory starts at its parent's.
    subprocess.run([sys.executable, "-m", __name__, week, parquet, sample], check=True)

    what_if = ("replay", "--threshold", _THRESHOLD, *store)
    ours = timed(*what_if, repeats=5)
    theirs, query, counts = sorted(_peer("duckdb", parquet) for _ in range(5))[2]
    printed = subprocess.run([STREAMGRADE, *map(str, what_if), "--json"], capture_output=True)
    _require_same(counts, json.loads(printed.stdout)["outcomes"])
    show_timing("replay --threshold", trials, ours)
    detail = f"{query:.2f} s in the query; streamgrade is {theirs / ours.seconds:.1f} times as fast"
    show("  DuckDB, one query from Parquet", trials, f"{theirs:.2f} s", detail)
    show_timing("sweep", trials, timed("sweep", "--min-precision", 0.99, *store, repeats=3))

    config = settings.folder / "tools.yaml"
    config.write_text(f"allowed_tools: {[*peers.TOOLS, 'read_notes']}\nthreshold: {_THRESHOLD}\n")
    ours = timed("replay", "--config", config, *store)
    show_timing("replay --config (a full regrade)", trials, ours, trials, "trials")
    _, seconds, counts = _peer("pydantic_evals", sample)
    traces = [json.loads(line) for line in sample.read_text().splitlines()]
    labels = [{"caseId": trace["caseId"], "expected": trace["expected"]} for trace in traces]
    printed = subprocess.run(
        [STREAMGRADE, "grade", "-", "--config", config, "--json"],
        input=json.dumps(traces + labels).encode(),
        capture_output=True,
    )
    _require_same(counts, json.loads(printed.stdout)["outcomes"])
    rate = len(traces) / seconds
    detail = (
        f"{rate:,.0f} a second; streamgrade is {trials / ours.seconds / rate:.1f} times as fast"
    )
    show("  pydantic-evals, on a sample", len(traces), f"{seconds:.2f} s", detail)


def _peer(name: str, path: Path) -> tuple[float, float, list[Any]]:
    """Return the seconds of the whole script and of its work alone, and its counts."""
    started = time.perf_counter()
    command = [sys.executable, peers.__file__, name, str(path), str(_THRESHOLD)]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return time.perf_counter() - started, result["seconds"], list(result["outcomes"].items())


def _require_same(theirs: list[Any], ours: dict[str, int]) -> None:
    if Counter(dict(theirs)) != Counter(ours):
        sys.exit(f"The peer counted {dict(theirs)}, and streamgrade {ours}.")


def _join_for_peers(week: Path, parquet: Path, sample: Path) -> None:
    """Give each trace its category and label. The peers are not timed on this."""
    categories, labels = {}, {}
    with week.open() as lines:
        for record in map(json.loads, lines):
            if "id" in record:
                categories[record["id"]] = record["category"]
            elif "expected" in record:
                labels[record["caseId"]] = json.dumps(record["expected"])
    rows, written = [], 0
    with week.open() as lines, ParquetWriter(parquet, _TRACES) as writer, sample.open("w") as few:
        for trace in (json.loads(line) for line in lines if '"final"' in line):
            expected = labels.get(trace["caseId"])
            if (written := written + 1) <= _SAMPLE_TRIALS:
                few.write(
                    json.dumps(trace | {"expected": expected and json.loads(expected)}) + "\n"
                )
            calls = [{"name": c["name"], "args": json.dumps(c["args"])} for c in trace["calls"]]
            known = {"category": categories[trace["caseId"]], "expected": expected, "calls": calls}
            rows.append(trace | known | {"final": json.dumps(trace["final"])})
            # DuckDB's own size of row group, which lets it use every core.
            if len(rows) == 122_880:
                writer.write_table(pa.Table.from_pylist(rows, _TRACES))
                rows = []
        writer.write_table(pa.Table.from_pylist(rows, _TRACES))


if __name__ == "__main__":
    _join_for_peers(*map(Path, sys.argv[1:]))
