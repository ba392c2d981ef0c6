import json
import math
from dataclasses import replace
from pathlib import Path

import pytest

from sparkcrawl import Crawl, InputError
from sparkcrawl.cli.main import main
from sparkcrawl.metrics.digest import Digest
from sparkcrawl.store.state import Notice
from tests.support.crawls import crawl_of, day
from tests.support.report import card, rows
from tests.support.web import Web


@pytest.fixture(scope="module")
def crawl(spark, tmp_path_factory):
    """One whole round on day 0, and a second that is fetched on day 1 and still open."""
    folder = tmp_path_factory.mktemp("observe") / "news"
    with Web() as web:
        web.page("http://quick.test/", links=["/a", "/missing"])
        web.page("http://quick.test/a")
        web.page("http://slow.test/", delay=0.05)
        web.reply("http://busy.test/", 429, headers={"Retry-After": "259200"})
        seeds = [f"http://{name}.test/" for name in ("quick", "slow", "busy")]
        settings = {"fetch.max_retry_after": "72h"}
        crawl_of(spark, folder, web, settings, now=day(0)).crawl(seeds, rounds=1)
        crawl = crawl_of(spark, folder, web, now=day(1))
        crawl.generate()
        crawl.fetch()
    return crawl


def test_latency_merges_the_requests_of_any_rounds_and_hosts(crawl):
    fetches = crawl.table("fetches").collect()

    def digest_of(wanted):
        samples = [fetch.latency_ms for fetch in fetches if wanted(fetch)]
        return Digest.of(samples).means

    assert crawl.latency("fetch").count == 5
    assert crawl.latency("fetch", rounds=2).means == digest_of(lambda fetch: fetch.segment == 2)
    merged = crawl.latency("fetch", range(1, 9), ["QUICK.test", "slow.test", "it's.test"])
    assert merged.means == digest_of(lambda fetch: fetch.host != "busy.test")
    assert crawl.latency("index", rounds=[]).count == 0


def test_latency_that_is_not_kept_is_refused(crawl):
    with pytest.raises(InputError, match="not for 'update'"):
        crawl.latency("update")
    with pytest.raises(InputError, match="only fetch"):
        crawl.latency("parse", hosts="quick.test")


def test_depth_probability_covers_the_crawl_or_a_window(spark, crawl):
    def share(now, window):
        return Crawl(spark, crawl.path, now=now).probability_depth_at_most(0, window)

    assert share(day(-1), None) == share(day(1), "48h") == 3 / 5
    assert share(day(1, seconds=299), True) == 0
    assert math.isnan(share(day(1, seconds=300), True))


def test_the_report_shows_the_crawl_and_leaves_it_as_it_was(crawl, capsys):
    commits = len(crawl.history())
    assert main(["report", crawl.path, "--now", day(2).isoformat(), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"report": f"{crawl.path}/report.html"}

    page = Path(crawl.path, "report.html").read_text(encoding="utf-8")
    assert rows(card(page, "Statuses")) == [["unfetched", "3", "60%"], ["fetched", "2", "40%"]]
    assert [row[0] for row in rows(card(page, "Blocked hosts"))] == ["Host", "busy.test"]
    assert {row[0] for row in rows(card(page, "Slowest hosts"))} > {"quick.test", "slow.test"}
    assert {row[0] for row in rows(card(page, "Top errors"))[1:]} == {"http_404", "http_429"}
    assert [row[1] for row in rows(card(page, "Latency percentiles"))] == ["Samples", "5", "2", "2"]
    assert len(crawl.history()) == commits


def test_notices_reach_the_report_and_prometheus(spark, tmp_path):
    crawl = crawl_of(spark, tmp_path)
    crawl.inject("http://dead.test/")
    listed = (Notice("dead.test", "unreachable", "dns", None),)
    with crawl._context.claim("update"):
        crawl._context.writer.commit(
            "update", lambda it: replace(it, notices=listed, notice_count=3)
        )

    first, rest = card(Path(crawl.report()).read_text(encoding="utf-8"), "Held back").css("p")
    assert first.text().startswith("dead.test does not answer (dns)")
    assert rest.text() == "2 more such notices: the table notices lists them all"
    assert "sparkcrawl_notices 3.0" in crawl.metrics().splitlines()


@pytest.mark.parametrize("out", ["", "crawl.toml", "_log/report.html", "data/../data/x.html"])
def test_the_report_replaces_no_folder_and_nothing_of_the_crawl(crawl, out):
    with pytest.raises(InputError, match="the report"):
        crawl.report(f"{crawl.path}/{out}")


def test_the_metrics_command_prints_prometheus_text(crawl, capsys):
    assert main(["metrics", crawl.path, "--now", day(2).isoformat()]) == 0
    assert set(capsys.readouterr().out.splitlines()) >= {
        'sparkcrawl_urls{status="fetched"} 2.0',
        'sparkcrawl_fetches_total{outcome="fetched"} 3.0',
        'sparkcrawl_depth_bucket{le="0"} 3.0',
        "sparkcrawl_depth_sum 2.0",
        "sparkcrawl_blocked_hosts 1.0",
        "sparkcrawl_rounds_total 1.0",
        "sparkcrawl_fetch_latency_seconds_count 5.0",
    }
