"""Kafka to graded counts in Quix Streams: one process of a group. It runs until it is terminated.

The topic is keyed by case id, so a stateful `apply` joins each case's events. Its state is in
RocksDB, with the default changelog and commit interval. It emits changes to the counts, which a
batching sink adds up in SQLite: `group_by` would cost a trip through another topic.

It does less than streamgrade: it validates no event, keeps no log, and has no windows or incidents.
"""

import json
import sqlite3
import sys
from collections import Counter
from io import BytesIO
from pathlib import Path
from typing import Any

import orjson
from fastavro import parse_schema, schemaless_reader
from fastavro.schema import fingerprint, to_parsing_canonical_form
from quixstreams import Application, State
from quixstreams.models import Deserializer
from quixstreams.sinks import BatchingSink, SinkBatch

from benchmarks.peers import TOOLS, outcome_of

_SCHEMAS = Path(__file__).parents[1] / "schemas"


class SingleObjectAvro(Deserializer):
    """Quix's own AvroDeserializer makes the same call to fastavro, but takes only one schema."""

    def __init__(self) -> None:
        super().__init__()
        self._schemas = {}
        for kind in ("case_opened", "trial_recorded", "case_labelled"):
            form = to_parsing_canonical_form(json.loads((_SCHEMAS / f"{kind}.avsc").read_text()))
            header = b"\xc3\x01" + bytes.fromhex(fingerprint(form, "CRC-64-AVRO"))
            self._schemas[header] = kind, parse_schema(json.loads(form))

    def __call__(self, value: bytes, ctx: Any) -> dict[str, Any]:
        body = BytesIO(value)
        kind, schema = self._schemas[body.read(10)]
        event = schemaless_reader(body, schema)
        event["kind"] = kind
        return event


def join(event: dict[str, Any], state: State) -> list[tuple[str, str, int]]:
    """Return the changes to the counts, as (category, outcome, change)."""
    case = state.get("case") or {"category": "uncategorised", "label": None, "at": 0, "trials": {}}
    if event["kind"] == "trial_recorded":
        key = f"{event['run']}/{event['id']}"
        if key in case["trials"]:
            return []
        trial = case["trials"][key] = _reduced(event)
        changes = [_counted(case, trial, 1)]
    else:
        changes = [_counted(case, trial, -1) for trial in case["trials"].values()]
        case["category"] = event["category"] or case["category"]
        at = event["at"] if event["kind"] == "case_labelled" else 0
        if event["expected"] and at >= case["at"]:
            case["label"], case["at"] = orjson.loads(event["expected"]), at
        changes += [_counted(case, trial, 1) for trial in case["trials"].values()]
    state.set("case", case)
    return changes


def _reduced(trial: dict[str, Any]) -> list[Any]:
    """Keep only what a later label needs, so that the state stays small."""
    final = orjson.loads(trial["final"])
    if isinstance(final, dict):
        final.pop("explanation", None)
    strays = [{"name": call["name"]} for call in trial["calls"] if call["name"] not in TOOLS]
    return [strays, final, 0.9 if trial["threshold"] is None else trial["threshold"]]


def _counted(case: dict[str, Any], trial: list[Any], sign: int) -> tuple[str, str, int]:
    strays, final, threshold = trial
    return case["category"], outcome_of(strays, final, case["label"], threshold), sign


class Counts(BatchingSink):
    """Delivery is at least once, so each batch is stored with its last offset."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._db = sqlite3.connect(path, timeout=60)
        self._db.executescript("""
            CREATE TABLE IF NOT EXISTS counts (
                category, outcome, trials, PRIMARY KEY (category, outcome));
            CREATE TABLE IF NOT EXISTS offsets (part PRIMARY KEY, last)
        """)
        self._db.execute("PRAGMA synchronous = OFF")

    def write(self, batch: SinkBatch) -> None:
        query = "SELECT coalesce(max(last), -1) FROM offsets WHERE part = ?"
        ((stored,),) = self._db.execute(query, (batch.partition,))
        sums: Counter[tuple[str, str]] = Counter()
        for item in batch:
            if item.offset > stored:
                for category, outcome, change in item.value:
                    sums[category, outcome] += change
        with self._db:
            self._db.executemany(
                "INSERT INTO counts VALUES (?1, ?2, ?3) "
                "ON CONFLICT DO UPDATE SET trials = trials + ?3",
                [(*key, change) for key, change in sums.items()],
            )
            last = max(stored, item.offset)
            self._db.execute("REPLACE INTO offsets VALUES (?, ?)", (batch.partition, last))


def main(hosts: str, topic: str, folder: Path, ends: list[int]) -> None:
    """Without the partitions' ends, only create the changelog topic."""

    def note_end(topic: str, partition: int, offset: int) -> None:
        if offset + 1 == ends[partition]:
            (folder / f"reached-{partition}").touch()

    app = Application(
        hosts,
        consumer_group=folder.name,
        auto_offset_reset="earliest",
        state_dir=folder / "state",
        loglevel="WARNING",
        on_message_processed=note_end,
        # So that it notices a second member, and the signal to stop, as soon as streamgrade does.
        consumer_extra_config={"heartbeat.interval.ms": 1000},
        consumer_poll_timeout=0.02,
    )
    events = app.dataframe(app.topic(topic, value_deserializer=SingleObjectAvro()))
    events.apply(join, stateful=True).filter(bool).sink(Counts(folder / "counts.db"))
    if ends:
        app.run()


if __name__ == "__main__":
    hosts, topic, folder, *ends = sys.argv[1:]
    main(hosts, topic, Path(folder), list(map(int, ends)))
