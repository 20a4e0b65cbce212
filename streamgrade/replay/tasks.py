"""One store serves one task."""

from contextlib import ExitStack

from streamgrade.errors import StreamgradeError
from streamgrade.grading.config import Config, reads_same_labels
from streamgrade.replay.reading import Workspace
from streamgrade.store.directory import Store


def refuse_other_task(store: Store, config: Config | None) -> None:
    """Refuse another task's config, unless the store's own task has never graded a label.

    A consumer that was started under the wrong task can read none of the labels.
    """
    if config is None or reads_same_labels(live := store.live_version()[1], config):
        return
    with ExitStack() as resources:
        for view in Workspace(store, resources).live_views():
            with view.snapshot():
                if view.rows.between(0, 2**62)["labelled"].any():
                    raise StreamgradeError(
                        f"The store {store.root} serves the {live.task} task, and this config is "
                        f"for {config.task}. Give that task its own --store."
                    )
