"""Asking a person about each draft, in a terminal."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.present.output import CAUTION, Screen, say
from streamgrade.present.text import counted, harmless

if TYPE_CHECKING:
    from streamgrade.harness.tools import Json
    from streamgrade.review.curation.collection import Collection
    from streamgrade.review.curation.drafts import Draft

_ALLOCATION = re.compile(r"\s*(.+?)\s*=\s*(-?\d{1,18})\s*")
_OR_ESCALATE = " or escalate"
_ANSWER_FORMS = 'Write "escalate TAG ...", or "INVOICE=MINOR_UNITS, ..." and perhaps "or escalate".'


def pick(drafts: Sequence["Draft"], collection: "Collection", version: str) -> bool:
    """Set the drafts' decisions, and return whether the person wants them saved."""
    # Once it is loaded, the arrow keys work in `input`.
    import readline  # noqa: F401

    screen = Screen()
    for number, draft in enumerate(drafts, 1):
        screen.heading(f"{number} of {len(drafts)}: {draft.id}")
        if not _decide(screen, draft, collection):
            break
    added, declined = (sum(d.decision == kind for d in drafts) for kind in ("add", "decline"))
    if not (added or declined):
        return False
    steps = [f"add {counted(added, 'case')} as {version}"] * bool(added)
    steps += [f"decline {declined:,}"] * bool(declined)
    return _choose(f"Save, and {' and '.join(steps)}? [y]es, [n]o", "yn", None) == "y"


def _decide(screen: Screen, draft: "Draft", collection: "Collection") -> bool:
    """Return False once the person has had enough."""
    _show(screen, draft)
    while True:
        choice = _choose("[a]dd, [d]ecline, [l]ater, [h]ide a word, [q]uit", "adlhq", "l")
        if choice == "h":
            _hide(draft, _ask("The word or words to take out"))
            _show(screen, draft)
        elif choice != "a":
            draft.decision = "decline" if choice == "d" else "later"
            return choice != "q"
        elif _confirm(draft, collection):
            draft.decision = "add"
            return True


def _show(screen: Screen, draft: "Draft") -> None:
    for reason in draft.reasons:
        screen.line(reason)
    for key, value in draft.case["payment"].items():
        screen.line(f"  {key}: {jsontext.dump(value)}")
    for key, value in draft.case["fixtures"].items():
        screen.line(f"  {key}:")
        for item in value if isinstance(value, list) else [value]:
            screen.line(f"    {jsontext.dump(item)}")
    screen.line(f"  expected: {jsontext.dump(draft.case['expected'] or None)}")
    if draft.kept_words:
        screen.line(f"Left as they were; hide any name: {', '.join(draft.kept_words)}", CAUTION)


def _hide(draft: "Draft", text: str) -> None:
    from streamgrade.review.curation.fields import Kind, rebuilt

    if not text:
        return
    word = re.compile(
        rf"(?<![^\W\d_])(?:{'|'.join(map(re.escape, text.split()))})(?![^\W\d_])", re.I
    )

    def hidden(kind: Kind, value: object) -> object:
        is_text = isinstance(value, str) and kind is not Kind.PUBLIC
        return word.sub("[hidden]", str(value)) if is_text else value

    draft.case = rebuilt(draft.case, hidden, lambda key: word.sub("[hidden]", key))
    draft.kept_words = [kept for kept in draft.kept_words if not word.fullmatch(kept)]


def _confirm(draft: "Draft", collection: "Collection") -> bool:
    while fault := collection.category_fault(category := _ask("Category", draft.category)):
        say(f"{fault[0].upper()}{fault[1:]}.")
    draft.category, standing = category, _as_words(draft.case["expected"])
    while (words := _ask("Answer", standing)) != standing or not words:
        if expected := _as_expected(words):
            draft.case["expected"] = expected
            break
        say(_ANSWER_FORMS)
    for fault in (faults := collection.faults(draft)):
        say(f"It can't be added like this: {fault}.")
    return not faults


def _as_words(expected: "Json") -> str:
    if expected.get("kind") != "match":
        return " ".join(["escalate", *expected.get("reasonTags", ())]) if expected else ""
    pairs = (f"{item['invoiceId']}={item['amountMinor']}" for item in expected["allocations"])
    return ", ".join(pairs) + _OR_ESCALATE * bool(expected.get("escalateAlsoAcceptable"))


def _as_expected(words: str) -> "Json | None":
    if words.lower().split()[:1] == ["escalate"]:
        return {"kind": "escalate", "reasonTags": words.replace(",", " ").split()[1:]}
    pairs = [_ALLOCATION.fullmatch(part) for part in words.removesuffix(_OR_ESCALATE).split(",")]
    if not all(pairs):
        return None
    allocations = [{"invoiceId": pair[1], "amountMinor": int(pair[2])} for pair in pairs if pair]
    expected: Json = {"kind": "match", "allocations": allocations}
    return expected | {"escalateAlsoAcceptable": True} if words.endswith(_OR_ESCALATE) else expected


def _choose(question: str, letters: str, default: str | None) -> str:
    while True:
        choice = _ask(question, default or "")[:1].lower()
        if choice and choice in letters:
            return choice


def _ask(question: str, default: str = "") -> str:
    try:
        return (
            input(harmless(f"{question} ({default}): " if default else f"{question}: ")).strip()
            or default
        )
    except EOFError:
        raise StreamgradeError(
            "\nThe input ended, so nothing was saved. Without a terminal, use --out FILE."
        ) from None
