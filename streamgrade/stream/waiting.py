"""Letting a running consumer reach a position, for commands that want a current view."""

import time
from contextlib import closing

from streamgrade.store.directory import Store
from streamgrade.store.view import View
from streamgrade.stream.batch import catch_up

_PATIENCE_SECONDS = 3


def has_consumer(store: Store, partition: int) -> bool:
    lock = store.consumer_lock(partition)
    is_free = lock.acquire()
    lock.release()
    return not is_free


def wait_for_consumer(store: Store, partition: int, view: View, position: int) -> bool:
    """Return whether the view has reached the position, waiting a little if it is moving."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while view.progress().position < position:
        if time.monotonic() > deadline or not has_consumer(store, partition):
            return False
        time.sleep(0.02)
    return True


def settle(store: Store) -> bool:
    """Bring the live view up to the end of the log, doing the work here if no consumer runs."""
    version, config = store.live_version()
    with closing(store.open_log()) as log:
        view, lock = View.open(store.view_path(version, 0), config, log), store.consumer_lock(0)
        if view is None:
            return False
        with closing(view):
            if not lock.acquire():
                return wait_for_consumer(store, 0, view, log.end())
            try:
                handover = log.last_handover()
                # A view that is half rebuilt is left to the next consumer.
                if handover is None or view.progress().handover != handover.number:
                    return False
                catch_up(view, log.end())
                return True
            finally:
                lock.release()
