"""The `curate` command."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamgrade.cli.cases import DEFAULT_CASES, CasesDir, read_case_set
from streamgrade.cli.options import AsJson, Run, Since, StoreDir, Until, read_selection, read_yaml
from streamgrade.errors import StreamgradeError
from streamgrade.events.times import format_time
from streamgrade.present.output import Screen, print_json, say
from streamgrade.present.text import counted, minute
from streamgrade.store.root import DEFAULT_STORE

if TYPE_CHECKING:
    from streamgrade.review.curation.collection import Collection
    from streamgrade.review.curation.drafts import Draft
    from streamgrade.review.curation.proposals import Proposal


def curate(
    store: StoreDir = DEFAULT_STORE,
    cases: CasesDir = DEFAULT_CASES,
    pick: Annotated[
        bool, typer.Option("--pick", help="Show each proposal rewritten, and ask about it.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the rewritten proposals, to edit.")
    ] = None,
    apply: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Carry out the decisions in that file.")
    ] = None,
    synthetic: Annotated[
        bool, typer.Option("--synthetic", help="Keep each case's pattern and none of its values.")
    ] = False,
    case: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Propose this case, and no others. Can be repeated."),
    ] = None,
    run: Run = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="At most N proposals.")] = 20,
    set_version: Annotated[
        str | None, typer.Option(metavar="V", help="The new version; the next number by default.")
    ] = None,
    key_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The pseudonyms' secret key.")
    ] = None,
    new_key: Annotated[
        bool, typer.Option("--new-key", help="Go on with a key that the set has not used.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Propose live payments for the case set, and add those that you pick, under pseudonyms."""
    from streamgrade.cli import picking
    from streamgrade.harness.case_sets.growing import next_version
    from streamgrade.replay.reading import open_workspace
    from streamgrade.review.curation.collection import Collection
    from streamgrade.review.curation.key import load_key
    from streamgrade.review.curation.picks_file import parse_picks, write_picks
    from streamgrade.review.curation.session import Session
    from streamgrade.store.directory import Store

    if sum(map(bool, (pick, out, apply, as_json))) > 1:
        raise StreamgradeError("Pass only one of --pick, --out, --apply and --json.")
    if out and out.exists():
        raise StreamgradeError(f"{out} exists, and may hold decisions. Name a new file.")
    if out and out.resolve().is_relative_to(cases.resolve()):
        raise StreamgradeError(f"{out} is inside the case set. Name a file outside it.")
    collection = Collection(cases, read_case_set(cases))
    version = next_version(collection.case_set, set_version)
    if apply:
        drafts = read_yaml(apply, parse_picks)
        if synthetic and not all(draft.is_synthetic for draft in drafts):
            raise StreamgradeError(f"{apply} has real values. Write it again with --synthetic.")
        if drafts and not new_key:
            collection.require_key(drafts[0].fingerprint)
        _save(collection, drafts, version)
        return

    selection = read_selection(run, since, until)
    with open_workspace(Store(store)) as workspace:
        session = Session(workspace, collection)
        key, made = load_key(key_file, cases)
        if made:
            say(f"Made a secret key in {made}. Keep it, and share it only with fellow curators.")
        if not new_key:
            collection.require_key(key.fingerprint)
        proposals = session.named(case, key) if case else session.found(selection, key)
        if not (pick or out) or not proposals:
            _list(proposals, limit, as_json)
            return
        drafts = session.drafts(proposals, key, synthetic, limit)
    if out and drafts:
        write_picks(out, drafts)
        Screen().line(f"Wrote {counted(len(drafts), 'proposal')} to {out}.")
        say("Set each one's decision there, then run `streamgrade curate --apply` on it.")
    elif picking.pick(drafts, collection, version):
        _save(collection, drafts, version)
    else:
        Screen().line("Nothing was saved.")


def _list(proposals: Sequence["Proposal"], limit: int, as_json: bool) -> None:
    listed = proposals[:limit]
    if as_json:
        print_json(
            [{"case": p.case_id, "at": format_time(p.at), "reasons": p.reasons} for p in listed]
        )
        return
    screen = Screen()
    screen.heading(counted(len(proposals), "proposal"))
    if proposals:
        rows = [
            (p.case_id, minute(format_time(p.at)), " ".join(p.reasons.values())) for p in listed
        ]
        screen.table(("case", "happened (UTC)", "why"), rows, "<<<")
        if len(listed) < len(proposals):
            screen.line(f"  and {len(proposals) - len(listed):,} more; see --limit.")
        say("To choose among them, add --pick, or --out FILE.")


def _save(collection: "Collection", drafts: Sequence["Draft"], version: str) -> None:
    saved, screen = collection.save(drafts, version), Screen()
    for draft in saved.repeated:
        say(f"The set already has {draft.id}, so it was left out.")
    if saved.declined:
        screen.line(f"Declined {counted(len(saved.declined), 'case')}.")
    if saved.file:
        screen.line(f"Added {counted(len(saved.added), 'case')} in {saved.file}, as {version}.")
        say(f"Commit {collection.folder}, and save a new baseline: the old one is of another set.")
    else:
        screen.line("No case was added.")
        if not (saved.declined or saved.repeated):
            say("To add one, set its decision to add.")
