"""Speaks the client's side of HTTP/2 (RFC 9113), with a stream for each request.

The h2 library costs twice as much CPU as all the rest of a request. It is also too strict for a
crawler: it drops a 429 whose length is wrong, and the responses that follow a GOAWAY.
"""

import logging
import struct
from collections.abc import Callable
from enum import IntEnum
from typing import Final

from hpack import HPACKError

from sparkcrawl.web.http import header_blocks
from sparkcrawl.web.http.header_blocks import BlockReader, Field
from sparkcrawl.web.http.result import (
    Http2Error,
    IncompleteBodyError,
    NoResponseError,
    RefusedStreamError,
    RequestError,
    TurnedAwayError,
)
from sparkcrawl.web.http.wire import (
    MAX_HEAD_BYTES,
    HttpRequest,
    Inbox,
    ResponseHead,
    Wire,
)

logging.getLogger("hpack").setLevel(logging.INFO)  # its debug lines quote every header


class _Frame(IntEnum):
    DATA = 0
    HEADERS = 1
    RST_STREAM = 3
    SETTINGS = 4
    PUSH_PROMISE = 5
    PING = 6
    GOAWAY = 7
    WINDOW_UPDATE = 8
    CONTINUATION = 9


class _Setting(IntEnum):
    HEADER_TABLE_SIZE = 1
    ENABLE_PUSH = 2
    MAX_CONCURRENT_STREAMS = 3
    INITIAL_WINDOW_SIZE = 4
    MAX_HEADER_LIST_SIZE = 6


# Flags, and error codes.
_END_STREAM, _ACK, _END_HEADERS, _PADDED, _PRIORITY = 0x1, 0x1, 0x4, 0x8, 0x20
_NO_ERROR, _REFUSED_STREAM, _CANCEL = 0x0, 0x7, 0x8

_PREFACE: Final = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_FRAME_HEAD: Final = struct.Struct("!IBI").unpack_from
_FRAME_HEAD_BYTES: Final = 9
_MAX_FRAME_BYTES: Final = 16_384  # what every peer takes, and all that we do
_PRIORITY_BYTES: Final = 5
_LAST_STREAM: Final = 2**31 - 1
_DEFAULT_WINDOW_BYTES: Final = 65_535
_DEFAULT_TABLE_BYTES: Final = 4096
_USUAL_STREAMS: Final = 100  # until the server's settings arrive

# A stream's window is all that a request which waits for memory can take meanwhile.
_STREAM_WINDOW_BYTES: Final = 2**20
_CONNECTION_WINDOW_BYTES: Final = 2**30
_OUR_SETTINGS: Final = {
    _Setting.ENABLE_PUSH: 0,
    _Setting.INITIAL_WINDOW_SIZE: _STREAM_WINDOW_BYTES,
    _Setting.MAX_HEADER_LIST_SIZE: MAX_HEAD_BYTES,
}
# These are about one connection, and HTTP/2 forbids them.
_HTTP1_HEADERS: Final = frozenset(
    ("connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade")
)


class Http2Connection:
    """Reads frames as they arrive, and hands each to its stream."""

    version = "HTTP/2"

    def __init__(self, wire: Wire, on_limit: Callable[[int], None]) -> None:
        """Calls `on_limit` with the number of streams that the server takes at once."""
        self.max_requests = _USUAL_STREAMS
        self._wire, self._on_limit = wire, on_limit
        self._streams: dict[int, Http2Stream] = {}
        self._next_stream = 1
        self._is_retired = False
        self._reader = BlockReader()
        self._table_notice = b""  # owed to a server that has resized our table
        self._block = bytearray()  # of headers, which may span frames
        self._block_ends_stream = False
        self._received = 0  # since the connection's window was last refilled
        self._send_window = self._stream_send_window = _DEFAULT_WINDOW_BYTES
        settings = b"".join(struct.pack("!HI", *each) for each in _OUR_SETTINGS.items())
        opening = _frame(_Frame.SETTINGS, 0, 0, settings), _refill(0, _CONNECTION_WINDOW_BYTES)
        self._unsent = _PREFACE + b"".join(opening)
        wire.on_change = self._read_frames
        self._read_frames()

    def exchange(self) -> "Http2Stream":
        return Http2Stream(self)

    def is_reusable(self) -> bool:
        return not (self._is_retired or self._wire.ended or self._next_stream > _LAST_STREAM)

    def close(self) -> None:
        self._wire.close()

    def retire(self) -> None:
        """Takes no new streams, and lets the others finish."""
        self._is_retired = True

    def open(self, stream: "Http2Stream", request: HttpRequest) -> int:
        """Sends a request, and returns its stream's number."""
        body = request.body or b""
        if not self.is_reusable():
            raise RefusedStreamError
        if len(body) > min(self._send_window, self._stream_send_window):
            raise Http2Error("the server takes no such body over HTTP/2")  # bodies are small
        number, self._next_stream = self._next_stream, self._next_stream + 2
        self._streams[number] = stream
        self._send_window -= len(body)
        block = self._table_notice + header_blocks.encode(_fields(request))
        self._table_notice = b""
        self.write(_header_frames(number, block, is_all=not body) + _data_frames(number, body))
        return number

    def cancel(self, number: int) -> None:
        """Tells the server to drop a stream, unless it is over."""
        if self._streams.pop(number, None):
            self.write(_frame(_Frame.RST_STREAM, 0, number, _CANCEL.to_bytes(4)))

    def write(self, frames: bytes) -> None:
        """Sends frames. Nothing goes before the first request, so that the two share a packet."""
        self._unsent += frames
        if self._next_stream > 1:
            frames, self._unsent = self._unsent, b""
            self._wire.write(frames)

    def _read_frames(self) -> None:
        try:
            self._take_whole_frames()
        except (HPACKError, ValueError, IndexError, struct.error):
            self._wire.on_change = None
            self._end_streams(Http2Error("not valid HTTP/2"))
            self.close()
        if self._wire.ended:
            self._wire.on_change = None
            self._end_streams(NoResponseError())

    def _take_whole_frames(self) -> None:
        buffer, start = self._wire.buffer, 0
        while len(buffer) - start >= _FRAME_HEAD_BYTES and not self._wire.ended:
            length_and_kind, flags, number = _FRAME_HEAD(buffer, start)
            length, kind = divmod(length_and_kind, 256)
            if length > _MAX_FRAME_BYTES:
                raise ValueError
            if (end := start + _FRAME_HEAD_BYTES + length) > len(buffer):
                break
            self._take(kind, flags, number & _LAST_STREAM, buffer[end - length : end])
            start = end
        del buffer[:start]

    def _take(self, kind: int, flags: int, number: int, payload: bytearray) -> None:
        match kind:
            case _Frame.DATA:
                self._take_data(flags, number, payload)
            case _Frame.HEADERS:
                self._block, self._block_ends_stream = bytearray(), bool(flags & _END_STREAM)
                skipped = _PRIORITY_BYTES if flags & _PRIORITY else 0
                self._take_headers(flags, number, _unpadded(flags, payload)[skipped:])
            case _Frame.CONTINUATION:
                self._take_headers(flags, number, payload)
            case _Frame.RST_STREAM if stream := self._streams.pop(number, None):
                stream.fail(_error_of(int.from_bytes(payload)))
            case _Frame.SETTINGS if not flags & _ACK:
                self._take_settings(dict(struct.iter_unpack("!HI", payload)))
            case _Frame.PING if not flags & _ACK:
                self.write(_frame(_Frame.PING, _ACK, 0, payload))
            case _Frame.GOAWAY:
                self._take_goaway(*struct.unpack_from("!II", payload))
            case _Frame.WINDOW_UPDATE if not number:
                self._send_window += int.from_bytes(payload)
            case _Frame.PUSH_PROMISE:  # our settings forbid it
                raise ValueError

    def _take_data(self, flags: int, number: int, payload: bytearray) -> None:
        self._received += len(payload)
        if self._received > _CONNECTION_WINDOW_BYTES // 2:
            self.write(_refill(0, self._received))
            self._received = 0
        if stream := self._streams.get(number):
            stream.take_data(_unpadded(flags, payload), len(payload))
            if flags & _END_STREAM:
                self._finish(number)

    def _take_headers(self, flags: int, number: int, piece: bytearray) -> None:
        self._block += piece
        if len(self._block) > MAX_HEAD_BYTES:
            raise ValueError
        if not flags & _END_HEADERS:
            return
        # Even a cancelled stream's headers are decoded, since later ones refer to them.
        fields = self._reader.decode(bytes(self._block))
        self._block.clear()
        if stream := self._streams.get(number):
            stream.take_headers(fields)
            if self._block_ends_stream:
                self._finish(number)

    def _take_settings(self, settings: dict[int, int]) -> None:
        if settings.get(_Setting.HEADER_TABLE_SIZE, _DEFAULT_TABLE_BYTES) < _DEFAULT_TABLE_BYTES:
            self._table_notice = header_blocks.NO_TABLE
        if (window := settings.get(_Setting.INITIAL_WINDOW_SIZE)) is not None:
            self._stream_send_window = window
        if (streams := settings.get(_Setting.MAX_CONCURRENT_STREAMS)) is not None:
            self.max_requests = streams
            self._on_limit(streams)
        self.write(_frame(_Frame.SETTINGS, _ACK, 0, b""))

    def _take_goaway(self, last: int, code: int) -> None:
        """Ends the streams after the `last` one that the server has read, or on an error all."""
        self.retire()
        if code != _NO_ERROR:
            self._end_streams(_error_of(code))
        else:
            self._end_streams(TurnedAwayError() if last else RefusedStreamError(), after=last)

    def _finish(self, number: int) -> None:
        if stream := self._streams.pop(number, None):
            stream.end()

    def _end_streams(self, error: RequestError, after: int = 0) -> None:
        for number in [number for number in self._streams if number > after]:
            self._streams.pop(number).fail(error)


class Http2Stream(Inbox):
    """One request and its response, whose body gathers in `buffer`."""

    def __init__(self, connection: Http2Connection) -> None:
        super().__init__()
        self._connection = connection
        self._number = 0
        self._head: ResponseHead | None = None
        self._error: RequestError | None = None
        self._received = 0  # since the stream's window was last refilled

    @property
    def inbox(self) -> Inbox:
        return self

    async def send(self, request: HttpRequest) -> ResponseHead:
        self._number = self._connection.open(self, request)
        while not (self._head or self.ended):
            await self._next_arrival()
        if self._head:
            return self._head
        raise self._error or NoResponseError

    async def read_body(self, head: ResponseHead, body: bytearray, limit: int) -> None:
        while True:
            body += self.take(len(self.buffer))
            if len(body) > limit:
                return
            if self._received > _STREAM_WINDOW_BYTES // 4 and not self.ended:
                self._connection.write(_refill(self._number, self._received))
                self._received = 0
            if not await self.receive():
                break
        if isinstance(self._error, Http2Error):
            raise self._error
        if self._error or len(body) < (head.length or 0):
            raise IncompleteBodyError

    def finish(self) -> None:
        # With no answer the connection may be dead, and after an error HTTP/1.1 takes over.
        if not self._head or isinstance(self._error, Http2Error):
            self._connection.retire()
        self._connection.cancel(self._number)

    def take_headers(self, fields: list[Field]) -> None:
        """Keeps the final head. Interim responses and trailers are of no use."""
        if self._head:
            return
        status = dict(fields).get(b":status", b"")[:3]
        if not status.isdigit():
            self._abandon()
        elif not status.startswith(b"1"):
            headers = ((name, value.strip()) for name, value in fields if name[:1] != b":")
            self._head = ResponseHead(int(status), headers)
            self._arrived()

    def take_data(self, data: bytearray, padded_size: int) -> None:
        self._received += padded_size
        if self._received > _STREAM_WINDOW_BYTES or not self._head:
            self._abandon()
        elif data:
            self.buffer += data
            self._arrived()

    def fail(self, error: RequestError) -> None:
        self._error = error
        self.end()

    def _abandon(self) -> None:
        self._connection.cancel(self._number)
        self.fail(Http2Error("not valid HTTP/2"))


def _fields(request: HttpRequest) -> list[Field]:
    headers = {name.lower(): value for name, value in request.headers.items()}
    start = {
        ":method": request.method,
        ":scheme": "https",
        ":authority": request.authority,
        ":path": request.target,
    }
    return [
        (name.encode(), value.strip().encode(errors="surrogateescape"))
        for name, value in (start | headers).items()
        if name not in _HTTP1_HEADERS
    ]


def _frame(kind: _Frame, flags: int, stream: int, payload: bytes | bytearray) -> bytes:
    return struct.pack("!IBI", len(payload) << 8 | kind, flags, stream) + payload


def _refill(stream: int, size: int) -> bytes:
    return _frame(_Frame.WINDOW_UPDATE, 0, stream, size.to_bytes(4))


def _header_frames(stream: int, block: bytes, *, is_all: bool) -> bytes:
    frames, kind, flags = b"", _Frame.HEADERS, _END_STREAM if is_all else 0
    while len(block) > _MAX_FRAME_BYTES:
        frames += _frame(kind, flags, stream, block[:_MAX_FRAME_BYTES])
        block, kind, flags = block[_MAX_FRAME_BYTES:], _Frame.CONTINUATION, 0
    return frames + _frame(kind, flags | _END_HEADERS, stream, block)


def _data_frames(stream: int, body: bytes) -> bytes:
    frames = b""
    while body:
        piece, body = body[:_MAX_FRAME_BYTES], body[_MAX_FRAME_BYTES:]
        frames += _frame(_Frame.DATA, 0 if body else _END_STREAM, stream, piece)
    return frames


def _unpadded(flags: int, payload: bytearray) -> bytearray:
    if not flags & _PADDED:
        return payload
    if payload[0] >= len(payload):
        raise ValueError
    return payload[1 : len(payload) - payload[0]]


def _error_of(code: int) -> RequestError:
    if code in (_NO_ERROR, _REFUSED_STREAM):  # the server is only closing, or busy
        return RefusedStreamError()
    return Http2Error(f"the server sent HTTP/2 error {code}")
