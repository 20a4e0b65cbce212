"""Writes the reference pages and JSON Schemas. Run: .venv/bin/python docs/generate.py"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import fill
from typing import Any, get_args

from prometheus_client import Metric
from pydantic.fields import FieldInfo
from ruamel.yaml import YAML
from typer.main import get_command

from streamgrade.cli import build_app
from streamgrade.clock import now_micros
from streamgrade.events.codec import SCHEMA_FILES, published_schema
from streamgrade.grading.config import MatchConfig, parse_config
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.plugin.config import PluginConfig
from streamgrade.grading.sections import Section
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
        yield f"\n## {_heading(name, command)}\n\n{re.sub(r'(?m)^ +', '', command.help)}\n"
        yield "| Option | Meaning |\n|---|---|"
        for parameter in command.params:
            if not getattr(parameter, "hidden", False):
                flag = parameter.opts[:1] if parameter.param_type_name == "option" else []
                usage = " ".join(filter(None, [*flag, parameter.metavar]))
                yield f"| `{usage}` | {parameter.help} |"
        yield from commands(command, f"{name} ")


def command_index(group: Any) -> Iterator[str]:
    yield "\n| Command | Does |\n|---|---|"
    for name, command in group.commands.items():
        anchor = re.sub(r"[^\w -]", "", _heading(name, command).lower()).replace(" ", "-")
        yield f"| [`{name}`](#{anchor}) | {command.help.splitlines()[0]} |"


def _heading(name: str, command: Any) -> str:
    return " ".join([name, *(p.metavar for p in command.params if p.param_type_name == "argument")])


def configs() -> Iterator[str]:
    """The keys and defaults are the models', and the words are in config-text.yaml."""
    text = YAML(typ="safe").load(DOCS / "config-text.yaml")
    for model in (MatchConfig, ExtractConfig, PluginConfig):
        task = text[model.__name__]
        fields = dict(_config_keys(model))
        if odd := fields.keys() ^ task["keys"].keys():
            raise SystemExit(f"{model.__name__} and config-text.yaml differ in {sorted(odd)}.")
        yield f"\n{task['introduction']}\n| Key | Default | Meaning |\n|---|---|---|"
        for key, meaning in task["keys"].items():
            yield f"| `{key}` | {_config_default(fields[key])} | {meaning} |"


def _config_keys(model: type[Section], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        yield key, field
        is_by_name = getattr(field.annotation, "__origin__", None) is dict
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, Section):
                yield from _config_keys(inner, f"{key}.NAME." if is_by_name else f"{key}.")


def _config_default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if default is None or isinstance(default, Section):
        return ""
    plain = f"{default:g}" if isinstance(default, float) else json.dumps(default).replace('"', "")
    return f"`{plain}`"


def events() -> Iterator[str]:
    for model, file in SCHEMA_FILES.items():
        schema = json.loads(published_schema(model))
        yield f"\n## {schema['name']}\n"
        yield fill(f"{schema['doc']} [Schema](../schemas/{file}).", 100, break_on_hyphens=False)
        yield "\n| Field | Type | Default | Meaning |\n|---|---|---|---|"
        yield from _event_fields(schema)


def _event_fields(record: Any, prefix: str = "") -> Iterator[str]:
    for field in record["fields"]:
        name, kind = prefix + field["name"], field["type"]
        default = f"`{json.dumps(field['default'])}`" if "default" in field else ""
        yield f"| `{name}` | {_avro_type(kind)} | {default} | {field['doc']} |"
        if isinstance(kind, dict) and isinstance(kind.get("items"), dict):
            yield from _event_fields(kind["items"], f"{name}[].")


def _avro_type(kind: Any) -> str:
    if isinstance(kind, str):
        return kind
    if isinstance(kind, list):
        return " or ".join(map(_avro_type, kind))
    if "items" in kind:
        return f"array of {_avro_type(kind['items'])}"
    return kind.get("logicalType") or kind["name"]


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
    app = get_command(build_app())
    generated = {
        DOCS / "commands.md": [*command_index(app), *commands(app)],
        DOCS / "config.md": configs(),
        DOCS / "events.md": events(),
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
