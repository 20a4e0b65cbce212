"""Progress on standard error, for work that turns out to be long."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NoReturn, TypeVar

if TYPE_CHECKING:
    from tqdm import tqdm

T = TypeVar("T")
_SHORT_SECONDS = 0.5


def progress_bar(label: str, unit: str, total: int | None = None) -> "tqdm[NoReturn]":
    """Return a bar that appears after a moment, and that is sparing when it writes to a log."""
    from tqdm import tqdm

    on_terminal = sys.stderr.isatty()
    return tqdm(
        desc=label,
        unit=f" {unit}",
        total=total,
        unit_scale=True,
        leave=False,
        delay=1 if on_terminal else 5,
        mininterval=0.2 if on_terminal else 5,
    )


def with_progress(items: Sequence[T], label: str, unit: str) -> Iterator[T]:
    """Yield the items. Work that is over in a moment doesn't pay for loading tqdm."""
    deadline, done = time.monotonic() + _SHORT_SECONDS, 0
    while done < len(items) and time.monotonic() < deadline:
        yield items[done]
        done += 1
    if done < len(items):
        with progress_bar(label, unit, len(items) - done) as bar:
            for item in items[done:]:
                yield item
                bar.update()
