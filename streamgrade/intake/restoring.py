"""Taking in the files that `export --events` wrote."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from streamgrade.clock import now_micros
from streamgrade.events.codec import Decoder, Entry
from streamgrade.events.problems import BadEventError
from streamgrade.grading.config import parse_config
from streamgrade.intake.sinks import Sink, open_sink
from streamgrade.progress import progress_bar
from streamgrade.store.backup import MAGIC, Backed, Backup
from streamgrade.store.directory import Store
from streamgrade.store.incidents import Incident
from streamgrade.store.log import Log
from streamgrade.store.log_reading import BATCH_BYTES, BATCH_EVENTS
from streamgrade.store.log_records import Appended, Message
from streamgrade.stream.kafka.target import Target


def is_backup(name: str) -> bool:
    if not Path(name).is_file():
        return False
    with Path(name).open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def restore(names: Sequence[str], root: Path, target: Target | None) -> Appended:
    """Check every file, then append its messages as they were, in their order."""
    backups, appended = [Backup(Path(name)) for name in names], Appended()
    events = sum(backup.events for backup in backups)
    with progress_bar("Checking", "events", events) as bar:
        for batch in (batch for backup in backups for batch in _batches(backup)):
            bar.update(len(batch))
    schemas = [text for backup in backups for text in backup.about["schemas"]]
    with (
        closing(open_sink(root, target, other_schemas=schemas.copy)) as sink,
        progress_bar("Storing", "events", events) as bar,
    ):
        for backup in backups:
            if target is None:
                _restore_settings(backup, Store(root))
            decoder = Decoder(backup.about["schemas"].copy)
            for batch in _batches(backup):
                is_local = isinstance(sink, Log)
                appended.add(_append(batch, sink) if is_local else _publish(batch, sink, decoder))
                bar.update(len(batch))
        if isinstance(sink, Log) and len(backups) == 1 and not appended.erased:
            _restore_handover(backups[0], sink)
    return appended


def _batches(backup: Backup) -> Iterator[list[Backed]]:
    batch: list[Backed] = []
    size = 0
    for backed in backup:
        batch.append(backed)
        size += len(backed.message)
        if len(batch) >= BATCH_EVENTS or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _append(batch: list[Backed], log: Sink) -> Appended:
    assert isinstance(log, Log)
    now = now_micros()
    appended = log.append_messages(
        [Message(message, at, max(at, now)) for at, message, letter in batch if letter is None]
    )
    for letter in filter(None, (backed.dead_letter for backed in batch)):
        is_kept = log.add_dead_letter(letter)
        appended.add(Appended(dead_letters=int(is_kept), erased=int(not is_kept)))
    return appended


def _publish(batch: list[Backed], sink: Sink, decoder: Decoder) -> Appended:
    """A dead letter has no sure key to go under, so it stays in the backup."""
    entries = []
    for _, message, letter in batch:
        try:
            if letter is None:
                event = decoder.decode(message)
                entries.append(Entry(event.case_id, event.identity(), message))
        except BadEventError:
            continue
    appended = sink.append(entries)
    appended.dead_letters += len(batch) - len(entries)
    return appended


def _restore_settings(backup: Backup, store: Store) -> None:
    for text in backup.about["schemas"]:
        store.add_schema(text)
    for version, settings in backup.about["versions"].items():
        if re.fullmatch("[0-9a-f]+", version):
            store.add_version(parse_config(settings), version)
    live = backup.about["live_version"]
    if live in store.versions() and not store.settings().get("live_version"):
        store.update_settings(live_version=live)


def _restore_handover(backup: Backup, log: Log) -> None:
    """It names positions, so it holds only in a log that is this backup and nothing else."""
    handover = backup.about["handover"]
    if handover and log.last_handover() is None and log.end() == backup.events:
        incidents = [Incident(*incident) for incident in handover["incidents"]]
        log.add_handover(handover["version"], handover["position"], incidents)
