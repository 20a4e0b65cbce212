"""A week under a new threshold and under a full regrade, beside the peers in peers.py."""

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
from benchmarks.harness import (
    ENVIRONMENT,
    STREAMGRADE,
    Settings,
    graded_week,
    peer_python,
    show,
    show_timing,
    timed,
    write_week,
)

_THRESHOLD = 0.97
_SAMPLE_TRIALS = 10_000
_LOOP_TRIALS = 100_000
_ROUNDS = 9
_CALL = pa.struct([("name", pa.string()), ("args", pa.string())])
_TRACES = pa.schema(
    [(name, pa.string()) for name in ("caseId", "category", "final", "expected")]
    + [("calls", pa.list_(_CALL))]
)


def run(settings: Settings) -> None:
    if not (find_spec("duckdb") and find_spec("pydantic_evals")):
        print("The replay peers are left out: pip install -c constraints.txt -e '.[bench]'")
        return
    small_store = graded_week(settings, _LOOP_TRIALS)
    loop = ("json", write_week(settings, _LOOP_TRIALS)[0])
    _new_threshold(small_store, _LOOP_TRIALS, "a bare json.loads loop", loop)

    trials = settings.week_trials
    week, _ = write_week(settings, trials)
    parquet, sample = week.with_suffix(".parquet"), week.with_suffix(".sample")
    if not parquet.exists():
        _join_for_peers(week, parquet, sample)
    store = graded_week(settings, trials)
    _new_threshold(store, trials, "DuckDB, one query from Parquet", ("duckdb", parquet))
    _full_regrade(settings, store, trials, sample)


def _new_threshold(store: Path, trials: int, title: str, peer: tuple[str, Path]) -> None:
    """Take turns, so that both sides see the same machine."""
    what_if = ("replay", "--threshold", _THRESHOLD, "--store", store)
    rounds = [(timed(*what_if), timed(*what_if, "--json"), _peer(*peer)) for _ in range(_ROUNDS)]
    ours, as_json, (theirs, _, counts) = (
        sorted(s)[_ROUNDS // 2] for s in zip(*rounds, strict=True)
    )
    _require_same(counts, _our_outcomes(*what_if))
    show_timing("replay --threshold, in turns", trials, ours)
    show_timing("replay --threshold --json", trials, as_json)
    detail = (
        f"streamgrade is {theirs / ours.seconds:.1f} times as fast; "
        f"{theirs / as_json.seconds:.1f} with --json"
    )
    show(f"  {title}", trials, f"{theirs:.2f} s", detail)


def _full_regrade(settings: Settings, store: Path, trials: int, sample: Path) -> None:
    config = settings.folder / "tools.yaml"
    config.write_text(f"allowed_tools: {[*peers.TOOLS, 'read_notes']}\nthreshold: {_THRESHOLD}\n")
    ours = timed("replay", "--config", config, "--store", store)
    show_timing("replay --config (a full regrade)", trials, ours, trials, "trials")
    lines = sample.read_text().splitlines(keepends=True)
    for name, size, python in (
        ("pydantic_evals", _SAMPLE_TRIALS, sys.executable),
        ("inspect_ai", _SAMPLE_TRIALS // 5, peer_python("inspect-ai==0.3.299")),
    ):
        few = settings.folder / "few.jsonl"
        few.write_text("".join(lines[:size]))
        _, seconds, counts = _peer(name, few, python)
        traces = list(map(json.loads, lines[:size]))
        labels = [{"caseId": trace["caseId"], "expected": trace["expected"]} for trace in traces]
        few.write_text(json.dumps(traces + labels))
        _require_same(counts, _our_outcomes("grade", few, "--config", config))
        rate = len(traces) / seconds
        times = trials / ours.seconds / rate
        detail = f"{rate:,.0f} a second; streamgrade is {times:.1f} times as fast"
        show(f"  {name.replace('_', '-')}, on a sample", len(traces), f"{seconds:.2f} s", detail)


def _our_outcomes(*arguments: object) -> dict[str, int]:
    command = [STREAMGRADE, *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["outcomes"]


def _peer(
    name: str, path: Path, python: Path | str = sys.executable
) -> tuple[float, float, list[Any]]:
    """Return the seconds of the whole script and of its work alone, and its counts."""
    started = time.perf_counter()
    command = [python, peers.__file__, name, str(path), str(_THRESHOLD)]
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=ENVIRONMENT).stdout
    result = json.loads(printed)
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
