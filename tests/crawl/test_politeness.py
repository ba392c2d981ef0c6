"""Two segments in several tasks, judged by the server's log.

`tests/whole/test_politeness.py` follows the same rules over whole rounds.
"""

from collections import Counter
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from sparkcrawl import Crawl
from sparkcrawl.demo.server import Reply
from tests.support.crawls import crawl_of
from tests.support.web import Web, most_at_once

DELAY = 0.1
SETTINGS = {"fetch.delay": DELAY, "partition.count": 2, "partition.mode": "domain"}
HOSTS = ("a", "www.a", "paced", "slow", "busy", "shop.busy", "held")


@pytest.fixture(scope="module")
def run(spark, tmp_path_factory):
    """Each host has two URLs a segment. A `Crawl` with other settings fetches the second."""
    path = tmp_path_factory.mktemp("polite") / "crawl"
    with Web() as web:
        for host in HOSTS:
            web.site(f"{host}.test", lambda path, _: path)
        web.page("http://a.test/0", delay=0.2)
        web.robots("paced.test", "User-agent: *\nCrawl-delay: 0.3\nDisallow: /3")
        web.robots("slow.test", "User-agent: *\nCrawl-delay: 600")
        web.reply("http://busy.test/1", 429, {"Retry-After": "3600"})

        first = crawl_of(spark, path, web, SETTINGS | {"generate.max_per_key": 2})
        first.inject([f"http://{host}.test/{page}" for host in HOSTS for page in range(4)])
        first.generate(segments=2)
        first.fetch()
        first.block("held.test")
        second = crawl_of(spark, path, web, SETTINGS | {"partition.mode": "host"})
        second.fetch()
    tables = ("fetchlist", "fetches", "hostinfo")
    return SimpleNamespace(web=web, **{name: second.table(name).collect() for name in tables})


def outcomes(run, host):
    return Counter((row.outcome, row.reason) for row in run.fetches if row.host == host)


def test_outcomes_add_up_to_each_fetch_list(run):
    listed = sorted((row.segment, row.url) for row in run.fetchlist)
    assert sorted((row.segment, row.url) for row in run.fetches) == listed
    assert len(listed) == 4 * len(HOSTS)
    assert len({(row.segment, row.partition) for row in run.fetchlist}) == 4


def test_nothing_is_requested_twice_not_even_robots_txt(run):
    requested = run.web.urls(robots=True)
    assert len(requested) == len(set(requested))
    assert sorted(run.web.urls()) == sorted(row.url for row in run.fetches if row.started_at)


def test_hosts_of_a_domain_share_one_queue_and_its_delay(run):
    gaps = run.web.gaps("a.test", "www.a.test")
    assert len(gaps) == 11
    assert min(gaps) >= DELAY


def test_cached_rules_and_crawl_delay_hold_in_the_next_segment(run):
    assert outcomes(run, "paced.test") == {("fetched", None): 3, ("denied", "robots"): 1}
    assert min(run.web.gaps("paced.test")) >= 0.3


def test_long_crawl_delay_outlasts_a_restart(run):
    assert run.web.paths("slow.test", robots=True) == ["/robots.txt"]
    assert outcomes(run, "slow.test") == {("deferred", "crawl_delay"): 4}


def test_block_stops_the_whole_domain_in_a_segment_generated_before_it(run):
    assert run.web.paths("busy.test") == ["/0", "/1"]
    assert run.web.paths("shop.busy.test", robots=True) == []
    assert outcomes(run, "shop.busy.test") == {("deferred", "blocked"): 4}


def test_operators_block_stops_a_segment_generated_before_it(run):
    assert run.web.paths("held.test") == ["/0", "/1"]
    assert outcomes(run, "held.test") == {("fetched", None): 2, ("deferred", "blocked"): 2}


def test_hostinfo_tells_of_each_signal_once(run):
    assert sorted((row.key, row.signal, row.crawl_delay) for row in run.hostinfo) == [
        ("busy.test", "retry_after", None),
        ("held.test", "manual", None),
        ("paced.test", "crawl_delay", 0.3),
        ("slow.test", "crawl_delay", 600),
    ]
    (until,) = (row.blocked_until for row in run.hostinfo if row.signal == "retry_after")
    (refusal,) = run.web.requests("busy.test", "/1")
    assert 3600 <= until.timestamp() - refusal.end < 3630


@pytest.mark.slow
def test_a_429_halves_the_concurrency_of_the_next_command(spark, tmp_path):
    with Web() as web:
        web.site("a.test", lambda *_: Reply(delay=0.1))
        web.reply("http://a.test/0", 429, {"Retry-After": "1"})
        first = crawl_of(spark, tmp_path, web, {"fetch.concurrency": {"A.test": 4}})
        first.inject([f"http://a.test/{page}" for page in range(10)])
        first.generate(top_n=1)
        first.fetch()
        later = Crawl(spark, tmp_path, now=datetime.now(UTC) + timedelta(minutes=1))
        later.generate()
        later.fetch()
    assert (len(web.paths()), most_at_once(web.log)) == (10, 2)
