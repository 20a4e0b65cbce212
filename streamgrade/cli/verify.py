"""The `verify` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamgrade.cli.options import AsJson, StoreDir
from streamgrade.present.output import CAUTION, DANGER, FINE, Screen, print_json, say
from streamgrade.present.text import counted
from streamgrade.store.root import DEFAULT_STORE

if TYPE_CHECKING:
    from streamgrade.replay.verifying.findings import Finding

_EXIT_STATUS = {"whole": 0, "damaged": 1, "unchecked": 3}
_LOOKS = {"whole": FINE, "damaged": DANGER, "unchecked": CAUTION}


def verify(
    store: StoreDir = DEFAULT_STORE,
    repair: Annotated[
        bool, typer.Option("--repair", help="Rebuild the views that are damaged or gone.")
    ] = False,
    salvage: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Copy what can still be read into a new store there."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check the log for damage, and each view against the log.

    Exit 0 if all is whole, 1 if not, and 3 if something could not be checked.
    """
    from streamgrade.replay.verifying import salvaging
    from streamgrade.replay.verifying.checking import check_store, rebuild_view
    from streamgrade.store.directory import Store

    opened = Store(store)
    if salvage:
        salvaging.require_salvageable(opened, salvage)
    checked = check_store(opened)
    repaired = [found for found in checked.findings if repair and found.is_of_view]
    for found in repaired:
        is_built = rebuild_view(opened, found.path)
        say(
            f"Rebuilt {found.path}." if is_built else f"Deleted {found.path}; a consumer builds it."
        )
    left = {found.kind for found in checked.findings if found not in repaired}
    verdict = "damaged" if left - {"unchecked"} else "unchecked" if left else "whole"
    if salvage:
        is_damaged = any(kind.startswith(("log", "events")) for kind in left)
        events = salvaging.salvage(opened, salvage, is_damaged)
        say(f"Copied {counted(events, 'event')}. Run `streamgrade consume --store {salvage}`.")

    is_fed = bool(opened.settings().get("kafka"))
    findings = [
        {
            "kind": found.kind,
            "file": str(found.path),
            "problem": found.problem,
            "fix": None if found in repaired else _fix(found, is_fed),
            "repaired": found in repaired,
        }
        for found in checked.findings
    ]
    if as_json:
        print_json({"verdict": verdict, **vars(checked), "findings": findings})
    else:
        screen = Screen()
        opening = {"whole": "is whole", "damaged": "is DAMAGED"}.get(verdict, "is not all checked")
        screen.line(f"The store {store} {opening}.", _LOOKS[verdict])
        screen.line(
            f"Read {counted(checked.events, 'event')} in {counted(checked.logs, 'log')}, and "
            f"{counted(checked.views, 'view')}."
        )
        for finding in findings:
            screen.heading(f"{finding['file']}: {finding['kind']}")
            screen.line(f"  {finding['problem']}")
            screen.line(f"  {finding['fix'] or 'Repaired.'}")
    raise typer.Exit(_EXIT_STATUS[verdict])


def _fix(found: "Finding", is_fed: bool) -> str:
    if found.kind == "unchecked":
        return "Run `streamgrade consume --once`, then verify again."
    if found.is_of_view:
        return "Run `streamgrade verify --repair`. Nothing is lost."
    if is_fed:
        return (
            f"Stop the consumer, move {found.path}* out of the store and start it again. It copies "
            "the partition from the topic, which must still have all of it."
        )
    return (
        "Stop the writers, and run `streamgrade verify --salvage NEW` to copy what is left. Add "
        "your latest backup and later records with `streamgrade ingest FILE... --store NEW`."
    )
