"""The gate's rules for extraction: bars for each field, and forbidden cells."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from streamgrade.analysis.field_counts import FieldCounts
from streamgrade.analysis.gates.checks import Check, Evidence, StoredRun, status_of, unknown
from streamgrade.analysis.gates.pairing import flips_of
from streamgrade.analysis.gates.settings import FieldGate, Gates
from streamgrade.events import jsontext
from streamgrade.grading.extract import normalisers
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.extract.layout import cell_counts, is_graded, label_number

_WITH_VALUE, _NULL = ("correct", "wrong", "missing"), ("hallucinated", "abstain_ok")


def field_checks(gates: Gates, evidence: Evidence, config: ExtractConfig) -> Iterator[Check]:
    run, baseline = evidence.run, evidence.baseline
    for name, gate in gates.fields.items():
        yield from _bars(name, gate, _Field(evidence.stored, name), config)
        if gate.max_net_bad_flips is not None:
            yield _flips(name, gate.max_net_bad_flips, evidence)
    for name, labels in gates.labels.items():
        for cell in labels.forbidden:
            yield _forbidden(name, cell, _Field(evidence.stored, name))
    for name in dict.fromkeys([*gates.fields, *gates.labels]):
        if pending := _Field(evidence.stored, name).cases("pending"):
            rule, detail = f"{name}: pending documents", "Label them."
            yield Check(rule, "no-evidence", len(pending), 0, len(run.cases), detail, pending)
    if baseline and (
        missing := [case_id for case_id in baseline.cases if case_id not in run.cases]
    ):
        rule, named = "documents of the baseline that the run lacks", baseline.nameable(missing)
        yield Check(rule, "no-evidence", len(missing), 0, len(baseline.cases), "", named)


class _Field:
    def __init__(self, stored: StoredRun, name: str) -> None:
        self.stored = stored
        self.cells = cell_counts(stored.trials.columns, name)

    def cases(self, *measures: str) -> list[str]:
        which = np.logical_or.reduce([self.cells[measure] for measure in measures])
        return self.stored.cases_at(np.flatnonzero(which).tolist())


def _bars(name: str, gate: FieldGate, field: _Field, config: ExtractConfig) -> Iterator[Check]:
    totals = field.stored.summary.fields[name]
    counts = FieldCounts(totals.outcomes, totals.documents, config.fields[name].costs)
    # In documents: trying one five times, or its having many lines, is no more evidence.
    support, null_support = len(field.cases(*_WITH_VALUE)), len(field.cases(*_NULL))
    unread = len(field.cases("bad_label"))
    note = f"Left out, as their label can't be read: {unread:,}." if unread else ""
    for key, value, behind in (
        ("min_precision", counts.rate("precision"), ("wrong", "hallucinated")),
        ("min_recall", counts.rate("recall"), ("wrong", "missing")),
        ("min_f1", counts.f1, ("wrong", "missing", "hallucinated")),
        ("max_hallucinated_rate", counts.rate("hallucination_rate"), ("hallucinated",)),
    ):
        if (limit := getattr(gate, key)) is None:
            continue
        is_floor = key.startswith("min")
        has, needs = (
            (support, gate.min_support) if is_floor else (null_support, gate.min_null_support)
        )
        rule = f"{name}: {key}"
        if value is None:
            yield Check(rule, "no-evidence", None, limit, has, "Nothing counts towards it.")
            continue
        misses = value < limit if is_floor else value > limit
        cases = field.cases(*behind) if misses else []
        if has < (needs or 0):
            detail = f"It {'misses' if misses else 'meets'} the bar, on too few documents to say."
            yield Check(rule, "no-evidence", value, limit, has, detail, cases)
        else:
            yield Check(rule, status_of(fails=misses), value, limit, has, note, cases)
    for key, has in (("min_support", support), ("min_null_support", null_support)):
        if (needs := getattr(gate, key)) is not None:
            status = status_of(fails=False, lacks_evidence=has < needs)
            yield Check(f"{name}: {key}", status, has, needs, has)
    if gate.require_explicit_nulls:
        blank = field.cases("implicit_nulls")
        status = status_of(fails=False, lacks_evidence=bool(blank))
        detail = "A blank may be a value that nobody entered. Write null." if blank else ""
        rule = f"{name}: require_explicit_nulls"
        yield Check(rule, status, len(blank), 0, null_support, detail, blank)


def _flips(name: str, limit: int, evidence: Evidence) -> Check:
    rule, flips = f"{name}: max_net_bad_flips", flips_of(evidence.pairs, name)
    if not flips.pairs:
        return unknown(rule, limit, evidence.why_unpaired or "No document is graded in both runs.")
    net = len(flips.bad) - len(flips.good)
    detail = f"{len(flips.bad):,} bad, {len(flips.good):,} good; McNemar p = {flips.p_value:.2g}."
    return Check(rule, status_of(fails=net > limit), net, limit, flips.pairs, detail, flips.bad)


def _forbidden(name: str, cell: list[Any], field: _Field) -> Check:
    stored, rule = field.stored, f"{name}: forbidden {jsontext.dump(cell)}"
    is_gold, is_predicted = (
        is_graded(field.cells)
        & (stored.trials[f"{side}:{name}"] == label_number(_normalised(label)))
        for side, label in zip(("gold", "predicted"), cell, strict=True)
    )
    exposed = stored.cases_at(np.flatnonzero(is_gold).tolist())
    if not exposed:
        return unknown(rule, 0, f"No document has the gold label {jsontext.dump(cell[0])}.")
    hits = stored.cases_at(np.flatnonzero(is_gold & is_predicted).tolist())
    return Check(rule, status_of(fails=bool(hits)), len(hits), 0, len(exposed), "", hits)


def _normalised(label: Any) -> Any:
    return normalisers.normalise(normalisers.label, label, None)
