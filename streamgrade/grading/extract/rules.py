"""How one field of one document gets its outcome."""

from collections.abc import Hashable

from streamgrade.grading.extract.normalisers import Unreadable

# The worst first: a document, and a list of line items, takes the first that it has.
OUTCOMES = ("wrong", "hallucinated", "missing", "bad_label", "pending", "correct", "abstain_ok")
WRONG, HALLUCINATED, MISSING, BAD_LABEL, PENDING, CORRECT, ABSTAIN_OK = range(len(OUTCOMES))
GRADED = ("correct", "wrong", "missing", "hallucinated", "abstain_ok")
DOCUMENT_OUTCOMES = OUTCOMES[:ABSTAIN_OK]

# A code is an outcome, plus any of these notes.
OUTCOME_BITS = 7
BLANK_GOLD, UNPARSEABLE, FORBIDDEN = 8, 16, 32
NOTES = {"implicit_nulls": BLANK_GOLD, "unparseable": UNPARSEABLE, "forbidden": FORBIDDEN}


def decide(gold: Hashable, predicted: Hashable, unparseable_is_wrong: bool) -> int:
    """Compare two normalised values, where None is no value."""
    if type(gold) is Unreadable:
        return BAD_LABEL
    if type(predicted) is Unreadable:
        if unparseable_is_wrong:
            return UNPARSEABLE | (HALLUCINATED if gold is None else WRONG)
        return UNPARSEABLE | (ABSTAIN_OK if gold is None else MISSING)
    if gold is None:
        return ABSTAIN_OK if predicted is None else HALLUCINATED
    if predicted is None:
        return MISSING
    return CORRECT if gold == predicted else WRONG
