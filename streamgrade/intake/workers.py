"""Converting records on every core, for inputs that repay the time to start processes."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager

import msgspec

from streamgrade.garbage import collect_garbage_rarely
from streamgrade.intake.converting import Chunk, Results, convert_chunk, convert_here
from streamgrade.intake.records import Defaults

Converter = Callable[[Iterable[Chunk], Defaults], Iterator[tuple[Chunk, Results]]]

_unpack = msgspec.msgpack.Decoder(Results).decode

_WORTHWHILE_BYTES = 12 * 1024 * 1024
# More would only wait for the one process that reads and stores.
_MAX_WORKERS = 4


@contextmanager
def converter_for(input_bytes: int) -> Iterator[Converter]:
    workers = min(os.cpu_count() or 1, _MAX_WORKERS)
    if workers == 1 or input_bytes < _WORTHWHILE_BYTES:
        yield convert_here
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)

    def convert(chunks: Iterable[Chunk], defaults: Defaults) -> Iterator[tuple[Chunk, Results]]:
        under_way: deque[tuple[Chunk, Future[bytes]]] = deque()
        for chunk in chunks:
            under_way.append((chunk, pool.submit(_convert_packed, chunk, defaults)))
            if len(under_way) > 2 * workers:
                oldest, future = under_way.popleft()
                yield oldest, _unpack(future.result())
        yield from ((chunk, _unpack(future.result())) for chunk, future in under_way)

    try:
        yield convert
    finally:
        pool.shutdown(cancel_futures=True)


def _convert_packed(chunk: Chunk, defaults: Defaults) -> bytes:
    # Pickling named tuples would cost a fifth as much as converting them.
    return msgspec.msgpack.encode(convert_chunk(chunk, defaults))


def _start_worker() -> None:
    """Leave Ctrl-C to the parent, and don't outlive it if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    collect_garbage_rarely()

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
