"""The `gate`, `compare` and `baseline` commands."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamgrade.cli.options import AsJson, StoreDir, read_time, read_yaml
from streamgrade.errors import StreamgradeError
from streamgrade.present.output import Screen, print_json, say
from streamgrade.present.text import counted, listed
from streamgrade.store.root import DEFAULT_STORE

if TYPE_CHECKING:
    from streamgrade.analysis.gates.checks import StoredRun
    from streamgrade.present.junit import TestCase
    from streamgrade.present.markdown import Page
    from streamgrade.replay.reading import Workspace

LACKS_EVIDENCE = 3

JunitFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")]
MarkdownFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write Markdown, for a pull request.")
]
_ACCEPT = "--accept-dead-letters-until"
AcceptedUntil = Annotated[
    str | None,
    typer.Option(_ACCEPT, metavar="T", help="Go on despite the dead letters that came by then."),
]


def gate(
    run: Annotated[str, typer.Option(metavar="NAME", help="The run to judge.")],
    gates: Annotated[Path, typer.Option(metavar="FILE", help="The rules, in YAML.")],
    baseline: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A run in the store, or a baseline's .json file."),
    ] = None,
    accept_until: AcceptedUntil = None,
    store: StoreDir = DEFAULT_STORE,
    as_json: AsJson = False,
    junit: JunitFile = None,
    markdown: MarkdownFile = None,
) -> None:
    """Say whether a run may ship: exit 0 if so, 1 if not, and 3 if the evidence is lacking."""
    from streamgrade.analysis.gates.checks import Evidence
    from streamgrade.analysis.gates.settings import Gates
    from streamgrade.analysis.gates.verdict import EXIT_STATUS, apply_gates
    from streamgrade.present.verdict import verdict_page, verdict_tests
    from streamgrade.replay.baselines import names_a_file, read_baseline, why_incomplete
    from streamgrade.replay.reading import open_workspace
    from streamgrade.replay.runs import gateable_config
    from streamgrade.store.directory import Store

    if baseline == run:
        raise StreamgradeError("A run can't be its own baseline. Name an earlier one.")
    with open_workspace(Store(store)) as workspace:
        config = gateable_config(workspace)
        rules = read_yaml(gates, lambda settings: Gates.parse(settings).fitting(config))
        read_run = _run_reader(workspace, accept_until)
        stored = read_run(run)
        if baseline is None:
            evidence = Evidence(stored, None)
        elif names_a_file(baseline):
            evidence = Evidence(stored, read_baseline(Path(baseline))[0])
        else:
            earlier = read_run(baseline)
            evidence = Evidence(stored, earlier.summary, why_incomplete(earlier))
    result = apply_gates(rules, evidence, config)
    _write_junit(junit, f"streamgrade gate: {run}", verdict_tests(result))
    _publish(result, verdict_page(result), as_json, markdown)
    raise typer.Exit(EXIT_STATUS[result["verdict"]])


def compare(
    names: Annotated[
        list[str],
        typer.Argument(metavar="RUN...", help="Runs in the store, or baselines' .json files."),
    ],
    accept_until: AcceptedUntil = None,
    store: StoreDir = DEFAULT_STORE,
    as_json: AsJson = False,
    junit: JunitFile = None,
    markdown: MarkdownFile = None,
) -> None:
    """Rank runs of the same cases: the safest first, then the cheapest.

    Runs that differ in more than their prompt and model are refused.
    """
    from streamgrade.analysis.gates.ranking import ranked, require_alike
    from streamgrade.present.ranking import ranking_page, ranking_tests
    from streamgrade.replay.baselines import names_a_file, read_baseline, why_incomplete
    from streamgrade.replay.reading import open_workspace
    from streamgrade.store.directory import Store

    if len(set(names)) < max(2, len(names)):
        raise StreamgradeError("Name two or more different runs: streamgrade compare A B.")
    runs, configs, lacking = [], [], []
    with ExitStack() as resources:
        workspace = None
        for name in names:
            if names_a_file(name):
                run, config = read_baseline(Path(name))
                run.run = name
                runs.append(run)
                configs.append(config)
                continue
            if workspace is None:
                workspace = resources.enter_context(open_workspace(Store(store)))
                read_run = _run_reader(workspace, accept_until)
            stored = read_run(name)
            runs.append(stored.summary)
            lacking += why_incomplete(stored)
    # One set of costs for all.
    config = workspace.config if workspace else configs[0]
    if not lacking:
        require_alike(runs)
    result = {
        "task": config.task,
        "lacking": list(dict.fromkeys(lacking)),
        "candidates": [] if lacking else ranked(runs, config),
    }
    _write_junit(junit, "streamgrade compare", ranking_tests(result))
    _publish(result, ranking_page(result), as_json, markdown)
    raise typer.Exit(LACKS_EVIDENCE if lacking else 0)


def baseline(
    run: Annotated[str, typer.Option(metavar="NAME", help="The run to save.")],
    output: Annotated[
        Path, typer.Option(metavar="FILE", help="Where to; baseline.json by default.")
    ] = Path("baseline.json"),
    accept_until: AcceptedUntil = None,
    store: StoreDir = DEFAULT_STORE,
) -> None:
    """Save a run's outcomes as a small file to commit, so that CI needs no earlier store."""
    from streamgrade.grading.match.rules import WRONG_MATCH_AUTO
    from streamgrade.replay.baselines import why_incomplete, write_baseline
    from streamgrade.replay.reading import open_workspace
    from streamgrade.store.directory import Store

    with open_workspace(Store(store)) as workspace:
        stored = _run_reader(workspace, accept_until)(run)
    if lacking := why_incomplete(stored):
        say("\n".join([*lacking, "No baseline was saved."]))
        raise typer.Exit(LACKS_EVIDENCE)
    summary = stored.summary
    write_baseline(output, summary)
    print(f"Saved {counted(len(summary.cases), 'case')} to {output}.")
    if wrong := summary.having(WRONG_MATCH_AUTO):
        named = listed(summary.nameable(wrong)) or "held out"
        say(
            f"Warning: it has {counted(len(wrong), 'case')} with a {WRONG_MATCH_AUTO} trial "
            f"({named}). A gate on it allows as many in each category."
        )


def _run_reader(workspace: "Workspace", accept_until: str | None) -> Callable[[str], "StoredRun"]:
    from streamgrade.replay.regrade import caught_up
    from streamgrade.replay.runs import gateable_config, read_run

    until = read_time(_ACCEPT, accept_until)
    gateable_config(workspace)
    views = caught_up(workspace, workspace.live_views())
    return lambda name: read_run(workspace, views, name, until)


def _publish(result: dict[str, Any], page: "Page", as_json: bool, markdown: Path | None) -> None:
    from streamgrade.present.markdown import as_markdown, show_page

    # Files first: no verdict is printed by a command that then exits with 2.
    if markdown:
        _write(markdown, as_markdown(page).encode())
    if as_json:
        print_json(result)
    else:
        show_page(Screen(), page)


def _write_junit(path: Path | None, suite: str, tests: list["TestCase"]) -> None:
    from streamgrade.present.junit import as_junit

    if path:
        _write(path, as_junit(suite, tests))


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
