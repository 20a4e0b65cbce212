"""A replay on a Dask cluster. Each worker reads a partition from Kafka and grades it both ways."""

from collections import deque
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from streamgrade.analysis.trials import Trials
from streamgrade.errors import StreamgradeError
from streamgrade.grading.config import Config, version_of
from streamgrade.progress import progress_bar
from streamgrade.replay import regrade
from streamgrade.replay.flips import flipped_trials
from streamgrade.replay.gaps import Gaps
from streamgrade.replay.reading import Graded, open_workspace, require_run
from streamgrade.replay.regrade import Question
from streamgrade.store.directory import Store
from streamgrade.store.log_erasing import LogEraser
from streamgrade.stream.kafka.copying import copy_partition, partition_ends
from streamgrade.stream.kafka.target import Target

_CONNECT_SECONDS = 15


class Share(NamedTuple):
    """One partition's part of the result. The logs stay behind, so the trials name their cases."""

    old: Graded
    new: Graded
    flipped: list[dict[str, Any]]


def replay_on_cluster(
    scheduler: str,
    target: Target,
    live: Config,
    schemas: list[str],
    question: Question,
    max_flips: int | None,
) -> Share:
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise StreamgradeError(
            "--dask needs streamgrade's dask extra, here and on the workers. In its folder, run "
            "pip install '.[dask]'."
        ) from None
    regrade.require_comparable(live, question.config)
    ends = partition_ends(target)
    try:
        client: Any = Client(scheduler, timeout=_CONNECT_SECONDS)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise StreamgradeError(f"Can't use the Dask scheduler {scheduler} ({error}).") from None
    with client, progress_bar("Regrading", "partitions", len(ends)) as bar:
        version = version_of(question.config)
        futures = [
            client.submit(
                _share_of, target, n, end, live, schemas, question, version, max_flips, pure=False
            )
            for n, end in sorted(ends.items())
        ]
        try:
            for future in as_completed(futures):  # type: ignore[no-untyped-call]
                future.result()
                bar.update()
        except (KilledWorker, ImportError) as error:
            raise StreamgradeError(
                f"A Dask worker failed ({error}). Check that each has this streamgrade, and room "
                "for a partition."
            ) from None
        shares: list[Share] = client.gather(futures)
    flipped = sorted(
        (trial for share in shares for trial in share.flipped),
        key=lambda trial: -abs(trial["amount_minor"] or 0),
    )
    old, new = _joined([share.old for share in shares]), _joined([share.new for share in shares])
    return Share(old, require_run(new), flipped[:max_flips])


def _joined(parts: list[Graded]) -> Graded:
    trials = Trials.joined([part.trials for part in parts])
    return replace(parts[0], trials=trials, dead_letters=sum(part.dead_letters for part in parts))


def _share_of(
    target: Target,
    partition: int,
    end: int,
    live: Config,
    schemas: list[str],
    question: Question,
    version: str,
    max_flips: int | None,
) -> Share:
    if version_of(question.config) != version:
        raise StreamgradeError(
            "A Dask worker has another release of streamgrade, or another source of the plug-in. "
            "Give the workers the same, and restart them."
        )
    with TemporaryDirectory(prefix="streamgrade-") as folder:
        store = Store.open_for_writing(Path(folder))
        for text in schemas:
            store.add_schema(text)
        copy_partition(target, partition, end, store)
        if store.has_erasures():
            with closing(LogEraser(store.log_path(partition))) as eraser:
                eraser.remove_from_copy(eraser.erased_among)
                deque(eraser.remove_erased_letters(), 0)
        # The cluster spreads the partitions, so the units of one are run in turn.
        with open_workspace(store, workers=1) as workspace:
            old = regrade.grade_once(workspace, Question(live, question.selection, None, False))
            new = regrade.regraded(workspace, old, replace(question, is_check=False))
            old, new = regrade.paired(old, new)
            case_ids = np.array([new.case_id(index) for index in range(len(new.trials))], object)
            flipped = list(flipped_trials(old, new, max_flips))
    return Share(_detached(old, case_ids), _detached(new, case_ids), flipped)


def _detached(graded: Graded, case_ids: Any) -> Graded:
    trials = Trials(graded.trials.columns | {"case_id": case_ids}, graded.trials.names)
    return replace(graded, trials=trials, logs=[], positions=[], gaps=Gaps(0, [], 1, None))
