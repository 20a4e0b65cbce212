"""Taking in files. All of them are checked before anything is stored."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING

import msgspec

from streamgrade.errors import StreamgradeError
from streamgrade.events.codec import Entry
from streamgrade.intake.converting import Census, chunked, entry_batches
from streamgrade.intake.files import TOO_LARGE, is_too_large, is_trace_export, read_records
from streamgrade.intake.records import TRACE, Defaults
from streamgrade.intake.rejects import Rejects
from streamgrade.intake.sinks import Sink
from streamgrade.intake.sources import Source
from streamgrade.intake.survey import Survey
from streamgrade.intake.workers import converter_for
from streamgrade.progress import progress_bar
from streamgrade.store.log_records import Appended

if TYPE_CHECKING:
    from streamgrade.grading.config import Config
    from streamgrade.intake.otlp.mapping import Mapping


@dataclass
class Staged:
    """Checked and encoded events, waiting on disk so that memory stays flat."""

    file: IO[bytes]
    batch_sizes: list[int] = field(default_factory=list)
    census: Census = field(default_factory=Census)
    rejects: Rejects = field(default_factory=Rejects)
    # Of OpenTelemetry traces, by the reason.
    unmapped: Counter[str] = field(default_factory=Counter)

    def add(self, batch: list[Entry]) -> None:
        self.batch_sizes.append(self.file.write(msgspec.msgpack.encode(batch)))

    def store_in(self, sink: Sink) -> Appended:
        """Append in short batches, so that other writers get their turns."""
        appended = Appended()
        self.file.seek(0)
        with progress_bar("Storing", "records", self.census.kinds.total()) as bar:
            for size in self.batch_sizes:
                batch = msgspec.msgpack.decode(self.file.read(size), type=list[Entry])
                appended.add(sink.append(batch))
                bar.update(len(batch))
        return appended


@contextmanager
def stage_files(
    sources: Sequence[Source],
    defaults: Defaults,
    skip_invalid: bool,
    mapping: "Mapping | None" = None,
    config: "Config | None" = None,
) -> Iterator[Staged]:
    """Read and check every record. Without `skip_invalid`, a bad record raises."""
    with ExitStack() as resources:
        staged = Staged(resources.enter_context(TemporaryFile()))

        def reject(source: Source, line: int, text: str, reason: str) -> None:
            if not skip_invalid:
                raise _refusal(source, line, reason)
            staged.rejects.add(f"{source.name}:{line}", text, reason)

        for source in sources:
            for bad_record in source.bad_records:
                reject(source, *bad_record)
        exports = list(filter(is_trace_export, sources))
        sources = [source for source in sources if source not in exports]
        surveys = [_survey(source, skip_invalid) for source in sources]
        versions = set().union(*(survey.set_versions for survey in surveys))
        if not defaults.set_version and len(versions) == 1:
            defaults = replace(defaults, inferred_set_version=versions.pop())
        size = sum(source.path.stat().st_size for source in sources)
        with (
            converter_for(size) as converter,
            progress_bar("Checking", "records", sum(s.records for s in surveys)) as bar,
        ):
            for source, survey in zip(sources, surveys, strict=True):
                own = replace(defaults, source_id=survey.digest)
                converted = converter(chunked(read_records(source)), own)
                for batch in entry_batches(converted, own, partial(reject, source), staged.census):
                    staged.add(batch)
                    bar.update(len(batch))
        if exports:
            from streamgrade.intake.otlp.exports import harvest_exports

            for harvest in harvest_exports(exports, defaults, mapping, config, reject):
                staged.add(harvest.entries)
                staged.census.kinds[TRACE] += harvest.trials
                staged.unmapped += harvest.unmapped
        yield staged


def _refusal(source: Source, line: int, reason: str) -> StreamgradeError:
    return StreamgradeError(f"{source.name}:{line}: {reason}. Fix it or pass --skip-invalid.")


def _survey(source: Source, skip_invalid: bool) -> Survey:
    survey = Survey()
    with progress_bar("Reading", "records") as bar:
        for chunk in chunked(read_records(source)):
            for line, text in chunk:
                if is_too_large(text) and not skip_invalid:
                    raise _refusal(source, line, TOO_LARGE)
            survey.add(chunk)
            bar.update(len(chunk))
    return survey
