"""What a site has asked for outlives any end of a fetch, by the server's own log."""

import os
import signal
import sys
import threading

import pytest

from tests.deploy.submitting import QUICK_JVM, users_environment
from tests.support.crawls import crawl_of, rows
from tests.support.deaths import killed_at_the_end, wait_for
from tests.support.web import Web, html

STEADY = [f"http://steady.test/{number}" for number in range(400)]
SEEDS = [*STEADY, *(f"http://{host}.test/{n}" for host in ("blocked", "slow") for n in (1, 2))]


@pytest.fixture
def web():
    with Web() as served:
        served.site("steady.test", lambda path, _: None if "robots" in path else html(title=path))
        served.robots("steady.test", "User-agent: *\nCrawl-delay: 0.25")
        served.reply("http://blocked.test/1", 429, {"Retry-After": "3600"})
        served.robots("slow.test", "User-agent: *\nCrawl-delay: 600")
        yield served


def after_requests(web, count, action):
    """Runs `action` in a thread, once the steady site has had so many requests."""

    def wait():
        wait_for(lambda: len(web.requests("steady.test")) >= count)
        action()

    threading.Thread(target=wait, daemon=True).start()


def assert_polite(web):
    assert web.paths("blocked.test", robots=True) == ["/robots.txt", "/1"]
    assert web.paths("slow.test", robots=True) == ["/robots.txt"]
    assert min(web.gaps("steady.test")) >= 0.25


def test_blocks_and_delays_outlive_a_kill_and_ctrl_c_keeps_every_page(spark, web, tmp_path):
    crawl = crawl_of(spark, tmp_path, web, {"parse.main_text": "off"})
    crawl.inject(SEEDS)
    crawl.generate()
    command = [sys.executable, "-m", "sparkcrawl", "fetch", tmp_path]
    command += [f"--set=fetch.proxy={web.proxy}", "--set=fetch.delay=0"]
    with killed_at_the_end(command, env=users_environment(tmp_path, SPARK_SUBMIT_OPTS=QUICK_JVM)):
        wait_for(lambda: len(web.requests("steady.test")) >= 20)  # 5 s
        running = wait_for(lambda: (it := crawl.status()["fetch"]) and it["done"] >= 10 and it)
        assert (running["running"], running["round"]) == (True, 1)
        assert running["done"] + running["queued"] <= len(SEEDS) and running["per_second"] > 0
    assert crawl.status()["fetch"] is None
    lost = len(web.requests("steady.test"))

    after_requests(web, lost + 5, lambda: os.kill(os.getpid(), signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            crawl.crawl()
    finally:
        signal.signal(signal.SIGINT, before)
    assert_polite(web)
    kept = web.urls("steady.test")[lost:]
    assert 5 <= len(kept) < 30
    assert rows(crawl, "content", "url") == rows(crawl, "pages", "url") == sorted(kept, key=repr)
