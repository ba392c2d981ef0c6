"""Whole crawls through faults that pass, and faults that last. Each is a host of its own."""

import pytest

from tests.support.crawls import crawl_of, day, rows
from tests.support.outages import FAULTS, WHOLE_SERVER
from tests.support.traps import prose
from tests.support.web import TDMREP, Web, html

pytestmark = pytest.mark.slow

PATHS = ["/", *(f"/{number}" for number in range(1, 8))]


def page(host, path):
    return html(PATHS, path, prose(host + path))


# How the crawl names each fault in its first round.
NAMED = {
    "missing": "http_404",
    "bad-request": "http_400",
    "soft": "soft_404",
    "form": "login_form",
    "login": "redirect",
    "locked": "http_401",
    **dict.fromkeys(("works", "notice", "firewall", "json"), "same_page"),
    **dict.fromkeys(("hangs-up", "error"), "unreachable"),
}


class Sites(Web):
    def __init__(self):
        super().__init__()
        self.down = False
        for name in FAULTS:
            self.site(f"{name}.test", lambda path, _, name=name: self.answer(name, path))

    def answer(self, name, path):
        if self.down and (name in WHOLE_SERVER or path in PATHS):
            return FAULTS[name](page(name, path))
        if path in PATHS:
            return page(name, path)
        return None if path in ("/robots.txt", TDMREP) else html(["/help"], path, prose(path))


def named(summary):
    causes = {each["host"]: each["reason"] for each in summary["shutouts"]}
    causes |= {each["host"]: each["cause"] for each in summary["notices"]}
    return {host.removesuffix(".test"): cause for host, cause in causes.items()}


@pytest.fixture
def web():
    with Sites() as sites:
        yield sites


def started(spark, folder, web, follow):
    """A function that runs the crawl on a day, after a first crawl of the healthy sites."""

    def on(days):
        crawl = crawl_of(spark, folder, web, {"fetch.follow": follow}, now=day(days))
        crawl.crawl([f"http://{name}.test/" for name in FAULTS])
        return crawl

    return on, on(0)


@pytest.mark.parametrize("follow", [False, True])
def test_a_fault_that_passes_costs_no_document(spark, tmp_path, web, follow):
    def held(crawl):
        tables = rows(crawl, "documents", "url", "text"), rows(crawl, "pages", "url", "text")
        return *tables, rows(crawl, "crawldb", "url")

    on, crawl = started(spark, tmp_path, web, follow)
    before = held(crawl)
    assert len(before[0]) == len(FAULTS) * len(PATHS)
    web.down = True
    crawl = on(31)
    assert held(crawl) == before
    assert named(crawl.status()) == NAMED
    web.down = False
    crawl = on(33)
    assert held(crawl) == before
    assert named(crawl.status()) == {}
    assert set(rows(crawl, "crawldb", "status", "`interval`", "retries")) == {
        ("not_modified", 30 * 86400, 0)
    }
    assert crawl.check()["problems"] == []


def test_a_fault_that_lasts_is_believed_and_a_site_that_returns_is_found(spark, tmp_path, web):
    on, _ = started(spark, tmp_path, web, follow=True)
    web.down = True
    for days in (31, 35, 39, 43, 62, 64, 70):
        crawl = on(days)
    left = rows(crawl, "documents", "host", "title", "truncated")
    assert {host for host, *_ in left} == {"cut.test", "works.test", "firewall.test", "login.test"}
    assert all(
        truncated if host == "cut.test" else title not in PATHS for host, title, truncated in left
    )
    assert [named(crawl.status())[name] for name in WHOLE_SERVER] == ["unreachable"] * 3
    web.down = False
    crawl = on(110)
    whole = rows(crawl, "documents", "url", where="length(title) < 3 AND NOT truncated")
    assert len(whole) == len(FAULTS) * len(PATHS)


def test_missing_pages_that_are_due_alone_go_unless_the_others_are_missing_too(
    spark, tmp_path, web
):
    web.site("a.test", lambda path, _: page("a", path) if path in there else None)
    there = set(PATHS)
    crawl = crawl_of(spark, tmp_path, web, {"fetch.follow": True})
    crawl.crawl(["http://a.test/", "http://missing.test/"])
    there -= {"/1", "/2"}
    web.down = True
    crawl.recrawl("url RLIKE '/[12]$'")
    crawl.crawl()
    assert rows(crawl, "documents", "url", where="host = 'a.test'") == [
        f"http://a.test{path}" for path in sorted(there)
    ]
    assert len(rows(crawl, "documents", "url", where="host = 'missing.test'")) == len(PATHS)
    assert named(crawl.status()) == {"missing": "http_404"}
    assert len(web.paths("missing.test")) == len(PATHS) + 3


def test_a_lone_answer_that_replaces_a_page_counts_only_if_other_pages_are_sound(
    spark, tmp_path, web
):
    faults = ("works", "json", "login", "bad-request")
    web.site("a.test", lambda path, _: page("a", path) if path in PATHS else None)
    web.site("b.test", lambda path, _: page("b", path) if path in PATHS else None)
    crawl = crawl_of(spark, tmp_path, web, {"fetch.follow": True})
    crawl.crawl([f"http://{name}.test/" for name in ("a", "b", *faults)])
    before = dict(rows(crawl, "documents", "url", "title"))
    web.down = True
    web.page("http://a.test/1", [], "Sold out", "Try again in spring.")
    web.reply("http://b.test/1", 302, {"Location": "/2"})
    crawl.recrawl("url LIKE '%/1'")
    crawl.crawl()
    del before["http://b.test/1"]
    assert dict(rows(crawl, "documents", "url", "title")) == before | {
        "http://a.test/1": "Sold out"
    }
    assert named(crawl.status()) == {name: NAMED[name] for name in faults}


def test_a_wall_that_passes_for_an_edit_is_told_at_its_second_page(spark, tmp_path, web):
    def answer(path, _):
        if path in PATHS:
            return html(PATHS, "Acme", prose(wall or path))
        return None

    def after_asking_for(path):
        crawl.recrawl(f"url = 'http://a.test{path}'")
        crawl.crawl()
        return rows(crawl, "pages", "url", "text")

    wall = None
    web.site("a.test", answer)
    crawl = crawl_of(spark, tmp_path, web, {"fetch.follow": True})
    crawl.crawl(["http://a.test/"])
    before, wall = rows(crawl, "pages", "url", "text"), "closed"
    with_one_wall = after_asking_for("/1")
    assert after_asking_for("/2") == with_one_wall != before
    assert named(crawl.status()) == {"a": "same_page"}
    wall = None
    assert after_asking_for("/2") == before


def test_dead_seeds_do_not_starve_a_living_site(spark, tmp_path, web):
    dead = [f"http://dead{number}.test/" for number in range(40)]
    for url in dead:
        web.reply(f"{url}robots.txt", None)

    def hourly(**time):
        crawl = crawl_of(spark, tmp_path, web, {"generate.top_n": 41}, now=day(**time))
        return crawl.crawl([*dead, "http://cut.test/"], rounds=1)["rounds"][0]

    first = hourly()
    assert (first["outcomes"], first["notice_count"]) == ({"failed": 40, "fetched": 1}, 40)
    assert hourly(hours=25)["outcomes"] == {"failed": 34, "fetched": 7}


def test_a_site_that_needs_javascript_is_named(spark, tmp_path, web):
    web.reply("http://app.test/", body='<div id="root"></div><script src="/app.js"></script>')
    (only,) = crawl_of(spark, tmp_path, web).crawl("http://app.test/")["rounds"]
    (notice,) = only["notices"]
    assert notice["host"] == "app.test" and "fetch.render" in notice["message"]


def test_ordinary_changes_raise_no_alarm_and_a_closed_site_is_named(spark, tmp_path, web):
    def declare(version, anchor):
        for path in ("/", "/index.html"):
            web.page(f"http://twins.test{path}", ["/index.html"], "Home", prose(version))
        web.page("http://a.test/", {"/1": anchor, "/2": "two", "/3": "three", "/app": "app"})

    declare("old", "old words")
    web.site("a.test", lambda path, _: page("a", path) if path in PATHS[:4] else None)
    web.reply("http://a.test/app", body='<div id="root"></div><script src="/app.js"></script>')
    web.page("http://staging.test/")
    seeds = ["http://twins.test/", "http://a.test/", "http://staging.test/"]

    def on(days):
        crawl = crawl_of(spark, tmp_path, web, {"fetch.follow": True}, now=day(days))
        crawl.crawl(seeds)
        return crawl

    assert named(on(0).status()) == {}
    declare("new", "new words")
    web.robots("staging.test", "User-agent: *\nDisallow: /")
    crawl = on(31)
    assert named(crawl.status()) == {"staging": "robots"}
    (text,) = rows(crawl, "documents", "text", where="host = 'twins.test'")
    assert text.startswith(prose("new"))
    (anchors,) = rows(crawl, "documents", "anchors", where="url = 'http://a.test/1'")
    assert sorted(anchors) == ["link", "new words"]
    web.robots("staging.test", "")
    crawl = on(33)
    assert named(crawl.status()) == {}
    assert rows(crawl, "documents", "url", where="host = 'staging.test'") == seeds[2:]


def test_a_new_rule_stops_requests_at_once_and_can_be_taken_back(spark, tmp_path, web):
    crawl_of(spark, tmp_path, web).crawl("http://cut.test/", rounds=1)
    crawl = crawl_of(spark, tmp_path, web, {"urls.exclude": "/[3-7]"})
    assert "excluded" in crawl.explain("http://cut.test/3")["explanation"]
    crawl.crawl()
    assert web.paths() == PATHS[:3]
    crawl_of(spark, tmp_path, web, {"urls.exclude": []}).crawl()
    assert web.paths() == PATHS
