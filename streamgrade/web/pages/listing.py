"""What a list says of each trial."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from streamgrade.analysis.held_out import HELD_OUT
from streamgrade.events.models import CaseOpened, TrialRecorded
from streamgrade.grading.config import Config, MatchConfig
from streamgrade.grading.plugin.config import GRADER_ERROR, PluginConfig
from streamgrade.store.view import CaseState, View
from streamgrade.web.pages.paperwork import amount, currency_in, payment_of

_TONES = {
    **dict.fromkeys(("wrong-match-auto", "forbidden", "wrong", "hallucinated"), "danger"),
    **dict.fromkeys(("correct-match", "correct-abstain", "correct", "abstain_ok"), "fine"),
    "pending": "unknown",
}


def tone_of(outcome: str, config: Config) -> str:
    if isinstance(config, PluginConfig) and outcome != "pending":
        is_danger = outcome in (*config.incidents, GRADER_ERROR)
        return "danger" if is_danger else "fine" if outcome in config.passes else "caution"
    # An extractor's incident is named by its outcome and its field.
    return _TONES.get(
        outcome if isinstance(config, MatchConfig) else outcome.partition(":")[0], "caution"
    )


class Listed(NamedTuple):
    trial: TrialRecorded
    outcome: str
    tone: str
    category: str
    payment: dict[str, Any]
    paid: str
    # The time that the list is about.
    at: int


def listed(found: Sequence[tuple[View, int, str, str, int]]) -> list[Listed]:
    """Describe trials, given each one's view, position, outcome, category and time."""
    cases: dict[str, CaseState] = {}
    payments: dict[tuple[View, int], dict[str, Any]] = {}
    rows = []
    for view, position, outcome, category, at in found:
        # A view may still have a trial that was just erased.
        if category == HELD_OUT or not view.log.at(position):
            continue
        trial = view.log.load(position, TrialRecorded)
        if trial.case_id not in cases:
            cases |= view.load_cases([trial.case_id])
        payment: dict[str, Any] = {}
        if opening := cases.get(trial.case_id, CaseState()).facts_for(trial.set_version).opening:
            if (key := (view, opening.position)) not in payments:
                payments[key] = payment_of(view.log.load(opening.position, CaseOpened))
            payment = payments[key]
        paid = amount(payment.get("amountMinor"), currency_in(payment))
        rows.append(
            Listed(trial, outcome, tone_of(outcome, view.config), category, payment, paid, at)
        )
    return rows
