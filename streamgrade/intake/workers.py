"""Converting records on every core, for inputs that repay the time to start processes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import msgspec

from streamgrade.intake.converting import Chunk, Results, convert_chunk, convert_here
from streamgrade.intake.records import Defaults
from streamgrade.pool import cores, worker_pool

Converter = Callable[[Iterable[Chunk], Defaults], Iterator[tuple[Chunk, Results]]]

_unpack = msgspec.msgpack.Decoder(Results).decode

_WORTHWHILE_BYTES = 12 * 1024 * 1024
# More would only wait for the one process that reads and stores.
_MAX_WORKERS = 4


@contextmanager
def converter_for(input_bytes: int) -> Iterator[Converter]:
    if cores() == 1 or input_bytes < _WORTHWHILE_BYTES:
        yield convert_here
        return
    with worker_pool(min(cores(), _MAX_WORKERS)) as pool:

        def convert(chunks: Iterable[Chunk], defaults: Defaults) -> Iterator[tuple[Chunk, Results]]:
            packed = pool.map(partial(_convert_packed, defaults), chunks)
            return ((chunk, _unpack(results)) for chunk, results in packed)

        yield convert


def _convert_packed(defaults: Defaults, chunk: Chunk) -> bytes:
    # Pickling named tuples would cost a fifth as much as converting them.
    return msgspec.msgpack.encode(convert_chunk(chunk, defaults))
