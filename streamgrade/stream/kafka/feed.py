"""Copying a topic into the log. Whatever would leave a hole in it stops the consumer."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from kafka import errors

from streamgrade.clock import now_micros
from streamgrade.errors import StreamgradeError
from streamgrade.events.times import SECOND
from streamgrade.store.directory import Store
from streamgrade.store.log import Log
from streamgrade.store.log_records import Bookmark, DeadLetter
from streamgrade.stream.kafka.clients import BrokerDownError, explained
from streamgrade.stream.kafka.copying import Copier
from streamgrade.stream.kafka.membership import Membership
from streamgrade.stream.kafka.registry import RegistryDownError
from streamgrade.stream.kafka.settings import load_settings
from streamgrade.stream.kafka.target import Target
from streamgrade.stream.kafka.watcher import Sighting, TopicWatcher
from streamgrade.stream.status import Outage

logger = logging.getLogger(__name__)

# How often an idle partition's bookmark notes that it is still up with the topic.
_RESYNC = 15 * SECOND
_SILENCE_SECONDS = 15
_PROBE_SECONDS = 1


class KafkaFeed:
    is_shared = True

    def __init__(
        self, store: Store, target: Target, group: str | None, accept_data_loss: bool
    ) -> None:
        remembered = store.settings().get("kafka") or {}
        _require_fitting_store(store, remembered)
        self._store = store
        self._target = target
        same_topic = remembered if remembered.get("topic") == target.topic else {}
        self._group = group or same_topic.get("group") or f"streamgrade-{target.topic}"
        self._accept_data_loss = accept_data_loss
        self._settings = load_settings(target.config_file)
        self._copier = Copier(store, self._settings)
        # When to ask the registry again; None while no partition waits for it.
        self._probe_at: float | None = None
        self._paused: set[int] = set()
        self._partition_count: int = remembered.get("partitions", 0)
        self._topic_id = ""
        # Before the broker answers, or writers would append to the store itself meanwhile.
        self._remember()
        may_create = accept_data_loss or not self._partition_count
        self._watcher = TopicWatcher(target, self._settings, may_create)
        self._membership: Membership | None = None
        self._bookmarks: dict[int, Bookmark] = {}
        # For each partition, the offset that it must reach before its metrics are whole.
        self._history_ends: dict[int, int] = {}
        self._assigned_at = 0.0

    def _remember(self) -> None:
        more = {"group": self._group, "partitions": self._partition_count}
        self._store.update_settings(kafka=self._target._asdict() | more)

    def close(self) -> None:
        self._watcher.stop()
        if self._membership:
            self._membership.close()

    def partition_count(self) -> int:
        return self._partition_count

    def assigned(self) -> set[int] | None:
        assigned = self._membership.assigned if self._membership else None
        # The group can hand out an added partition before the watcher has seen it and stopped us.
        return assigned and {number for number in assigned if number < self._partition_count}

    def may_be_replaced(self) -> bool:
        return bool(self._membership and self._membership.has_lapsed())

    def outage(self) -> Outage | None:
        if reason := self._broker_outage():
            return Outage("broker", reason)
        failure = self._copier.reframer.outage
        return Outage("registry", str(failure)) if failure else None

    def _broker_outage(self) -> str | None:
        latest = self._watcher.latest
        if self._watcher.outage:
            return str(self._watcher.outage)
        if latest is None or time.monotonic() - latest.asked_at > _SILENCE_SECONDS:
            return f"Kafka at {self._target.hosts} has not answered."
        return None

    def backlog(self, partition: int) -> int:
        bookmark, seen = self._bookmarks.get(partition), self._watcher.latest
        if bookmark and seen and partition in self._paused:
            return max(bookmark.backlog, seen.ends.get(partition, 0) - bookmark.next_offset)
        return bookmark.backlog if bookmark else 0

    def has_history(self, partition: int) -> bool:
        bookmark, end = self._bookmarks.get(partition), self._history_ends.get(partition)
        return bookmark is not None and end is not None and bookmark.next_offset >= end

    def pull(self, logs: Mapping[int, Log], wait_seconds: float) -> None:
        if self._watcher.failure:
            raise self._watcher.failure
        sighting = self._watcher.latest
        membership = sighting and self._join(sighting)
        if not sighting or not membership:
            time.sleep(0.05)
            return
        self._probe_registry()
        self._follow_assignment(membership, logs, sighting)
        try:
            polled = membership.poll(wait_seconds)
        except errors.OffsetOutOfRangeError as error:
            for partition, offset in error.args[0].items():
                self._skip_lost(membership, partition.partition, offset, logs[partition.partition])
            return
        except errors.KafkaError as error:
            if not (error.retriable or self._broker_outage()):
                problem = explained(error, self._target)
                raise (
                    _unreadable(error) if isinstance(problem, BrokerDownError) else problem
                ) from None
            time.sleep(0.05)
            return
        for number, log in logs.items():
            self._copy(membership, number, log, polled.get(number, ()), sighting)

    def _probe_registry(self) -> None:
        if self._probe_at is not None and time.monotonic() >= self._probe_at:
            self._copier.reframer.probe()
            self._probe_at = time.monotonic() + _PROBE_SECONDS
            if not self._copier.reframer.outage:
                logger.info("The schema registry answers again.")
                self._probe_at = None
                self._paused.clear()

    def _join(self, sighting: Sighting) -> Membership | None:
        name, found = self._target.topic, sighting.topic
        if self._partition_count not in (0, found.partitions):
            raise StreamgradeError(
                f"The topic {name} had {self._partition_count} partitions and now has "
                f"{found.partitions}, which parts labels from their trials. Send new events to a "
                f"new --topic with a new --store, or recreate {name} with {self._partition_count}."
            )
        if self._topic_id not in ("", found.id):
            raise _recreated(name)
        if self._membership is None:
            self._partition_count, self._topic_id = found.partitions, found.id
            self._remember()
            try:
                self._membership = Membership(self._target, self._settings, self._group)
            except BrokerDownError:
                return None
        return self._membership

    def _follow_assignment(
        self, membership: Membership, logs: Mapping[int, Log], sighting: Sighting
    ) -> None:
        assigned = membership.assigned
        if assigned is None or not assigned.issuperset(logs):
            return
        if self._assigned_at != membership.assigned_at:
            self._assigned_at = membership.assigned_at
            self._bookmarks.clear()
            self._history_ends.clear()
            self._watcher.look_now()
            self._mark_left_behind(set(self._store.partitions()) - assigned)
        for number, log in logs.items():
            if number not in self._bookmarks:
                self._bookmarks[number] = self._bookmark_of(number, log)
            if not membership.is_reading(number) and number not in self._paused:
                membership.read_from(number, self._bookmarks[number].next_offset)
            if sighting.asked_at >= self._assigned_at:
                self._history_ends.setdefault(number, sighting.ends[number])

    def _bookmark_of(self, number: int, log: Log) -> Bookmark:
        bookmark = log.bookmark()
        if bookmark is not None and bookmark.topic_id == self._topic_id:
            return bookmark
        fresh = Bookmark(self._topic_id, 0, 0, 0)
        if bookmark is not None:
            if not self._accept_data_loss:
                raise _recreated(self._target.topic)
            _note_loss(log, fresh, f"partition {number} was recreated; its unread events are lost")
        return fresh

    def _mark_left_behind(self, numbers: set[int]) -> None:
        """Files of a partition that went elsewhere stop being current, and reports must know."""
        for number in numbers:
            lock = self._store.consumer_lock(number)
            if lock.acquire():
                with closing(self._store.open_log(number)) as log:
                    if bookmark := log.bookmark():
                        log.append_messages([], bookmark._replace(synced_at=0))
                lock.release()

    def _copy(
        self, membership: Membership, number: int, log: Log, records: Sequence[Any], seen: Sighting
    ) -> None:
        old = self._bookmarks.get(number)
        progress = membership.progress(number) or ((records[-1].offset + 1, 0) if records else None)
        if old is None or progress is None or number in self._paused:
            return
        now, (next_offset, end) = now_micros(), progress
        is_synced = (
            next_offset >= self._history_ends.get(number, 2**63) and not self._broker_outage()
        )
        new = Bookmark(
            self._topic_id,
            next_offset,
            max(end, seen.ends[number], next_offset),
            now if is_synced else old.synced_at,
        )
        if new[:3] != old[:3] or new.synced_at - old.synced_at > _RESYNC:
            try:
                self._copier.append(log, records, self._partition_count, new)
            except RegistryDownError as error:
                self._pause(membership, number, error)
                # It stays where it was, and reports learn that it is behind.
                new = old._replace(end_offset=new.end_offset)
                log.append_messages([], new)
            self._bookmarks[number] = new

    def _pause(self, membership: Membership, number: int, error: RegistryDownError) -> None:
        """The partition is read again from its bookmark once the registry answers."""
        membership.stop_reading(number)
        self._paused.add(number)
        if self._probe_at is None:
            logger.warning("%s Paused until it answers; nothing is skipped.", error)
            self._probe_at = time.monotonic() + _PROBE_SECONDS

    def _skip_lost(self, membership: Membership, number: int, offset: int, log: Log) -> None:
        # A recreated topic looks the same at first, and the watcher can tell.
        noticed_at = time.monotonic()
        self._watcher.look_now()
        while (seen := self._watcher.latest) and seen.asked_at < noticed_at:
            if self._watcher.failure or self._broker_outage():
                return
            time.sleep(0.02)
        if seen and seen.topic.id != self._topic_id:
            raise _recreated(self._target.topic)
        first = membership.first_offset(number)
        where = f"partition {number} of {self._target.topic}"
        loss = (
            f"offsets {offset} to {first - 1} of {where} were deleted, by retention or by hand, "
            "before this store copied them"
            if offset < first
            else f"{where} now ends before offset {offset}, so the broker has lost events"
        )
        if not self._accept_data_loss:
            raise StreamgradeError(
                f"Stopped: {loss}. Copy the partition's log from a store that has it, or pass "
                "--accept-data-loss to go on without them."
            )
        self._bookmarks[number] = self._bookmarks[number]._replace(next_offset=first)
        _note_loss(log, self._bookmarks[number], loss)
        membership.read_from(number, first)


def _note_loss(log: Log, bookmark: Bookmark, loss: str) -> None:
    """A dead letter stands for what was lost, so that it alerts and every report says so."""
    marker = f"{bookmark.topic_id}: {loss}".encode()
    log.add_dead_letter(DeadLetter(now_micros(), None, loss, marker))
    log.append_messages([], bookmark)


def _recreated(name: str) -> StreamgradeError:
    return StreamgradeError(
        f"The topic {name} was deleted and recreated, so the stored offsets mean nothing in it. "
        "Pass --accept-data-loss to keep this store and read the new topic from its start, or use "
        "a new --store."
    )


def _unreadable(error: Exception) -> StreamgradeError:
    return StreamgradeError(
        f"Kafka reported {error}. Nothing was skipped; check the broker's log and the Kafka "
        "settings, then start the consumer again."
    )


def _require_fitting_store(store: Store, remembered: Mapping[str, Any]) -> None:
    if not remembered and store.partitions():
        with closing(store.open_log()) as log:
            if log.end():
                raise StreamgradeError(
                    f"The store {store.root} has events that did not come through Kafka. "
                    "Pass a new --store for the topic."
                )
