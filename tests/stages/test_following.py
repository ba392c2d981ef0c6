"""A round that follows links gives what rounds give, within every budget."""

import random

import pytest

from sparkcrawl.errors import InputError
from sparkcrawl.stages import fetch, loop
from tests.support.crawls import crawl_of, metrics, rows
from tests.support.web import Web, html

FOLLOW = {"fetch.follow": True}
COMPARED = {
    "crawldb": ("url", "status", "reason", "depth"),
    "fetchlist": ("url", "depth"),
    "documents": ("url", "title", "text"),
    "hostdb": ("host", "ok", "unfetched", "gone", "denied", "redirs"),
}


def declare_random_site(web, host, chance, size):
    """Pages, redirects, refreshes, sitemaps and dead ends, linked at random."""

    def some(most):
        return [f"/{chance.randrange(size)}" for _ in range(chance.randint(1, most))]

    home = f"http://{host}"
    named = f"Sitemap: {home}/index.xml" if chance.random() < 0.5 else ""
    web.robots(host, f"User-agent: *\nDisallow: /{chance.randrange(size)}$\n{named}")
    index = f"<sitemapindex><sitemap><loc>{home}/map.xml</loc></sitemap></sitemapindex>"
    listed = "".join(f"<url><loc>{home}{path}</loc></url>" for path in some(3))
    web.reply(f"{home}/index.xml", body=index)
    web.reply(f"{home}/map.xml", body=f"<urlset>{listed}</urlset>")
    web.page(f"{home}/", some(5))
    for url in (f"{home}/{number}" for number in range(size)):
        kind = chance.random()
        if kind < 0.15:
            web.redirect(url, some(1)[0], chance.choice((301, 302)))
        elif kind < 0.25:
            web.page(url, some(2), head=f'<meta http-equiv="refresh" content="0; {some(1)[0]}">')
        elif kind < 0.3:
            web.page(url, some(2), head='<meta name="robots" content="nofollow">')
        elif kind < 0.9:
            web.page(url, [*some(5), "/a.jpg", "http://outside.test/"])


def endless(path, _headers):
    return None if path == "/robots.txt" else html([f"{path}a", f"{path}b"], title=path)


@pytest.mark.parametrize(
    ("seed", "size", "settings"),
    [
        (1, 7, {"scope.max_depth": 2, "scope.max_hops": 1}),
        pytest.param(2, 25, {}, marks=pytest.mark.slow),
        pytest.param(3, 12, {"partition.mode": "domain", "fetch.slice": 1}, marks=pytest.mark.long),
    ],
)
def test_following_gives_what_rounds_give(spark, tmp_path, seed, size, settings):
    """Each of the forty random sites is one case of the property."""
    hosts, chance = [f"s{number}.test" for number in range(40)], random.Random(seed)
    with Web() as web:
        for host in hosts:
            declare_random_site(web, host, chance, size)
        results = []
        for name, more in (("rounds", {}), ("followed", FOLLOW)):
            web.log.clear()
            crawl = crawl_of(
                spark, tmp_path / name, web, settings | more | {"parse.main_text": "off"}
            )
            ran = crawl.crawl([f"http://{host}/" for host in hosts], rounds=-1)
            tables = {table: rows(crawl, table, *columns) for table, columns in COMPARED.items()}
            results.append((sorted(web.urls(robots=True)), tables))
    assert results[1] == results[0]
    requested = results[1][0]
    assert len(requested) == len(set(requested)) > 40 * 5
    (only,) = ran["rounds"]
    generated = metrics(crawl, 1, "generate")
    assert generated["urls"] == generated["depth_le.inf"] == only["urls"]
    assert crawl.probability_depth_at_most(0) == generated["depth.0"] / only["urls"]
    assert set(rows(crawl, "hostdb", "steps")) == {1}
    assert crawl.check()["problems"] == []


def test_budgets_and_caps_bound_endless_sites(spark, tmp_path):
    settings = FOLLOW | {"generate.max_per_host_total": 10, "generate.max_per_key": 8}
    with Web() as web:
        web.site("a.test", endless)
        web.site("b.test", endless)
        crawl = crawl_of(spark, tmp_path, web, settings)
        first = crawl.crawl(["http://a.test/", "http://b.test/"], max_pages=13)
        assert (first["stopped"], len(web.urls())) == ("max_pages", 13)
        assert max(len(web.urls(host)) for host in ("a.test", "b.test")) <= 8
        last = crawl.crawl()
    assert len(web.urls("a.test")) == len(web.urls("b.test")) == len(set(web.urls())) / 2 == 10
    assert last["stopped"] == "nothing_due"
    assert last["held"] == {"host_total": last["unfetched"]} == {"host_total": 22}


def test_links_are_followed_across_slices(spark, tmp_path):
    settings = {"fetch.slice": 2, "fetch.delay": 0.4, "scope.max_depth": 2}
    with Web() as web:
        web.site("a.test", endless)
        crawl = crawl_of(spark, tmp_path, web, FOLLOW | settings)
        crawl.inject("http://a.test/")
        crawl.generate()
        assert crawl.fetch()["outcomes"] == {"fetched": 7}
    assert web.paths() == ["/", "/a", "/b", "/aa", "/ab", "/ba", "/bb"]
    assert min(web.gaps()) >= 0.4
    assert "fetch slice" in [commit["action"] for commit in crawl.history()]


@pytest.mark.slow
def test_a_long_queue_gives_way_to_work_that_waits(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(fetch, "PACING_COMMIT_SECONDS", 0.25)
    monkeypatch.setattr(loop, "LEAST_ROUND_SECONDS", 0)
    with Web() as web:
        web.site("long.test", endless)
        web.redirect("http://moved.test/", "http://new.test/")
        web.page("http://new.test/")
        crawl = crawl_of(spark, tmp_path, web, FOLLOW | {"fetch.delay": 0.05, "fetch.slice": 2})
        ended = []

        def stop(round):
            ended.append(round)
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            crawl.crawl(["http://long.test/", "http://moved.test/"], max_time=40, on_round=stop)
    assert 1 <= len(web.urls("long.test")) == ended[0]["outcomes"]["fetched"] < 200
    assert "http://new.test/" in rows(crawl, "crawldb", "url", where="status = 'unfetched'")
    assert min(web.gaps("long.test")) >= 0.05


@pytest.mark.parametrize(
    "settings",
    [
        {"generate.url_filter": "depth < 3"},
        {"depth.target_depth": 2},
        {"generate.count_by": "domain", "generate.max_per_key": 5},
    ],
)
def test_a_setting_that_tasks_cannot_honour_is_refused_by_name(spark, tmp_path, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        crawl_of(spark, tmp_path, None, FOLLOW | settings).crawl("http://a.test/")
