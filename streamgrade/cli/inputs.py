"""The files that `ingest` and `grade` are given."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from streamgrade.errors import StreamgradeError
from streamgrade.present.output import say

if TYPE_CHECKING:
    from streamgrade.grading.config import Config
    from streamgrade.intake.sources import Source

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls")


@contextmanager
def opened_inputs(
    files: Sequence[str] | None,
    gold: str | None,
    predictions: str | None,
    config: "Config | None",
    encoding: str | None,
) -> Iterator[list["Source"]]:
    """Yield every input as a source of records, with the tables already read and joined."""
    from streamgrade.grading.extract.config import ExtractConfig
    from streamgrade.intake.sources import source_named

    if not (files or gold or predictions):
        raise StreamgradeError("Name a FILE of records, or tables with --gold and --pred.")
    tables = [name for name in files or () if name.lower().endswith(_TABLE_SUFFIXES)]
    with ExitStack() as resources:

        def opened(name: str) -> "Source":
            return source_named(name, encoding, resources)

        sources = [opened(name) for name in files or () if name not in tables]
        if isinstance(config, ExtractConfig):
            from streamgrade.intake.tables.documents import document_records

            if tables:
                raise StreamgradeError(f"Pass the table {tables[0]} with --gold or --pred.")
            if gold or predictions:
                read, notices = document_records(
                    opened(gold) if gold else None,
                    opened(predictions) if predictions else None,
                    config,
                )
                sources += read
                for notice in notices:
                    say(notice)
        elif predictions:
            raise StreamgradeError(
                '--pred is for the extract task. Pass --config FILE, with "task: extract" and '
                "the fields to grade."
            )
        elif gold or tables:
            from streamgrade.intake.tables.match_labels import match_label_records

            sources += [match_label_records(opened(name)) for name in (*tables, gold) if name]
        yield sources
