"""The `audit` command."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from streamgrade.cli.options import (
    AsJson,
    Kafka,
    KafkaConfig,
    Run,
    Since,
    StoreDir,
    Topic,
    Until,
    read_selection,
    require_matching,
)
from streamgrade.clock import now_micros
from streamgrade.errors import StreamgradeError
from streamgrade.present.output import Screen, print_json, say, say_warnings
from streamgrade.present.text import counted
from streamgrade.store.root import DEFAULT_STORE


def audit(
    store: StoreDir = DEFAULT_STORE,
    size: Annotated[
        int | None,
        typer.Option(metavar="N", min=10, max=100_000, help="Draw a new sample of N payments."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write those that need a label, as .xlsx or .csv."),
    ] = None,
    relabel: Annotated[
        bool, typer.Option("--relabel", help="Also write the newest audit's that have a label.")
    ] = False,
    run: Run = None,
    since: Since = None,
    until: Until = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Make the draw repeatable.")
    ] = None,
    as_json: AsJson = False,
    kafka: Kafka = None,
    topic: Topic = None,
    kafka_config: KafkaConfig = None,
) -> None:
    """Draw a random sample for blind review, so that precision doesn't rest on chosen labels.

    Without --size, list the audits and draw nothing.
    """
    from streamgrade.intake.sinks import open_sink, target_of
    from streamgrade.present.audit_report import describe_audit, show_audits
    from streamgrade.present.audit_sheet import check_sheet_path, write_sheet
    from streamgrade.replay.audited.recorded import Recorded, recorded_audits
    from streamgrade.replay.reading import open_workspace
    from streamgrade.review.audit.blind import blind_payments
    from streamgrade.review.audit.drawing import draw_audit
    from streamgrade.store.directory import Store
    from streamgrade.stream.waiting import settle

    if size is None and any(option is not None for option in (run, since, until, seed)):
        raise StreamgradeError("--run, --since, --until and --seed are for a draw. Add --size N.")
    if relabel and not out:
        raise StreamgradeError("--relabel is for a file. Add --out FILE.")
    if out:
        check_sheet_path(out)
    selection, opened_at = read_selection(run, since, until), now_micros()
    with open_workspace(Store(store)) as workspace:
        config, logs = require_matching(workspace.config, "audit"), workspace.logs
        say_warnings(workspace.gaps(workspace.ends).warnings())
        audits = recorded_audits(logs, workspace.ends)
        if size:
            drawn = draw_audit(workspace, config, selection, size, seed, opened_at)
            target = target_of(store, kafka, topic, kafka_config)
            with closing(open_sink(store, target)) as sink:
                drawn.record(sink)
            audits.append(Recorded(drawn.opened, drawn.draws, False))
            say(f"Drew {counted(len(drawn.draws), 'payment')} as the audit {drawn.opened.id}.")
            if target or not settle(workspace.store):
                say("Reports use it as soon as a consumer has read it.")
        samples = [list(blind_payments(logs, config, each.draws)) for each in audits]

    to_review = {
        (blind.case_id, blind.set_version): blind
        for sample in samples
        for blind in sample
        if not blind.is_labelled or (relabel and sample is samples[-1])
    }
    if out and to_review:
        write_sheet(out, (to_review[key] for key in sorted(to_review)))
        say(
            f"Wrote {counted(len(to_review), 'payment')} to {out}. In each row, fill in invoiceId "
            "and amount (copy the row for more invoices), or the kind escalate. Then run "
            f"`streamgrade ingest --gold {out}`."
        )
    elif out and audits:
        say(f"Every drawn payment has a label, so {out} was not written. See --relabel.")
    elif out:
        raise StreamgradeError("There is no audit to write. Add --size 300 to draw one.")
    elif to_review:
        say("To review them, pass --out sample.xlsx, or open /audit in `streamgrade serve`.")
    described = list(map(describe_audit, audits, samples))
    if as_json:
        print_json(described)
    else:
        show_audits(Screen(), described)
