"""A case set as curation sees it: what it has decided on, and what it would accept."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from streamgrade.errors import StreamgradeError
from streamgrade.events.digests import ledger_digest
from streamgrade.events.problems import quote
from streamgrade.harness.case_sets.case_set import CaseSet
from streamgrade.harness.case_sets.checking import faults_in
from streamgrade.harness.case_sets.growing import ADDED_FOLDER, add_cases
from streamgrade.harness.case_sets.reading import SETTINGS_FILE, Case
from streamgrade.review.curation.drafts import Draft
from streamgrade.review.curation.key import KEY_VARIABLE
from streamgrade.review.curation.patterns import pattern_of

_DECLINED_FILE = "declined.txt"


class Saved(NamedTuple):
    added: list[Draft]
    declined: list[Draft]
    # The set already had these, under their id or with the same payment and ledger.
    repeated: list[Draft]
    file: Path | None


class Collection:
    def __init__(self, folder: Path, case_set: CaseSet) -> None:
        self.folder, self.case_set = folder, case_set
        self.ids = {case.id for case in case_set.cases}
        self._declined_file = folder / ADDED_FOLDER / _DECLINED_FILE
        exists = self._declined_file.exists()
        listed = self._declined_file.read_text("utf-8-sig", "replace") if exists else ""
        self.declined = set(listed.split())
        self._counts = Counter(case.category for case in case_set.cases)

    @property
    def categories(self) -> list[str]:
        return self.case_set.settings.categories or sorted(self._counts)

    def patterns(self) -> set[str]:
        return {pattern_of(case.record) for case in self.case_set.cases}

    def require_key(self, fingerprint: str) -> None:
        """Under another key, a case that the set has would have another id, and come again."""
        origins = (case.record.get("curated") for case in self.case_set.cases)
        used = {str(origin.get("key")) for origin in origins if isinstance(origin, dict)}
        if used and fingerprint not in used:
            raise StreamgradeError(
                f"The cases in {self.folder} were curated under another key. Give that one with "
                f"--key-file or {KEY_VARIABLE}. If it is lost, pass --new-key; payments that the "
                "set already has may then be proposed again."
            )

    def category_fault(self, category: str) -> str | None:
        settings = self.case_set.settings
        if category in self.categories or (
            not settings.categories and settings.min_cases_per_category <= 1
        ):
            return None
        return (
            f"the category {quote(category)} is not among {', '.join(self.categories)}; "
            f"choose one, or change {SETTINGS_FILE} first"
        )

    def faults(self, draft: Draft) -> list[str]:
        if not draft.case["expected"]:
            return ["it has no expected answer; give one"]
        if fault := self.category_fault(draft.category):
            return [fault]
        case = Case(draft.id, draft.category, draft.record, draft.id)
        return [*faults_in(case, self.case_set.settings)]

    def save(self, drafts: Sequence[Draft], version: str) -> Saved:
        """Add every pick under the new version, or none."""
        picks = [draft for draft in drafts if draft.decision == "add"]
        if faults := [f"{pick.id}: {fault}." for pick in picks for fault in self.faults(pick)]:
            raise StreamgradeError("\n".join([*faults, "Nothing was added."]))
        records = (case.record for case in self.case_set.cases)
        known = self.ids | {ledger_digest(case["payment"], case["fixtures"]) for case in records}
        added: list[Draft] = []
        repeated: list[Draft] = []
        for pick in picks:
            marks = {pick.id, ledger_digest(pick.case["payment"], pick.case["fixtures"])}
            (added if known.isdisjoint(marks) else repeated).append(pick)
            known |= marks
        new = [pick.record for pick in added]
        file = add_cases(self.folder, self.case_set, new, version) if added else None
        declined = [draft for draft in drafts if draft.decision == "decline"]
        unwanted = {draft.id for draft in (*declined, *repeated)} - self.ids
        unwanted -= {pick.id for pick in added}
        if unwanted - self.declined:
            self._declined_file.parent.mkdir(exist_ok=True)
            self._declined_file.write_text(
                "".join(f"{i}\n" for i in sorted(self.declined | unwanted))
            )
        return Saved(added, declined, repeated, file)
