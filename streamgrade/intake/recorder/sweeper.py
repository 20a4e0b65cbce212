"""Delivering what killed agents left in a store's spools, beside a running consumer."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamgrade.intake.recorder.delivery import Delivery
from streamgrade.stream.kafka.target import Target

logger = logging.getLogger(__name__)

_SWEEP_SECONDS = 2


@contextmanager
def sweeping(root: Path, target: Target | None) -> Iterator[None]:
    """Sweep once now, so that `consume --once` sees it all, and then from a thread."""
    deliveries = [Delivery(root, target, topic_named=False)]
    if target:
        deliveries.append(Delivery(root, target))
    stopped = threading.Event()
    complaints: set[str] = set()

    def sweep() -> None:
        for delivery in deliveries:
            try:
                delivery.deliver()
                delivery.close()
            except Exception as error:
                if str(error) not in complaints:
                    complaints.add(str(error))
                    logger.warning("Can't deliver %s yet: %s", delivery.folder, error)

    def keep_sweeping() -> None:
        while not stopped.wait(_SWEEP_SECONDS):
            sweep()

    sweep()
    threading.Thread(target=keep_sweeping, name="sweeper", daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
