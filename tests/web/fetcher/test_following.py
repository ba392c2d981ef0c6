"""A fetch task that parses its pages, and follows their links."""

import time

import pytest

from sparkcrawl.config import Parse, Scope
from sparkcrawl.demo.server import Reply
from sparkcrawl.web.coordination import Coordinator, serving
from sparkcrawl.web.fetcher import context, parsing, sandbox
from sparkcrawl.web.fetcher.job import FollowRules
from tests.support.fetching import fetch, host_row, url_row
from tests.support.web import html

HOME = "http://a.test/"
PARSE = Parse(main_text="off")


def seed(url=HOME, **columns):
    return url_row(url, lineage={"score": 1.0, "depth": 0, "first_fetch": True}, **columns)


def follow(web, rows=None, rules=None, **options):
    rows = rows or [seed(), host_row("a.test", [HOME])]
    job = {"parse": PARSE, "follow": rules or FollowRules(Scope())}
    return fetch(rows, job, proxy=web.proxy, **options)


def endless(path, _headers):
    """A binary tree of numbered pages."""
    number = int(path[1:] or 0) if path != "/robots.txt" else None
    return None if number is None else html([f"/{2 * number + 1}", f"/{2 * number + 2}"])


def slow_function(page):
    time.sleep(0.05)


def test_links_sitemaps_and_redirects_are_followed_once_and_nearest_first(web):
    web.robots("a.test", "User-agent: *\nDisallow: /private\nSitemap: http://a.test/map.xml")
    web.reply("http://a.test/map.xml", body="<urlset><url><loc>/listed</loc></url></urlset>")
    links = ["/moved", "/one", "/known", "/private", "/x.jpg", "http://b.test/"]
    web.page(HOME, links, head='<a rel="nofollow" href="/shunned">')
    web.page("http://a.test/one", ["/", "/two", "/moved"])
    web.redirect("http://a.test/moved", "/target")
    result = follow(web, [seed(), host_row("a.test", [HOME, "http://a.test/known"])])

    assert web.paths() == ["/", "/map.xml", "/moved", "/one", "/listed", "/target", "/two"]
    depths = {row.url.removeprefix(HOME): row.depth for row in result.fetchlist}
    assert depths == dict.fromkeys(
        ["map.xml", "moved", "one", "private", "listed", "target"], 1
    ) | {"two": 2}
    assert {row.url for row in result.fetches} == {HOME} | {row.url for row in result.fetchlist}
    assert [row.url for row in result.pages] == [row.url for row in result.content]
    assert result.frontier == []


def test_depth_score_and_caps_bound_an_endless_site(web):
    web.site("a.test", endless)
    assert len(follow(web, rules=FollowRules(Scope(max_depth=2))).fetches) == 7
    assert len(follow(web, rules=FollowRules(Scope(), min_score=0.5)).fetches) == 3
    assert len(follow(web, [seed(), host_row("a.test", [HOME], room=9)]).fetches) == 10


def test_a_host_out_of_scope_or_blocked_is_not_followed(web):
    web.site("a.test", endless)
    for columns in ({"in_scope": None}, {"host_blocked_until": 4e9}):
        assert len(follow(web, [seed(), host_row("a.test", [HOME], **columns)]).fetches) == 1


def test_a_domain_follows_its_new_hosts_within_the_scope_and_its_cap(web):
    web.redirect(HOME, "http://www.a.test/")
    web.page("http://www.a.test/", ["/1", "http://blog.a.test/"])
    rows = [seed(), host_row("a.test", [HOME])]

    def hosts(scope, **rules):
        result = follow(web, rows, FollowRules(scope, new_host_cap=9, **rules), mode="domain")
        return [row.host for row in result.fetchlist]

    assert hosts(Scope()) == ["www.a.test"] * 2
    assert hosts(Scope("seed-domains")) == ["www.a.test", "blog.a.test", "www.a.test"]
    assert hosts(Scope("seed-domains"), key_cap=1) == ["www.a.test"]


def test_a_block_ends_the_following(web):
    web.site("a.test", endless)
    web.reply("http://a.test/2", 429, {"Retry-After": "60"})
    result = follow(web)
    assert web.paths() == ["/", "/1", "/2"]
    assert [row.outcome for row in result.fetches] == ["fetched", "fetched", "throttled"]
    assert result.frontier == []


def test_the_frontier_passes_from_slice_to_slice(web):
    web.site("a.test", endless)
    rules, rows, known = FollowRules(Scope(max_depth=3)), [seed()], [HOME]
    slices = 0
    while rows:
        result = follow(web, [*rows, host_row("a.test", known, delay=0.15)], rules, seconds=1.2)
        known += [row.url for row in result.fetchlist]
        rows, slices = [vars(row) for row in result.frontier], slices + 1
    assert slices > 1
    assert sorted(web.paths()) == sorted(["/", *(f"/{n}" for n in range(1, 15))])


def test_a_frontier_that_outgrows_its_memory_leaves_the_rest_to_update(web, monkeypatch):
    monkeypatch.setattr(context, "FRONTIER_BYTES", 20_000)
    web.site("a.test", endless)
    result = follow(web)
    assert 20 < len(result.fetches) < 40
    assert web.paths() == [
        "/",
        *sorted(web.paths()[1:], key=lambda p: ((int(p[1:]) + 1).bit_length(), p)),
    ]


@pytest.mark.parametrize(("cores", "lists", "parsers"), [(2, 1, 2), (1, 1, 1), (2, 2, 1)])
def test_a_slow_parser_gets_help_only_from_spare_cores(web, monkeypatch, cores, lists, parsers):
    started = []
    monkeypatch.setattr("os.cpu_count", lambda: 8)
    monkeypatch.setattr(
        parsing, "Sandbox", lambda *setup: started.append(setup) or sandbox.Sandbox(*setup)
    )
    web.site("a.test", lambda *_: "<p>")
    urls, coordinator = [f"{HOME}{n}" for n in range(12)], Coordinator(lists, 0)
    for other in range(1, lists):
        coordinator.admit(other, 0, "127.0.0.1")
    parse = Parse(function="tests.web.fetcher.test_following:slow_function", main_text="off")
    with serving(coordinator, "127.0.0.1", "127.0.0.1", 0) as driver:
        result = fetch(urls, {"parse": parse, "cores": cores, "driver": driver}, proxy=web.proxy)
    assert len(started) == parsers
    assert [row.url for row in result.pages] == urls


def test_requests_wait_for_a_slow_parser(web):
    web.site("a.test", lambda *_: Reply(headers={"Content-Type": "text/plain"}, body=bytes(2**20)))
    parse = Parse(function="tests.web.fetcher.test_following:slow_function", main_text="off")
    result = fetch([f"{HOME}{n}" for n in range(20)], {"parse": parse}, proxy=web.proxy)
    assert len(result.pages) == 20
    assert web.log[-1].start - web.log[1].start > 0.4  # eight pages fill the backlog
