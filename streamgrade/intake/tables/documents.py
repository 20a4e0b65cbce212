"""Gold and prediction tables, one document a row, as label and trace records."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.events.problems import quote
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.extract.coverage import coverage_of
from streamgrade.grading.extract.paths import split_path, with_blanks
from streamgrade.intake.sources import Source
from streamgrade.intake.tables.reading import Columns, Row, Table, read_table
from streamgrade.intake.tables.resaved import refuse_swapped_dates, refuse_unclear_decimals

# One id for all, so that a run has one trial of a document however often its table is taken in.
_TRIAL_ID = "table"
_SHOWN_IDS = 3

Documents = dict[str, tuple[int, Row]]


def document_records(
    gold: Source | None, predictions: Source | None, config: ExtractConfig
) -> tuple[list[Source], list[str]]:
    """Return the tables as sources of records, and what their user should know."""
    outer = [split_path(path)[0] for path in config.gold_paths]
    columns = Columns(
        [config.id_field],
        ["category", *(path.partition(".")[0] for path in outer), *outer],
        "Add it, or name the column of ids as id_field in the config.",
    )
    gold_table, predicted_table = (
        read_table(s, columns) if s else None for s in (gold, predictions)
    )
    labels, outputs = (
        _by_id(t, config.id_field) if t else {} for t in (gold_table, predicted_table)
    )
    labelled, not_in_gold, not_predicted = coverage_of(
        config, *([row for _, row in side.values()] for side in (labels, outputs))
    )
    for table in filter(None, (gold_table, predicted_table)):
        refuse_unclear_decimals(table, labels, config)
    if gold_table:
        refuse_swapped_dates(gold_table, config)

    sources, notices = [], []
    if gold_table:
        records = [(n, _label(key, row, labelled, config)) for key, (n, row) in labels.items()]
        sources.append(_as_source(gold_table, records))
        if not_in_gold:
            effect = ", so a predicted value there is hallucinated" if predicted_table else ""
            notices.append(f"{gold_table.source.name} has no {', '.join(not_in_gold)}{effect}.")
    if predicted_table:
        if gold_table:
            notices += _join(gold_table, predicted_table, labels, outputs)
        else:
            notices.append("Without --gold, documents that the predictions leave out don't count.")
        if not_predicted:
            notices.append(f"{predicted_table.source.name} predicts no {', '.join(not_predicted)}.")
        empty: Documents = {key: (line, {}) for key, (line, _) in labels.items()}
        records = [(line, _trace(key, row)) for key, (line, row) in (empty | outputs).items()]
        sources.append(_as_source(predicted_table, records))
    return sources, notices


def _as_source(table: Table, records: list[tuple[int, str]]) -> Source:
    return replace(table.source, records=records, bad_records=table.bad_rows)


def _label(case_id: str, row: Row, labelled: list[str], config: ExtractConfig) -> str:
    record: dict[str, Any] = {
        "caseId": case_id,
        "expected": {"kind": "fields", "fields": with_blanks(row, labelled)},
    }
    if "category" in row and "category" not in config.fields:
        record["category"] = row["category"]
    return jsontext.dump_sorted(record).decode()


def _trace(case_id: str, row: Row) -> str:
    return jsontext.dump({"caseId": case_id, "trialId": _TRIAL_ID, "calls": [], "final": row})


def _by_id(table: Table, id_field: str) -> Documents:
    documents: Documents = {}
    for line, row in table.rows:
        key = row[id_field]
        if key in documents:
            raise table.refusal(
                line,
                f"the {id_field} {quote(key)} is repeated from line {documents[key][0]}. "
                "Keep one row for each document.",
            )
        documents[key] = line, row
    return documents


def _join(gold: Table, predicted: Table, labels: Documents, outputs: Documents) -> list[str]:
    """Refuse ids that were meant to join and don't; say how many others have no partner."""
    unpredicted = [key for key in labels if key not in outputs]
    unlabelled = [key for key in outputs if key not in labels]
    lookalikes = {_loosely(key): key for key in unpredicted}
    for key in unlabelled:
        if twin := lookalikes.get(_loosely(key)):
            raise predicted.refusal(
                outputs[key][0],
                f"the id {quote(key)} doesn't join {quote(twin)} in {gold.source.name}. Ids are "
                "exact: make their letter case, spaces and leading zeros agree, and keep them as "
                "text.",
            )
    if labels and outputs and len(unpredicted) == len(labels):
        raise StreamgradeError(
            f"No id joins: {gold.source.name} has {_some(labels)}, and {predicted.source.name} has "
            f"{_some(outputs)}. Check that both are of the same documents, and check id_field."
        )
    return [
        f"{what}: {len(keys):,} ({_some(keys)})."
        for what, keys in (
            ("Gold documents without a prediction, graded as empty", unpredicted),
            ("Predictions without gold, pending", unlabelled),
        )
        if keys
    ]


def _loosely(key: str) -> str:
    """Undo what a spreadsheet or a data frame does to an id."""
    return re.sub(r"""[\s='"]""", "", key).casefold().removesuffix(".0").lstrip("0") or "0"


def _some(keys: Iterable[str]) -> str:
    first = [key for key, _ in zip(keys, range(_SHOWN_IDS + 1), strict=False)]
    return ", ".join(map(quote, first[:_SHOWN_IDS])) + ", ..." * (len(first) > _SHOWN_IDS)
