"""Short ways to write records."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def shared_data(name):
    """Return a folder of the public data sets, which are not part of this repository."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the public data set {name} is not beside this checkout")
    return path


def ago(**age):
    return (datetime.now(UTC) - timedelta(**age)).isoformat()


def allocations(invoice="INV-1", amount=100):
    return [{"invoiceId": invoice, "amountMinor": amount}]


def match(invoice="INV-1", confidence=0.95, amount=100):
    return {
        "action": "match",
        "allocations": allocations(invoice, amount),
        "confidence": confidence,
        "explanation": "x",
    }


def escalation():
    return {"action": "escalate", "reasonTags": [], "explanation": "x"}


def expect(invoice="INV-1", amount=100, **more):
    return {"kind": "match", "allocations": allocations(invoice, amount), **more}


def expect_escalation():
    return {"kind": "escalate", "reasonTags": []}


def payment(amount=100, currency="EUR"):
    return {"id": "p", "amountMinor": amount, "currency": currency, "payer": "A", "remittance": "r"}


def case(case_id="c", **more):
    return {"id": case_id, **more}


def trace(case_id="c", **more):
    """A confident match to INV-1, unless `final` says otherwise."""
    return {"caseId": case_id, "calls": [], "final": match(), **more}


def label(case_id="c", invoice="INV-1", **more):
    return {"caseId": case_id, "expected": expect(invoice), **more}
