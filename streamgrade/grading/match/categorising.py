"""The matching grader of a config that derives categories."""

from typing import Any

from streamgrade.events import jsontext
from streamgrade.events.contents import Expected
from streamgrade.events.models import CaseLabelled, CaseOpened, TrialRecorded
from streamgrade.events.problems import BadEventError
from streamgrade.grading.casefile import CaseFile, Facts, LabelParts, Opened
from streamgrade.grading.match.categories import clues_in, derive_category
from streamgrade.grading.match.grader import DERIVED, MatchGrade, MatchGrader
from streamgrade.grading.task import Grade


class CategorisingGrader(MatchGrader):
    """A derived category sorts trials and never chooses a threshold, so it changes no outcome.

    It depends on the label, which the policy layer didn't have when it applied the match.
    """

    columns = (*MatchGrader.columns, (DERIVED, "?"))
    derives_categories = True

    def label_parts(self, expected: Expected) -> LabelParts:
        invoices, tagged = clues_in(expected)
        # Lists, which is how they come back from a view.
        return super().label_parts(expected) | {"clues": [list(invoices), tagged]}

    def grade(self, trial: TrialRecorded, facts: Facts) -> Grade:
        return (*self.match_grade(trial, facts), facts.is_derived)

    def match_grade(self, trial: TrialRecorded, facts: Facts) -> MatchGrade:
        return super().match_grade(trial, facts.as_stated())

    def regrade(self, grade: Grade, old: Facts, new: Facts) -> Grade | None:
        regraded = super().regrade(grade[:-1], old.as_stated(), new.as_stated())
        return regraded and (*regraded, new.is_derived)

    def categorise(self, case: CaseFile, event: CaseOpened | CaseLabelled, position: int) -> None:
        for version, opened in case.openings.items():
            if opened.category[1]:
                continue
            if version == event.set_version or "" in (version, event.set_version):
                is_new = type(event) is CaseOpened and opened.opening[1].position == position
                payment, fixtures = self._read(opened, event if is_new else None)
                # An opening without a version also serves the versions that only have labels.
                opened.derived = {}
                for stamp in [version] if version else ["", *case.labels]:
                    label = case.facts_in(stamp).label
                    clues = label["clues"] if label else clues_in(None)
                    opened.derived[stamp] = derive_category(payment, fixtures, clues)

    def _read(self, opened: Opened, at_hand: Any) -> tuple[Any, Any]:
        try:
            event = at_hand or self._load_case(opened.opening[1].position)
        except BadEventError:
            return None, None
        return jsontext.parse_or(event.payment, None), jsontext.parse_or(event.fixtures, None)
