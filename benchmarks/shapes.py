"""The main jobs on traffic of other shapes than the usual week's."""

import json
import random
import shutil
import uuid
from collections.abc import Iterator
from typing import Any

from benchmarks.commands import time_reading
from benchmarks.harness import Settings, show, show_timing, timed, write_week
from streamgrade.demo.traffic import CASE_PREFIX

Record = dict[str, Any]

_TRIALS = 20_000


def long_traces(records: list[Record], rng: random.Random) -> Iterator[Record]:
    """Forty more calls, with 200 characters of arguments each."""
    for record in records:
        if "calls" in record:
            searches = [{"reference": rng.randbytes(100).hex()} for _ in range(40)]
            more = [{"name": "search_invoices", "args": args} for args in searches]
            record = record | {"calls": more + record["calls"]}
        yield record


def large_ledgers(records: list[Record], rng: random.Random) -> Iterator[Record]:
    """A hundred more invoices with each payment."""
    for record in records:
        if "fixtures" in record:
            invoices = record["fixtures"]["invoices"]
            more = [invoices[0] | {"id": f"OLD-{rng.randrange(10**9)}"} for _ in range(100)]
            record = record | {"fixtures": record["fixtures"] | {"invoices": invoices + more}}
        yield record


def many_runs(records: list[Record], rng: random.Random) -> Iterator[Record]:
    """Ten cases, each tried in 2,000 runs, with their labels at the end."""
    ten = {f"{CASE_PREFIX}{number:06}" for number in range(10)}
    own = [record for record in records if record.get("caseId", record.get("id")) in ten]
    yield from (record for record in own if "payment" in record)
    for run in range(_TRIALS // len(ten)):
        yield from (record | {"run": f"run-{run}"} for record in own if "calls" in record)
    yield from (record for record in own if "expected" in record)


def many_categories(records: list[Record], rng: random.Random) -> Iterator[Record]:
    for record in records:
        yield (
            record | {"category": f"kind-{rng.randrange(1000)}"} if "payment" in record else record
        )


def late_labels(records: list[Record], rng: random.Random) -> Iterator[Record]:
    """Random case ids, and every label after the whole week, in no order."""

    def renamed(record: Record) -> Record:
        key = "caseId" if "caseId" in record else "id"
        return record | {key: str(uuid.uuid5(uuid.NAMESPACE_OID, record[key]))}

    labels = [record for record in records if "expected" in record]
    rng.shuffle(labels)
    return map(renamed, [record for record in records if "expected" not in record] + labels)


def run(settings: Settings) -> None:
    week, path = write_week(settings, _TRIALS)[0], settings.folder / "shaped.jsonl"
    records = [json.loads(line) for line in week.read_text().splitlines()]
    for shape in (long_traces, large_ledgers, many_runs, many_categories, late_labels):
        prefix, count = f"{shape.__name__.replace('_', ' ')}: ", 0
        with path.open("w") as file:
            for record in shape(records, random.Random(settings.seed)):
                file.write(json.dumps(record) + "\n")
                count += 1
        root = settings.folder / "shaped"
        for command in (("ingest", path), ("consume", "--once")):
            timing = timed(*command, "--store", root)
            show_timing(prefix + command[0], _TRIALS, timing, count, "records")
        stored = sum(each.stat().st_size for each in root.rglob("*") if each.is_file())
        show(f"{prefix}disk over the input", _TRIALS, f"{stored / path.stat().st_size:.2f} x")
        time_reading(settings, root, _TRIALS, prefix)
        shutil.rmtree(root)
