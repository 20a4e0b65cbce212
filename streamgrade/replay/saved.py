"""Replays that are kept under a name. Each finished unit is a file, so they can be resumed."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import msgspec
import numpy as np

from streamgrade.analysis.trials import Trials
from streamgrade.errors import StreamgradeError
from streamgrade.grading.config import Config, version_of
from streamgrade.replay.gaps import Gaps
from streamgrade.replay.scope import Selection
from streamgrade.replay.units import Regraded, Unit
from streamgrade.replay.what_if import WhatIf
from streamgrade.store.directory import Store, write_whole
from streamgrade.store.locks import Lock
from streamgrade.store.view import VIEW_FORMAT

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


class Plan(msgspec.Struct):
    """All that decides a replay's result. With the log, it is enough to make that again."""

    created_at: int
    # The options as they were typed, to tell a resumed command from a different one.
    asked: dict[str, str]
    live_version: str
    version: str
    what_if: WhatIf
    # Only thresholds or costs differ, so the live side is all that has to be kept.
    reuses_live: bool
    selection: Selection
    as_of: int | None
    positions: dict[int, int]
    gaps: Gaps
    units: list[Unit]
    is_done: bool = False
    # The last erasure that each partition had been through when the kept parts were made.
    erased: dict[int, int] = {}


class SavedReplay:
    """One named replay's folder."""

    def __init__(self, store: Store, name: str) -> None:
        if not _NAME.fullmatch(name):
            raise StreamgradeError(
                f"{name!r} can't name a replay. Use letters, digits, dots, dashes and underscores."
            )
        self.name = name
        self._folder = store.root / "replays" / name
        self._lock = Lock(store.root / "locks" / f"replay-{name}")

    @contextmanager
    def held(self) -> Iterator[None]:
        if not self._lock.acquire():
            raise StreamgradeError(f"The replay {self.name} is running elsewhere. Let it finish.")
        try:
            yield
        finally:
            self._lock.release()

    def plan(self) -> Plan | None:
        try:
            return msgspec.json.decode((self._folder / "plan.json").read_bytes(), type=Plan)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError:
            raise StreamgradeError(
                f"The replay {self.name} is damaged. Run `streamgrade replays --drop {self.name}`."
            ) from None

    def save_plan(self, plan: Plan) -> None:
        self._folder.parent.mkdir(0o700, exist_ok=True)
        self._folder.mkdir(exist_ok=True)
        write_whole(self._folder / "plan.json", msgspec.json.encode(plan).decode())

    def drop(self) -> None:
        if not self._folder.is_dir():
            raise StreamgradeError(f"There is no replay {self.name}. See `streamgrade replays`.")
        with self.held():
            shutil.rmtree(self._folder)

    def drop_parts(self) -> None:
        for path in self._folder.glob("*.npz"):
            path.unlink()

    def shelf(self, version: str, reuses_live: bool) -> "Shelf":
        return Shelf(self, version, reuses_live)

    def get(self, key: str) -> Regraded | None:
        """Return None for a part that is absent, damaged or of another format."""
        try:
            with self._path(key).open("rb") as file, np.load(file) as stored:
                columns = dict(stored)
        except (FileNotFoundError, BadZipFile, ValueError, EOFError):
            return None
        names, unreadable = json.loads(columns.pop(":about").tobytes())
        return Regraded(Trials(columns, list(map(tuple, names))), unreadable)

    def put(self, key: str, part: Regraded) -> None:
        about = json.dumps([part.trials.names, part.unreadable]).encode()
        arrays: dict[str, Any] = part.trials.columns | {":about": np.frombuffer(about, np.uint8)}
        draft = self._folder / "draft.npz"
        np.savez(draft, **arrays)
        draft.replace(self._path(key))

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.{VIEW_FORMAT}.npz"


class Shelf(NamedTuple):
    """Where a saved replay keeps its finished units."""

    replay: SavedReplay
    version: str
    reuses_live: bool

    def get(self, unit: Unit) -> Regraded | None:
        return self.replay.get(_key_of(unit))

    def put(self, unit: Unit, part: Regraded) -> None:
        self.replay.put(_key_of(unit), part)

    def require_reproducible(self, config: Config) -> None:
        if version_of(config) != self.version:
            raise StreamgradeError(
                f"The rules or the plug-in have changed since the replay {self.replay.name} began. "
                f"Run `streamgrade replays --drop {self.replay.name}`, and start it again."
            )


def _key_of(unit: Unit) -> str:
    return hashlib.sha256(msgspec.json.encode(unit)).hexdigest()[:16]


def saved_replays(store: Store) -> list[SavedReplay]:
    return [
        SavedReplay(store, p.parent.name) for p in sorted(store.root.glob("replays/*/plan.json"))
    ]
