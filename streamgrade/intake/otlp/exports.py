"""Exported files of traces. A trace may be spread over all the files of one call."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from streamgrade.events.problems import BadEventError
from streamgrade.grading.config import Config, parse_config
from streamgrade.intake.files import first_marks, over_limit, read_records
from streamgrade.intake.otlp.assembling import Harvest, Rules, suspicion_under
from streamgrade.intake.otlp.conventions import SpanReader
from streamgrade.intake.otlp.mapping import Mapping
from streamgrade.intake.otlp.spans import Unmapped
from streamgrade.intake.otlp.waiting import WaitingSpans
from streamgrade.intake.otlp.wire import parse_request, read_json
from streamgrade.intake.records import Defaults
from streamgrade.intake.sources import Source
from streamgrade.progress import progress_bar

MAX_REQUEST_BYTES = 128 * 1024 * 1024


def harvest_exports(
    sources: Sequence[Source],
    defaults: Defaults,
    mapping: Mapping | None,
    config: Config | None,
    reject: Callable[[Source, int, str, str], None],
) -> Iterator[Harvest]:
    mapping = mapping or Mapping()
    reader, problems, arrived = SpanReader(mapping), Unmapped(), defaults.now
    with (
        TemporaryDirectory(prefix="streamgrade-") as folder,
        closing(WaitingSpans(Path(folder), is_scratch=True)) as waiting,
    ):
        with progress_bar("Reading", "spans") as bar:
            for source in sources:
                # A microsecond passes wherever an earlier copy of the files could have ended.
                may_grow = not first_marks(source).startswith("[")
                arrived += 1
                for line, text in read_records(source, MAX_REQUEST_BYTES):
                    arrived += may_grow
                    try:
                        if len(text) > MAX_REQUEST_BYTES:
                            raise BadEventError(over_limit(MAX_REQUEST_BYTES))
                        request = parse_request(text)
                        if request.keys() & {"resourceLogs", "resourceMetrics"}:
                            problems["an export of logs or metrics was left out"] += 1
                            continue
                        traces, found = reader.read(read_json(request, reader.wanted), arrived)
                    except BadEventError as error:
                        reject(source, line, text, str(error))
                        continue
                    waiting.set_aside(traces)
                    problems += found
                    bar.update(sum(map(len, traces.values())))
        yield Harvest(unmapped=problems)
        rules = Rules(defaults, mapping, suspicion_under(config or parse_config(None)), is_all=True)
        with progress_bar("Checking", "trials") as bar:
            while harvest := waiting.assemble_due(rules):
                yield harvest
                bar.update(harvest.trials)
