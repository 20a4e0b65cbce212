"""A set's lock file: what each case was when its version was made, and which slice it is in."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec

from streamgrade.events.digests import short_digest
from streamgrade.events.problems import quote
from streamgrade.harness.case_sets.reading import SETTINGS_FILE, Case, SetSettings
from streamgrade.store.case_tables import read_case_table, write_case_table

LOCK_FORMAT = 1
LOCK_FILE = "set.lock"

Slice = Literal["smoke", "rest", "held-out"]


class Locked(msgspec.Struct):
    digest: str
    slice: Slice


class Lock(msgspec.Struct, rename="camel"):
    set_version: str
    # Every version so far, so that an old name can't come back with other cases.
    versions: dict[str, str]
    cases: dict[str, Locked]


def read_lock(folder: Path) -> Lock:
    path = folder / LOCK_FILE
    if not path.exists():
        return Lock("", {}, {})
    return read_case_table(path, Lock, LOCK_FORMAT, "a case set's lock")


def write_lock(folder: Path, lock: Lock) -> None:
    write_case_table(folder / LOCK_FILE, lock, LOCK_FORMAT)


def next_lock(cases: Sequence[Case], settings: SetSettings, old: Lock) -> Lock:
    by_category = defaultdict(list)
    for case in cases:
        by_category[case.category].append(case.id)
    slices: dict[str, Slice] = {}
    for ids in by_category.values():
        slices |= _slices(ids, settings, old)
    digests = {case.id: case.digest for case in cases}
    return Lock(
        settings.set_version,
        old.versions | {settings.set_version: short_digest(digests)},
        {case_id: Locked(digest, slices[case_id]) for case_id, digest in digests.items()},
    )


def _slices(ids: list[str], settings: SetSettings, old: Lock) -> dict[str, Slice]:
    """Cases keep their slice as the set grows. One that has been in view is never held out."""
    ids = sorted(ids, key=lambda case_id: hashlib.sha256(case_id.encode()).digest())
    was = {case_id: old.cases[case_id].slice for case_id in ids if case_id in old.cases}
    held = {i for i, name in was.items() if name == "held-out" and settings.held_out_share}
    wanted = int(round(len(ids) * settings.held_out_share, 6))
    held.update([i for i in ids if i not in was][: max(0, wanted - len(held))])
    in_view = sorted((i for i in ids if i not in held), key=lambda i: was.get(i) != "smoke")
    smoke = set(in_view[: settings.smoke_per_category])
    return {i: "held-out" if i in held else "smoke" if i in smoke else "rest" for i in ids}


def unversioned_changes(cases: Sequence[Case], old: Lock, new: Lock) -> list[str]:
    version = new.set_version
    if old.versions.get(version) in (None, new.versions[version]):
        return []
    fix = f"give {SETTINGS_FILE} a new setVersion"
    changes = [
        f"{case.place}: {quote(case.id)} {'has changed' if case.id in old.cases else 'is new'}"
        for case in cases
        if case.id not in old.cases or old.cases[case.id].digest != case.digest
    ] + [f"{quote(case_id)} is gone" for case_id in old.cases if case_id not in new.cases]
    if old.set_version != version or not changes:
        return [f"the setVersion {quote(version)} was used before for other cases; {fix}"]
    return [f"{change} since {quote(version)} was locked; {fix}" for change in changes]
