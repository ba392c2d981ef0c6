"""Speaks HTTP/1.x, and reads it as leniently as curl or a browser does.

The libraries are stricter, mostly for fear of request smuggling. That needs a connection shared
among users. Here a doubtful response merely ends its connection.
"""

import re
from collections.abc import Mapping
from typing import Self

from sparkcrawl.web.http.result import (
    BadResponseError,
    IncompleteBodyError,
    NoResponseError,
    ProxyStatusError,
)
from sparkcrawl.web.http.wire import (
    MAX_HEAD_BYTES,
    MAX_HEADER_BYTES,
    MAX_HEADERS,
    HttpRequest,
    ResponseHead,
    Wire,
)

_MAX_CHUNK_LINE = 16 * 1024
_STATUS_LINE = re.compile(
    rb"[^\n]{0,4}?(?:HTTP|ICY)(?P<version>/[0-9]\.[0-9])?+"
    rb"(?:(?:[^\n]{0,8}?[ \t]++)?(?P<status>[0-9]{3})"
    rb"|(?<=[0-9])[^0-9\n]*+\n)",  # no status means 200
    re.IGNORECASE,
)
_BLANK = re.compile(rb"\s*+")
_HEAD_END = re.compile(rb"\n\r*+\n")
_CHUNK_LINE = re.compile(rb"\s*+(?:0[xX])?([0-9A-Fa-f]++)(?:[; \t\r][^\n]*+)?\n")
_TRAILERS = re.compile(rb"(?:[^\r\n][^\n]*+\n)*+\r?\n")


class Http1Connection:
    """A connection that is also its own exchange, since it carries one at a time."""

    version = "HTTP/1.1"
    max_requests = 1

    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self._keeps_alive = False
        self._is_idle = True

    @property
    def inbox(self) -> Wire:
        return self.wire

    def exchange(self) -> Self:
        return self

    def finish(self) -> None:
        """Does nothing, since a response that is left unread ends the connection."""

    def retire(self) -> None:
        self._keeps_alive = False

    async def send(self, request: HttpRequest) -> ResponseHead:
        self._is_idle = False
        self._write(f"{request.method} {request.target}", request.authority, request.headers)
        if request.body:
            self.wire.write(request.body)
        return await self._final_head()

    async def open_tunnel(self, authority: str, headers: Mapping[str, str]) -> None:
        """Asks a proxy to connect the wire to `host:port`."""
        self._write(f"CONNECT {authority}", authority, headers)
        status = (await self._final_head()).status
        if not 200 <= status < 300:
            raise ProxyStatusError(status)
        self.wire.buffer.clear()  # or the proxy's bytes would pass for the site's

    async def read_body(self, head: ResponseHead, body: bytearray, limit: int) -> None:
        if (length := head.length) is not None:
            await self._read_exactly(min(length, limit + 1), body)
            is_doubtful = not head.headers.get("content-length", "0").isdigit()
            self._is_idle = length <= limit and not is_doubtful
        elif head.is_chunked:
            await self._read_chunks(body, limit)
        else:
            await self._read_to_end(body, limit)

    def is_reusable(self) -> bool:
        """Returns whether another request may follow. Stray bytes would pass for its response."""
        return self._is_idle and self._keeps_alive and not (self.wire.ended or self.wire.buffer)

    def close(self) -> None:
        self.wire.close()

    def _write(self, start: str, authority: str, headers: Mapping[str, str]) -> None:
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        text = f"{start} HTTP/1.1\r\nHost: {authority}\r\n{lines}\r\n"
        self.wire.write(text.encode(errors="surrogateescape"))

    async def _final_head(self) -> ResponseHead:
        while True:
            text = await self._read_head()
            line = _status_line(text)
            head = ResponseHead(int(line["status"] or 200), _fields(text))
            if head.status == 101 or not 100 <= head.status < 200:
                self._keeps_alive = _keeps_alive(line["version"], head)
                return head

    async def _read_head(self) -> bytes:
        wire, searched = self.wire, 0
        while True:
            if wire.buffer[:1].isspace() and (blank := _BLANK.match(wire.buffer)):
                wire.take(blank.end())
            if end := _HEAD_END.search(wire.buffer, searched, MAX_HEAD_BYTES):
                return bytes(wire.take(end.end()))
            if len(wire.buffer) >= MAX_HEAD_BYTES:
                raise BadResponseError("the headers are past the limit")
            if not searched and b"\n" in wire.buffer:
                _status_line(bytes(wire.buffer))  # another protocol's greeting fails at once
            searched = max(wire.buffer.rfind(b"\n"), 0)
            if not await wire.receive():
                return self._unended_head()

    def _unended_head(self) -> bytes:
        """Accepts a redirect or an error without the closing blank line, but not a page."""
        text = bytes(self.wire.take(MAX_HEAD_BYTES))
        if not text:
            raise NoResponseError
        if int(_status_line(text)["status"] or 200) < 300 or not text.endswith(b"\n"):
            raise BadResponseError("the headers broke off")
        return text

    async def _read_exactly(self, count: int, body: bytearray) -> None:
        wire, wanted = self.wire, len(body) + count
        while True:
            body += wire.take(wanted - len(body))
            if len(body) == wanted:
                return
            if not await wire.receive():
                raise IncompleteBodyError

    async def _read_chunks(self, body: bytearray, limit: int) -> None:
        while len(body) <= limit:
            size = await self._read_chunk_size()
            if not size:
                # Some servers never end the trailers, so they are not waited for.
                if trailers := _TRAILERS.match(self.wire.buffer):
                    self.wire.take(trailers.end())
                    self._is_idle = True
                return
            await self._read_exactly(min(size, limit + 1 - len(body)), body)

    async def _read_chunk_size(self) -> int:
        wire = self.wire
        while not (line := _CHUNK_LINE.match(wire.buffer, 0, _MAX_CHUNK_LINE)):
            is_malformed = len(wire.buffer) >= _MAX_CHUNK_LINE or b"\n" in wire.buffer.lstrip()
            if is_malformed or not await wire.receive():
                raise IncompleteBodyError
        size = int(line[1], 16)
        wire.take(line.end())
        return size

    async def _read_to_end(self, body: bytearray, limit: int) -> None:
        wire = self.wire
        while True:
            body += wire.take(len(wire.buffer))
            if len(body) > limit:
                return
            if not await wire.receive():
                break
        if wire.was_reset:
            raise IncompleteBodyError


def _status_line(head: bytes) -> re.Match[bytes]:
    if line := _STATUS_LINE.match(head):
        return line
    raise BadResponseError("not HTTP")


def _fields(head: bytes) -> list[tuple[bytes, bytes]]:
    """Splits a head into fields. It joins folded lines, and skips lines that are no header."""
    lines = head.replace(b"\0", b" ").splitlines()[1:]
    if len(lines) > MAX_HEADERS or max(map(len, lines), default=0) > MAX_HEADER_BYTES:
        raise BadResponseError("the headers are past the limit")
    fields: list[tuple[bytes, bytes]] = []
    for line in lines:
        name, colon, value = line.partition(b":")
        if fields and line[:1].isspace():
            name, value = fields.pop()
            fields.append((name, (value + b" " + line.strip()).strip()))
        elif colon and name:
            fields.append((name.strip(), value.strip()))
    return fields


def _keeps_alive(version: bytes | None, head: ResponseHead) -> bool:
    get = head.headers.get
    options = f"{get('connection', '')} {get('proxy-connection', '')}".lower()
    if head.status == 101 or "close" in options:
        return False
    return version == b"/1.1" or "keep-alive" in options
