"""Speaks HTTP/2, one stream at a time, with the h2 library."""

import logging
from collections import deque

from h2 import events
from h2.config import H2Configuration
from h2.connection import ConnectionInputs, H2Connection, H2ConnectionStateMachine
from h2.errors import ErrorCodes
from h2.exceptions import H2Error
from h2.settings import SettingCodes, Settings

from sparkcrawl.web.http.result import (
    Http2Error,
    IncompleteBodyError,
    NoResponseError,
    RefusedStreamError,
)
from sparkcrawl.web.http.wire import MAX_HEAD_BYTES, HttpRequest, ResponseHead, Wire

logging.getLogger("hpack").setLevel(logging.INFO)  # its debug lines quote every header

_WINDOW_BYTES = 16 * 1024 * 1024  # the default of 64 KiB would cost a round trip for each
_CONFIG = H2Configuration(
    validate_inbound_headers=False,
    normalize_inbound_headers=False,
    validate_outbound_headers=False,
)
_SETTINGS = {
    SettingCodes.ENABLE_PUSH: 0,
    SettingCodes.INITIAL_WINDOW_SIZE: _WINDOW_BYTES,
    SettingCodes.MAX_HEADER_LIST_SIZE: MAX_HEAD_BYTES,
}


class _GracefulStateMachine(H2ConnectionStateMachine):
    """Accepts frames after GOAWAY, which is when nginx sends a connection's last response."""

    def process_input(self, input_: ConnectionInputs) -> list[events.Event]:
        return [] if input_ is ConnectionInputs.RECV_GOAWAY else super().process_input(input_)


class Http2Connection:
    version = "HTTP/2"

    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self._events: deque[events.Event] = deque()
        self._stream = 0
        self._is_idle = True
        self._is_going_away = False
        self._was_refused = False
        self._h2 = H2Connection(_CONFIG)
        self._h2.state_machine = _GracefulStateMachine()
        self._h2.local_settings = Settings(client=True, initial_values=_SETTINGS)
        self._h2.decoder.max_header_list_size = MAX_HEAD_BYTES
        self._h2.initiate_connection()
        self._h2.increment_flow_control_window(_WINDOW_BYTES)

    async def send(self, request: HttpRequest) -> ResponseHead:
        self._is_idle = False
        try:
            self._stream = self._h2.get_next_available_stream_id()
            self._h2.send_headers(self._stream, _fields(request), end_stream=not request.body)
            self._send_body(request.body or b"")
            # On a wrong length h2 would drop the whole response, even a 429. `read_body` checks it.
            stream = self._h2.streams[self._stream]
            stream._initialize_content_length = lambda _: None  # type: ignore[assignment]
        except H2Error:
            raise Http2Error("the server takes no HTTP/2 stream") from None
        self.wire.write(self._h2.data_to_send())
        while event := await self._next_event():
            if isinstance(event, events.ResponseReceived):
                return _head(event.headers)
        raise RefusedStreamError if self._was_refused or self._is_going_away else NoResponseError

    async def read_body(self, head: ResponseHead, body: bytearray, limit: int) -> None:
        while len(body) <= limit:
            match await self._next_event():
                case events.DataReceived(data=data, flow_controlled_length=length):
                    body += data
                    self._h2.acknowledge_received_data(length, self._stream)
                case events.StreamEnded():
                    self._is_idle = True
                    if len(body) < (head.length or 0):
                        raise IncompleteBodyError
                    return
                case None:
                    raise IncompleteBodyError

    def is_reusable(self) -> bool:
        if not self._is_idle or self.wire.ended:
            return False
        try:
            self._process_input()  # a GOAWAY may have come meanwhile
        except Http2Error:
            return False
        return not self._is_going_away

    def close(self) -> None:
        self.wire.close()

    def _send_body(self, body: bytes) -> None:
        """Sends a small body. One that exceeds the server's window is an error, not a wait."""
        size = self._h2.max_outbound_frame_size
        for start in range(0, len(body), size):
            end = start + size
            self._h2.send_data(self._stream, body[start:end], end_stream=end >= len(body))

    async def _next_event(self) -> events.Event | None:
        """Returns the next event of the current stream, or None if the server has dropped it."""
        while True:
            while not self._events:
                self.wire.write(self._h2.data_to_send())
                if not self.wire.buffer and not await self.wire.receive():
                    return None
                self._process_input()
            event = self._events.popleft()
            if isinstance(event, events.ConnectionTerminated):
                if event.error_code or (event.last_stream_id or 0) < self._stream:
                    _check_error_code(event.error_code)
                    return None
            elif getattr(event, "stream_id", None) == self._stream:
                if not isinstance(event, events.StreamReset):
                    return event
                self._was_refused = True
                _check_error_code(event.error_code)
                return None

    def _process_input(self) -> None:
        if not self.wire.buffer:
            return
        try:
            received = self._h2.receive_data(self.wire.take(len(self.wire.buffer)))
        except (H2Error, ValueError):
            raise Http2Error("not valid HTTP/2") from None
        self._events += received
        self._is_going_away |= any(isinstance(e, events.ConnectionTerminated) for e in received)


def _fields(request: HttpRequest) -> list[tuple[bytes, bytes]]:
    start = {
        ":method": request.method,
        ":scheme": "https",
        ":authority": request.authority,
        ":path": request.target,
    }
    return [
        (name.encode(), value.encode(errors="surrogateescape"))
        for name, value in (*start.items(), *request.headers.items())
    ]


def _head(fields: list[tuple[bytes, bytes]]) -> ResponseHead:
    status = dict(fields).get(b":status", b"")[:3]
    if not status.isdigit():
        raise Http2Error("not valid HTTP/2")
    headers = ((name, value.strip()) for name, value in fields if not name.startswith(b":"))
    return ResponseHead(int(status), headers)


def _check_error_code(code: int | None) -> None:
    """Raises `Http2Error`, unless the server is only closing or busy."""
    if code not in (ErrorCodes.NO_ERROR, ErrorCodes.REFUSED_STREAM):
        raise Http2Error(f"the server sent HTTP/2 error {int(code or 0)}")
