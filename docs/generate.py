"""Writes the reference pages and JSON Schemas. Run: .venv/bin/python docs/generate.py"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from prometheus_client import Metric
from typer.main import get_command

from streamgrade.cli import build_app
from streamgrade.clock import now_micros
from streamgrade.grading.config import parse_config
from streamgrade.intake.records import Defaults, convert
from streamgrade.store.directory import Store
from streamgrade.stream.consumer import Consumer
from streamgrade.stream.feeds import EmbeddedFeed
from streamgrade.stream.metrics.collector import ViewCollector
from streamgrade.web.openapi import DOCUMENTS

DOCS = Path(__file__).parent
MARK = "<!-- Written by docs/generate.py -->\n"

# Enough for every metric to have a sample, and so to show its labels.
_WRONG_MATCH = [
    {"caseId": "c", "expected": {"kind": "escalate"}},
    {
        "caseId": "c",
        "calls": [],
        "latencyMs": 1,
        "costUsd": 1,
        "final": {
            "action": "match",
            "allocations": [{"invoiceId": "i", "amountMinor": 1}],
            "confidence": 1,
            "explanation": "",
        },
    },
]
_GRADED_FIELD = [
    record
    for case, gold in enumerate(["x", None])
    for record in (
        {"caseId": case, "expected": {"kind": "fields", "fields": {"a": gold}}},
        {"caseId": case, "calls": [], "final": {"a": "x"}},
    )
]
_TASKS = [({}, _WRONG_MATCH), ({"task": "extract", "fields": {"a": "text"}}, _GRADED_FIELD)]


def commands(group: object, prefix: str = "") -> Iterator[str]:
    for own_name, command in getattr(group, "commands", {}).items():
        name = prefix + own_name
        arguments = [p.metavar for p in command.params if p.param_type_name == "argument"]
        yield f"\n## {' '.join([name, *arguments])}\n\n{re.sub(r'(?m)^ +', '', command.help)}\n"
        yield "| Option | Meaning |\n|---|---|"
        for parameter in command.params:
            if not getattr(parameter, "hidden", False):
                flag = parameter.opts[:1] if parameter.param_type_name == "option" else []
                usage = " ".join(filter(None, [*flag, parameter.metavar]))
                yield f"| `{usage}` | {parameter.help} |"
        yield from commands(command, f"{name} ")


def metrics() -> Iterator[str]:
    yield "\n| Metric, after `streamgrade_` | Labels | Meaning |\n|---|---|---|"
    families: dict[str, Metric] = {}
    for settings, records in _TASKS:
        for family in _collected(settings, records):
            families.setdefault(family.name.removeprefix("streamgrade_"), family)
    for name, family in families.items():
        labels = ", ".join(label for label in family.samples[0].labels if label != "le")
        kind = "A histogram. " if family.type == "histogram" else ""
        yield f"| `{name}` | {labels} | {kind}{family.documentation} |"


def _collected(settings: object, records: Sequence[object]) -> list[Metric]:
    with TemporaryDirectory() as folder:
        store = Store.open_for_writing(Path(folder))
        with closing(store.open_log()) as log:
            log.append([convert(json.dumps(r), Defaults(now_micros())).entry for r in records])
        with closing(Consumer(store, parse_config(settings), EmbeddedFeed())) as consumer:
            consumer.step()
            return list(ViewCollector(consumer).collect())


def pages() -> dict[Path, str]:
    """Return each page as it should be: its own introduction, then the generated part."""
    generated = {
        DOCS / "commands.md": commands(get_command(build_app())),
        DOCS / "metrics.md": metrics(),
    }
    schemas = {
        DOCS.parent / "schemas" / "http" / name: json.dumps(document, indent=2) + "\n"
        for name, document in DOCUMENTS.items()
    }
    return schemas | {
        path: path.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n"
        for path, lines in generated.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
