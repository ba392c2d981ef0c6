"""HTTP/2's streams, against a server that is built on the h2 library."""

import asyncio
import ssl
import threading
from contextlib import suppress

import pytest
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import H2Error
from h2.settings import SettingCodes, Settings

from tests.support.fetching import cached_robots, fetch
from tests.support.nginx import write_certificates

FETCHED = ("fetched", None)
HTTP1_PAGE = b"HTTP/1.1 200 OK\r\nContent-Length: 13\r\n\r\nover HTTP/1.1"


class Site:
    """Answers each page with its path, after a moment. `special` has other answers, by path."""

    def __init__(self, folder):
        write_certificates(folder)
        self.bundle, self.context = str(folder / "ca.pem"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(folder / "site.pem")
        self.context.set_alpn_protocols(["h2"])
        self.special, self.settings, self.requests_per_connection = {}, {}, None
        self.paths, self.cancelled, self.headers = [], [], {}
        self.connections = self.open = self.most_open = 0

    def crawl(self, pages, **settings):
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(
            loop.create_server(lambda: Peer(self), "127.0.0.1", 0, ssl=self.context)
        )
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        origin = f"https://a.test:{server.sockets[0].getsockname()[1]}"
        rows = [cached_robots("a.test", origin=origin), *(f"{origin}/{n}" for n in range(pages))]
        try:
            result = fetch(rows, ca_bundle=self.bundle, allow_private=True, **settings)
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            server.close()
            loop.close()
        result.bodies = {row.url.removeprefix(origin): row.body for row in result.content}
        return result


class Peer(asyncio.Protocol):
    def __init__(self, site):
        self.site, self.served = site, 0
        self.h2 = H2Connection(H2Configuration(client_side=False, header_encoding="utf-8"))
        self.h2.local_settings = Settings(client=False, initial_values=site.settings)

    def connection_made(self, transport):
        self.transport = transport
        self.site.connections += 1
        if transport.get_extra_info("ssl_object").selected_alpn_protocol() != "h2":
            self.data_received = lambda _: transport.write(HTTP1_PAGE)
            return
        self.h2.initiate_connection()
        self.flush()

    def data_received(self, data):
        for event in self.h2.receive_data(data):
            if isinstance(event, events.RequestReceived):
                self.take(event.stream_id, dict(event.headers))
            elif isinstance(event, events.StreamReset):
                self.site.cancelled.append(event.error_code)
        self.flush()

    def take(self, stream, headers):
        site, path, self.served = self.site, headers[":path"], self.served + 1
        if self.served > (site.requests_per_connection or self.served):
            return
        if self.served == site.requests_per_connection:  # h2 would send nothing after its own
            self.transport.write(b"\0\0\x08\x07" + bytes(5) + stream.to_bytes(4) + bytes(4))
        site.paths.append(path)
        site.headers, site.open = headers, site.open + 1
        site.most_open = max(site.most_open, site.open)
        asyncio.get_running_loop().call_later(0.03, self.answer, stream, path)

    def answer(self, stream, path):
        self.site.open -= 1
        with suppress(H2Error):
            self.site.special.get(path, page)(self, stream, path)
        self.flush()

    def flush(self):
        self.transport.write(self.h2.data_to_send())


def page(peer, stream, path):
    peer.h2.send_headers(stream, [(":status", "200")])
    peer.h2.send_data(stream, path.encode(), end_stream=True)


def own_paths(pages):
    return {f"/{n}": b"/%d" % n for n in pages}


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.mark.parametrize(("limit", "most"), [(100, 4), (3, 3)])
def test_streams_share_one_connection_up_to_the_limit_of_the_server(site, limit, most):
    site.settings = {SettingCodes.MAX_CONCURRENT_STREAMS: limit}
    assert site.crawl(12, concurrency=4).bodies == own_paths(range(12))
    assert (site.connections, site.most_open) == (1, most)


def test_streams_that_a_goaway_turns_away_are_sent_again_however_often(site):
    site.requests_per_connection = 1
    assert site.crawl(12, concurrency=4).bodies == own_paths(range(12))
    assert len(site.paths) == 12


def test_a_stream_that_hangs_or_is_cut_or_reset_harms_no_other(site):
    def too_long(peer, stream, _):
        peer.h2.send_headers(stream, [(":status", "200")])
        peer.h2.send_data(stream, b"x" * 200)

    def broken(peer, stream, _):
        peer.h2.send_headers(stream, [(":status", "200")])
        peer.h2.reset_stream(stream, ErrorCodes.NO_ERROR)

    site.special = {"/1": lambda *_: None, "/2": too_long, "/3": broken}
    result = site.crawl(12, concurrency=4, timeout=1, max_body=100)
    assert result.bodies == own_paths([0, *range(4, 12)]) | {"/2": b"x" * 100}
    failures = [each for each in result.outcomes if each != FETCHED]
    assert failures == [("failed", "cut_body"), ("failed", "timeout")]
    assert (site.connections, len(site.paths), site.cancelled[0]) == (1, 12, ErrorCodes.CANCEL)


def test_a_connection_that_falls_silent_inside_a_body_is_not_used_again(site):
    def die(peer, stream, _):
        peer.h2.send_headers(stream, [(":status", "200")])
        peer.h2.send_data(stream, b"half")
        peer.data_received = lambda _: None

    site.special = {"/0": die}
    assert site.crawl(2, timeout=0.5).bodies == {"/0": b"half", "/1": b"/1"}


def test_a_stream_with_an_error_is_tried_over_http1_while_the_others_finish(site):
    site.special = {"/1": lambda peer, at, _: peer.h2.reset_stream(at, ErrorCodes.INTERNAL_ERROR)}
    bodies = site.crawl(5, concurrency=4).bodies
    assert bodies == own_paths([0, 2, 3, 4]) | {"/1": b"over HTTP/1.1"}


def test_hints_padding_pings_trailers_and_long_heads_are_understood(site):
    def elaborate(peer, stream, _):
        peer.h2.ping(b"12345678")
        peer.h2.send_headers(stream, [(":status", "103"), ("link", "</a.css>")])
        peer.h2.send_headers(stream, [(":status", "200"), ("x-long", "é" * 15_000)])
        peer.h2.send_data(stream, b"the page", pad_length=9)
        peer.h2.send_headers(stream, [("x-trailer", "1")], end_stream=True)

    site.special, site.settings = {"/0": elaborate}, {SettingCodes.HEADER_TABLE_SIZE: 100}
    sent = {"X-Long": "y" * 40_000}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sparkcrawl.web.http.identity.sendable", lambda _: sent)
        result = site.crawl(2)
    assert result.bodies == {"/0": b"the page", "/1": b"/1"}
    assert dict(result.content[0].headers) == {"x-long": "é" * 15_000}
    assert site.headers["x-long"] == sent["X-Long"]


@pytest.mark.parametrize(
    "frame",
    [
        b"HTTP/1.1 200 OK\r\n\r\n",
        b"\0\0\x01\x01\x04\0\0\0\x01\xff",  # headers that do not decode
        b"\0\0\x01\x00\x08\0\0\0\x01\x09",  # more padding than there is
        b"\0\0\x01\x00\x01\0\0\0\x01x",  # data before headers
        b"\0\0\x01\x04\0\0\0\0\0x",  # half a setting
        b"\0\0\0\x07\0\0\0\0\0",  # an empty GOAWAY
    ],
)
def test_a_malformed_frame_leads_to_a_second_try_over_http1(site, frame):
    site.special = {"/0": lambda peer, *_: peer.transport.write(frame)}
    assert site.crawl(1).bodies == {"/0": b"over HTTP/1.1"}
