"""Erasing named cases, and seeing it through in this store."""

import time
from collections.abc import Collection
from contextlib import closing

from streamgrade.analysis.held_out import stand_in_id
from streamgrade.erasure.announcing import announce, erasures
from streamgrade.erasure.holders import forget_everywhere
from streamgrade.erasure.removing import finish_erasures
from streamgrade.erasure.upkeep import PATIENCE_SECONDS
from streamgrade.errors import StreamgradeError
from streamgrade.progress import progress_bar
from streamgrade.store.directory import Store
from streamgrade.store.log_erasing import LogEraser
from streamgrade.stream.kafka.target import Target
from streamgrade.stream.waiting import settle

# A consumer's work can't be seen from here. It gets through a million events in a few seconds.
_EVENTS_A_SECOND_OF_PATIENCE = 10_000


def erase_cases(store: Store, target: Target | None, case_ids: Collection[str]) -> dict[str, int]:
    """Return, once nothing of them is left in this store, how many events it had of each."""
    # A held-out case of a case set is in the log under a stand-in.
    known_as = {case_id: (case_id, stand_in_id(case_id)) for case_id in case_ids}
    events = dict.fromkeys(case_ids, 0)
    for partition in store.partitions():
        with closing(LogEraser(store.log_path(partition))) as log:
            for case_id, ids in known_as.items():
                events[case_id] += len(log.positions_of(ids))
    erased = {name for ids in known_as.values() for name in ids}
    announce(store, target, erasures(sorted(erased)))
    for partition in store.partitions():
        _see_through(store, partition)
    if not store.partitions():
        forget_everywhere(store.root, erased.intersection, None)
    elif target is None:
        settle(store)
    return events


def _see_through(store: Store, partition: int) -> None:
    """The lock is held for a step at a time, so that a consumer can start and take over."""
    lock, moved_at = store.consumer_lock(partition), time.monotonic()
    with (
        closing(store.open_log(partition)) as log,
        closing(finish_erasures(store, partition)) as job,
        progress_bar("Erasing", "steps") as bar,
    ):
        # The work may be the consumer's, so there is nothing to count.
        bar.bar_format = "{desc}: {elapsed}"
        while not log.erasing().is_done:
            patience = PATIENCE_SECONDS
            if lock.acquire():
                try:
                    obstacle = next(job, None)
                finally:
                    lock.release()
            else:
                patience += 2 * PATIENCE_SECONDS + log.end() // _EVENTS_A_SECOND_OF_PATIENCE
                obstacle = (
                    f"The consumer of partition {partition} has not done it. See its messages, "
                    "and restart it if it hangs or is of an earlier release."
                )
            if obstacle is None:
                moved_at = time.monotonic()
            elif time.monotonic() - moved_at > patience:
                raise StreamgradeError(
                    f"The erasure is recorded, but not finished. {obstacle} A running consumer "
                    "goes on trying; without one, run this command again."
                )
            bar.update()
            time.sleep(0.05 if obstacle else 0.003)
