"""Adding cases to a set, as its next version."""

import io
import json
import re
from collections.abc import Sequence
from pathlib import Path

from ruamel.yaml import YAML

from streamgrade.errors import StreamgradeError
from streamgrade.events.problems import quote
from streamgrade.harness.case_sets.case_set import CaseSet, checked_set
from streamgrade.harness.case_sets.lock import LOCK_FILE
from streamgrade.harness.case_sets.reading import SETTINGS_FILE, SetSettings
from streamgrade.harness.tools import Json

ADDED_FOLDER = "curated"

_LAST_NUMBER = re.compile(r"\d{1,18}$")
_DATE = re.compile(r"\d{4}-\d\d(?:-\d\d)?$")


def next_version(case_set: CaseSet, asked: str | None) -> str:
    used = case_set.lock.versions
    if asked is not None:
        version = SetSettings.parse({"setVersion": asked}).set_version
        if version in used:
            raise StreamgradeError(f"The set version {quote(asked)} is taken. Name a new one.")
        return version
    version = case_set.version
    while version in used:
        if (last := _LAST_NUMBER.search(version)) and not _DATE.search(version):
            version = version[: last.start()] + str(int(last[0]) + 1).zfill(len(last[0]))
        else:
            version += "+2" if last else "-2"
    return version


def add_cases(folder: Path, case_set: CaseSet, records: Sequence[Json], version: str) -> Path:
    """Lock the set with these cases under the new version, or leave it as it was."""
    added = folder / ADDED_FOLDER / f"{re.sub(r'[^A-Za-z0-9_.+-]', '_', version)}.jsonl"
    before = {folder / name: (folder / name).read_bytes() for name in (SETTINGS_FILE, LOCK_FILE)}
    yaml, changed = YAML(), io.BytesIO()
    yaml.width, yaml.preserve_quotes = 1000, True
    settings = yaml.load(before[folder / SETTINGS_FILE])
    settings["setVersion"] = version
    yaml.dump(settings, changed)
    added.parent.mkdir(exist_ok=True)
    if added.exists():
        raise StreamgradeError(f"{added} exists. Name another version with --set-version.")
    try:
        lines = (json.dumps(record, ensure_ascii=False) + "\n" for record in records)
        added.write_text("".join(lines), encoding="utf-8")
        (folder / SETTINGS_FILE).write_bytes(changed.getvalue())
        checked_set(
            folder, case_set.settings.model_copy(update={"set_version": version}), update=True
        )
    except BaseException:
        added.unlink(missing_ok=True)
        for path, content in before.items():
            path.write_bytes(content)
        raise
    return added
