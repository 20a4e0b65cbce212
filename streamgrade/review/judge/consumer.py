"""The judge as a consumer of the log. It shares no lock and no view with grading."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

from streamgrade.clock import now_micros
from streamgrade.errors import StreamgradeError
from streamgrade.events.codec import own_schema
from streamgrade.events.models import TextJudged, identity_of
from streamgrade.events.times import DAY, SECOND
from streamgrade.progress import progress_bar
from streamgrade.replay.judged.texts import TextReader
from streamgrade.replay.scope import Selection
from streamgrade.review.judge.scoring import OUTAGE, BudgetSpent, Scorer
from streamgrade.review.judge.settings import JudgeSettings
from streamgrade.review.judge.state import JudgeState, Queued
from streamgrade.store.directory import Store
from streamgrade.store.log import Log

POLL_SECONDS = 1.0
FIRST_RETRY_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 300
_OUTAGES_BEFORE_GIVING_UP = 3
_CASES_AT_A_TIME = 200
_DRAWS = 2**53
_NEVER = 2**62

_logger = logging.getLogger(__name__)


def draw_of(case_id: str) -> int:
    """The same on every machine and in every run, so a larger sample contains a smaller one."""
    return identity_of("judge sample", case_id) % _DRAWS


class _Stopped(Exception):
    pass


class JudgeConsumer:
    def __init__(
        self,
        store: Store,
        settings: JudgeSettings,
        selection: Selection,
        plan: str,
        state: JudgeState,
        scorer: Scorer,
        is_stopping: Callable[[], bool],
    ) -> None:
        self._store, self._settings, self._selection = store, settings, selection
        self._plan, self._state, self._scorer = plan, state, scorer
        self._is_stopping = is_stopping
        self._resources = ExitStack()
        self._logs: dict[int, Log] = {}
        self._outages_in_a_row = 0
        self.budget_spent_on: int | None = None

    def close(self) -> None:
        self._resources.close()

    def run(self, once: bool) -> None:
        try:
            while True:
                self._read_logs()
                if self.budget_spent_on != now_micros() // DAY:
                    self._judge_queue(once)
                if once:
                    return
                self._pause(POLL_SECONDS)
        except _Stopped:
            return

    def _read_logs(self) -> None:
        """Queue each sampled case that has news: a trial, a late label or a correction."""
        limit, own = self._settings.sample * _DRAWS, own_schema(TextJudged).header
        for partition in self._store.partitions():
            log = self._log(partition)
            position, end = self._state.cursor(partition), log.end()
            if position > end:  # The log was put back from a copy.
                position = 0
            with progress_bar("Sampling", "events", end - position) as bar:
                while _is_followed(log) and (batch := log.read(position, end)):
                    cases = [
                        Queued(draw, partition, stored.position)
                        for stored in batch
                        if (draw := draw_of(stored.case_id)) < limit
                        and not stored.message.startswith(own)
                    ]
                    bar.update(batch[-1].position - position)
                    position = batch[-1].position
                    self._state.enqueue(cases, partition, self._plan, position)
                    self._pause(0)

    def _judge_queue(self, once: bool) -> None:
        try:
            with progress_bar("Judging", "cases", self._state.queued()) as bar:
                for cases in self._due(once):
                    done = []
                    try:
                        for case in cases:
                            if self._judge_case(case, once):
                                done.append(case)
                            bar.update()
                    finally:
                        self._state.dequeue(done)
        except BudgetSpent:
            self.budget_spent_on = now_micros() // DAY
            _logger.info("Today's budget is spent. The rest waits until 00:00 UTC.")

    def _due(self, once: bool) -> Iterator[list[Queued]]:
        draw = -1
        while cases := self._state.due(_NEVER if once else now_micros(), draw, _CASES_AT_A_TIME):
            yield cases
            draw = cases[-1].draw

    def _judge_case(self, case: Queued, once: bool) -> bool:
        """Return whether the case is done with, until it has news."""
        log = self._log(case.partition)
        if not _is_followed(log):
            return False
        if (stored := log.at(case.position)) is None:  # It was erased.
            return True
        history = log.history(stored.case_id)
        known = self._scorer.known_in(log, history)
        for text in TextReader(log, self._settings.fields, self._selection).read(history):
            self._pause(0)
            calls = self._scorer.counts.total()
            if self._scorer.score(text, known.get(text.subject)).failure == OUTAGE:
                self._sit_out(case, once)
                return False
            if self._scorer.counts.total() > calls:
                self._outages_in_a_row = 0
        return True

    def _sit_out(self, case: Queued, once: bool) -> None:
        """The case waits ever longer, so one that crashes the server holds up no other."""
        wait = FIRST_RETRY_SECONDS * 2 ** min(case.outages, 16)
        self._state.postpone(case, now_micros() + round(wait * SECOND))
        self._outages_in_a_row += 1
        why = self._scorer.last_failure
        if once and self._outages_in_a_row >= _OUTAGES_BEFORE_GIVING_UP:
            raise StreamgradeError(f"The endpoint is down: {why}. Run this again to resume.")
        _logger.warning("The endpoint failed, and the text stays queued: %s", why)
        pause = FIRST_RETRY_SECONDS * 2 ** min(self._outages_in_a_row - 1, 16)
        self._pause(min(pause, _LONGEST_PAUSE_SECONDS))

    def _pause(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self._is_stopping():
            if time.monotonic() >= deadline:
                return
            time.sleep(min(seconds, 0.1))
        raise _Stopped

    def _log(self, partition: int) -> Log:
        if partition not in self._logs:
            log = self._store.open_log(partition)
            self._logs[partition] = self._resources.enter_context(closing(log))
        return self._logs[partition]


def _is_followed(log: Log) -> bool:
    """A partition that has moved to another store is that store's to judge."""
    bookmark = log.bookmark()
    return bookmark is None or bool(bookmark.synced_at)
