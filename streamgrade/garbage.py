"""Garbage collection in streamgrade's own processes. An agent's process is left as it is."""

import gc


def collect_garbage_rarely() -> None:
    """A batch is many short-lived objects without cycles, which the default would scan often."""
    gc.set_threshold(200_000)
