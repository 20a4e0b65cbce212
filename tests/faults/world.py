"""A store's writers and consumer in one process, with a reference that follows what got through."""

import sqlite3
from contextlib import ExitStack, closing, suppress

from faults.checks import entry_of, in_log
from faults.reference import Reference, case_of

from streamgrade.erasure.announcing import announce, erasures
from streamgrade.erasure.upkeep import Upkeep
from streamgrade.errors import StreamgradeError
from streamgrade.grading.config import parse_config
from streamgrade.intake.acknowledging import acknowledgements
from streamgrade.intake.sinks import open_sink
from streamgrade.replay.history import incidents_in, trial_of
from streamgrade.replay.reading import open_workspace
from streamgrade.store.directory import Store
from streamgrade.stream.consumer import Consumer
from streamgrade.stream.feeds import EmbeddedFeed

# Those that a command turns into a message. Any other would be a traceback.
_EXPLAINED = (StreamgradeError, OSError, sqlite3.Error)


class World:
    """Each action mends the disk when it ends, and returns whether it was acknowledged."""

    def __init__(self, root, disk, reference=None):
        self.root, self.disk = root, disk
        self.reference = reference or Reference()
        self.consumer = None
        self.failures = self.last_writes = 0
        self._running = ExitStack()

    def close(self):
        self.consumer = None
        self._running.close()

    def _attempt(self, action, on_failure=lambda: None):
        try:
            action()
        except _EXPLAINED:
            if not self.disk.has_failed:
                raise
            with suppress(*_EXPLAINED):
                on_failure()
            return False
        finally:
            self.failures += self.disk.has_failed
            self.last_writes = self.disk.writes
            self.disk.mend()
        return True

    def _append(self, entries):
        with closing(open_sink(self.root, None)) as sink:
            sink.append(entries)

    def send(self, records):
        is_acknowledged = self._attempt(lambda: self._append(list(map(entry_of, records))))
        known = [r for case in self.reference.cases.values() for r in case]
        new = [r for r in records if r not in known and case_of(r) not in self.reference.erased]
        stored = in_log(self.root, new)
        assert stored == new or not (stored or is_acknowledged)
        self.reference.take(stored)
        return is_acknowledged

    def acknowledge(self, is_chosen):
        """As `ack` does, it names what the live view has open, however far behind that is."""
        named, entries = [], []

        def acknowledge():
            with open_workspace(Store(self.root)) as workspace:
                found = incidents_in(workspace.live_views(), "open")
                named.extend((i, trial_of(i, view).id) for i, view in found if is_chosen(i))
            entries.extend(acknowledgements(named, ""))
            self._append(entries)

        is_acknowledged = self._attempt(acknowledge)
        with closing(Store(self.root).open_log()) as log:
            if is_acknowledged or any(log.find(*entry[:2]) for entry in entries):
                self.reference.open -= {(i.case_id, trial, i.outcome) for i, trial in named}
        return is_acknowledged

    def erase(self, case_id):
        store = Store(self.root)
        is_acknowledged = self._attempt(lambda: announce(store, None, erasures([case_id])))
        if is_acknowledged or store.erased_among([case_id]):
            self.reference.erase(case_id)
        return is_acknowledged

    def switch(self, threshold):
        """The consumer is started again, with another config."""
        self.close()
        self.reference.threshold = threshold

    def step(self):
        return self._attempt(self._step, self.close)

    def _step(self):
        if self.consumer is None:
            config = parse_config({"threshold": self.reference.threshold})
            consumer = Consumer(Store.open_for_writing(self.root), config, EmbeddedFeed())
            self.consumer = self._running.enter_context(closing(consumer))
            self._upkeep = self._running.enter_context(closing(Upkeep(consumer, None)))
        self.consumer.step()
        self._upkeep.step()
        if self._upkeep.problem:
            raise StreamgradeError(self._upkeep.problem)

    def catch_up(self, then_stop=False):
        def steps():
            for _ in range(1000):
                self._step()
                consumer = self.consumer
                if consumer.is_caught_up and self._upkeep.is_done() and not consumer.backlog:
                    self._step()
                    return self.close() if then_stop else None
            raise AssertionError("the consumer gets nowhere")

        return self._attempt(steps, self.close)
