"""Spans on disk, until their trace has given all that it will.

A trace's marks and the events that it gave are written in one transaction, and the events are
sent on from there. So a crash can only send the very same event again, which counts once.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.events.codec import Entry
from streamgrade.events.erasing import ErasedAmong
from streamgrade.intake.otlp.assembling import Harvest, Rules, assemble
from streamgrade.intake.otlp.spans import ERASED, Span, Unmapped
from streamgrade.intake.otlp.tree import grow
from streamgrade.store import database
from streamgrade.store.locks import turn_to_write
from streamgrade.store.log_reading import BATCH_BYTES, BATCH_EVENTS

FILE_NAME = "spans.db"
_TABLES = """
CREATE TABLE traces (id TEXT PRIMARY KEY, spans INTEGER NOT NULL, due INTEGER NOT NULL)
    WITHOUT ROWID;
CREATE INDEX due_traces ON traces (due);
CREATE TABLE parts (trace TEXT NOT NULL, spans BLOB NOT NULL);
CREATE INDEX parts_of_trace ON parts (trace);
CREATE TABLE outbox (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    case_id TEXT NOT NULL,
    identity INTEGER NOT NULL,
    message BLOB NOT NULL
);
CREATE TABLE unmapped (reason TEXT PRIMARY KEY, count INTEGER NOT NULL, last_at INTEGER NOT NULL)
"""
# A larger trace is looked at less often the larger it is, or a long job would take quadratic time.
_SMALL_TRACE_SPANS = 1000
_DELAY_MICROS_PER_SPAN = 500
_TRACES_AT_ONCE = 500

_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(list[Span]).decode


class WaitingSpans:
    def __init__(self, folder: Path, is_scratch: bool = False) -> None:
        path, self._lock_path = folder / FILE_NAME, folder / "spans.lock"
        with turn_to_write(self._lock_path):
            if not path.exists():
                database.create(path, _TABLES)
        self._db = database.connect(path, "NORMAL" if is_scratch else "FULL")
        # Each trace's id, spans and time, to be written as the transaction ends.
        self._unwritten: list[tuple[str, list[Span], int]] = []

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with turn_to_write(self._lock_path), database.transaction(self._db):
            self._unwritten = []
            yield
            self._db.executemany(
                "INSERT INTO parts VALUES (?, ?)",
                [(trace_id, _pack(spans)) for trace_id, spans, _ in self._unwritten],
            )
            self._db.executemany(
                "INSERT INTO traces VALUES (?1, ?2, ?3) "
                "ON CONFLICT DO UPDATE SET spans = spans + ?2, due = min(due, ?3)",
                [(trace_id, len(spans), due) for trace_id, spans, due in self._unwritten],
            )
            self._unwritten = []

    def add(self, traces: dict[str, list[Span]], problems: Unmapped, rules: Rules) -> Harvest:
        """Return once the spans are on disk, and the events that are ready are in the outbox."""
        harvest, now = Harvest(unmapped=problems.copy()), rules.defaults.now
        with self._writing():
            query = (
                "SELECT traces.id, spans FROM json_each(?) CROSS JOIN traces ON traces.id = value"
            )
            sizes = dict(self._db.execute(query, (jsontext.dump([*traces]),)))
            for trace_id, spans in traces.items():
                if (had := sizes.get(trace_id, 0)) < _SMALL_TRACE_SPANS:
                    earlier = self._take(trace_id) if had else []
                    self._assemble(trace_id, [*earlier, *spans], rules, harvest)
                else:
                    self._put(trace_id, spans, now + had * _DELAY_MICROS_PER_SPAN)
            self._keep(harvest, now)
        return harvest

    def set_aside(self, traces: dict[str, list[Span]]) -> None:
        """Keep spans for the next `assemble_due`."""
        with self._writing():
            for trace_id, spans in traces.items():
                self._put(trace_id, spans, min(span.arrived for span in spans))

    def assemble_due(self, rules: Rules) -> Harvest | None:
        """Look at some of the traces whose time has come. Return None if there is none."""
        harvest, now = Harvest(), rules.defaults.now
        query = f"SELECT id FROM traces WHERE due <= ? ORDER BY due LIMIT {_TRACES_AT_ONCE}"
        if not (due := self._db.execute(query, (2**62 if rules.is_all else now,)).fetchall()):
            return None
        with self._writing():
            for (trace_id,) in due:
                if spans := self._take(trace_id):
                    self._assemble(trace_id, spans, rules, harvest)
            if not rules.is_all:
                self._keep(harvest, now)
        return harvest

    def _assemble(self, trace_id: str, spans: list[Span], rules: Rules, harvest: Harvest) -> None:
        # Of a span that was sent twice, the first stands.
        spans = list({span.id: span for span in reversed(spans)}.values())[::-1]
        if (due := assemble(trace_id, spans, rules, harvest)) is not None:
            self._put(trace_id, spans, due)

    def _parts(self, trace_id: str) -> list[Span]:
        rows = self._db.execute(
            "SELECT spans FROM parts WHERE trace = ? ORDER BY rowid", (trace_id,)
        )
        return [span for (part,) in rows for span in _unpack(part)]

    def _take(self, trace_id: str) -> list[Span]:
        spans = self._parts(trace_id)
        self._db.execute("DELETE FROM parts WHERE trace = ?", (trace_id,))
        self._db.execute("DELETE FROM traces WHERE id = ?", (trace_id,))
        return spans

    def _put(self, trace_id: str, spans: list[Span], due: int) -> None:
        self._unwritten.append((trace_id, spans, due))

    def _keep(self, harvest: Harvest, now: int) -> None:
        self._db.executemany("INSERT INTO outbox VALUES (NULL, ?, ?, ?)", harvest.entries)
        self._db.executemany(
            "INSERT INTO unmapped VALUES (?1, ?2, ?3) "
            "ON CONFLICT DO UPDATE SET count = count + ?2, last_at = ?3",
            [(reason, count, now) for reason, count in harvest.unmapped.items()],
        )

    def outbox(self) -> tuple[list[Entry], int]:
        """Return the oldest events that are not yet sent, and what to pass to `mark_sent`."""
        entries, size, last = [], 0, 0
        query = f"SELECT * FROM outbox ORDER BY number LIMIT {BATCH_EVENTS}"
        with closing(self._db.execute(query)) as rows:
            for number, *entry in rows:
                entries.append(Entry(*entry))
                size, last = size + len(entries[-1].message), number
                if size >= BATCH_BYTES:
                    break
        return entries, last

    def mark_sent(self, last: int) -> None:
        with self._writing():
            self._db.execute("DELETE FROM outbox WHERE number <= ?", (last,))

    def unmapped(self) -> list[tuple[str, int, int]]:
        """Return each reason with its count and its latest time, the commonest first."""
        return self._db.execute("SELECT * FROM unmapped ORDER BY count DESC, reason").fetchall()

    def forget(self, erased_among: ErasedAmong, before: int | None) -> None:
        unsent = [case_id for (case_id,) in self._db.execute("SELECT case_id FROM outbox")]
        with self._writing():
            self._db.executemany(
                "DELETE FROM outbox WHERE case_id = ?", [(case,) for case in erased_among(unsent)]
            )
        query = f"SELECT id, due FROM traces WHERE id > ? ORDER BY id LIMIT {_TRACES_AT_ONCE}"
        after = ""
        while True:
            with self._writing():
                if not (rows := self._db.execute(query, (after,)).fetchall()):
                    break
                traces = [(trace_id, due, self._parts(trace_id)) for trace_id, due in rows]
                erased = erased_among({c for *_, spans in traces for c in _cases(spans)})
                for trace_id, due, spans in traces:
                    if _scrub(spans, erased, before or 0):
                        self._take(trace_id)
                        self._put(trace_id, spans, due)
            after = rows[-1][0]
        with turn_to_write(self._lock_path):
            self._db.execute("VACUUM")
            if self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise StreamgradeError(f"Another process is reading {FILE_NAME}. Try again.")


def _cases(spans: Iterable[Span]) -> set[str]:
    named = (case for s in spans for case in (s.case_id, s.trial.case_id if s.trial else ""))
    return set(named) - {"", ERASED}


def _scrub(spans: list[Span], erased: set[str], before: int) -> bool:
    """Keep the trace's shape, so that an erased case's later spans are known, and dropped."""
    was, cases = _pack(spans), _cases(spans)
    # What names no case yet is taken to be of the trace's only ones.
    doomed = erased | {""} if cases and cases <= erased else erased
    owners = {node.span.id: node.case_id for node in grow(spans)} if cases & erased else {}
    for span in spans:
        if owners.get(span.id) in doomed or span.start < before:
            span.drop_content()
        if span.case_id in erased:
            span.case_id = ERASED
        if span.trial and span.trial.case_id in erased:
            span.trial = span.trial._replace(case_id=ERASED)
            span.drop_content()
    return _pack(spans) != was


def forget(root: Path, erased_among: ErasedAmong, before: int | None) -> None:
    """Remove the ids and content of erased cases, and all content from before a time."""
    if (root / FILE_NAME).exists():
        with closing(WaitingSpans(root)) as waiting:
            waiting.forget(erased_among, before)


def unmapped_in(root: Path) -> list[tuple[str, int, int]]:
    if not (root / FILE_NAME).exists():
        return []
    with closing(WaitingSpans(root)) as waiting:
        return waiting.unmapped()
