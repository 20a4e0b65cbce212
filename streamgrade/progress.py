"""Progress on standard error, for work that turns out to be long."""

import sys
from typing import NoReturn

from tqdm import tqdm


def progress_bar(label: str, unit: str, total: int | None = None) -> "tqdm[NoReturn]":
    """Return a bar that appears after a moment, and that is sparing when it writes to a log."""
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
