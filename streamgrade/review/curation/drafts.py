"""A rewritten case that waits for a person's decision."""

from dataclasses import dataclass
from typing import Any, Literal

from streamgrade.grading.match.probing import sign_of_probing
from streamgrade.harness.case_sets.case_set import CaseSet
from streamgrade.harness.tools import Json
from streamgrade.review.curation.key import Key
from streamgrade.review.curation.patterns import category_of
from streamgrade.review.curation.pseudonyms import pseudonymised
from streamgrade.review.curation.sources import Source
from streamgrade.review.curation.synthetic import synthesised

Decision = Literal["add", "decline", "later"]


@dataclass
class Draft:
    id: str
    reasons: list[str]
    category: str
    # The payment, the fixtures and the expected answer, which is empty until someone gives it.
    case: Json
    kept_words: list[str]
    # Of the key that made it.
    fingerprint: str
    is_synthetic: bool
    decision: Decision = "later"

    @property
    def record(self) -> Json:
        origin = {
            "key": self.fingerprint,
            "values": "synthetic" if self.is_synthetic else "pseudonyms",
        }
        head = {"id": self.id, "category": self.category, "note": " ".join(self.reasons)}
        return head | {"curated": origin} | self.case


def draft_of(
    source: Source, reasons: list[str], key: Key, is_synthetic: bool, case_set: CaseSet
) -> Draft:
    case = source.case | {"expected": _answer_in(source.case["expected"])}
    if not case["expected"] and sign_of_probing(case["payment"]):
        case["expected"] = {"kind": "escalate", "reasonTags": ["instruction"]}
    if is_synthetic:
        rewritten = synthesised(
            case, key.only_for(source.case_id), case_set.settings.tolerance_minor
        )
    else:
        rewritten = pseudonymised(case, key)
    categories = {*case_set.settings.categories, *(known.category for known in case_set.cases)}
    return Draft(
        key.stand_in_id(source.case_id),
        reasons,
        source.category if source.category in categories else category_of(case),
        rewritten.case,
        rewritten.kept_words,
        key.fingerprint,
        is_synthetic,
    )


def _answer_in(expected: dict[str, Any]) -> Json:
    return {key: value for key, value in expected.items() if value is not None}
