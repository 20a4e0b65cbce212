"""A full-text index of one partition's log. It is derived, and only `serve` writes it.

It comes in pieces, each for a fixed stretch of positions, so that erasing a case deletes one small
file, which is then made again without the case.
"""

import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from streamgrade.events.problems import BadEventError
from streamgrade.store import database
from streamgrade.store.directory import Store
from streamgrade.store.locks import Lock, turn_to_write
from streamgrade.store.log import Log
from streamgrade.store.log_reading import BATCH_EVENTS
from streamgrade.store.words import words_of

FOLDER = "search"
PIECE_POSITIONS = 250_000
# Fewer letters would begin too many words. A number must be whole.
_PREFIX_LETTERS = 3
_SPELLED_OUT_TERMS = 16

_TABLES = """
CREATE VIRTUAL TABLE words USING fts5(text, content='', columnsize=0, detail=none, tokenize=ascii);
CREATE TABLE progress (up_to INTEGER, last INTEGER, checksum INTEGER, events INTEGER);
INSERT INTO progress VALUES (0, 0, 0, 0)
"""
_VOCABULARY = "CREATE VIRTUAL TABLE temp.terms USING fts5vocab(main, words, instance)"


def _phrase(db: sqlite3.Connection, word: str) -> str:
    """Spell out a prefix if that is short: for `inv*`, FTS5 would first list every invoice."""
    if len(word) < _PREFIX_LETTERS or word.isdigit():
        return f'"{word}"'
    terms, query = [word], "SELECT term FROM terms WHERE term >= ? LIMIT 1"
    while len(terms) <= _SPELLED_OUT_TERMS:
        following = db.execute(query, (terms[-1] + "\1",)).fetchall()
        if not following or not following[0][0].startswith(word):
            return "(" + " OR ".join(f'"{term}"' for term in terms) + ")"
        terms.append(following[0][0])
    return f'"{word}"*'


class _Progress(NamedTuple):
    up_to: int
    # The last event that was read. It shows a log that was swapped or restored under the index.
    last: int
    checksum: int
    events: int


class WordIndex:
    def __init__(self, root: Path, log: Log) -> None:
        self._folder = root / FOLDER / log.path.stem
        self._lock_path = root / "locks" / f"search-{log.path.stem}"
        self._log = log

    def backlog(self) -> int:
        """Return how many positions of the log are not indexed."""
        return sum(end - up_to for _, up_to, end in self._unfinished())

    def advance(self, max_events: int = BATCH_EVENTS, wait_seconds: float = 0) -> None:
        """Index a batch of the newest unfinished piece, unless someone else is writing."""
        lock = Lock(self._lock_path)
        if not lock.acquire(wait_seconds):
            return
        try:
            for start, up_to, end in self._unfinished():
                if up_to == start:
                    self._folder.parent.mkdir(0o700, exist_ok=True)
                    self._folder.mkdir(0o700, exist_ok=True)
                    database.create(self._path(start), _TABLES)
                self._add(start, up_to, end, max_events)
                return
        finally:
            lock.release()

    def find(self, words: Sequence[str], before: int, limit: int) -> list[int]:
        """Return the positions of the newest events that have all these words."""
        query = (
            "SELECT rowid FROM words WHERE words MATCH ? AND rowid < ? ORDER BY rowid DESC LIMIT ?"
        )
        found: list[int] = []
        for start in self._starts(min(before, self._log.end())):
            with self._piece(start) as db:
                if db and self._progress(db):
                    db.execute(_VOCABULARY)
                    wanted = " AND ".join(_phrase(db, word) for word in words)
                    found += [n for (n,) in db.execute(query, (wanted, before, limit - len(found)))]
            if len(found) >= limit:
                break
        return found

    def drop_outdated(self) -> None:
        """Delete each piece that has read an event which the log no longer has."""
        with turn_to_write(self._lock_path):
            for path in list(self._folder.glob("*.db")):
                start, is_whole = int(path.stem), False
                with self._piece(start) as db:
                    if db and (progress := self._progress(db)):
                        is_whole = progress.events == self._log.count(progress.up_to, start)
                if not is_whole:
                    database.remove(path)

    def _starts(self, end: int) -> Iterator[int]:
        return reversed(range(0, end, PIECE_POSITIONS))

    def _path(self, start: int) -> Path:
        return self._folder / f"{start}.db"

    @contextmanager
    def _piece(self, start: int) -> Iterator[sqlite3.Connection | None]:
        """A piece that is absent or damaged reads as one that has not been made yet."""
        db = None
        with suppress(sqlite3.DatabaseError):
            db = database.connect(self._path(start), "NORMAL")
        try:
            yield db
        except sqlite3.DatabaseError as error:
            if not database.is_damage(error):
                raise
            database.remove(self._path(start))
        finally:
            if db:
                db.close()

    def _progress(self, db: sqlite3.Connection) -> _Progress | None:
        progress = _Progress(*db.execute("SELECT * FROM progress").fetchone())
        last = self._log.at(progress.last)
        fits = not progress.last or (last is not None and last.checksum == progress.checksum)
        return progress if fits else None

    def _unfinished(self) -> Iterator[tuple[int, int, int]]:
        log_end = self._log.end()
        for start in self._starts(log_end):
            up_to, end = start, min(start + PIECE_POSITIONS, log_end)
            with self._piece(start) as db:
                if db and (progress := self._progress(db)):
                    up_to = max(start, progress.up_to)
            if up_to < end:
                yield start, up_to, end

    def _add(self, start: int, after: int, end: int, max_events: int) -> None:
        events, texts = self._log.read(after, end, max_events), []
        for stored in events:
            with suppress(BadEventError):
                texts.append((stored.position, " ".join(words_of(self._log.decode(stored)))))
        with self._piece(start) as db:
            if db is None:
                return
            with database.transaction(db):
                db.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", texts)
                if events:
                    db.execute(
                        "UPDATE progress SET up_to = ?1, last = ?1, checksum = ?2, "
                        "events = events + ?3",
                        (events[-1].position, events[-1].checksum, len(events)),
                    )
                else:
                    db.execute("UPDATE progress SET up_to = ?", (end,))


def forget(
    root: Path, erased_among: Callable[[Collection[str]], set[str]], before: int | None
) -> None:
    """Remove the words of erased cases. The index names no case, so it asks the log instead."""
    if (root / FOLDER).exists():
        store = Store(root)
        for partition in store.partitions():
            with closing(store.open_log(partition)) as log:
                WordIndex(root, log).drop_outdated()
