"""A consumer's share of erasure and retention, done in short steps between its batches."""

import logging
import math
import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass

from streamgrade.erasure.announcing import relay, take_in_unread
from streamgrade.erasure.expiring import (
    Rule,
    expire_cases,
    expire_files,
    expire_nameless,
    standing_rule,
)
from streamgrade.erasure.removing import Job, finish_erasures
from streamgrade.errors import StreamgradeError
from streamgrade.store.log import Log
from streamgrade.store.log_reading import BATCH_EVENTS
from streamgrade.stream.consumer import Consumer
from streamgrade.stream.kafka.target import Target

logger = logging.getLogger(__name__)

_LOOK_SECONDS = 0.25
# A share of each turn of the consumer's loop, which is all that paging is delayed by.
_WORK_SECONDS = 0.2
_EXPIRY_SECONDS = 86_400
_WAIT_SECONDS = 1
_RETRY_SECONDS = 60
PATIENCE_SECONDS = 30


@dataclass
class _Chore:
    job: Job | None = None
    not_before: float = 0
    blocked_since: float = math.inf
    problem: str | None = None


class Upkeep:
    def __init__(self, consumer: Consumer, target: Target | None) -> None:
        self._consumer = consumer
        self._store = consumer.store
        self._target = target
        # Apart, so that an expiry which can't publish holds up no erasure.
        self._erasing: dict[int, _Chore] = {}
        self._expiring: dict[int, _Chore] = {}
        # The rule that each partition was last checked under, and when.
        self._expired: dict[int, tuple[Rule, float]] = {}
        self._relayed: dict[int, tuple[int, int]] = {}
        self._next_look = 0.0

    def close(self) -> None:
        for chores in (self._erasing, self._expiring):
            for number in list(chores):
                _drop(chores, number)

    @property
    def problem(self) -> str | None:
        return next((chore.problem for chore in self._chores() if chore.problem), None)

    def is_done(self) -> bool:
        """Whether nothing is left to do, or only what has met a problem."""
        self._look()
        return all(chore.job is None or chore.problem for chore in self._chores())

    def step(self) -> None:
        if time.monotonic() >= self._next_look:
            self._look()
        deadline = time.monotonic() + _WORK_SECONDS
        held = self._consumer.logs
        for chores in (self._erasing, self._expiring):
            for number, chore in chores.items():
                if chore.job is None or time.monotonic() < chore.not_before:
                    continue
                lock = self._store.consumer_lock(number)
                if number in held or (chores is self._erasing and lock.acquire()):
                    try:
                        _work(chore, deadline)
                    finally:
                        lock.release()
                else:
                    # Whoever has the partition now does it.
                    chore.job.close()
                    chore.job, chore.not_before = None, time.monotonic() + _WAIT_SECONDS

    def _chores(self) -> list[_Chore]:
        return [*self._erasing.values(), *self._expiring.values()]

    def _look(self) -> None:
        now, held = time.monotonic(), self._consumer.logs
        self._next_look = now + _LOOK_SECONDS
        for number in self._expiring.keys() - held.keys():
            _drop(self._expiring, number)
            self._expired.pop(number, None)
        for number, log in held.items():
            if number not in self._expiring:
                self._expiring[number] = _Chore()
                take_in_unread(log)
            self._start_erasing(number, log)
            chore, rule = self._expiring[number], standing_rule(log)
            if not (rule.keep_seconds or log.erasing().noted):
                chore.problem = None
            elif chore.job is None and now >= chore.not_before and self._is_due(number, rule):
                chore.job = self._expire(number, rule)
        if held:
            self._look_at_left_behind(held)

    def _start_erasing(self, number: int, log: Log) -> None:
        chore = self._erasing.setdefault(number, _Chore())
        if log.erasing().is_done:
            chore.problem = None
        elif chore.job is None and time.monotonic() >= chore.not_before:
            chore.job = finish_erasures(self._store, number, [self._consumer.version.name])

    def _look_at_left_behind(self, held: dict[int, Log]) -> None:
        """A partition that moved to another machine has left a copy here, which nobody feeds."""
        source = min(held)
        news = (source, held[source].erasing().noted)
        for number in set(self._store.partitions()) - held.keys():
            if self._relayed.get(number) != news:
                with closing(self._store.open_log(number)) as log:
                    relay(held[source], log)
                    self._start_erasing(number, log)
                    if log.erasing().is_done:
                        self._relayed[number] = news

    def _is_due(self, number: int, rule: Rule) -> bool:
        last_rule, at = self._expired.get(number, (None, 0))
        if last_rule == rule and time.time() < at + _EXPIRY_SECONDS:
            return False
        # A consumer that is behind can't know a case's latest label, or whether the rule stands.
        consumer = self._consumer
        is_current = consumer.is_caught_up and consumer.backlog < BATCH_EVENTS
        return is_current and consumer.status.outage is None

    def _expire(self, number: int, rule: Rule) -> Job:
        if rule.keep_seconds:
            yield from expire_cases(self._store, self._target, number, rule)
        # The copies that other partitions have left here have dead letters too.
        for partition in {number} | (set(self._store.partitions()) - self._consumer.logs.keys()):
            if rule.keep_seconds:
                expire_files(self._store, partition, rule)
            expire_nameless(self._store, partition)
        self._relayed.clear()
        self._expired[number] = (rule, time.time())


def _drop(chores: dict[int, _Chore], number: int) -> None:
    if job := chores.pop(number).job:
        job.close()


def _work(chore: _Chore, deadline: float) -> None:
    """Take one step at least. Grading goes on whatever happens here."""
    try:
        for obstacle in chore.job or ():
            now = time.monotonic()
            if obstacle:
                chore.not_before = now + _WAIT_SECONDS
                chore.blocked_since = min(chore.blocked_since, now)
                if now - chore.blocked_since >= PATIENCE_SECONDS:
                    _complain(chore, obstacle)
                return
            chore.blocked_since, chore.problem = math.inf, None
            if now >= deadline:
                return
        chore.job, chore.blocked_since, chore.problem = None, math.inf, None
    except (StreamgradeError, OSError, sqlite3.Error) as error:
        chore.job, chore.not_before = None, time.monotonic() + _RETRY_SECONDS
        _complain(chore, str(error))


def _complain(chore: _Chore, cause: str) -> None:
    problem = f"Erasing is not finished: {cause}"
    if chore.problem != problem:
        logger.warning("%s", problem)
    chore.problem = problem
