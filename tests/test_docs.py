import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from support.records import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_examples(page, folder):
    """Run a page's Python and shell examples in order, as a reader would; return their output."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    output = ""
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.M | re.S):
        if not code.startswith("make "):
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


@pytest.mark.parametrize(
    ("page", "shows"),
    [
        ("README.md", ["1 confidently wrong match", "wrong-match-auto  wrong-match"]),
        ("docs/shadow-mode.md", ["EUR 1,250.00", "1 open incident", "Acknowledged 1 incident"]),
        (
            "docs/replay.md",
            ["Flips", "At each threshold", "Dropped strict", "0 historic incidents", "Restored"],
        ),
        (
            "docs/extraction.md",
            ['30,000. The field "tax_amount" costs most', "wrong:tax_amount", "live -> replay"],
        ),
        (
            "docs/gate-ci.md",
            [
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
        ),
        ("docs/http.md", ['{"accepted":2}', "1/1 missed-match"]),
        ("docs/privacy.md", ["Erased 1 case, with 2 events", "No byte of the payer", "90 days"]),
        ("docs/audit.md", ["need a label", "Audited precision", "rests on the audit"]),
        ("docs/curate.md", ["A label overruled", "queries to [e-mail]", "starter-2: 113 cases"]),
        ("docs/review.md", ["1 open incident", "pay-1"]),
        ("docs/failures.md", ["view-missing", "exit status 1", "Repaired.", "Restored"]),
        ("docs/tables.md", ["2 labels. Stored 2"]),
        ("docs/plugins.md", ["Passed: 50.0% (1/2)"]),
        ("docs/records.md", ["1/1 missed-match"]),
        ("docs/opentelemetry.md", ["1 trace,", '"write_off" is not an allowed tool']),
    ],
)
def test_examples_run_and_show_what_the_page_says(page, shows, tmp_path):
    output = run_examples(ROOT / page, tmp_path)
    assert [text for text in shows if text not in output] == []


def test_generated_pages_are_current():
    for path, text in runpy.run_path(ROOT / "docs/generate.py")["pages"]().items():
        assert path.read_text() == text, "run docs/generate.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
