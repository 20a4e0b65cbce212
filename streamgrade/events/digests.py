"""Short hashes of JSON. Locks and baselines keep them, so the recipe is part of their format."""

import hashlib
from typing import Any

from streamgrade.events import jsontext


def short_digest(value: Any) -> str:
    return hashlib.sha256(jsontext.dump_sorted(value)).hexdigest()[:12]


def ledger_digest(payment: Any, fixtures: Any) -> str:
    """Hash what an agent is given of a case."""
    return short_digest([payment, fixtures])
