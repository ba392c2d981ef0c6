"""A web server on loopback that also answers as a proxy. It never forwards a request."""

import socket
import ssl
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Self
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Reply:
    """A response. With no status, the body is all that is sent, and the server then hangs up."""

    status: int | None = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    body: str | bytes | Iterable[bytes] = b""  # an iterable is streamed
    delay: float = 0


@dataclass
class Request:
    """A request, as the server logs it. `end` is the time just before the last bytes go out."""

    host: str
    path: str
    headers: dict[str, str]  # names in lower case
    start: float
    end: float | None = None
    post: bytes | None = None  # the body, if it is a POST


Handler = Callable[[str, str, Mapping[str, str]], Reply]


class LoopbackServer:
    """Answers every request with `handler(host, path, headers)`. The host has no port."""

    def __init__(
        self, handler: Handler, *, address: str = "127.0.0.1", tls: ssl.SSLContext | None = None
    ) -> None:
        self.log: list[Request] = []
        self._listener = _Listener(address, handler, self.log, tls)
        self.port: int = self._listener.server_address[1]
        host = f"[{address}]" if ":" in address else address
        self.url = f"{'https' if tls else 'http'}://{host}:{self.port}"
        self.proxy = self.url

    def __enter__(self) -> Self:
        threading.Thread(target=self._listener.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.closing.set()
        self._listener.shutdown()
        self._listener.server_close()


class _Listener(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(
        self, address: str, handler: Handler, log: list[Request], tls: ssl.SSLContext | None
    ) -> None:
        self.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        super().__init__((address, 0), _Connection)
        self.handler = handler
        self.log = log
        self.closing = threading.Event()
        if tls:
            self.socket = tls.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )

    def handle_error(self, request: Any, client_address: Any) -> None:
        client_left = isinstance(sys.exception(), OSError)
        if not client_left:
            super().handle_error(request, client_address)


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Listener

    def do_GET(self) -> None:
        self._serve(self._read_request())

    def do_POST(self) -> None:
        request = self._read_request()
        request.post = self.rfile.read(int(request.headers["content-length"]))
        self._serve(request)

    def _serve(self, request: Request) -> None:
        self.server.log.append(request)
        reply = self.server.handler(request.host, request.path, request.headers)
        if self.server.closing.wait(reply.delay):
            self.close_connection = True
        else:
            self._send(reply, request)

    def _read_request(self) -> Request:
        headers = {name.lower(): value for name, value in self.headers.items()}
        authority, path = headers.get("host", ""), self.requestline.split()[1]
        if path.startswith("http://"):
            authority, _, rest = path.removeprefix("http://").partition("/")
            path = f"/{rest}"
        return Request(urlsplit(f"//{authority}").hostname or "", path, headers, time.time())

    def _send(self, reply: Reply, request: Request) -> None:
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        self.close_connection |= reply.status is None or not isinstance(body, bytes)
        if isinstance(body, bytes):
            request.end = time.time()
            self.wfile.write(_head(reply, {"Content-Length": str(len(body))}) + body)
            return
        with suppress(OSError):
            self.wfile.write(_head(reply, {"Connection": "close"}))
            for piece in body:
                if self.server.closing.is_set():
                    break
                self.wfile.write(piece)
        request.end = time.time()

    def log_message(self, format: str, *args: Any) -> None:
        """Keeps standard error quiet."""


def _head(reply: Reply, framing: Mapping[str, str]) -> bytes:
    if reply.status is None:
        return b""
    headers = {"Content-Type": "text/html; charset=utf-8", **framing, **reply.headers}
    lines = {name.lower(): f"{name}: {value}\r\n" for name, value in headers.items()}
    head = f"HTTP/1.1 {reply.status} -\r\n{''.join(lines.values())}\r\n"
    return head.encode(errors="surrogateescape")
