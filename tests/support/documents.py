"""Short ways to write an extractor's records."""

from streamgrade import score_fields

CONFIG = """
task: extract
locale: en_IN
fields:
  vendor: text
  tax: {type: money, critical: true, costs: {missing: 2, wrong: 60, hallucinated: 60}}
  route: {type: label, forbidden: [[reject, approve]]}
"""


def output(case_id="d", *, at=None, **fields):
    return {"caseId": case_id, "calls": [], "final": fields, "at": at}


def gold(case_id="d", *, at=None, **fields):
    return {"caseId": case_id, "expected": {"kind": "fields", "fields": fields}, "at": at}


def counts(report, field):
    """Return the outcomes that a field has at least once."""
    return {name: n for name, n in report["fields"][field]["outcomes"].items() if n}


def scored(fields, *pairs, **config):
    return score_fields(pairs, {"locale": "en_US", "fields": fields, **config})
