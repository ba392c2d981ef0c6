"""Defines what HTTP/1.1 and HTTP/2 share: requests, response heads and the raw connection."""

import asyncio
import re
import socket
import ssl
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple, Protocol, Self, cast
from urllib.parse import quote_from_bytes

from aiohappyeyeballs import AddrInfoType, start_connection

_NEXT_ADDRESS_SECONDS = 0.25  # RFC 8305
_MAX_UNREAD_BYTES = 4 * 1024 * 1024  # a reader never lags so far, so nobody is reading

# The limits of curl.
MAX_HEAD_BYTES = 300 * 1024
MAX_HEADER_BYTES = 100 * 1024
MAX_HEADERS = 5000

_ASCII = bytes(range(0x20, 0x7F))
_LENGTH = re.compile(r"\+?0*([0-9]{1,18})(?![0-9])")


class HttpRequest(NamedTuple):
    """A GET request, or with a body a POST."""

    authority: str
    target: str  # the path and query, or the whole URL for a proxy
    headers: Mapping[str, str]
    body: bytes | None = None

    @property
    def method(self) -> str:
        return "GET" if self.body is None else "POST"


class ResponseHead:
    """A status and its headers. Names are in lower case, and repeats are joined by a newline."""

    def __init__(self, status: int, fields: Iterable[tuple[bytes, bytes]]) -> None:
        self.status = status
        self.headers: dict[str, str] = {}
        self.cookies: list[str] = []  # kept out of `headers`, which are stored
        self.location: str | None = None
        for name, value in fields:
            self._add(name.lower().decode("latin-1"), value)

    @property
    def length(self) -> int | None:
        """Returns the body's declared length. Of several, it picks the same as curl."""
        if self.status in (101, 204, 304):
            return 0
        if self.is_chunked:
            return None
        number = _LENGTH.match(self.headers.get("content-length", "").rpartition("\n")[2])
        return int(number[1]) if number else None

    @property
    def is_chunked(self) -> bool:
        return "chunked" in self.headers.get("transfer-encoding", "").lower()

    @property
    def encodings(self) -> str:
        """Returns the encodings that were applied to the body, in order."""
        get = self.headers.get
        return f"{get('content-encoding', '')} {get('transfer-encoding', '')}"

    def _add(self, name: str, raw: bytes) -> None:
        if name.startswith("set-cookie"):
            if name == "set-cookie":
                self.cookies.append(raw.decode(errors="surrogateescape"))
            return
        if name == "location" and not self.location:
            # Escaped byte by byte, as browsers do, since the header names no encoding.
            self.location = quote_from_bytes(raw, _ASCII).strip() or None
        try:
            value = raw.decode()
        except UnicodeDecodeError:
            value = raw.decode("latin-1")
        self.headers[name] = f"{self.headers[name]}\n{value}" if name in self.headers else value


class HttpConnection(Protocol):
    """A connection, which carries up to `max_requests` at once."""

    version: str
    max_requests: int

    def exchange(self) -> "HttpExchange": ...

    def is_reusable(self) -> bool: ...

    def retire(self) -> None:
        """Takes no new request, and lets those under way finish."""

    def close(self) -> None: ...


class HttpExchange(Protocol):
    """One request on a connection, and its response."""

    @property
    def inbox(self) -> "Inbox": ...

    async def send(self, request: HttpRequest) -> ResponseHead: ...

    async def read_body(self, head: ResponseHead, body: bytearray, limit: int) -> None:
        """Appends the body, or a little more than `limit` bytes. On an error, what came stays."""

    def finish(self) -> None:
        """Gives up whatever is left of the response."""


class Inbox:
    """The bytes that a connection or a stream has received, which a reader may inspect first."""

    def __init__(self) -> None:
        self.buffer = bytearray()
        self.ended = False
        self.before_receive: Callable[[Inbox], Awaitable[None]] | None = None  # flow control
        self._loop = asyncio.get_running_loop()
        self._last_arrival = self._loop.time()
        self._arrival: asyncio.Future[None] | None = None

    async def receive(self) -> bool:
        """Waits until `buffer` grows, and returns False if the sender ends instead."""
        size = len(self.buffer)
        if self.before_receive and not self.ended:
            await self.before_receive(self)
        if not self.ended and len(self.buffer) == size:
            await self._next_arrival()
        return len(self.buffer) > size

    def paused(self) -> AbstractContextManager[None]:
        """Makes the server wait. A stream's window does that by itself, once nobody reads."""
        return nullcontext()

    def silent_seconds(self) -> float:
        return self._loop.time() - self._last_arrival

    def take(self, count: int) -> bytearray:
        taken = self.buffer[:count]
        del self.buffer[:count]
        return taken

    def end(self) -> None:
        self.ended = True
        self._wake()

    def _next_arrival(self) -> asyncio.Future[None]:
        self._arrival = self._loop.create_future()
        return self._arrival

    def _arrived(self) -> None:
        self._last_arrival = self._loop.time()
        self._wake()

    def _wake(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)


class Wire(Inbox, asyncio.Protocol):
    """A TCP or TLS connection."""

    _transport: asyncio.Transport

    def __init__(self) -> None:
        super().__init__()
        self.was_reset = False
        self.alpn: str | None = None
        self.certificate = b""  # the peer's, in DER
        self.on_change: Callable[[], None] | None = None  # for a reader that does not `receive`

    @classmethod
    async def connect(cls, addresses: Sequence[str], port: int) -> Self:
        """Connects to one of exactly these addresses: no name is looked up here."""
        candidates = [_address_info(address, port) for address in addresses]
        sock = await start_connection(candidates, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS)
        _, wire = await asyncio.get_running_loop().create_connection(cls, sock=sock)
        return wire

    async def start_tls(self, context: ssl.SSLContext, host: str) -> ssl.SSLObject:
        if self.ended:
            raise ConnectionResetError
        secured = await self._loop.start_tls(
            self._transport, self, context, server_hostname=host.strip("[]")
        )
        if secured is None or (session := secured.get_extra_info("ssl_object")) is None:
            raise ConnectionResetError
        self._transport, self.alpn = secured, session.selected_alpn_protocol()
        self.certificate = session.getpeercert(binary_form=True) or b""
        return cast(ssl.SSLObject, session)

    def write(self, data: bytes) -> None:
        if data and not self.ended:
            self._transport.write(data)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Reads nothing from the socket, so that TCP makes the server wait."""
        self._transport.pause_reading()
        try:
            yield
        finally:
            if not self.ended:
                self._transport.resume_reading()

    def close(self) -> None:
        """Closes at once, since the peer's end of TLS may never come."""
        if not self.ended:
            self._transport.abort()
        self.end()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if len(self.buffer) > _MAX_UNREAD_BYTES:
            self.was_reset = True
            self.close()
        elif data:
            self.buffer += data
            self._arrived()

    def eof_received(self) -> None:
        self._loop.call_soon(self.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self.was_reset |= exc is not None and not self.ended
        self.end()

    def pause_writing(self) -> None:
        """Closes the connection, since small requests fill the buffer only if nobody reads."""
        self.was_reset = True
        self.close()

    def _wake(self) -> None:
        super()._wake()
        if self.on_change:
            self.on_change()


def _address_info(address: str, port: int) -> AddrInfoType:
    if ":" in address:
        return socket.AF_INET6, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (address, port, 0, 0)
    return socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (address, port)
