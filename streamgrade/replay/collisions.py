"""Auto-applied matches of different payments that together overpay an invoice.

Each may be right on its own, against its own frozen ledger, so no trial's grade shows this.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from streamgrade.analysis.held_out import HELD_OUT
from streamgrade.events import jsontext
from streamgrade.grading.config import MatchConfig
from streamgrade.grading.match.answer import read_answer
from streamgrade.grading.match.grader import MatchGrade
from streamgrade.grading.match.policy import read_ledger
from streamgrade.replay.scope import CaseReader, Selection
from streamgrade.replay.units import Job, Unit, run_units
from streamgrade.replay.what_if import WhatIf, as_graded
from streamgrade.store.directory import Store

_LARGEST = 2**63 - 1


class Claim(NamedTuple):
    """What one trial would book on one invoice."""

    run: str
    invoice: str
    payment: str
    case: str
    amount_minor: int
    open_minor: int | None
    currency: str | None
    at: int


def find_collisions(job: Job, units: list[Unit], what_if: WhatIf) -> dict[str, Any]:
    """A payment in the period can collide with one outside it, so the whole run is read."""
    since, until = job.selection.span
    job = job._replace(selection=Selection(job.selection.run))
    # An unnamed database spills to disk, so memory stays flat however many invoices there are.
    with closing(sqlite3.connect("")) as db:
        db.execute(
            "CREATE TABLE claims (run, invoice, payment, case_id, amount, open, currency, at)"
        )
        for _, claims in run_units(partial(_claims_in, job, what_if), units, "Reading"):
            db.executemany("INSERT INTO claims VALUES (?, ?, ?, ?, ?, ?, ?, ?)", claims)
        shared = db.execute(
            "SELECT * FROM claims WHERE (run, invoice) IN (SELECT run, invoice FROM claims "
            "GROUP BY 1, 2 HAVING count(DISTINCT payment) > 1 AND max(at >= ? AND at < ?)) "
            "ORDER BY 1, 2, 3, 4",
            (since, until),
        )
        judged = (_judge(list(of_one)) for _, of_one in groupby(map(Claim._make, shared), _invoice))
        found = [invoice for invoice in judged if invoice["overpaid_minor"] != 0]
        query = "SELECT count(*) FROM claims WHERE at >= ? AND at < ?"
        (checked,) = db.execute(query, (since, until)).fetchone()
    overpaid = [invoice for invoice in found if invoice["overpaid_minor"]]
    return {
        "allocations": checked,
        "collisions": sorted(overpaid, key=lambda invoice: -invoice["overpaid_minor"]),
        # Several payments, and no ledger that gives the invoice's balance.
        "undecided": [invoice for invoice in found if invoice["overpaid_minor"] is None],
    }


def _invoice(claim: Claim) -> tuple[str, str]:
    return claim.run, claim.invoice


def _judge(claims: list[Claim]) -> dict[str, Any]:
    # Repeated trials of a payment would be booked once, so its largest claim stands for it.
    largest = {c.payment: c for c in sorted(claims, key=lambda claim: abs(claim.amount_minor))}
    total = sum(claim.amount_minor for claim in largest.values())
    # A later ledger may already show the earlier payments, so the first balance is the largest.
    balance = max((c.open_minor for c in claims if c.open_minor is not None), key=abs, default=None)
    sign = -1 if (balance or total) < 0 else 1
    return {
        "run": claims[0].run,
        "invoice": claims[0].invoice,
        "currency": next((claim.currency for claim in claims if claim.currency), None),
        "open_minor": balance,
        "allocated_minor": total,
        "overpaid_minor": None if balance is None else max(0, sign * (total - balance)),
        "payments": [
            {"case": claim.case, "amount_minor": claim.amount_minor} for claim in largest.values()
        ],
    }


def _claims_in(job: Job, what_if: WhatIf, unit: Unit) -> list[tuple[Any, ...]]:
    with closing(Store(job.root).open_log(unit.partition)) as log:
        reader = CaseReader(log, job.config, job.selection, job.as_of)
        histories = log.histories(*unit[1:], job.selection.span[0])
        return [tuple(c) for h in histories for c in _claims_of(reader, h, job, what_if)]


def _claims_of(reader: CaseReader, history: Any, job: Job, what_if: WhatIf) -> Iterator[Claim]:
    config = job.config
    assert isinstance(config, MatchConfig)
    case, trials = reader.read(history)
    for _, trial in trials:
        facts = case.facts_for(trial.set_version)
        grade = reader.grader.grade(as_graded(trial, facts, config, what_if), facts)
        if not MatchGrade.of(grade).auto_applied or facts.category == HELD_OUT:
            continue
        payment, invoices = trial.case_id, {}
        if facts.opening:
            opened = reader.opened_at(facts.opening.position)
            invoices = read_ledger(opened).invoices or {}
            payment = str((jsontext.parse(opened.payment or "{}") or {}).get("id") or payment)
        amounts: dict[str, int] = {}
        for invoice_id, amount in read_answer(trial, config.allowed_tools).allocations:
            amounts[invoice_id] = amounts.get(invoice_id, 0) + amount
        for invoice_id, amount in amounts.items():
            invoice = invoices.get(invoice_id, {})
            balance, currency = invoice.get("openMinor"), invoice.get("currency")
            yield Claim(
                *(trial.run, invoice_id, payment, trial.case_id, _storable(amount)),
                _storable(balance) if type(balance) in (int, float) else None,
                currency if isinstance(currency, str) else None,
                trial.at,
            )


def _storable(amount: Any) -> int:
    return int(max(-_LARGEST, min(amount, _LARGEST)))
