"""Reads a recorded HTTP/1.x response, with the code that reads a live one."""

import re
from collections.abc import Coroutine
from typing import Any, NamedTuple, TypeVar, cast

from sparkcrawl.web.http.http1 import Http1Connection
from sparkcrawl.web.http.result import IncompleteBodyError
from sparkcrawl.web.http.wire import ResponseHead, Wire

T = TypeVar("T")

# This is stricter than a live response's rule, since a decoded text may begin with "A" or "Add".
_FIRST_CHUNK = re.compile(rb"\s*+(?:[0-9A-Fa-f]++[ \t]*+(?:;[^\n]*)?\r\n|\d++\n|$)")


class Recorded(NamedTuple):
    head: ResponseHead
    payload: bytes  # as it was recorded
    body: bytes  # out of its chunks, and still compressed
    broke_off: bool


def read_recorded(message: bytes) -> Recorded:
    """Raises `RequestError` if the message is not HTTP."""
    return _at_once(_Replay(cast(Wire, _EndedWire(message))).response())


class _EndedWire:
    """A connection on which all has arrived."""

    def __init__(self, data: bytes) -> None:
        self.buffer = bytearray(data)

    async def receive(self) -> bool:
        return False

    def take(self, count: int) -> bytearray:
        taken = self.buffer[:count]
        del self.buffer[:count]
        return taken


class _Replay(Http1Connection):
    async def response(self) -> Recorded:
        """Some tools record a decoded body under its old headers, so the bytes are believed."""
        head = await self._final_head()
        payload, body = bytes(self.wire.buffer), bytearray()
        if not head.is_chunked:
            return Recorded(head, payload, payload, len(payload) < (head.length or 0))
        if not _FIRST_CHUNK.match(payload):
            return Recorded(head, payload, payload, False)
        try:
            await self._read_chunks(body, len(payload))
        except IncompleteBodyError:
            was_chunked = len(self.wire.buffer) < len(payload) or not payload
            return Recorded(head, payload, bytes(body) if was_chunked else payload, was_chunked)
        return Recorded(head, payload, bytes(body), False)


def _at_once(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never waits, and so needs no event loop."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise AssertionError("a recording has nothing to wait for")
