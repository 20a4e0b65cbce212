"""Turning all the records of one file into batches of encoded events."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from streamgrade.events.codec import Entry
from streamgrade.events.problems import BadEventError
from streamgrade.intake.records import Converted, Defaults, convert
from streamgrade.store.log_reading import BATCH_BYTES, BATCH_EVENTS

# Records with their line numbers.
Chunk = list[tuple[int, str]]
# For each record, its event or the reason that it has none.
Results = list[Converted | str]
OnReject = Callable[[int, str, str], None]


@dataclass
class Census:
    kinds: Counter[str] = field(default_factory=Counter)
    other_runs: int = 0
    other_modes: int = 0


def chunked(records: Iterable[tuple[int, str]]) -> Iterator[Chunk]:
    chunk: Chunk = []
    size = 0
    for record in records:
        chunk.append(record)
        size += len(record[1])
        if len(chunk) >= BATCH_EVENTS or size >= BATCH_BYTES // 4:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def convert_chunk(chunk: Chunk, defaults: Defaults) -> Results:
    results: Results = []
    for _, text in chunk:
        try:
            results.append(convert(text, defaults))
        except BadEventError as error:
            results.append(str(error))
    return results


def convert_here(chunks: Iterable[Chunk], defaults: Defaults) -> Iterator[tuple[Chunk, Results]]:
    return ((chunk, convert_chunk(chunk, defaults)) for chunk in chunks)


def entry_batches(
    converted: Iterable[tuple[Chunk, Results]],
    defaults: Defaults,
    on_reject: OnReject,
    census: Census,
) -> Iterator[list[Entry]]:
    """Yield the events in order. Equal records become separate events, the same on every run."""
    seen: dict[bytes, int] = {}
    for chunk, results in converted:
        batch = []
        for (line, text), result in zip(chunk, results, strict=True):
            if isinstance(result, str):
                on_reject(line, text, result)
                continue
            kind, entry, content_id, other_run, other_mode = result
            if content_id is not None:
                repeat = seen[content_id] = seen.get(content_id, -1) + 1
                if repeat:
                    entry = convert(text, defaults, repeat).entry
            census.kinds[kind] += 1
            census.other_runs += other_run
            census.other_modes += other_mode
            batch.append(entry)
        yield batch
