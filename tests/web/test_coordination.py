"""Fetch tasks and the driver, over a real socket, and their turns at a shared key."""

import asyncio
import logging
import math
import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import count, pairwise

import pytest

from sparkcrawl.config import Parse, Scope
from sparkcrawl.errors import CrawlError
from sparkcrawl.web import coordination
from sparkcrawl.web.coordination import (
    Coordinator,
    Report,
    TaskAttempt,
    TurnReport,
    Turns,
    TurnTable,
    serving,
)
from sparkcrawl.web.fetcher.job import FollowRules
from sparkcrawl.web.politeness import Pacing
from tests.support.fetching import fetch, host_row, url_row
from tests.support.web import html

PAGES = [f"http://a.test/{n}" for n in range(200)]


@contextmanager
def driver(permits=math.inf):
    coordinator = Coordinator(1, permits)
    with serving(coordinator, "127.0.0.1", "127.0.0.1", 0) as address:
        yield coordinator, {"driver": address}


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_task_that_cannot_reach_the_driver_makes_no_request(web):
    with driver() as (_, job):
        with socket.create_connection(("127.0.0.1", job["driver"].port)) as stranger:
            stranger.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert stranger.recv(1) == b""
        wrong = {"driver": replace(job["driver"], secret="a guess")}
        with pytest.raises(CrawlError, match="cannot reach the driver"):
            fetch(PAGES, wrong, proxy=web.proxy)
    with pytest.raises(CrawlError, match=r"fetch\.driver_port"):
        fetch(PAGES, job, proxy=web.proxy)
    assert web.log == []


def test_permits_bound_what_is_followed(web):
    web.site("a.test", lambda path, _: html([f"{path}a", f"{path}b"]))
    rows = [url_row(PAGES[0], lineage={"score": 1.0, "depth": 0}), host_row("a.test", PAGES[:1])]
    with driver(permits=11) as (coordinator, job):
        job |= {"parse": Parse(main_text="off"), "follow": FollowRules(Scope())}
        assert len(fetch(rows, job, proxy=web.proxy).fetches) == len(web.paths()) == 12
    assert (coordinator.counts().done, coordinator.counts().queued) == (12, 0)


def test_a_retried_task_keeps_what_the_lost_one_learnt_and_the_lost_one_stops(web):
    web.reply("http://blocked.test/1", 429, {"Retry-After": "3600"})
    web.robots("slow.test", "User-agent: *\nCrawl-delay: 600")
    rows = [*PAGES[:8], "http://blocked.test/1", "http://slow.test/1"]
    with driver() as (coordinator, job), ThreadPoolExecutor() as threads:
        lost = threads.submit(fetch, rows, job, TaskAttempt(0, 1), proxy=web.proxy, delay=0.15)
        wait_until(lambda: len(coordinator.learnt()) == 2)
        retried = fetch(rows, job, TaskAttempt(0, 2), proxy=web.proxy, delay=0.15)
        with pytest.raises(CrawlError, match="another has its list"):
            lost.result()
        with pytest.raises(CrawlError, match="another has its list"):
            fetch(rows, job, TaskAttempt(0, 1), proxy=web.proxy)
    assert web.paths("blocked.test", robots=True) == ["/robots.txt", "/1"]
    assert web.paths("slow.test", robots=True) == ["/robots.txt"]
    assert min(web.gaps("a.test")) >= 0.15
    pacing = {row.key: row for row in retried.pacing}
    assert pacing["blocked.test"].blocked_until > time.time() + 3500
    assert pacing["slow.test"].crawl_delay == 600


def test_a_silent_attempt_keeps_its_list_until_its_lease_runs_out(monkeypatch):
    monkeypatch.setattr(coordination, "LEASE_SECONDS", 0.3)
    coordinator = Coordinator(1, 10)
    lease, _ = coordinator.admit(0, 1)
    before = time.monotonic()
    assert coordinator.reply_to(lease, Report({}, permits=64)).permits == 2
    assert coordinator.admit(0, 2)[1].retried
    assert time.monotonic() - before >= 0.3
    assert coordinator.reply_to(lease, Report({})).order == "replaced"


def test_what_two_tasks_learn_of_one_key_is_merged():
    coordinator = Coordinator(2, 0)
    for partition, pacing in enumerate(([9e9, 0, None, 1.0], [None, 0, 5.0, 2.0])):
        coordinator.reply_to(coordinator.admit(partition, 1)[0], Report({}, learnt={"a": pacing}))
    assert coordinator.learnt() == {"a": Pacing(9e9, 0, 5.0, 2.0)}


def test_a_task_ends_with_its_driver(web):
    with ThreadPoolExecutor() as threads:
        with driver() as (_, job):
            task = threads.submit(fetch, PAGES, job, proxy=web.proxy, delay=0.05)
            wait_until(lambda: web.paths())
        with pytest.raises(CrawlError, match="lost its connection"):
            task.result()
    assert len(web.log) < 50


@pytest.mark.parametrize(("order", "rest"), [("stop", []), ("end_round", ["round_ended"] * 199)])
def test_an_order_cuts_a_delay_short(web, order, rest):
    rows = [url_row(url, delay=25 if url != PAGES[0] else 0) for url in PAGES]
    with driver() as (coordinator, job):
        threading.Timer(0.3, setattr, (coordinator, "order", order)).start()
        result = fetch(rows, job, proxy=web.proxy)
    assert [row.reason for row in result.fetches] == ["http_404", *rest]


def test_a_stop_abandons_a_request_that_hangs(web):
    web.page(PAGES[1], delay=8)
    with driver() as (coordinator, job), ThreadPoolExecutor() as threads:
        task = threads.submit(fetch, PAGES, job, proxy=web.proxy)
        wait_until(lambda: coordinator.counts().done)
        coordinator.order = "stop"
        assert [row.url for row in task.result().fetches] == PAGES[:1]


def test_the_debug_log_of_a_task_reaches_the_driver(web, monkeypatch):
    heard = []
    with driver() as (coordinator, job):
        reply_to = coordinator.reply_to

        def listen(lease, report):
            heard.extend(report.log)
            return reply_to(lease, replace(report, log=[]))  # here both ends share one logger

        monkeypatch.setattr(coordinator, "reply_to", listen)
        fetch(PAGES[:1], job | {"debug": True}, proxy=web.proxy)
    line = ["sparkcrawl.web.fetcher.task", logging.DEBUG, f"{PAGES[0]}: gone (http_404)"]
    assert line in heard


def test_first_turn_waits_until_every_task_knows_and_the_owner_is_idle():
    table, live = TurnTable(), {"other", "owner"}
    wish = TurnReport(seen=1, wanted=["k"])
    assert table.reply_to("other", TurnReport(wanted=["k"]), live).shared == ["k"]
    assert not table.reply_to("other", wish, live).granted
    table.reply_to("owner", TurnReport(seen=1, busy=["k"]), live)
    assert not table.reply_to("other", wish, live).granted
    table.reply_to("owner", TurnReport(seen=1, returned={"k": [900, 0, 5, 100]}), live)
    assert table.reply_to("other", wish, live).granted == {"k": [900, 0, 5, None, None]}


def test_turn_of_a_lost_task_passes_on():
    table, wish = TurnTable(), TurnReport(seen=1, wanted=["k"])
    assert table.reply_to("a", wish, {"a"}).granted
    assert not table.reply_to("b", wish, {"a", "b"}).granted
    assert table.reply_to("b", wish, {"b"}).granted


def test_no_two_use_a_key_at_once_whatever_is_late_or_cancelled():
    chance, clock, table, uses = random.Random(1), count(1).__next__, TurnTable(), []
    tasks = {name: Turns(lambda: None) for name in "abc"}

    async def pause():
        for _ in range(chance.randrange(12)):
            await asyncio.sleep(0)

    async def report(name):
        while True:
            sent = tasks[name].report()
            await pause()
            reply = table.reply_to(name, sent, tasks.keys())
            await pause()
            tasks[name].receive(reply)
            await asyncio.sleep(0)

    async def use(name):
        pacing = Pacing()
        async with tasks[name].take("k", pacing, clock, is_owner=name == "a"):
            started, known = clock(), pacing.last_request
            try:
                await pause()
            finally:
                pacing.last_request = clock()
                uses.append((started, pacing.last_request, known))

    async def ask(name):
        for _ in range(40):
            wish = asyncio.create_task(use(name))
            if chance.random() < 0.3:
                await pause()
                wish.cancel()
            await asyncio.wait([wish])

    async def run():
        reporters = [asyncio.create_task(report(name)) for name in tasks]
        await asyncio.wait_for(asyncio.gather(*map(ask, "aabbcc")), 20)
        assert not any(reporter.done() for reporter in reporters)

    asyncio.run(run())
    assert len(uses) > 150
    for (_, ended, _), (started, _, known) in pairwise(sorted(uses)):
        assert ended < started and (known is None or known >= ended)
