"""A partition's log as an Avro container file: the backup, which other tools can read too."""

import hashlib
import json
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, NamedTuple

import fastavro
from fastavro.write import Writer

from streamgrade.errors import StreamgradeError
from streamgrade.events.codec import (
    HEADER_BYTES,
    SCHEMA_FILES,
    own_schema,
    published_schema,
    wire_schema,
)
from streamgrade.events.problems import BadEventError
from streamgrade.progress import progress_bar
from streamgrade.store.directory import Store
from streamgrade.store.log import Log
from streamgrade.store.log_reading import require_intact
from streamgrade.store.log_records import DeadLetter, Handover

MAGIC = b"Obj\x01"
# A backup without an erasure has format 1, which earlier releases restore too.
BACKUP_FORMAT = 2
_ABOUT = "streamgrade.backup"

# For an event of another schema, so that its unknown fields are kept, and for a dead letter.
_OTHER = {
    "type": "record",
    "name": "OtherMessage",
    "namespace": "streamgrade",
    "fields": [
        {"name": "message", "type": "bytes"},
        {"name": "case_id", "type": ["null", "string"]},
        {"name": "dead_letter_reason", "type": ["null", "string"]},
    ],
}


# The last record. Avro's deflate has no checksum, and a file cut between blocks looks whole.
_CHECKSUM = {
    "type": "record",
    "name": "Checksum",
    "namespace": "streamgrade",
    "fields": [{"name": "sha256", "type": "bytes"}],
}


class Backed(NamedTuple):
    received_at: int
    message: bytes
    # Set if the log had refused the message.
    dead_letter: DeadLetter | None


def _container_schema() -> dict[str, Any]:
    return {
        "type": "record",
        "name": "StoredEvent",
        "namespace": "streamgrade",
        "fields": [
            {"name": "received_at", "type": {"type": "long", "logicalType": "timestamp-micros"}},
            {
                "name": "event",
                "type": [
                    *(json.loads(published_schema(m)) for m in SCHEMA_FILES),
                    _OTHER,
                    _CHECKSUM,
                ],
            },
        ],
    }


def write_backup(store: Store, log: Log, file: IO[bytes]) -> int:
    """Write the log as it is now, and return its number of events."""
    # Read before the end, so that it names no position past it.
    handover, end = log.last_handover(), log.end()
    erasing = log.erasing()
    if erasing.removed < erasing.noted:
        raise _erasing_now(log)
    if lost := log.all_lost():
        # A restore numbers the events anew, and would look whole.
        raise log.damaged(f"it has lost the event at position {lost[0][0]}")
    letters = [number for number, _ in log.dead_letters()]
    about: dict[str, Any] = {
        "format": BACKUP_FORMAT if erasing.noted else 1,
        "events": log.count(end),
        "versions": {v: store.config_of(v).model_dump(exclude_none=True) for v in store.versions()},
        "live_version": store.settings().get("live_version"),
        "schemas": list(store.schema_texts()),
        "handover": handover and _renumbered(handover, log)._asdict(),
    }
    writer = Writer(
        file,
        _container_schema(),
        codec="deflate",
        metadata={_ABOUT: json.dumps(about)},
        compression_level=1,
    )
    digest = hashlib.sha256(json.dumps(about).encode())
    branches = {own_schema(model).header: n for n, model in enumerate(SCHEMA_FILES)}
    position, long = 0, fastavro.parse_schema("long")
    with progress_bar("Exporting", "events", end) as bar:
        while batch := log.read(position, end):
            # A message's body is already the Avro of its branch, so nothing is decoded.
            block = BytesIO()
            for stored in batch:
                try:
                    message = require_intact(stored)
                except BadEventError as error:
                    raise StreamgradeError(
                        f"{log.path}, position {stored.position}: {error}."
                    ) from None
                digest.update(_summed(Backed(stored.received_at, message, None)))
                branch = branches.get(message[:HEADER_BYTES], len(branches))
                fastavro.schemaless_writer(block, long, stored.received_at)
                fastavro.schemaless_writer(block, long, branch)
                if branch < len(branches):
                    block.write(message[HEADER_BYTES:])
                else:
                    fastavro.schemaless_writer(block, _OTHER, _other(message, stored.case_id, None))
            whole: Any = SimpleNamespace(num_records=len(batch), bytes_=block)
            writer.write_block(whole)
            position = batch[-1].position
            bar.update(len(batch))
    for number, letter in log.dead_letters():
        if letters and number <= letters[-1]:
            digest.update(_summed(Backed(letter.received_at, letter.message, letter)))
            other = _other(letter.message, letter.case_id, letter.reason)
            writer.write(
                {"received_at": letter.received_at, "event": ("streamgrade.OtherMessage", other)}
            )
    if log.erasing().noted != erasing.noted:
        raise _erasing_now(log)
    checksum = ("streamgrade.Checksum", {"sha256": digest.digest()})
    writer.write({"received_at": 0, "event": checksum})
    writer.flush()
    return int(about["events"])


def _erasing_now(log: Log) -> StreamgradeError:
    return StreamgradeError(
        f"Cases are being erased from {log.path}. Export again once a consumer has finished that; "
        "if none runs, `streamgrade consume --once` does it."
    )


def _renumbered(handover: Handover, log: Log) -> Handover:
    """Return it with the positions of a restored log, which has no holes where cases were."""
    places, last = {0: 0}, 0
    for position in sorted({handover.position, *(i.position for i in handover.incidents)}):
        places[position], last = places[last] + log.count(position, last), position
    incidents = [i._replace(position=places[i.position]) for i in handover.incidents]
    return handover._replace(position=places[handover.position], incidents=incidents)


def _summed(backed: Backed) -> bytes:
    letter = backed.dead_letter and [backed.dead_letter.case_id, backed.dead_letter.reason]
    return json.dumps([backed.received_at, len(backed.message), letter]).encode() + backed.message


def _other(message: bytes, case_id: str | None, reason: str | None) -> dict[str, Any]:
    return {"message": message, "case_id": case_id, "dead_letter_reason": reason}


class Backup:
    """Reading one gives back each message's very bytes, under the schema that it had."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open("rb") as file:
                metadata = fastavro.block_reader(file).metadata
            self.about: dict[str, Any] = json.loads(metadata[_ABOUT])
            branches = json.loads(metadata["avro.schema"])["fields"][1]["type"]
            self._branches = [wire_schema(json.dumps(branch)) for branch in branches]
            is_newer, self.events = self.about["format"] > BACKUP_FORMAT, int(self.about["events"])
        except Exception:
            raise StreamgradeError(
                f"{path} is Avro, but not a whole file from `streamgrade export --events`. "
                "Pass such a file, or JSON."
            ) from None
        if is_newer:
            raise StreamgradeError(f"{path} is from a newer streamgrade. Upgrade streamgrade.")

    def __iter__(self) -> Iterator[Backed]:
        """Raises at the end if the file was damaged, so go through it once before storing."""
        digest, stated = hashlib.sha256(json.dumps(self.about).encode()), None
        try:
            with self.path.open("rb") as file:
                for block in fastavro.block_reader(file):
                    for _ in range(block.num_records):
                        backed = self._next(block.bytes_)  # type: ignore[attr-defined]
                        if isinstance(backed, bytes):
                            stated = backed
                        else:
                            digest.update(_summed(backed))
                            yield backed
        except Exception as error:  # fastavro has no error class of its own for bad bytes
            raise self._broken(type(error).__name__) from None
        if stated != digest.digest():
            raise self._broken("its checksum is missing or wrong")

    def _next(self, data: BytesIO) -> Backed | bytes:
        received_at: Any = fastavro.schemaless_reader(data, "long")
        branch: Any = fastavro.schemaless_reader(data, "long")
        header, schema = self._branches[branch]
        start = data.tell()
        fields: Any = fastavro.schemaless_reader(data, schema)
        if "sha256" in fields:
            return bytes(fields["sha256"])
        if "dead_letter_reason" not in fields:
            return Backed(received_at, header + data.getbuffer()[start : data.tell()], None)
        message, reason = fields["message"], fields["dead_letter_reason"]
        letter = DeadLetter(received_at, fields["case_id"], reason, message) if reason else None
        return Backed(received_at, message, letter)

    def _broken(self, sign: str) -> StreamgradeError:
        return StreamgradeError(f"{self.path} is damaged or cut short ({sign}). Use another copy.")
