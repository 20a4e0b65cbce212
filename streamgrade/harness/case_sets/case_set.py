"""A case set that has passed its check."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from streamgrade.analysis.held_out import HELD_OUT, stand_in_id
from streamgrade.errors import StreamgradeError
from streamgrade.harness.case_sets.checking import problems_in
from streamgrade.harness.case_sets.lock import (
    LOCK_FILE,
    Lock,
    next_lock,
    read_lock,
    unversioned_changes,
    write_lock,
)
from streamgrade.harness.case_sets.reading import Case, SetSettings, read_cases

# The slices that each subset runs.
SUBSETS = {"smoke": ("smoke",), "full": ("smoke", "rest"), HELD_OUT: (HELD_OUT,)}
_SHOWN_PROBLEMS = 50


@dataclass(frozen=True)
class CaseSet:
    version: str
    cases: list[Case]
    lock: Lock
    settings: SetSettings

    def subset(self, name: str) -> list[Case]:
        """Return the cases as they enter the log: held-out ones without their id and category."""
        chosen = [case for case in self.cases if self.lock.cases[case.id].slice in SUBSETS[name]]
        return [self._as_recorded(case, name == HELD_OUT) for case in chosen]

    def _as_recorded(self, case: Case, is_held_out: bool) -> Case:
        if is_held_out:
            case = replace(case, id=stand_in_id(case.id), category=HELD_OUT)
        # Notes are left out: they may be edited within a version, and the event must stay the same.
        record = {key: case.record[key] for key in ("payment", "fixtures", "expected")}
        named = {"id": case.id, "category": case.category, "setVersion": self.version}
        return replace(case, record=named | record)


def checked_set(folder: Path, settings: SetSettings, *, update: bool = False) -> CaseSet:
    """Return the set, or raise with all that is wrong. With `update`, lock a new version."""
    cases, problems = read_cases(folder, settings)
    is_whole = not problems
    problems += problems_in(cases, settings)
    old = read_lock(folder)
    new = next_lock(cases, settings, old)
    if is_whole:
        problems += unversioned_changes(cases, old, new)
    if problems:
        lines = [f"{problem}." for problem in problems[:_SHOWN_PROBLEMS]]
        lines.append(f"Problems in the case set {folder}: {len(problems):,}.")
        raise StreamgradeError("\n".join(lines))
    if new != old:
        if not update:
            raise StreamgradeError(
                f"{folder / LOCK_FILE} is {'out of date' if old.cases else 'missing'}. Run "
                f"`streamgrade check-cases --cases {shlex.quote(str(folder))} --update`, and "
                "commit it."
            )
        write_lock(folder, new)
    return CaseSet(settings.set_version, cases, new, settings)
