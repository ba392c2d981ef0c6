"""Whole crawls of sites that would take a crawl far beyond what its seeds meant."""

import json
import re

import pytest

from sparkcrawl.demo.server import Reply
from tests.support import traps
from tests.support.crawls import by_url, crawl_of, day, rows
from tests.support.web import Web

pytestmark = pytest.mark.slow

KINDS = ("moved", "trap", "soft", "stub", "canon", "noscript", "ctl-new", "ctl-canon")


def serve(web, pages):
    def answer(url, path):
        wild = (
            page for start, page in pages.items() if start[-1] == "*" and url.startswith(start[:-1])
        )
        page = pages.get(url) or next(wild, None)
        return page and Reply(page["status"], page["headers"], page["body"].replace("{path}", path))

    for host in {url.split("/")[2] for url in pages}:
        web.site(host, lambda path, _, host=host: answer(f"http://{host}{path}", path))


def faults_of(case, web, documents):
    expect, requested = case["expect"], set(web.urls())
    yield from set(expect.get("documents", ())) - set(documents)
    yield from set(expect.get("not_documents", ())) & set(documents)
    yield from set(expect.get("not_requested", ())) & requested
    if len(web.urls(case["seeds"][0].split("/")[2])) > expect.get("max_requests", 100):
        yield "too many requests"
    for url, columns in expect.get("columns", {}).items():
        for name, wanted in columns.items():
            if url not in documents or not re.search(
                wanted["matches"][0], documents[url][name] or ""
            ):
                yield url


@pytest.mark.parametrize("follow", [False, True])
def test_the_sites_from_public_reports(spark, tmp_path, corpus, follow):
    cases = json.loads((corpus / "page-cases.json").read_text())
    cases = [case for case in cases if case["name"].startswith(KINDS)]
    with Web() as web:
        for case in cases:
            serve(web, case["pages"])
        crawl = crawl_of(spark, tmp_path, web, {"fetch.follow": follow})
        result = crawl.crawl([seed for case in cases for seed in case["seeds"]])
    documents = by_url(crawl, "documents")
    faults = [(case["name"], fault) for case in cases for fault in faults_of(case, web, documents)]
    assert (len(cases), faults, result["stopped"]) == (8, [], "nothing_due")
    assert rows(crawl, "notices", "host", "cause") == [("trap-shop.test", "trap")]
    odd = rows(crawl, "crawldb", "status", "reason", where="reason IN ('soft_404', 'refresh')")
    assert odd == [("gone", "soft_404"), ("gone", "soft_404"), ("redir_perm", "refresh")]
    assert crawl.check()["problems"] == []


def test_traps_are_named_and_stay_shut_until_they_are_allowed(spark, tmp_path):
    sites = {
        "calendar.test": traps.months(lambda year, month: f"/events/{year}/{month:02}/"),
        "shop.test": traps.shop(),
        "archive.test": traps.archive(600),
    }
    with Web() as web:
        for host, site in sites.items():
            web.site(host, site)
        settings = {"fetch.follow": True}
        crawl = crawl_of(spark, tmp_path, web, settings, now=day(0))
        result = crawl.crawl([f"http://{host}/" for host in sites])
        first = set(web.urls())
        assert [len(web.urls(host)) < 1000 for host in sites] == [True] * 3
        assert len(web.urls("archive.test")) == 601
        assert (result["stopped"], list(result["held"])) == ("nothing_due", ["trap"])
        assert [(each["host"], each["detail"]) for each in crawl.status()["notices"]] == [
            ("shop.test", "/shop?* (filters)"),
            ("calendar.test", "/events/*/* (dates)"),
        ]
        left = rows(crawl, "crawldb", "url", where="status = 'unfetched' AND host LIKE 'cal%'")
        assert crawl.explain(left[0])["verdict"] == "trap"

        crawl_of(spark, tmp_path, web, settings, now=day(31)).crawl()
        assert set(web.urls()) == first

        allowed = settings | {"scope.allow_traps": "calendar.test"}
        crawl = crawl_of(spark, tmp_path, web, allowed, now=day(32))
        crawl.crawl(max_pages=20)
    assert set(left) < set(web.urls())
    assert rows(crawl, "notices", "host") == ["shop.test"]


def test_a_faceted_search_ends_in_plain_rounds_too(spark, tmp_path):
    with Web() as web:
        web.site("shop.test", traps.shop())
        result = crawl_of(spark, tmp_path, web).crawl("http://shop.test/")
    assert (result["stopped"], list(result["held"])) == ("nothing_due", ["trap"])
    assert len(web.urls()) < 1000
    assert "scope.allow_traps" in result["rounds"][-1]["notices"][0]["message"]


def test_an_archive_whose_bare_pages_outnumber_an_allowance_is_crawled_whole(spark, tmp_path):
    with Web() as web:
        web.site("blog.test", traps.tree_of_dates(years=3))
        crawl = crawl_of(spark, tmp_path, web, {"fetch.follow": True})
        assert crawl.crawl("http://blog.test/")["unfetched"] == 0
    assert len(rows(crawl, "documents", "url", where="title = 'Post'")) == 3 * 120
    assert crawl.status()["notices"] == []


def test_sitemaps_are_fetched_beyond_the_scope_and_their_entries_are_not(spark, tmp_path):
    def listing(kind, *urls):
        root = {"sitemap": "sitemapindex", "url": "urlset"}[kind]
        return f"<{root}>{''.join(f'<{kind}><loc>{url}</loc></{kind}>' for url in urls)}</{root}>"

    with Web() as web:
        web.robots("a.test", "Sitemap: http://cdn.test/index.xml\nSitemap: http://b.test/")
        web.page("http://b.test/")
        web.robots("cdn.test", "Sitemap: http://cdn.test/own.xml")
        web.reply("http://cdn.test/index.xml", body=listing("sitemap", "http://a.test/map.xml"))
        entries = "http://a.test/docs/hidden", "http://a.test/other", "http://cdn.test/docs/"
        web.reply("http://a.test/map.xml", body=listing("url", *entries))
        web.page("http://a.test/docs/", head='<a rel="nofollow" href="/docs/paid">ad</a>')
        web.page("http://a.test/docs/hidden")
        crawl = crawl_of(spark, tmp_path, web, {"urls.include": "/docs/"})
        crawl.crawl("http://a.test/docs/")
    assert sorted(web.paths()) == ["/", "/docs/", "/docs/hidden", "/index.xml", "/map.xml"]
    assert rows(crawl, "documents", "url") == ["http://a.test/docs/", "http://a.test/docs/hidden"]
    assert crawl.explain("http://a.test/docs/paid")["verdict"] == "nofollow"
