"""Behaviour that takes many rounds to show."""

from collections import Counter

import pytest

from sparkcrawl.demo.server import Reply
from sparkcrawl.store import upkeep
from tests.support.crawls import START, crawl_of, day, rows
from tests.support.web import Web, html


@pytest.fixture
def web():
    with Web() as served:
        yield served


def next_page(path, headers):
    if path != "/robots.txt":
        return html([f"/{int(path[1:] or 0) + 1}"], title=headers["host"] + path)
    return None


def test_files_do_not_pile_up_round_after_round(spark, web, tmp_path, monkeypatch):
    """The short form of the benchmark's 200 rounds, with compaction brought forward."""
    monkeypatch.setattr(upkeep, "MAX_CHANGES", 1)
    monkeypatch.setattr(upkeep, "MAX_SMALL_PARTS", 2)
    web.site("a.test", next_page)
    crawl = crawl_of(spark, tmp_path, web, {"parse.main_text": "off"})
    assert len(crawl.crawl("http://a.test/", rounds=4)["rounds"]) == 4
    crawl.vacuum(keep_versions=0)
    tables = crawl._context.log.read().tables
    assert max(len(table.parts) for table in tables.values()) == 2
    checked = crawl.check()
    assert (checked["problems"], checked["files"]) == ([], len([*tmp_path.rglob("*.parquet")]))
    assert rows(crawl, "documents", "url") == sorted(web.urls(), key=repr)


@pytest.mark.slow
def test_steering_holds_a_depth_target_that_the_unsteered_crawl_misses(spark, web, tmp_path):
    """A trap passes its whole score to its next page, so it outranks a site's many real pages."""
    traps = [f"trap{number}.test" for number in range(10)]
    for host in traps:
        web.site(host, next_page)
    web.page("http://shop.test/", links=[f"/item{number}" for number in range(200)])
    web.site("shop.test", lambda path, _: html(title=path))
    seeds, shares = [f"http://{host}/" for host in ("shop.test", *traps)], {}
    for name, target in (("unsteered", None), ("steered", 1)):
        settings = {"generate.top_n": 12, "depth.target_depth": target, "depth.window": 0}
        crawl = crawl_of(spark, tmp_path / name, web, settings)
        assert crawl.crawl(seeds, -1, max_pages=83)["stopped"] == "max_pages"
        assert crawl.table("fetches").count() == 83
        shares[name] = crawl.probability_depth_at_most(1)
    assert shares["unsteered"] < 0.5 < 0.8 <= shares["steered"]


@pytest.mark.slow
def test_pages_that_fail_are_not_handed_out_every_round_and_scores_do_not_grow(
    spark, web, tmp_path
):
    web.page("http://a.test/", links=["/page", "/404", "/403", "/flaky"])
    web.page("http://a.test/page", links=["/"])
    web.page("http://a.test/flaky")
    web.reply("http://a.test/403", 403)

    def on(days):
        crawl = crawl_of(spark, tmp_path, web, {"schedule.interval": "3d"}, now=day(days))
        result = crawl.crawl(["http://a.test/"] if days == 0 else None)
        assert result["stopped"] == "nothing_due"
        return crawl

    scores = rows(on(0), "crawldb", "url", "score")
    assert set(Counter(web.paths()).values()) == {1}
    web.reply("http://a.test/flaky", 500)
    for days, status in ((4, "fetched"), (8, "fetched"), (12, "gone")):
        crawl = on(days)
        assert rows(crawl, "crawldb", "status", where="url LIKE '%flaky'") == [status]
    assert rows(crawl, "crawldb", "url", "score") == scores
    assert rows(crawl, "documents", "url") == ["http://a.test/", "http://a.test/page"]
    assert (Counter(web.paths())["/404"], Counter(web.paths())["/403"]) == (2, 3)


@pytest.mark.slow
def test_crawl_says_when_the_next_url_is_due_or_waits_for_it(spark, web, tmp_path):
    answers = iter([Reply(429, {"Retry-After": "40"})])
    web.site("a.test", lambda path, _: next(answers, html()) if path == "/" else None)
    crawl = crawl_of(spark, tmp_path, web, now=START)

    ended = crawl.crawl(["http://a.test/"])
    assert ended["stopped"] == "nothing_due"
    assert "2026-01-01T00:00:40" <= ended["next_due"] < "2026-01-01T00:02"
    assert crawl.crawl(wait="2m")["rounds"][0]["outcomes"] == {"fetched": 1}
    first, second = web.requests()
    assert second.start - first.end >= 40


@pytest.mark.slow
def test_a_time_budget_ends_the_fetch_and_defers_the_rest(spark, web, tmp_path):
    web.site("a.test", lambda path, _: html(title=path))
    crawl = crawl_of(spark, tmp_path, web, {"fetch.delay": 1})
    crawl.inject([f"http://a.test/{number}" for number in range(500)])
    result = crawl.crawl(max_time=8)
    assert result["stopped"] == "max_time"
    assert len(web.requests()) <= 9
    assert crawl.status()["statuses"]["unfetched"] == 500 - len(web.requests())
