"""HTTP/1.1 as servers really write it, checked against curl."""

import gzip
import shutil
import socket
import subprocess
import threading
import time

import pytest

from sparkcrawl.demo.server import Reply
from tests.support.client import get, get_all
from tests.support.fetching import cached_robots, fetch
from tests.support.sloppy import (
    CHUNKED,
    LENGTH,
    PAGE,
    chunks,
    mixed_flaws,
    response,
    single_flaws,
)


def serve(web, responses):
    for number, raw in enumerate(responses):
        web.reply(f"/{number}", None, body=raw)
    return [f"{web.url}/{number}" for number in range(len(responses))]


def test_every_flaw_yields_the_whole_page(web):
    responses = single_flaws()
    results = [get(url) for url in serve(web, responses)]
    lost = [
        raw[:200]
        for raw, result in zip(responses, results, strict=True)
        if (result.status, result.body, result.truncated) != (200, PAGE, False)
    ]
    assert lost == []
    assert len(web.log) == len(responses)


def curl_gets_page(url):
    command = ["curl", "-q", "--silent", "--fail", "--noproxy", "*", "--compressed", url]
    ran = subprocess.run(command, capture_output=True, timeout=30)
    return (ran.returncode, ran.stdout) == (0, PAGE)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize("count", [80, pytest.param(1500, marks=pytest.mark.slow)])
def test_we_get_every_page_that_curl_gets(web, count):
    responses = list(mixed_flaws(count, seed=count))
    urls = serve(web, responses)
    missed = [number for number in range(count) if get(urls[number]).body != PAGE]
    lost = [responses[number] for number in missed if curl_gets_page(urls[number])]
    assert not lost, "\n".join(map(repr, lost))
    assert sum(map(curl_gets_page, urls[:20])) >= 5


def test_response_may_arrive_a_byte_at_a_time(web):
    def drip():
        for byte in response(b"\r\nHTTP/1.1 200 OK", framing=([CHUNKED], chunks(PAGE))):
            yield bytes([byte])
            time.sleep(0.001)

    web.reply("/", None, body=drip())
    result = get(web.url)
    assert (result.body, result.truncated) == (PAGE, False)


@pytest.mark.parametrize(
    ("body", "kept"),
    [
        (chunks(PAGE, last=b""), PAGE),
        (chunks(PAGE, last=b"")[:-9], PAGE[:-7]),
        (chunks(PAGE, last=b"Fatal error: out of memory\n"), PAGE),
    ],
)
def test_chunks_that_break_off_are_kept_as_truncated(web, body, kept):
    web.reply("/", None, body=response(framing=([CHUNKED], body)))
    result = get(web.url)
    assert (result.failure, result.body, result.truncated) == (None, kept, True)


def test_length_counted_before_compression_is_forgiven(web):
    page = PAGE * 9
    headers = [b"Content-Encoding: gzip", b"Content-Length: %d" % len(page)]
    web.reply("/", None, body=response(framing=(headers, gzip.compress(page))))
    assert get(web.url).body == page


def test_redirect_needs_no_blank_line_but_a_page_does(web):
    heads = [b"HTTP/1.1 302 Found\r\nLocation: /new\r\n", b"HTTP/1.1 200 OK\r\nX: y\r\n"]
    moved, page = map(get, serve(web, heads))
    assert (moved.location, page.failure) == ("/new", "bad_response")


def test_retry_after_beside_a_doubled_length_blocks(web):
    raw = response(b"HTTP/1.1 429 Slow", [b"Retry-After: 99"], ([LENGTH, LENGTH], PAGE))
    web.reply("http://a.test/", None, body=raw)
    result = fetch([cached_robots("a.test"), "http://a.test/"], proxy=web.proxy)
    assert [row.signal for row in result.hostinfo] == ["retry_after"]


def test_connection_is_kept_until_a_response_leaves_bytes_behind():
    answers = [
        [response(), response(framing=([CHUNKED], chunks(PAGE))), response() + response()[:-3]],
        [response(framing=([CHUNKED], chunks(PAGE, last=b"0\r\n")))],
        [response()],
    ]

    def answer_and_never_hang_up(listener):
        for of_one_connection in answers:
            with listener.accept()[0] as connection:
                for raw in of_one_connection:
                    connection.recv(4096)
                    connection.sendall(raw)
                connection.recv(4096)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer_and_never_hang_up, args=[listener], daemon=True).start()
        results = get_all([f"http://127.0.0.1:{listener.getsockname()[1]}/"] * 5)
    assert [result.body for result in results] == [PAGE] * 5


def test_client_never_repeats_a_request_itself(web):
    replies = iter([Reply(body="first"), Reply(None), Reply(None)])
    web.site("a.test", lambda *_: next(replies))
    results = get_all(["http://a.test/"] * 3, proxy=web.proxy)
    assert [(each.failure, each.stale) for each in results] == [
        (None, False),
        ("connection", True),
        ("connection", False),
    ]
    assert len(web.log) == 3


def test_next_address_is_tried_when_one_refuses(web, monkeypatch):
    monkeypatch.setattr("tests.support.web.resolve", lambda _: ["127.0.0.2", "127.0.0.1"])
    web.page("http://a.test/")
    assert get(f"http://a.test:{web.port}/").status == 200
