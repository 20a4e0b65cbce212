"""One view, kept up with its log."""

import logging
import math
import sqlite3
import time

import msgspec

from streamgrade.store import database
from streamgrade.store.log_reading import DamagedEventError
from streamgrade.store.log_records import Handover
from streamgrade.store.view import View
from streamgrade.stream.handover import advance_past

logger = logging.getLogger(__name__)

# While nothing arrives, the windows are still rolled, so that a scrape has little left to do.
_ROLL_SECONDS = 15


class Lane:
    def __init__(self, view: View, handover: Handover | None) -> None:
        self.view = view
        self.handover = handover
        self.position = view.progress().position
        # The view shows the partition truly from this position on; None until that is known.
        self.complete_from: int | None = None
        self._rolled_at = -math.inf

    @property
    def is_complete(self) -> bool:
        return self.complete_from is not None and self.position >= self.complete_from

    def step(self) -> int:
        """Grade one batch, and return its number of events."""
        try:
            return self._step()
        except DamagedEventError:
            # The rebuilt view makes a dead letter of it, and goes on.
            self._rebuild("holds the grade of an event that has been damaged since")
        except msgspec.DecodeError:
            self._rebuild("is damaged")
        except sqlite3.DatabaseError as error:
            if not database.is_damage(error):
                raise
            self._rebuild("is damaged")
        return 0

    def _step(self) -> int:
        if self.view.was_deleted():
            self._rebuild("was deleted")
        end = self.view.log.end()
        if self.position >= end and time.monotonic() < self._rolled_at + _ROLL_SECONDS:
            return 0
        graded = advance_past(self.handover, self.view, end)
        self.position = self.view.progress().position
        if not graded and self.position < end:
            raise self.view.log.damaged("its last events can't be reached")
        if self.is_complete:
            self.complete_from = self.position
        self._rolled_at = time.monotonic()
        return graded

    def _rebuild(self, reason: str) -> None:
        logger.warning("The view %s %s; rebuilding it from the log.", self.view.path, reason)
        self.view.close()
        self.view = View.create(self.view.path, self.view.config, self.view.log)
        self.position = 0
        self._rolled_at = -math.inf
