"""A case with a payer to look for, and the search."""

from support.records import case, label, match, payment, trace

PAYER = "Zwölfhundert Quokka GmbH"
SECRET = "case-of-quokka"


def secret_records(case_id=SECRET, **more):
    """A confidently wrong match. Its id, run, category, ledger and answer all name the payer."""
    return [
        case(case_id, payment=payment() | {"payer": PAYER}, category="quokka-kind", **more),
        trace(case_id, trialId="1", run="quokka-run", final=match("INV-QUOKKA"), latencyMs=70)
        | {"calls": [{"name": "get_customer", "args": {"name": PAYER * 300}}], **more},
        label(case_id, reviewer=PAYER, **more),
    ]


def files_with(root, text="quokka"):
    return sorted(
        str(path.relative_to(root))
        for path in root.rglob("*")
        if path.is_file() and text.encode() in path.read_bytes().lower()
    )


def counts(metrics):
    """Return the series that a replay of the same events must give too."""
    kinds = ("trials", "open_incidents", "_bucket", "_count", "dead_letters")
    return {
        (s.name, *sorted(s.labels.items())): s.value
        for s in metrics.samples
        if s.name.endswith(kinds) and s.value
    }


def backup_in(cli, folder):
    (path,) = (cli.folder / folder).glob("*.avro")
    return path
