"""Checking a whole store, beside whatever is running on it, and rebuilding its damaged views."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from streamgrade.replay.verifying.findings import MISREAD, Finding, sqlite_complaint
from streamgrade.replay.verifying.logs import log_findings
from streamgrade.replay.verifying.views import differences
from streamgrade.store import database
from streamgrade.store.directory import Store
from streamgrade.store.log import Log
from streamgrade.store.log_file import DamagedLogError
from streamgrade.store.log_reading import DamagedEventError
from streamgrade.store.losses import last_graded
from streamgrade.store.view import View
from streamgrade.stream.handover import outgoing_view
from streamgrade.stream.status import Version


@dataclass
class Checked:
    logs: int = 0
    events: int = 0
    views: int = 0
    findings: list[Finding] = field(default_factory=list)


def check_store(store: Store) -> Checked:
    checked, partitions = Checked(), store.partitions()
    graded = {int(p.stem) for p in store.root.glob("views/*/[0-9]*.db") if last_graded(p)[0]}
    for partition in sorted(graded.difference(partitions)):
        problem = "It is gone, and a view shows that it had events."
        checked.findings.append(Finding("log-missing", store.log_path(partition), problem))
    for partition in partitions:
        path = store.log_path(partition)
        checked.logs += 1
        if complaint := sqlite_complaint(path):
            checked.findings.append(Finding("log-corrupt", path, f"SQLite says: {complaint}."))
            continue
        try:
            with closing(store.open_log(partition)) as log:
                _check_partition(store, partition, log, checked)
        except DamagedLogError as error:
            checked.findings.append(Finding("log-corrupt", path, f"Can't read it: {error.sign}."))
    return checked


def _check_partition(store: Store, partition: int, log: Log, checked: Checked) -> None:
    try:
        findings = list(log_findings(store, partition, log))
    except MISREAD:
        raise log.damaged("a row holds what no row should") from None
    checked.events += log.count(log.end())
    checked.findings += findings
    # A view of a damaged log may be right where the log is not, so it is left alone.
    for version in () if findings else store.versions():
        path, erasing = store.view_path(version, partition), log.erasing()
        found = list(_view_findings(store, version, partition, log))
        if found and (erasing.removed < erasing.noted or erasing[:2] != log.erasing()[:2]):
            problem = "An erasure is under way."
            found = [Finding("unchecked", path, problem)]
        checked.views += path.exists()
        checked.findings += found


def _view_findings(store: Store, version: str, partition: int, log: Log) -> Iterator[Finding]:
    path, config = store.view_path(version, partition), store.config_of(version)
    # A partition that moved to another consumer stays under the version that it had.
    handover = log.last_handover()
    is_live = version == store.settings().get("live_version") == (handover and handover.version)
    if not path.exists():
        if is_live:
            yield Finding("view-missing", path, "It is gone.")
    elif complaint := sqlite_complaint(path):
        yield Finding("view-corrupt", path, f"SQLite says: {complaint}.")
    elif not Version(version, config).is_reproducible():
        if is_live:
            problem = "Its rules, plug-in or stored config have changed since it was graded."
            yield Finding("unchecked", path, problem)
    elif problem := _difference(path, Version(version, config), log, is_live):
        yield Finding("view-differs", path, problem)


def _difference(path: Path, version: Version, log: Log, is_live: bool) -> str:
    try:
        view = View.open(path, version.config, log)
        if view is None:
            # No consumer would use it, and no report reads it.
            return "It is of another log or release." if is_live else ""
        view.close()
        with TemporaryDirectory(prefix="streamgrade-") as scratch:
            parts = differences(path, version.config, log, Path(scratch))
    except (*MISREAD, msgspec.DecodeError, DamagedEventError):
        return "It holds what no view should."
    except sqlite3.DatabaseError as error:
        # The copy can only be read-only if the view's header says so.
        if not (database.is_damage(error) or "readonly" in str(error)):
            raise
        return f"SQLite says: {database.sign_of(error)}."
    return f"It differs from the log in its {', '.join(parts)}." if parts else ""


def rebuild_view(store: Store, path: Path) -> bool:
    """Delete a view. Return False if it is left to a consumer to build it again."""
    partition = int(path.stem)
    # Not its WAL, which may by then be that of a running consumer's new view.
    path.unlink(missing_ok=True)
    lock = store.consumer_lock(partition)
    if not lock.acquire():
        return False
    try:
        with closing(store.open_log(partition)) as log:
            handover = log.last_handover()
            if handover is None or handover.version != path.parent.name:
                return False
            if view := outgoing_view(store, partition, log, handover):
                view.close()
            return view is not None
    finally:
        lock.release()
