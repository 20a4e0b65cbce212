"""The files in a store, beside the logs and the views, that hold payments or case ids."""

from collections.abc import Callable
from pathlib import Path

from streamgrade.erasure import journals
from streamgrade.errors import StreamgradeError
from streamgrade.events.erasing import ErasedAmong
from streamgrade.intake import rejects
from streamgrade.intake.otlp import waiting
from streamgrade.intake.recorder import leftovers
from streamgrade.replay import named
from streamgrade.review.judge import state as judge_state
from streamgrade.store import word_index
from streamgrade.store.locks import turn_to_write

# Each removes what it has of erased cases, and, given a time, whatever is older. It may be called
# again at any moment, and raises StreamgradeError if it has to wait.
HOLDERS: tuple[Callable[[Path, ErasedAmong, int | None], None], ...] = (
    leftovers.forget,
    rejects.forget,
    waiting.forget,
    journals.forget,
    named.forget,
    word_index.forget,
    judge_state.forget,
)


def forget_everywhere(root: Path, erased_among: ErasedAmong, before: int | None) -> None:
    """One that has to wait holds up no other."""
    obstacles = []
    with turn_to_write(root / "locks" / "forgetting"):
        for forget in HOLDERS:
            try:
                forget(root, erased_among, before)
            except StreamgradeError as error:
                obstacles.append(str(error))
    if obstacles:
        raise StreamgradeError(" ".join(obstacles))
