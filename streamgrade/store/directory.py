"""A store: the folder that holds the log, the views and their settings."""

import hashlib
import json
import os
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from streamgrade.errors import StreamgradeError
from streamgrade.events.codec import SCHEMA_FILES, Decoder, own_schema, published_schema
from streamgrade.grading.config import Config, parse_config, version_of
from streamgrade.store.locks import Lock, turn_to_write
from streamgrade.store.log import Log
from streamgrade.store.root import make_root

STORE_FORMAT = 1
# From its first erasure on. A release that doesn't know of them would let the cases back in.
ERASED_FORMAT = 2
_FOLDERS = ("log", "schemas", "versions", "views", "locks")


class Store:
    def __init__(self, root: Path) -> None:
        """Open a store that exists."""
        self.root = root
        self.decoder = Decoder(self.schema_texts)
        found = self.settings().get("format")
        if found not in (STORE_FORMAT, ERASED_FORMAT):
            raise StreamgradeError(
                f"The store {root} has format {found}, and this streamgrade reads up to "
                f"{ERASED_FORMAT}. Upgrade streamgrade."
            )

    @staticmethod
    def exists(root: Path) -> bool:
        return (root / "store.json").is_file()

    @classmethod
    def open_for_writing(cls, root: Path) -> "Store":
        """Open a store, and create it if need be. Payments are private, so only its owner can."""
        if cls.exists(root):
            cls(root)  # Refuses another format before anything is written.
        make_root(root)
        for folder in _FOLDERS:
            (root / folder).mkdir(0o700, exist_ok=True)
        with turn_to_write(root / "locks" / "settings"):
            # Other releases read this one's events with these.
            for model, name in SCHEMA_FILES.items():
                path = root / "schemas" / f"{own_schema(model).header[2:].hex()}.{name}"
                if not path.exists():
                    write_whole(path, published_schema(model))
            if not cls.exists(root):
                write_whole(root / "store.json", json.dumps({"format": STORE_FORMAT}))
        return cls(root)

    def settings(self) -> dict[str, Any]:
        if not self.exists(self.root):
            raise StreamgradeError(
                f"There is no store at {self.root}. Pass --store DIR, or start one with "
                "`streamgrade ingest FILE`."
            )
        return _read_object(self.root / "store.json")

    def update_settings(self, **changes: Any) -> None:
        with turn_to_write(self.root / "locks" / "settings"):
            write_whole(self.root / "store.json", json.dumps(self.settings() | changes, indent=2))

    def partitions(self) -> list[int]:
        """Return the partitions whose log is in this store."""
        return sorted(int(path.stem) for path in (self.root / "log").glob("[0-9]*.db"))

    def open_log(self, partition: int = 0) -> Log:
        return Log(self.log_path(partition), self.decoder, self._raise_format)

    def log_path(self, partition: int) -> Path:
        return self.root / "log" / f"{partition}.db"

    def has_erasures(self) -> bool:
        return bool(self.settings()["format"] >= ERASED_FORMAT)

    def erased_among(self, case_ids: Collection[str]) -> set[str]:
        erased: set[str] = set()
        # Every partition gets every erasure, but the copy of one that has moved may be behind.
        for partition in self.partitions() if self.has_erasures() else ():
            with closing(self.open_log(partition)) as log:
                erased |= log.erased_among(case_ids)
        return erased

    def _raise_format(self) -> None:
        if not self.has_erasures():
            self.update_settings(format=ERASED_FORMAT)

    def view_path(self, version: str, partition: int) -> Path:
        return self.root / "views" / version / f"{partition}.db"

    def consumer_lock(self, partition: int) -> Lock:
        return Lock(self.root / "locks" / f"consumer-{partition}")

    def live_version(self) -> tuple[str, Config]:
        """Return the grader version that reports read; the default one until a consumer ran."""
        version = self.settings().get("live_version")
        if version is None:
            config = parse_config(None)
            return version_of(config), config
        return version, self.config_of(version)

    def wanted_config(self) -> Config:
        """Return the config last given to a consumer, whose view may still be unfinished."""
        version = self.settings().get("wanted_version")
        return self.config_of(version) if version else self.live_version()[1]

    def versions(self) -> list[str]:
        """Return the grader versions whose config is kept, the oldest first."""
        paths = sorted((self.root / "versions").glob("*.json"), key=lambda p: p.stat().st_mtime_ns)
        return [path.stem for path in paths]

    def config_of(self, version: str) -> Config:
        return parse_config(_read_object(self.root / "versions" / f"{version}.json"))

    def add_schema(self, text: str) -> None:
        with turn_to_write(self.root / "locks" / "settings"):
            if text not in self.schema_texts():
                name = hashlib.sha256(text.encode()).hexdigest()[:16]
                write_whole(self.root / "schemas" / f"{name}.avsc", text)

    def add_version(self, config: Config, version: str | None = None) -> str:
        """Keep a config under its version, which only a restore has reason to give."""
        version = version or version_of(config)
        with turn_to_write(self.root / "locks" / "settings"):
            path = self.root / "versions" / f"{version}.json"
            if not path.exists():
                write_whole(path, config.model_dump_json(indent=2, exclude_none=True))
        return version

    def schema_texts(self) -> Iterator[str]:
        for path in (self.root / "schemas").glob("*.avsc"):
            yield path.read_text(encoding="utf-8-sig", errors="replace")


def _read_object(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise StreamgradeError(f"{path} is damaged. Restore it from a backup.") from None


def write_whole(path: Path, text: str) -> None:
    draft = path.with_suffix(".new")
    with draft.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
