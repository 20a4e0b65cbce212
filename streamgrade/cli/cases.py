"""The `init` and `check-cases` commands."""

import shlex
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamgrade.cli.options import read_yaml
from streamgrade.errors import StreamgradeError
from streamgrade.present.output import HEADING, Screen
from streamgrade.present.text import counted

if TYPE_CHECKING:
    from streamgrade.harness.case_sets.case_set import CaseSet

DEFAULT_CASES = Path("cases")

CasesDir = Annotated[
    Path, typer.Option("--cases", metavar="DIR", help="The case set's folder; cases by default.")
]


def init(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Where to; the current folder by default.")
    ] = Path(),
) -> None:
    """Write a starter project: a config, gates, a synthetic case set, agents and a CI workflow."""
    from streamgrade.harness.project import write_project

    screen = Screen()
    for path in write_project(folder):
        screen.line(f"  {path}")
    screen.line("The cases are synthetic and model-labelled, and the costs are placeholders.")
    screen.heading("Try next")
    if folder != Path():
        screen.line(f"  cd {shlex.quote(str(folder))}")
    for command in (
        "run --config streamgrade.yaml --run careful --agent agents/careful.py:agent",
        "baseline --run careful",
        "run --config streamgrade.yaml --run eager --agent agents/eager.py:agent",
        "gate --run eager --baseline baseline.json --gates gates.yaml",
    ):
        screen.line(f"  streamgrade {command}")


def check_cases(
    cases: CasesDir = DEFAULT_CASES,
    update: Annotated[
        bool, typer.Option("--update", help="Lock a new setVersion, if its cases pass.")
    ] = False,
) -> None:
    """Check a case set, and that none of its cases has changed without a new version."""
    case_set = read_case_set(cases, update)
    slices = case_set.lock.cases
    counts = Counter((case.category, slices[case.id].slice) for case in case_set.cases)
    rows = [
        (name, *(f"{n:,}" for n in (smoke + rest, smoke, held_out)))
        for name in sorted({category for category, _ in counts})
        for smoke, rest, held_out in [[counts[name, s] for s in ("smoke", "rest", "held-out")]]
    ]
    screen = Screen()
    screen.line(f"{case_set.version}: {counted(len(slices), 'case')}, no problem.", HEADING)
    screen.table(("category", "full", "smoke", "held-out"), rows, "<>>>")


def read_case_set(folder: Path, update: bool = False) -> "CaseSet":
    from streamgrade.harness.case_sets.case_set import checked_set
    from streamgrade.harness.case_sets.reading import SETTINGS_FILE, SetSettings

    if not (folder / SETTINGS_FILE).is_file():
        raise StreamgradeError(
            f"{folder} is not a case set: a folder of .jsonl files with a {SETTINGS_FILE} that "
            'says, at least, "setVersion: v1". Pass --cases DIR, or run `streamgrade init`.'
        )
    settings = read_yaml(folder / SETTINGS_FILE, SetSettings.parse)
    return checked_set(folder, settings, update=update)
