"""Drafts in a YAML file, for a person to edit. What it holds is what is saved."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel
from ruamel.yaml import YAML

from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.events.models import Name
from streamgrade.grading.sections import Section
from streamgrade.review.curation.drafts import Decision, Draft

_ADVICE = """\
# Proposals for the case set. Nothing is added until `streamgrade curate --apply FILE`.
# For each, check the category, the expected answer and the text, and edit what is wrong.
# Then set its decision: add, decline (never propose it again) or later.
# keptWords lists the words that were left as they were. Remove any name among them from the text.
"""


class _Entry(Section):
    model_config = ConfigDict(alias_generator=to_camel)

    id: Annotated[str, Field(pattern=r"^curated-[0-9a-f]+$")]
    decision: Decision
    why: list[str]
    kept_words: list[str] = Field(default_factory=list)
    category: Name
    expected: dict[str, Any] | None
    payment: dict[str, Any]
    fixtures: dict[str, Any]


class _File(Section):
    format: Literal[1]
    key: str
    synthetic: bool
    proposals: list[_Entry]


def write_picks(path: Path, drafts: Sequence[Draft]) -> None:
    entries = [
        {"id": d.id, "decision": d.decision, "why": d.reasons, "keptWords": d.kept_words}
        | {"category": d.category, "expected": d.case["expected"] or None}
        | {"payment": d.case["payment"], "fixtures": d.case["fixtures"]}
        for d in drafts
    ]
    head = {"format": 1, "key": drafts[0].fingerprint, "synthetic": drafts[0].is_synthetic}
    # The text has not been checked by anyone yet, so only its owner may read it.
    with open(
        path, "x", encoding="utf-8", opener=lambda p, flags: os.open(p, flags, 0o600)
    ) as file:
        file.write(_ADVICE)
        yaml = YAML()
        yaml.width = 1000
        yaml.dump(head | {"proposals": entries}, file)


def parse_picks(settings: Any) -> list[Draft]:
    if not isinstance(settings, dict) or "proposals" not in settings:
        raise StreamgradeError("this is not a file of proposals. Write one with --out FILE.")
    file = _File.parse(settings)
    return [
        Draft(
            entry.id,
            entry.why,
            entry.category,
            _as_json({"payment": entry.payment, "fixtures": entry.fixtures})
            | {"expected": _as_json(entry.expected or {})},
            entry.kept_words,
            file.key,
            file.synthetic,
            entry.decision,
        )
        for entry in file.proposals
    ]


def _as_json(value: dict[str, Any]) -> dict[str, Any]:
    """YAML reads an unquoted date as a date, and has other values that JSON lacks."""
    try:
        return dict(jsontext.parse(jsontext.dump(value)))
    except (TypeError, RecursionError) as error:
        raise StreamgradeError(f"a value has no JSON form ({error}). Put it in quotes.") from None
