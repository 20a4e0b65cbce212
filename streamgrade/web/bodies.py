"""Reading a request's body, within limits on its size, its time and the memory of all at once."""

import asyncio
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from http import HTTPStatus

from starlette.requests import ClientDisconnect, Request

from streamgrade.web.refusals import RETRY_SOON, Refusal

MAX_BODY_BYTES = 16 * 1024 * 1024
MAX_HELD_BYTES = 4 * MAX_BODY_BYTES
PATIENCE_SECONDS = 60
_PIECE_BYTES = 256 * 1024
# zlib copies what follows a member, so many tiny members in one long input would be quadratic.
_PACKED_PIECE_BYTES = 16 * 1024
_GZIP = zlib.MAX_WBITS | 16


class Bodies:
    def __init__(self) -> None:
        self._held_bytes = 0

    @asynccontextmanager
    async def read(self, request: Request, max_bytes: int = MAX_BODY_BYTES) -> AsyncIterator[bytes]:
        """Yield the body, inflated. It counts against the server's memory until the block ends."""
        pieces: list[bytes] = []
        size = 0
        try:
            async for piece in _pieces(request, max_bytes):
                size += len(piece)
                self._held_bytes += len(piece)
                if size > max_bytes:
                    raise _too_large(max_bytes)
                if self._held_bytes > MAX_HELD_BYTES:
                    raise Refusal(
                        HTTPStatus.TOO_MANY_REQUESTS,
                        "The server has too many requests under way. Send this one again.",
                        RETRY_SOON,
                    )
                pieces.append(piece)
            body = b"".join(pieces)
            pieces.clear()
            yield body
        finally:
            self._held_bytes -= size


async def _pieces(request: Request, max_bytes: int) -> AsyncIterator[bytes]:
    encoding = request.headers.get("content-encoding", "").lower() or "identity"
    if encoding not in ("identity", "gzip", "x-gzip"):
        raise Refusal(
            HTTPStatus.UNSUPPORTED_MEDIA_TYPE,
            "This Content-Encoding is not taken. Send gzip, or none.",
            {"Accept-Encoding": "gzip"},
        )
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise _too_large(max_bytes)
    inflater = None if encoding == "identity" else _Inflater()
    deadline = asyncio.get_running_loop().time() + PATIENCE_SECONDS
    chunks, received = request.stream(), 0
    try:
        while True:
            async with asyncio.timeout_at(deadline):
                chunk = await anext(chunks)
            if not chunk:
                break
            received += len(chunk)
            if received > max_bytes:
                raise _too_large(max_bytes)
            for piece in inflater.inflate(chunk) if inflater else (chunk,):
                yield piece
        if inflater and not inflater.is_whole:
            raise zlib.error
    except zlib.error:
        raise Refusal(
            HTTPStatus.BAD_REQUEST, "The body is not whole gzip. Check its Content-Encoding."
        ) from None
    except (TimeoutError, ClientDisconnect):
        raise Refusal(
            HTTPStatus.REQUEST_TIMEOUT,
            f"The body did not arrive within {PATIENCE_SECONDS} seconds. Send it again.",
            {"Connection": "close"},
        ) from None


class _Inflater:
    """Reads every member, as gzip does: `cat a.gz b.gz` must not lose b."""

    def __init__(self) -> None:
        self._member = zlib.decompressobj(_GZIP)

    @property
    def is_whole(self) -> bool:
        return self._member.eof

    def inflate(self, chunk: bytes) -> Iterator[bytes]:
        for start in range(0, len(chunk), _PACKED_PIECE_BYTES):
            packed = chunk[start : start + _PACKED_PIECE_BYTES]
            while packed:
                if self._member.eof:
                    self._member = zlib.decompressobj(_GZIP)
                if piece := self._member.decompress(packed, _PIECE_BYTES):
                    yield piece
                member = self._member
                packed = member.unused_data if member.eof else member.unconsumed_tail


def _too_large(max_bytes: int) -> Refusal:
    return Refusal(
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        f"The body is over the limit of {max_bytes / 2**20:g} MiB, as sent or inflated. "
        "Split it into several requests.",
    )
