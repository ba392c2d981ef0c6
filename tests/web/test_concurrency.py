"""Several requests in flight to one key, as the server sees them, then the window on its own."""

import math
import random
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from sparkcrawl.config import Fetch, Parse, Scope
from sparkcrawl.demo.server import Reply
from sparkcrawl.errors import CrawlError, InputError
from sparkcrawl.web import concurrency
from sparkcrawl.web.concurrency import Concurrency, Window
from sparkcrawl.web.coordination import Coordinator, TaskAttempt, serving
from sparkcrawl.web.fetcher.job import FollowRules
from sparkcrawl.web.http.result import FetchResult
from tests.support.fetching import cached_robots, fetch, host_row, url_row
from tests.support.web import html, most_at_once

FOLLOW = {"parse": Parse(main_text="off"), "follow": FollowRules(Scope())}
HOME = "http://a.test/"
SEED = url_row(HOME, lineage={"score": 1.0, "depth": 0, "first_fetch": True})


@pytest.fixture
def web(web, monkeypatch):
    monkeypatch.setattr(concurrency, "_SLOW_FACTOR", math.inf)  # a busy machine is no slow site
    for host in ("a.test", "b.test"):
        web.site(host, lambda *_: Reply(delay=0.04))
    return web


def pages(number, host="a.test", **columns):
    return [url_row(f"http://{host}/{n}", **columns) for n in range(number)]


def company(web, request):
    return [it for it in web.log if it.start < request.end and request.start < it.end]


def wait_until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_each_host_gets_its_own_number_after_robots_and_a_first_page(web):
    result = fetch(pages(40) + pages(4, "b.test"), proxy=web.proxy, concurrency={"A.test": 6})
    assert result.outcomes == [("fetched", None)] * 44
    assert sorted(web.paths("a.test")) == sorted(f"/{n}" for n in range(40))
    assert [most_at_once(web.requests(host)) for host in ("a.test", "b.test")] == [6, 1]
    assert web.paths("a.test", robots=True)[:2] == ["/robots.txt", "/0"]
    assert min(web.gaps("a.test")[:3]) >= 0


def test_each_place_waits_for_the_delay_after_its_response(web):
    fetch([cached_robots("a.test"), *pages(10)], proxy=web.proxy, concurrency=3, delay=0.1)
    for request in web.log:
        request.end += 0.1
    assert most_at_once(web.log) == 3


def test_every_place_owes_the_delay_of_an_earlier_task(web):
    last = time.time()
    rows = [cached_robots("a.test"), *pages(3, last_request=last)]
    fetch(rows, proxy=web.proxy, concurrency=3, delay=0.2)
    assert web.log[0].start >= last + 0.2


def test_a_crawl_delay_means_one_at_a_time(web):
    web.robots("a.test", "User-agent: *\nCrawl-delay: 0.01")
    fetch(pages(6), proxy=web.proxy, concurrency=8)
    assert min(web.gaps()) >= 0.01


def test_an_unlisted_host_has_a_shared_key_to_itself(web):
    listed, other = pages(12, key="k"), pages(2, "b.test", key="k")
    rows = [*listed[:6], other[0], *listed[6:], other[1]]
    fetch(rows, proxy=web.proxy, concurrency={"a.test": 4}, mode="domain", delay=0.02)
    assert most_at_once(web.log) > 1
    for request in web.log:
        request.end += 0.02
    assert [len(company(web, each)) for each in web.requests("b.test", robots=True)] == [1] * 3


@pytest.mark.parametrize(
    ("headers", "signal", "level"), [({}, "backoff", 1), ({"Retry-After": "60"}, "retry_after", 0)]
)
def test_429s_in_flight_together_are_one_event_and_halve_the_number(web, headers, signal, level):
    def refuse(*_):
        wait_until(lambda: len(web.log) == 5)
        return Reply(429, headers)

    web.page("http://a.test/0")
    web.site("a.test", refuse)
    result = fetch([cached_robots("a.test"), *pages(20)], proxy=web.proxy, concurrency=16)
    assert result.outcomes[1:].count(("throttled", "http_429")) == 4
    assert result.outcomes.count(("deferred", "blocked")) == 15
    assert [row.signal for row in result.hostinfo] == [signal]
    assert [(row.backoff_level, row.max_in_flight) for row in result.pacing] == [(level, 2)]


@pytest.mark.parametrize(("block_ended", "most"), [(60, 2), (3600, 4)])
def test_the_halved_number_lasts_until_the_block_is_forgiven(web, block_ended, most):
    rows = pages(10, blocked_until=time.time() - block_ended, max_in_flight=2)
    fetch(rows, proxy=web.proxy, concurrency=4)
    assert most_at_once(web.log) == most


def test_no_request_starts_while_the_body_of_a_503_is_on_its_way(web):
    def slowly():
        time.sleep(0.5)
        yield b"busy"

    def answer(path, _):
        return Reply(503, body=slowly()) if path == "/1" else Reply(delay=0.2 * (path != "/0"))

    web.site("a.test", answer)
    fetch([cached_robots("a.test"), *pages(20)], proxy=web.proxy, concurrency=4)
    assert len(web.log) <= 5


def test_requests_that_are_dropped_together_are_one_failure(web):
    def drop(path, _):
        if path not in ("/1", "/2", "/3", "/4"):
            return "<p>"
        wait_until(lambda: len(web.log) >= 5)
        return Reply(None, body=b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n", delay=5)

    web.site("a.test", drop)
    rows = [cached_robots("a.test"), *pages(8)]
    result = fetch(rows, proxy=web.proxy, concurrency=4, timeout=0.4)
    assert sorted(result.outcomes) == [("failed", "timeout")] * 4 + [("fetched", None)] * 4
    assert result.hostinfo == []


def test_fewer_go_to_a_failing_site_and_more_once_it_is_well(web):
    numbers = count()
    web.site("a.test", lambda *_: Reply(500 if 20 <= next(numbers) < 40 else 200, delay=0.02))
    fetch([cached_robots("a.test"), *pages(100)], proxy=web.proxy, concurrency=8)
    assert most_at_once(web.log[35:40]) == 1
    assert most_at_once(web.log[70:]) > 4


def test_a_cookie_check_that_several_pages_meet_at_once_is_passed_by_all(web):
    def check(path, headers):
        if path == "/0" or "cookie" in headers:
            return "<p>"
        wait_until(lambda: len(web.log) >= 5)
        return Reply(302, {"Location": path, "Set-Cookie": "seen=1"})

    web.site("a.test", check)
    result = fetch([cached_robots("a.test"), *pages(5)], proxy=web.proxy, concurrency=4)
    assert result.outcomes == [("fetched", None)] * 5


def test_redirects_in_flight_ask_once_for_the_robots_txt_of_their_target(web):
    for n in range(1, 5):
        web.redirect(f"http://a.test/{n}", f"http://a.test:81/session/{n}", 302)
    fetch([cached_robots("a.test"), *pages(5)], proxy=web.proxy, concurrency=4)
    assert len(web.requests(path="/robots.txt")) == 1
    assert len(web.paths()) == 9


def wide(path, _headers):
    links = [f"{path}{n}" for n in range(8)]
    return None if "." in path else Reply(body=html(links), delay=0.02)


def test_followed_links_keep_to_the_caps_and_to_the_permits_of_the_round(web):
    web.site("a.test", wide)
    options = {"proxy": web.proxy, "concurrency": 8}
    assert len(fetch([SEED, host_row("a.test", [HOME], room=21)], FOLLOW, **options).fetches) == 22
    assert len(set(web.paths())) == len(web.paths()) == 22
    assert most_at_once(web.log) > 1
    with serving(Coordinator(1, 13), "127.0.0.1", "127.0.0.1", 0) as driver:
        fetch([SEED, host_row("a.test", [HOME])], FOLLOW | {"driver": driver}, **options)
    assert len(web.paths()) == 22 + 14


@pytest.mark.slow
def test_links_in_flight_at_the_end_of_a_slice_are_neither_lost_nor_repeated(web):
    web.site("a.test", wide)
    job, rows, known = FOLLOW | {"follow": FollowRules(Scope(max_depth=2))}, [SEED], [HOME]
    slices = 0
    while rows:
        rows.append(host_row("a.test", known, delay=0.15))
        result = fetch(rows, job, proxy=web.proxy, concurrency=8, seconds=1.2, delay=0.15)
        known += [row.url for row in result.fetchlist]
        rows, slices = [vars(row) for row in result.frontier], slices + 1
    assert slices > 1
    assert len(set(web.paths())) == len(web.paths()) == 73


@pytest.mark.slow
def test_another_task_takes_its_turn_alone_and_the_owner_then_goes_on_at_full_width(web):
    web.redirect("http://b.test/robots.txt", "http://a.test/rules.txt")
    with (
        serving(Coordinator(2, 0), "127.0.0.1", "127.0.0.1", 0) as driver,
        ThreadPoolExecutor() as threads,
    ):
        job, options = {"driver": driver}, {"proxy": web.proxy, "concurrency": 4}
        owner = threads.submit(fetch, pages(200), job, TaskAttempt(0), **options)
        for _ in range(2):  # the key becomes shared, and then is so already
            before = len(web.log)
            wait_until(lambda before=before: len(web.log) > before + 10)
            fetch(pages(1, "b.test"), job, TaskAttempt(1, before), **options)
        assert len(owner.result().fetches) == 200
    own = web.requests("a.test")
    for visit in web.requests(path="/rules.txt"):
        assert [each for each in company(web, visit) if each.host == "a.test"] == [visit]
    assert most_at_once(own) == most_at_once(own[own.index(visit) + 1 :]) == 4


def test_a_retried_task_keeps_the_halved_number(web):
    web.reply("http://a.test/3", 429, {"Retry-After": "60"})
    coordinator = Coordinator(1, 0)
    with serving(coordinator, "127.0.0.1", "127.0.0.1", 0) as driver:
        options = {"job": {"driver": driver}, "proxy": web.proxy, "concurrency": 4}
        fetch(pages(9), attempt=TaskAttempt(0, 1), **options)
        asked = len(web.log)
        retried = fetch(pages(9), attempt=TaskAttempt(0, 2), **options)
        with pytest.raises(CrawlError, match="another has its list"):
            fetch(pages(9), attempt=TaskAttempt(0, 1), **options)
    assert (len(web.log), retried.pacing[0].max_in_flight) == (asked, 2)


def test_hosts_are_listed_in_any_spelling():
    table = {"Docs.Example.ORG.": 2, "bücher.test": 3, "::1": 4, "127.0.0.1": 5}
    hosts = "docs.example.org", "xn--bcher-kva.test", "[::1]", "127.0.0.1", "example.org"
    assert list(map(Concurrency(Fetch(concurrency=table)).of, hosts)) == [2, 3, 4, 5, 1]


@pytest.mark.parametrize(
    "name", ["*.a.test", "a.test/docs", "https://a.test", "a.test:8080", "[::1]:80", "a b", ""]
)
def test_a_name_that_is_no_host_is_refused(name):
    with pytest.raises(InputError, match=r"^fetch\.concurrency: .* is not a host"):
        Concurrency(Fetch(concurrency={name: 2}))


def sizes(latency, requests=600):
    """The window's size at each response of a site that takes `latency(number, in_flight)`."""
    window, now, flying, found = Window(), 0, [], []
    for number in range(requests):
        while len(flying) < window.size:
            flying.append((now + latency(number, len(flying) + 1), now))
        flying.sort()
        now, started = flying.pop(0)
        window.count(FetchResult(started, now, 200), 16)
        found.append(window.size)
    return found


def test_the_window_shrinks_while_a_site_is_slow_and_grows_back():
    found = sizes(lambda number, _: 1 if 100 <= number < 160 else 0.2)
    assert (found[20], min(found[100:170]) <= 4, found[260]) == (16, True, 16)


def test_the_window_stays_low_where_requests_only_queue():
    found = sizes(lambda _, in_flight: 0.1 * in_flight)
    assert sum(found[100:]) / 500 < 8


def test_a_site_that_is_slower_for_good_gets_its_window_back():
    assert sizes(lambda number, _: 0.01 if number < 100 else 0.5)[-1] == 16


def test_pages_of_uneven_cost_keep_the_window_wide():
    chance = random.Random(1)
    found = sizes(lambda *_: chance.choice([0.005, 0.005, 0.2, 0.2, 0.2, 0.4, 2]), 3000)
    assert sum(found) / 3000 > 13
