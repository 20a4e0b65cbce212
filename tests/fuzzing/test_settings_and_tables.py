"""Whatever a config, a gates file or a table holds, it is used or refused clearly."""

import io
import json
import zipfile
from datetime import date

import pytest
from openpyxl import Workbook
from ruamel.yaml import YAML

from streamgrade.analysis.gates.settings import Gates
from streamgrade.cli.options import read_yaml
from streamgrade.clock import now_micros
from streamgrade.grading.config import parse_config, version_of
from streamgrade.grading.graders import grader_for
from streamgrade.intake.otlp.conventions import SpanReader
from streamgrade.intake.otlp.mapping import Mapping
from streamgrade.intake.records import Defaults, convert
from streamgrade.intake.sources import Source
from streamgrade.intake.tables.documents import document_records
from streamgrade.intake.tables.match_labels import match_label_records
from support.fuzzing import damaged, fuzz, garbled, mutated

MATCH = {
    "threshold": 0.9,
    "thresholds": {"fx": "never"},
    "allowed_tools": ["a"],
    "policy": {"tolerance_minor": 0},
    "costs": {"wrong-match": 3},
}
EXTRACT = {
    "task": "extract",
    "id_field": "id",
    "locale": "en_IN",
    "locales": {"by": "vendor", "values": {"Acme": "de_DE"}},
    "fields": {
        "vendor": "label",
        "day": "date",
        "tax": {"type": "money", "places": 2, "costs": {"wrong": 60}},
    },
}
GATES = {
    "max_p95_latency_ms": 4000,
    "fields": {"tax": {"min_precision": 0.95, "min_support": 200}},
    "labels": {"vendor": {"forbidden": [["reject", "approve"]]}},
}
DOCUMENTS = [
    ["id", "vendor", "day", "tax"],
    ["d1", "Acme", "03/04/2026", "1.250,00"],
    ["d2", 'Zoë "Z"', "2026-04-03", "18000"],
]
LABELS = [
    ["caseId", "invoiceId", "amountMinor", "kind", "at"],
    ["c1", "INV-1", "100", "match", "2026-04-03"],
    ["c2", "", "", "escalate", ""],
]


def usable_config(settings):
    config = parse_config(settings)
    grader_for(config, None)
    stored = json.loads(json.dumps(config.model_dump(exclude_none=True)))
    assert version_of(parse_config(stored)) == version_of(config)


@pytest.mark.parametrize(
    ("good", "parse"),
    [
        (MATCH, usable_config),
        (EXTRACT, usable_config),
        (GATES, lambda settings: Gates.parse(settings).fitting(parse_config(EXTRACT))),
        ({"case_id": ["a"], "wait_seconds": 5}, lambda given: SpanReader(Mapping.parse(given))),
    ],
    ids=["match", "extract", "gates", "otlp"],
)
def test_settings(tmp_path, good, parse):
    path, written = tmp_path / "settings.yaml", io.BytesIO()
    YAML().dump(good, written)

    def make(rng):
        if rng.random() < 0.5:
            return damaged(rng, written.getvalue())
        return json.dumps(mutated(rng, good)).encode()

    def check(content):
        path.write_bytes(content)
        read_yaml(path, parse)

    fuzz(50, make, check)


def read_as(table, path):
    if table is LABELS:
        sources = [match_label_records(Source("t", path))]
    else:
        sources, _ = document_records(Source("g", path), Source("p", path), parse_config(EXTRACT))
    return [convert(text, Defaults(now_micros())) for s in sources for _, text in s.records]


@pytest.mark.parametrize("table", [DOCUMENTS, LABELS], ids=["documents", "labels"])
def test_table_as_text(tmp_path, table):
    def make(rng):
        if rng.random() < 0.3:
            rows = [dict(zip(table[0], row, strict=True)) for row in table[1:]]
            return json.dumps(mutated(rng, rows)).encode()
        rows = [[garbled(rng, c) if rng.random() < 0.08 else c for c in row] for row in table]
        quoted = [['"' + cell.replace('"', '""') + '"' for cell in row] for row in rows]
        text = "\r\n".join(map(rng.choice(",;\t").join, quoted))
        return damaged(rng, text.encode(rng.choice(["utf-8", "utf-8", "utf-16"]), "replace"))

    def check(content):
        (tmp_path / "table").write_bytes(content)
        read_as(table, tmp_path / "table")

    fuzz(100, make, check)


def test_workbook(tmp_path):
    book, good = Workbook(), io.BytesIO()
    for row in [*DOCUMENTS, ["d3", None, date(2026, 4, 3), 12.5]]:
        book.active.append(row)
    book.active.merge_cells("B3:B4")
    book.active["D4"].number_format = '0.00 "EUR"'
    book.save(good)
    with zipfile.ZipFile(good) as archive:
        parts = {name: archive.read(name) for name in archive.namelist() if "docProps" not in name}

    def make(rng):
        name = rng.choice([*parts, *["xl/worksheets/sheet1.xml"] * 10])
        # Between quotes or tags, so that it stays XML.
        mark = rng.choice([b'"', b"v>"])
        pieces = parts[name].split(mark)
        at = rng.randrange(len(pieces))
        pieces[at] = rng.choice(
            [damaged(rng, pieces[at]), pieces[at] + b"9" * 9, b"9" * 9 + pieces[at]]
        )
        return name, mark.join(pieces)

    def check(given):
        with zipfile.ZipFile(tmp_path / "book", "w") as archive:
            for name, content in (parts | dict([given])).items():
                archive.writestr(name, content)
        read_as(DOCUMENTS, tmp_path / "book")

    fuzz(30, make, check)
