"""Taking spans in, and sending on their trials as these become ready."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from itertools import islice
from typing import TypeVar

from streamgrade.clock import now_micros
from streamgrade.errors import StreamgradeError
from streamgrade.events.problems import BadEventError
from streamgrade.events.times import SECOND
from streamgrade.intake.otlp.assembling import Harvest, Rules, suspicion_under
from streamgrade.intake.otlp.conventions import SpanReader
from streamgrade.intake.otlp.mapping import Mapping
from streamgrade.intake.otlp.spans import Unmapped
from streamgrade.intake.otlp.waiting import FILE_NAME, WaitingSpans
from streamgrade.intake.otlp.wire import parse_request, read_json, read_protobuf
from streamgrade.intake.records import Defaults
from streamgrade.store.directory import Store
from streamgrade.web.refusals import RETRY_AFTER_OUTAGE, Refusal
from streamgrade.web.writer import Writer

logger = logging.getLogger(__name__)

T = TypeVar("T")

PROTOBUF, JSON = "application/x-protobuf", "application/json"
# Far more than any exporter sends at once.
MAX_SPANS = 200_000
_SWEEP_SECONDS = 0.5
_QUIET = 600 * SECOND
_STORAGE_ERRORS = (StreamgradeError, OSError, sqlite3.Error)


class Receiver:
    def __init__(self, store: Store, writer: Writer, mapping: Mapping) -> None:
        self._store = store
        self._writer = writer
        self._mapping = mapping
        self._reader = SpanReader(self._mapping)
        self._listening_since = now_micros()
        # A SQLite connection belongs to the thread that opened it.
        self._thread = ThreadPoolExecutor(1, "spans")
        self._opened: WaitingSpans | None = None
        self._sending = asyncio.Lock()
        self._is_backed_up = False
        self._said_at: dict[str, int] = {}

    async def receive(self, body: bytes, media_type: str) -> Unmapped:
        """Return the spans' problems, once the spans are durable."""
        if self._is_backed_up:
            raise _unavailable(self._writer.outage or "Can't store trials.")
        problems = await self._in_thread(lambda: self._add(body, media_type))
        # The outbox has them safe, and the sweep tries again.
        with suppress(Refusal):
            await self._send(unless_backed_up=True)
        return problems

    async def keep_sweeping(self) -> None:
        while True:
            try:
                if (self._store.root / FILE_NAME).exists():
                    await self._send()
                    while await self._in_thread(self._assemble_due):
                        await self._send()
            except Refusal as refusal:
                self._say(refusal.detail)
            except Exception:
                logger.exception("Can't make trials of the spans that wait.")
                await asyncio.sleep(60)
            await asyncio.sleep(_SWEEP_SECONDS)

    def close(self) -> None:
        self._thread.submit(self._close_file).result()
        self._thread.shutdown()

    def _close_file(self) -> None:
        if self._opened:
            self._opened.close()

    @property
    def _waiting(self) -> WaitingSpans:
        self._opened = self._opened or WaitingSpans(self._store.root)
        return self._opened

    def _rules(self) -> Rules:
        defaults = Defaults(now_micros(), max_event_bytes=self._writer.max_event_bytes)
        suspicion = suspicion_under(self._store.wanted_config())
        return Rules(defaults, self._mapping, suspicion, self._listening_since)

    def _add(self, body: bytes, media_type: str) -> Unmapped:
        rules, wanted = self._rules(), self._reader.wanted
        try:
            if media_type == PROTOBUF:
                spans = read_protobuf(body, wanted)
            else:
                spans = read_json(parse_request(body.decode("utf-8-sig", "replace")), wanted)
            traces, problems = self._reader.read(islice(spans, MAX_SPANS), rules.defaults.now)
            if next(spans, None):
                raise Refusal(
                    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                    f"The body has over {MAX_SPANS:,} spans. Send fewer at a time.",
                )
        except BadEventError as error:
            self._waiting.add({}, Unmapped(["a request was refused, as it is not OTLP"]), rules)
            raise Refusal(HTTPStatus.BAD_REQUEST, f"The body is {error}.") from None
        self._tell(self._waiting.add(traces, problems, rules))
        return problems

    def _assemble_due(self) -> bool:
        if harvest := self._waiting.assemble_due(self._rules()):
            self._tell(harvest)
        return harvest is not None

    async def _send(self, unless_backed_up: bool = False) -> None:
        async with self._sending:
            if unless_backed_up and self._is_backed_up:
                return
            while (outbox := await self._in_thread(lambda: self._waiting.outbox()))[0]:
                try:
                    await self._writer.append(outbox[0])
                except Refusal:
                    self._is_backed_up = True
                    raise
                await self._in_thread(lambda: self._waiting.mark_sent(outbox[1]))
            self._is_backed_up = False

    async def _in_thread(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except _STORAGE_ERRORS as error:
            raise _unavailable(f"Can't store spans: {str(error).rstrip('.')}.") from None

    def _tell(self, harvest: Harvest) -> None:
        for reason in harvest.unmapped:
            self._say(f"OpenTelemetry: {reason}. `streamgrade dead-letters` has the count.")

    def _say(self, message: str) -> None:
        if self._said_at.get(message, 0) < (now := now_micros()) - _QUIET:
            self._said_at[message] = now
            logger.warning("%s", message)


def _unavailable(cause: str) -> Refusal:
    return Refusal(HTTPStatus.SERVICE_UNAVAILABLE, cause, RETRY_AFTER_OUTAGE)
