"""What each kind of answer becomes, also one that breaks off, and which faults earn a retry."""

import gzip
import os
import socket
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from itertools import repeat

import brotli
import pytest
import trustme
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.events import RequestReceived

from sparkcrawl.demo.server import Reply
from tests.support import client
from tests.support.fetching import cached_robots, fetch, url_row

URL = "http://a.test/"


def get(web, url=URL, row=None, **settings):
    return fetch([cached_robots("a.test"), url_row(url, **row or {})], proxy=web.proxy, **settings)


def drip():
    for _ in range(200):
        yield b"."
        time.sleep(0.05)


def test_page_is_kept_decoded_with_its_headers_and_link_context(web):
    head = (
        b'HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nETag: "1"\r\nX-A: caf\xe9\r\nx-a: 2\r\n\r\n'
    )
    web.reply(URL, None, body=head + gzip.compress(b"hello"), delay=0.05)
    result = get(web, row={"lineage": {"depth": 3, "metadata": [("k", "v")]}}, clock_offset=1000)
    (row,), (content,) = result.fetches, result.content
    assert (row.segment, row.outcome, row.size, row.etag) == (7, "fetched", 5, '"1"')
    assert row.latency_ms >= 50
    assert result.started <= row.started_at - 1000 <= result.ended
    assert (content.body, content.truncated) == (b"hello", False)
    assert dict(content.headers)["x-a"] == "café\n2"
    assert row.lineage == content.lineage
    assert (row.lineage["depth"], row.lineage["metadata"]) == (3, [("k", "v")])


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        *((301, "redir_perm"), (308, "redir_perm"), (302, "redir_temp"), (307, "redir_temp")),
        *((404, "gone"), (410, "gone"), (429, "throttled"), (503, "throttled")),
        *((403, "failed"), (500, "failed"), (304, "failed")),
    ],
)
def test_status_decides_the_outcome_and_nothing_is_followed(web, status, outcome):
    web.reply(URL, status, {"Location": "/next"})
    result = get(web)
    assert result.outcomes == [(outcome, f"http_{status}")]
    assert result.content == []
    assert web.paths() == ["/"]


@pytest.mark.parametrize(
    ("written", "location", "rejected"),
    [
        ("//WWW.b.test/x?utm_source=1#top", "http://www.b.test/x", None),
        ("/café/caf%C3%A9", "http://a.test/caf%C3%A9/caf%C3%A9", None),
        ("/caf\udce9", "http://a.test/caf%E9", None),
        ("http://bücher.test/", "http://xn--bcher-kva.test/", None),
        ("/big.zip", "http://a.test/big.zip", "suffix"),
        ("mailto:a@a.test", None, None),
        ("", None, None),
    ],
)
def test_redirect_target_passes_through_the_url_rules(web, written, location, rejected):
    web.redirect(URL, written)
    (row,) = get(web).fetches
    assert (row.location, row.location_rejected) == (location, rejected)
    assert row.reason == ("http_301" if location else "bad_location")


def test_unchanged_page_keeps_its_validators(web):
    web.reply(URL, 304)
    date = "Tue, 01 Jan 2030 00:00:00 GMT"
    (row,) = get(web, row={"etag": 'W/"1"', "last_modified": date}).fetches
    sent = web.log[0].headers
    assert (sent["if-none-match"], sent["if-modified-since"]) == ('W/"1"', date)
    assert (row.outcome, row.etag, row.last_modified) == ("not_modified", 'W/"1"', date)


def test_validator_that_is_not_one_line_is_not_sent(web):
    web.page(URL)
    assert get(web, row={"etag": '"1"\r\nX: y'}).outcomes == [("fetched", None)]
    assert "if-none-match" not in web.log[0].headers


def test_url_is_sent_as_it_is_spelt(web):
    get(web, "http://A.test:80/a%2fb/../é c?x=%7e&y=[1]#top")
    assert web.paths() == ["/a%2fb/../%C3%A9%20c?x=%7e&y=[1]"]


@pytest.mark.parametrize("url", ["ftp://a.test/", "http://a.test:99999/", "a.test"])
def test_unusable_url_costs_a_row_and_no_request(web, url):
    assert get(web, url, {"key": "a.test"}).outcomes == [("failed", "bad_url")]
    assert web.log == []


@pytest.mark.parametrize(
    ("body", "truncated"),
    [(b"x" * 1000, False), (b"x" * 1001, True), (repeat(b"x" * 99), True)],
    ids=["at", "past", "endless"],
)
def test_body_is_cut_at_the_limit(web, body, truncated):
    web.reply(URL, body=body)
    (content,) = get(web, max_body=1000).content
    assert (content.body, content.truncated) == (b"x" * 1000, truncated)


def test_sitemap_may_be_larger_than_a_page(web):
    web.reply(URL, body=b"x" * 5000)
    (content,) = get(web, row={"sitemap": True}, max_body=1000).content
    assert (len(content.body), content.truncated, content.sitemap) == (5000, False, True)


OK = b"HTTP/1.1 200 OK\r\n"
BROKEN = {
    "silence": (b"", "connection"),
    "not http": (b"SSH-2.0-server\r\n\r\n", "bad_response"),
    "huge header": (OK + b"X: " + b"x" * 200_000 + b"\r\n\r\n", "bad_response"),
    "endless headers": (OK + b"X: y\r\n" * 10_000 + b"\r\n", "bad_response"),
    "bad gzip": (OK + b"Content-Encoding: gzip\r\n\r\n\x1f\x8b\0plain", "bad_encoding"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_broken_response_costs_one_request_and_one_row(web, name):
    raw, reason = BROKEN[name]
    web.reply(URL, None, body=raw)
    web.page(f"{URL}next")
    result = fetch([cached_robots("a.test"), URL, f"{URL}next"], proxy=web.proxy)
    assert result.outcomes == [("failed", reason), ("fetched", None)]
    assert web.paths() == ["/", "/next"]


def test_dripping_body_times_out(web):
    web.reply(URL, body=drip())
    assert get(web, timeout=0.3).outcomes == [("failed", "timeout")]


def test_refusal_counts_even_if_its_body_never_ends(web):
    web.reply(URL, 429, body=drip())
    assert get(web).outcomes == [("throttled", "http_429")]


def test_kept_connection_that_the_server_dropped_is_replaced_after_the_delay(web):
    replies = iter([Reply(404), Reply(404), Reply(None), Reply(body="here")])
    web.site("a.test", lambda *_: next(replies))
    assert fetch([URL], proxy=web.proxy, delay=0.1).outcomes == [("fetched", None)]
    assert min(web.gaps()) >= 0.1


def test_unknown_name_is_a_dns_failure():
    result = fetch(
        [cached_robots("missing.test"), "http://missing.test/", "http://x.missing.test/"]
    )
    assert ("failed", "dns") in result.outcomes
    assert [row.reason for row in result.robots] == ["dns"]


PAGE = os.urandom(2000).hex().encode()
VALIDATED = b'HTTP/1.1 200 OK\r\nETag: "1"\r\nLast-Modified: Mon, 01 Jan 2024 00:00:00 GMT\r\n'
CUT = {
    "length": VALIDATED + b"Content-Length: 4002\r\n\r\n" + PAGE,
    "chunk": VALIDATED + b"Transfer-Encoding: chunked\r\n\r\nffff\r\n" + PAGE,
    "gzip": VALIDATED + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(PAGE)[:-500],
    "brotli": VALIDATED + b"Content-Encoding: br\r\n\r\n" + brotli.compress(PAGE)[:-500],
}


@pytest.mark.parametrize("name", CUT)
def test_what_came_is_kept_and_marked(web, name):
    web.reply("/", None, body=CUT[name])
    result = client.get(web.url)
    assert (result.failure, result.truncated, result.broken) == (None, True, True)
    assert result.body and PAGE.startswith(result.body)


def test_body_that_stops_short_on_an_open_connection_broke_off(web):
    web.reply("/", 200, {"Content-Length": "4002"}, PAGE)
    result = client.get(web.url, timeout=1)
    assert (result.failure, result.body, result.broken) == (None, PAGE, True)


@pytest.mark.parametrize("headers", [{}, {"Content-Encoding": "gzip"}])
def test_body_cut_by_our_limit_did_not_break_off(web, headers):
    web.reply("/", 200, headers, gzip.compress(PAGE) if headers else PAGE)
    result = client.get(web.url, limit=1000)
    assert (result.truncated, result.broken) == (True, False)


def test_cut_bodies_store_no_validator_and_block_no_host(web):
    urls = [f"{URL}{number}" for number in range(6)]
    for url in urls:
        web.reply(url, None, body=CUT["length"])
    result = fetch([cached_robots("a.test"), *urls], proxy=web.proxy)
    assert result.outcomes == [("fetched", "cut_body")] * 6
    assert {(it.etag, it.last_modified, it.doubtful_size) for it in result.fetches} == {
        (None, None, len(PAGE))
    }
    assert result.hostinfo == []


@pytest.mark.parametrize(
    ("body", "least_size", "outcome"),
    [(PAGE, 4000, "fetched"), (PAGE, 4001, "failed"), (b"", None, "failed")],
    ids=["as long", "shorter", "empty"],
)
def test_cut_body_fails_where_our_copy_is_better(web, body, least_size, outcome):
    web.reply(URL, None, body=VALIDATED + b"Content-Length: 9000\r\n\r\n" + body)
    result = fetch([cached_robots("a.test"), url_row(URL, least_size=least_size)], proxy=web.proxy)
    assert result.outcomes == [(outcome, "cut_body")]
    assert len(result.content) == (outcome == "fetched")


NOAI, NOINDEX = "<meta name=robots content=noai>", '<META content="NoIndex" name="robots"/>'
CITATIONS = "".join(f"<meta name=cites content='Nonequilibrium {n}'>" for n in range(150))


def html(head="", header="", encoding="utf-8", length=None):
    body = head.encode(encoding)
    lines = f"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: {length or len(body)}"
    return f"{lines}\r\n{header}\r\n".encode() + body


@pytest.mark.parametrize(
    ("before", "now", "outcome"),
    [
        ({}, {"head": NOAI}, "fetched"),
        ({}, {"head": NOINDEX, "encoding": "utf-16"}, "fetched"),
        ({}, {"head": "<meta name=sparkcrawl content=none>"}, "fetched"),
        ({}, {"head": "<meta name=robots content=&#110;oai>"}, "fetched"),
        ({}, {"head": "<meta name=robots content=n&#x04F;index>"}, "fetched"),
        ({}, {"head": "<meta name=tdm&#45;reservation content=1>"}, "fetched"),
        ({}, {"head": "<meta name=tdm-reservation content=1>"}, "fetched"),
        ({}, {"head": "<meta name=content-usage content='train-ai=n'>"}, "fetched"),
        ({}, {"head": "<meta name=robots content='unavailable_after: 2001-01-01'>"}, "fetched"),
        ({}, {"header": "X-Robots-Tag: noai\r\n"}, "fetched"),
        ({}, {"head": CITATIONS + NOAI}, "fetched"),
        ({"head": CITATIONS + NOAI}, {"head": NOAI}, "failed"),
        ({"head": NOAI}, {"head": NOAI + NOINDEX}, "fetched"),
        ({"head": f"<!-- {NOAI} -->"}, {"head": NOAI}, "fetched"),
        ({"head": NOAI}, {"head": NOAI}, "failed"),
        ({"header": "X-Robots-Tag: noai\r\n"}, {"head": NOAI}, "failed"),
        ({}, {"head": f"<script>add('{NOAI}')</script><!-- {NOINDEX}"}, "failed"),
        ({}, {"head": "<!--" * 200 + "<meta" + "noai" * 500}, "failed"),
        ({}, {"head": "<meta name=googlebot content=noindex>"}, "failed"),
        ({}, {"head": "<meta name=tdm-reservation content=0>"}, "failed"),
        ({}, {"header": "TDM-Policy: http://a.test/terms\r\n"}, "failed"),
    ],
)
def test_cut_body_replaces_a_better_copy_only_if_it_refuses_more(web, before, now, outcome):
    web.reply(URL, None, body=html(**{"head": "<p>Whole"} | before))
    stored = {"signals": get(web).fetches[0].signals, "least_size": 10**9}
    web.reply(URL, None, body=html(**now, length=9000))
    result = get(web, row=stored)
    assert result.outcomes == [(outcome, "cut_body")]
    assert len(result.content) == (outcome == "fetched")


def page(server):
    server.send_headers(1, [(":status", "200")])
    server.send_data(1, b"the page", end_stream=True)


def refuse(server):
    server.reset_stream(1, ErrorCodes.REFUSED_STREAM)


def go_away(server):
    server.close_connection(last_stream_id=0)


@contextmanager
def http2_server(context, answers):
    """Each answer serves one request. It yields the port, and the answers that are left."""
    left = list(answers)

    def talk(connection):
        server = H2Connection(H2Configuration(client_side=False, validate_outbound_headers=False))
        server.initiate_connection()
        while data := connection.recv(4096):
            if any(isinstance(event, RequestReceived) for event in server.receive_data(data)):
                left.pop(0)(server)
                connection.sendall(server.data_to_send())
                while connection.recv(4096):
                    pass

    def serve(listener):
        with suppress(OSError):
            while left:
                accepted = listener.accept()[0]
                with suppress(OSError), context.wrap_socket(accepted, server_side=True) as secured:
                    talk(secured)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(10)
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        yield listener.getsockname()[1], left


@pytest.fixture
def over_http2(tmp_path):
    """Fetches one page. It gives the task's result, and how many answers were asked for."""
    authority, bundle = trustme.CA(), str(tmp_path / "ca.pem")
    authority.cert_pem.write_to_path(bundle)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("a.test").configure_cert(context)
    context.set_alpn_protocols(["h2"])

    def run(*answers):
        with http2_server(context, answers) as (port, left):
            origin = f"https://a.test:{port}"
            rows = [cached_robots("a.test", origin=origin), f"{origin}/"]
            result = fetch(rows, ca_bundle=bundle, allow_private=True, timeout=5)
        return result, len(answers) - len(left)

    return run


@pytest.mark.parametrize("refusal", [refuse, go_away])
def test_refusal_on_a_new_connection_is_tried_once_more(over_http2, refusal):
    result, _ = over_http2(refusal, page)
    assert [row.body for row in result.content] == [b"the page"]
    result, asked = over_http2(refusal, refusal, page)
    assert (result.outcomes, asked) == ([("failed", "connection")], 2)


@pytest.mark.parametrize("length", ["2", "99", "many"])
def test_429_with_a_wrong_length_blocks(over_http2, length):
    def throttle(server):
        server.send_headers(1, [(":status", "429"), ("content-length", length)])
        server.send_data(1, b"slow down", end_stream=True)

    result, asked = over_http2(throttle, page)
    assert (result.outcomes, asked) == ([("throttled", "http_429")], 1)
    assert [row.signal for row in result.hostinfo] == ["backoff"]


@pytest.mark.parametrize("error", [None, ErrorCodes.NO_ERROR, ErrorCodes.INTERNAL_ERROR])
def test_stream_that_ends_early_is_a_cut_body(over_http2, error):
    def break_off(server):
        server.send_headers(1, [(":status", "200"), ("content-length", "8")])
        server.send_data(1, b"the p", end_stream=error is None)
        if error is not None:
            server.reset_stream(1, error)

    result, asked = over_http2(break_off, page)
    assert (result.outcomes, asked) == ([("fetched", "cut_body")], 1)
    assert [(row.body, row.truncated) for row in result.content] == [(b"the p", True)]


def test_408_is_tried_once_more_only_on_a_kept_connection(web):
    replies = iter([Reply(408), Reply(408), Reply(body="here")])
    web.site("a.test", lambda *_: next(replies))
    rows = [cached_robots("a.test"), "http://a.test/new", "http://a.test/kept"]
    assert fetch(rows, proxy=web.proxy).outcomes == [("failed", "http_408"), ("fetched", None)]
    assert web.paths() == ["/new", "/kept", "/kept"]


@pytest.mark.parametrize("status", [None, 408])
def test_post_is_never_worth_a_second_try(web, status):
    replies = iter([Reply(body="first"), Reply(status)])
    web.site("a.test", lambda *_: next(replies))
    _, second = client.get_all(["http://a.test/"] * 2, post=b"{}", proxy=web.proxy)
    assert (second.status, second.stale) == (status, False)
