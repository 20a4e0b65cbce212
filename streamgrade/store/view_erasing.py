"""Taking erased cases out of a view, so that it equals one that never had them."""

import json
from collections.abc import Collection
from pathlib import Path

import numpy as np

from streamgrade.clock import now_micros
from streamgrade.grading.config import Config
from streamgrade.store.log import Log
from streamgrade.store.view import ERASED_TABLE, View

NAME_COLUMNS = ("group", "versions", "currency")


class ViewEraser(View):
    """Works between two batches of the view's writer."""

    def __init__(self, path: Path, config: Config, log: Log) -> None:
        super().__init__(path, config, log)
        # The log forgets the cases next, and after that a power cut must not undo this.
        self._db.execute("PRAGMA synchronous = FULL")

    def remove_cases(self, case_ids: Collection[str], positions: Collection[int]) -> None:
        """`positions` are those of the cases' events."""
        with self.writing():
            cases = self.load_cases(case_ids).values()
            numbers = [number for case in cases for of in case.trials.values() for number in of]
            now = self.tallies.roll(now_micros())
            removed = self.rows.remove(numbers, self.grader.is_pending)
            self.tallies.remove(removed, self.grader.tally_codes, now)
            for table, column, values in (
                ("cases", "case_id", case_ids),
                ("incidents", "case_id", case_ids),
                ("ungraded", "position", positions),
            ):
                self._db.execute(
                    f"DELETE FROM {table} WHERE {column} IN (SELECT value FROM json_each(?))",
                    (json.dumps(list(values)),),
                )

    def finish_removal(self, through: int) -> None:
        if self._erased_through() is None:
            # It may have been written without secure_delete, and then a page that holds the end
            # of a long row can have a deleted one after it, where scrubbing doesn't look.
            self._db.execute("VACUUM")
            self._db.execute(ERASED_TABLE)
        with self.writing():
            self._drop_unused_names()
            self._db.execute("UPDATE erased SET position = max(position, ?)", (through,))

    def _drop_unused_names(self) -> None:
        """A run or a category that only erased cases had must leave the metrics, and the file."""
        names = self.names.by_number
        is_unused = np.ones(len(names), bool)
        for rows in self.rows.blocks():
            for column in NAME_COLUMNS:
                is_unused[rows[column]] = False
        unused = set(np.flatnonzero(is_unused).tolist())
        # A histogram has each trial under the category that it had at first, and is only read by
        # run and mode. So any group of the same run and mode can take over.
        heirs = {names[number][:2]: number for number in self.tallies.groups() - unused}
        self.tallies.drop_groups({number: heirs.get(names[number][:2]) for number in unused})
        self.names.blank(unused)
