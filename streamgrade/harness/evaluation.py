"""The steps of a run: which rules apply, running and recording the trials, and grading them."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import closing

from streamgrade.analysis.held_out import HELD_OUT, why_ungradable
from streamgrade.errors import StreamgradeError
from streamgrade.grading.config import Config, MatchConfig, version_of
from streamgrade.grading.match.grader import DEFAULT_THRESHOLD
from streamgrade.harness.recording import Recording
from streamgrade.harness.runner import Job, Runner
from streamgrade.progress import progress_bar
from streamgrade.store.directory import Store
from streamgrade.stream.consumer import Consumer
from streamgrade.stream.feeds import EmbeddedFeed
from streamgrade.stream.waiting import has_consumer, settle


def config_for(store: Store, wanted: Config | None) -> MatchConfig:
    version, live = store.live_version()
    config = wanted or live
    if not isinstance(config, MatchConfig) or live.task != config.task:
        task = live.task if isinstance(config, MatchConfig) else config.task
        raise StreamgradeError(
            f"run is for the match task, and the config or the store is for {task}. Run that "
            "agent yourself, and take in its output with `streamgrade ingest --run NAME`."
        )
    is_graded_elsewhere = any(has_consumer(store, number) for number in store.partitions())
    if wanted and version_of(wanted) != version and is_graded_elsewhere:
        raise StreamgradeError(
            f"A consumer is grading {store.root} under another config. Leave out --config, or "
            "pass another --store."
        )
    return config


def thresholds_for(
    config: MatchConfig, asked: float | None, categories: Collection[str]
) -> dict[str, float]:
    """Return the threshold that the trials of each category record."""
    if HELD_OUT in categories and (reason := why_ungradable(config)):
        raise StreamgradeError(reason)
    configured = {category: config.threshold_for(category) for category in categories}
    found = set(configured.values())
    if asked is not None and None not in found and found != {asked}:
        raise StreamgradeError(
            "The config has a threshold for every case, which would override --threshold. Change "
            "it in the config, or remove it there."
        )
    fallback = DEFAULT_THRESHOLD if asked is None else asked
    # A trace can't hold `never`. The config's comes first in grading, so 1 is only a label.
    return {name: fallback if own is None else min(own, 1.0) for name, own in configured.items()}


def record_trials(
    runner: Runner, jobs: Sequence[Job], recording: Recording, interrupted: Callable[[], bool]
) -> Counter[str]:
    """Return how often each failure of the agent happened."""
    failures: Counter[str] = Counter()
    with (
        progress_bar("Running", "trials", len(jobs)) as bar,
        closing(runner.run(jobs, interrupted)) as batches,
    ):
        for batch in batches:
            recording.add(finished.line for finished in batch)
            failures.update(finished.failure for finished in batch if finished.failure)
            bar.update(len(batch))
    recording.finish()
    return failures


def grade_now(store: Store, config: MatchConfig) -> bool:
    """Grade the embedded log, or wait for the consumer that does. Return whether it is graded."""
    if has_consumer(store, 0):
        return settle(store)
    with (
        closing(Consumer(store, config, EmbeddedFeed())) as consumer,
        progress_bar("Grading", "events") as bar,
    ):
        while not consumer.is_caught_up:
            consumer.step()
            bar.update(consumer.graded - bar.n)
    return True
