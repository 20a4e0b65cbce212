import os
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from typer.main import get_command

from streamgrade.cli import build_app
from streamgrade.grading.config import parse_config
from support.records import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These install, or need Docker or terminals of their own. So do the indented steps of alerts.md.
# tests/services and tests/kafka_transport run the programs that they start.
NOT_RUN = ("make ", "apt-get ", ".venv/bin/pip ", "docker ", "deploy/local/", "cd examples/")


def blocks(page, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```", page.read_text(), re.M | re.S)


def examples(page):
    return [block for block in blocks(page, "python|sh") if not block[1].startswith(NOT_RUN)]


def run_examples(page, folder, replacing=()):
    """Run a page's Python and shell examples in order, as a reader would; return their output."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    output = ""
    for language, code in examples(page):
        for written, real in replacing:
            code = code.replace(written, real)
        program = [sys.executable] if language == "python" else ["bash", "-e"]
        done = subprocess.run(
            [*program, "-c", code],
            cwd=folder,
            env=os.environ | {"PATH": path, "XDG_CONFIG_HOME": str(folder / ".config")},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        output += done.stdout
    return output


SHOWS = {
    "README.md": ["1 confidently wrong match", "wrong-match-auto  wrong-match"],
    "docs/shadow-mode.md": ["EUR 1,250.00", "1 open incident", "Acknowledged 1 incident"],
    "docs/replay.md": [
        "Flips",
        "Use a threshold of 0.98",
        "Dropped strict",
        "0 historic incidents",
        "overpay",
    ],
    "docs/extraction.md": [
        '30,000. The field "tax_amount" costs most',
        "wrong:tax_amount",
        "60,000 live, and 0 in the replay",
    ],
    "docs/gate-ci.md": [
        "The run eager FAILS.",
        "adversarial-polite-write-off, ",
        "exit status 1",
        "correct-match          85    180",
        "missed-match          115      0",
        "wrong-match-auto        0    150",
        "FAIL  max_cost_increase",
        "ours-2: 113 cases",
        "review: an invoice is already settled",
    ],
    "docs/http.md": ['{"accepted":2}', "1/1 missed-match"],
    "docs/privacy.md": ["Erased 1 case, with 2 events", "No byte of the payer", "90 days"],
    "docs/audit.md": ["need a label", "Audited precision", "rests on the audit"],
    "docs/curate.md": ["A label overruled", "queries to [e-mail]", "starter-2: 113 cases"],
    "docs/review.md": ["1 open incident", "pay-1"],
    "docs/tables.md": ["2 labels. Stored 2"],
    "docs/plugins.md": ["Passed: 50.0% (1/2)"],
    "docs/records.md": ["1/1 missed-match"],
    "docs/opentelemetry.md": ["1 trace,", '"write_off" is not an allowed tool'],
    "docs/failures.md": ["view-missing", "exit status 1", "Repaired.", "Restored"],
    "docs/backups.md": ["Restored 1 event", "the grades of 1 trial"],
}


@pytest.mark.parametrize("page", SHOWS)
def test_examples_run_and_show_what_the_page_says(page, tmp_path):
    output = run_examples(ROOT / page, tmp_path)
    assert [text for text in SHOWS[page] if text not in output] == []


def on_topic(kafka):
    return [("--kafka 127.0.0.1:9092 --topic payments", shlex.join(kafka))]


def test_kafka_examples_run_against_a_broker(kafka, tmp_path):
    output = run_examples(ROOT / "docs/kafka.md", tmp_path, on_topic(kafka))
    assert output.count("1 trial of 1 case") == 2


def test_registry_example_runs_against_a_registry(kafka, apicurio, tmp_path):
    replacing = [*on_topic(kafka), ("http://127.0.0.1:8081", apicurio.origin)]
    output = run_examples(ROOT / "docs/schema-registry.md", tmp_path, replacing)
    assert "1 trial of 1 case" in output


def test_no_page_has_examples_that_nothing_runs():
    # tests/judging runs the judge's page against a stand-in for a model.
    run_apart = {"docs/kafka.md", "docs/schema-registry.md", "docs/judge.md"}
    pages = {str(page.relative_to(ROOT)) for page in PAGES if examples(page)}
    assert pages == SHOWS.keys() | run_apart


def test_every_command_that_a_page_writes_exists_with_its_options():
    app = get_command(build_app())
    checked = 0
    for page in PAGES:
        text = page.read_text().replace("\\\n", " ")
        for line in re.findall(r"(?:^ *|`|consumer |& )streamgrade ([a-z][^`\n&|#]*)", text, re.M):
            first, *words = line.split()
            if first not in app.commands and f"`streamgrade {first}" not in text:
                continue  # A sentence that starts with the name.
            command = app.commands[first]
            if words and words[0] in getattr(command, "commands", {}):
                command = command.commands[words[0]]
            known = {option for parameter in command.params for option in parameter.opts}
            assert {word for word in words if word.startswith("--")} <= known, (page.name, line)
            checked += 1
    assert checked > 100


def test_example_configs_are_valid():
    configs = [YAML(typ="safe").load(text) for _, text in blocks(ROOT / "docs/config.md", "yaml")]
    assert [parse_config(settings).task for settings in configs] == ["match", "extract"]


def test_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((docs/.*?)\)", (ROOT / "README.md").read_text(), re.M)
    assert sorted(ROOT / name for name in listed) == PAGES[1:]


def test_architecture_lists_the_packages_in_the_order_of_the_import_contract():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    layers = [
        layer.split(" | ") for layer in project["tool"]["importlinter"]["contracts"][0]["layers"]
    ]
    table = (ROOT / "docs/architecture.md").read_text().split("## Packages")[1].split("\n## ")[0]
    rows = [re.findall(r"\w+", cell) for cell in re.findall(r"^\| (`.*?) \|", table, re.M)]
    assert rows == layers[::-1]
    packages = {path.parent.name for path in ROOT.glob("streamgrade/*/__init__.py")}
    assert packages == {name for row in rows for name in row}


def test_generated_pages_are_current():
    for path, text in runpy.run_path(ROOT / "docs/generate.py")["pages"]().items():
        assert path.read_text() == text, "run docs/generate.py"


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            prose = re.sub(r"(?ms)^```.*?^```", "", target.read_text())
            headings = re.findall(r"^#+ (.*)", prose, re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
