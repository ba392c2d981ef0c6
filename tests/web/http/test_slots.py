"""Bad hosts give way to healthy ones, within bounds on sockets and memory."""

import asyncio
import threading
import time
from contextlib import closing

import pytest

from sparkcrawl.config import Fetch
from sparkcrawl.demo.server import Reply
from sparkcrawl.web.http import slots
from sparkcrawl.web.http.client import HttpClient
from sparkcrawl.web.http.network import Network
from sparkcrawl.web.urls.normalize import parse
from tests.support.fetching import cached_robots, fetch

FETCHED = ("fetched", None)
LARGE = bytes(6_000_000)  # more than a connection holds unread


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(slots, "SLOW_SECONDS", 0.02)


def homes(*hosts):
    return [row for host in hosts for row in (cached_robots(host), f"http://{host}/")]


@pytest.mark.parametrize("stage", ["lookup", "head", "body"])
def test_hosts_that_hang_leave_the_only_connection_to_a_healthy_one(web, monkeypatch, stage):
    bad, healthy_asked, ended_by_healthy = ("a.test", "b.test", "c.test"), threading.Event(), []

    def hang(at):
        if at == stage:
            ended_by_healthy.append(healthy_asked.wait(3))

    def resolve(host):
        hang(host in bad and "lookup")
        return ["127.0.0.1"]

    def body():
        yield b"<p>"
        hang("body")

    monkeypatch.setattr("tests.support.web.resolve", resolve)
    for host in bad:
        web.site(host, lambda *_: hang("head") or Reply(body=body()))
    web.site("z.test", lambda *_: healthy_asked.set() or "<p>")
    urls = [f"http://{host}:{web.port}/" for host in (*bad, "z.test")]
    robots = [cached_robots(url[7:13], origin=url[:-1]) for url in urls]
    result = fetch(robots + urls, connections=1, allow_private=True)
    assert (result.outcomes, ended_by_healthy) == ([FETCHED] * 4, [True] * 3)


def test_requests_in_flight_stay_within_both_lanes(web):
    hosts, full = [f"h{number:02}.test" for number in range(14)], threading.Event()
    in_flight = []

    def hang(*_):
        if len(web.log) == 11:
            time.sleep(0.2)  # a twelfth would come now
            in_flight.append(len(web.log))
            full.set()
        full.wait(3)
        return "<p>"

    for host in hosts:
        web.site(host, hang)
    result = fetch(homes(*hosts), proxy=web.proxy, connections=1)
    assert (result.outcomes, in_flight[0]) == ([FETCHED] * 14, 11)


def test_a_key_that_was_slow_starts_its_next_request_in_the_slow_lane(web):
    second_asked, overtaken = threading.Event(), []

    def holds_the_fast_lane(*_):
        yield bytes(2 * slots.SMALL_BODY_BYTES)
        overtaken.append(second_asked.wait(3))

    web.page("http://a.test/", delay=0.4)
    web.site("a.test", lambda *_: second_asked.set() or "<p>")
    web.site("b.test", lambda *_: Reply(body=holds_the_fast_lane()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slots, "SLOW_SECONDS", 0.15)
        fetch([*homes("a.test", "b.test"), "http://a.test/2"], proxy=web.proxy, connections=1)
    assert overtaken == [True]


@pytest.mark.parametrize("short_of", ["a place for its body", "room in the output"])
def test_a_slow_response_waits_for_us_past_its_timeout_and_arrives_whole(web, short_of):
    web.reply("/", body=LARGE)

    async def run(network):
        room = asyncio.Event()
        lanes = slots.RequestSlots(1, room.wait)
        if short_of == "a place for its body":
            room.set()
            await lanes.slow_bodies.acquire()
        async with lanes.take(slow=True) as slot:
            client = HttpClient(network, time.time)
            request = asyncio.create_task(client.get(parse(f"{web.url}/"), 10**7, {}, slot))
            await asyncio.wait([request], timeout=0.7)
            assert not request.done()
            if room.is_set():
                assert len(slot.body) < 1_000_000
                lanes.slow_bodies.release()
            room.set()
            result = await request
        await client.close()
        assert (lanes.slow_left, lanes.slow_bodies.locked()) == (10, False)
        return result

    with closing(Network(Fetch(allow_private=True, timeout=0.6))) as network:
        result = asyncio.run(run(network))
    assert (result.failure, result.body == LARGE) == (None, True)
