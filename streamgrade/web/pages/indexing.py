"""Keeping the word index current, beside the requests and away from the consumer."""

import asyncio
import logging
import sqlite3
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

from streamgrade.errors import StreamgradeError
from streamgrade.pool import worker_pool
from streamgrade.store.directory import Store
from streamgrade.store.word_index import FOLDER, WordIndex
from streamgrade.web.pages.rendering import compile_templates
from streamgrade.web.site import Site

logger = logging.getLogger(__name__)

_PAUSE_SECONDS = 2
_PAUSE_AFTER_FAILURE_SECONDS = 60
# More than this goes to another process, since a busy thread would slow every request.
_EVENTS_IN_THREAD = 5000


@asynccontextmanager
async def indexing(site: Site) -> AsyncIterator[None]:
    compile_templates()
    stopping = threading.Event()
    thread = threading.Thread(target=_keep_up, args=(site.store, stopping), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        await asyncio.to_thread(thread.join)


def _keep_up(store: Store, stopping: threading.Event) -> None:
    while not stopping.wait(_PAUSE_SECONDS):
        try:
            if (store.root / FOLDER).exists():
                _catch_up(store, stopping)
        except (StreamgradeError, OSError, sqlite3.Error) as error:
            logger.warning("Can't index words for search: %s", error)
            stopping.wait(_PAUSE_AFTER_FAILURE_SECONDS)


def _catch_up(store: Store, stopping: threading.Event) -> None:
    backlogs = {}
    for partition in store.partitions():
        with closing(store.open_log(partition)) as log:
            backlogs[partition] = WordIndex(store.root, log).backlog()
    is_long = sum(backlogs.values()) > _EVENTS_IN_THREAD
    # One batch is under way at a time, so the pool starts one process.
    with worker_pool(2 if is_long else 1, niceness=10) as pool:
        while behind := [partition for partition, backlog in backlogs.items() if backlog]:
            for partition in behind:
                if stopping.is_set():
                    return
                ((_, backlogs[partition]),) = pool.map(_index_batch, [(store.root, partition)])
            if not is_long:
                return


def _index_batch(job: tuple[Path, int]) -> int:
    root, partition = job
    with closing(Store(root).open_log(partition)) as log:
        index = WordIndex(root, log)
        index.advance(wait_seconds=1)
        return index.backlog()
