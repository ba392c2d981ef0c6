"""Shutouts, recrawls and reparses, end to end. One crawl serves many tests."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from sparkcrawl import InputError
from sparkcrawl.cli.main import main
from sparkcrawl.demo.server import Reply
from tests.releases.record import HERE as RELEASES
from tests.support.crawls import by_url, crawl_of, day, rows
from tests.support.web import Web, html

pytestmark = pytest.mark.slow

WALLS = {
    "expired.test": lambda path: Reply(401),
    "login.test": lambda path: Reply(302, {"Location": f"/login?next={path}"}),
    "forbidden.test": lambda path: Reply(403),
}
OPEN = "http://open.test"


def urls_of(*hosts, pages=3):
    return [f"http://{host}/{number}" for host in hosts for number in range(pages)]


def walled(web, walls):
    """Sites that answer by their wall for as long as it is in `walls`."""

    def site(host):
        def respond(path, headers):
            if path == "/robots.txt":
                return None
            if host in walls and not path.startswith("/login"):
                return walls[host](path)
            if headers.get("if-none-match"):
                return Reply(304)
            return Reply(200, {"ETag": '"1"'}, html(title=host + path, text=host + path))

        return respond

    for host in WALLS:
        web.site(host, site(host))


def sitemap(web, **lastmods):
    entries = (f"<url><loc>/{it}</loc><lastmod>{at}</lastmod></url>" for it, at in lastmods.items())
    web.reply(f"{OPEN}/map.xml", body=f"<urlset>{''.join(entries)}</urlset>")


def raises_on_open_sites(page):
    if "open.test" in page.url:
        raise KeyError("price")
    return {"seen": "again"}


def snapshot(crawl):
    tables = {name: rows(crawl, name, "url") for name in ("pages", "documents")}
    statuses = dict(rows(crawl, "crawldb", "url", "status"))
    return SimpleNamespace(**tables, statuses=statuses, status=crawl.status())


@pytest.fixture(scope="module")
def web():
    with Web() as served:
        yield served


@pytest.fixture(scope="module")
def story(spark, web, tmp_path_factory):
    """A first round, and one in which three sites have walls."""
    path, told = tmp_path_factory.mktemp("fresh") / "crawl", SimpleNamespace(walls={})
    listed = [f"{OPEN}/{name}" for name in ("edited", "same", "future")]
    leaving = [f"{OPEN}/{name}" for name in ("deleted", "moved")]
    walled(web, told.walls)
    sitemap(web)
    for url in (*listed, *leaving):
        web.page(url)
    crawl = crawl_of(spark, path, web, now=day(0))
    crawl.crawl([*urls_of(*WALLS), *listed, *leaving, f"{OPEN}/map.xml"], rounds=1)
    told.first = snapshot(crawl)

    told.walls.update(WALLS)
    web.reply(leaving[0], 404)
    web.redirect(leaving[1], "/same")
    sitemap(web, edited="2026-01-02", same="2025-12-01", future="2031-01-01")
    told.crawl = crawl = crawl_of(spark, path, web, now=day(2))
    told.recrawl = crawl.recrawl("url NOT RLIKE 'edited|same|future'")
    (told.round,) = crawl.crawl(rounds=1)["rounds"]
    told.shut, told.report = snapshot(crawl), Path(crawl.report()).read_text()
    return told


@pytest.fixture(scope="module")
def sequel(spark, web, story):
    """A round in which two of the sites answer again. Then the third's shutout is confirmed."""
    del story.walls["expired.test"], story.walls["forbidden.test"]
    web.log.clear()
    crawl = crawl_of(spark, story.crawl.path, web, now=day(4))
    crawl.crawl(rounds=1)
    told = SimpleNamespace(crawl=crawl, reopened=snapshot(crawl), requests=web.urls())
    told.confirm = crawl.confirm_shutout("LOGIN.test")
    told.confirmed = snapshot(crawl)
    return told


def test_recrawl_makes_due_what_its_rule_names(story):
    assert story.recrawl == {"urls": 12}
    assert story.round["urls"] == 12


def test_a_site_that_shuts_us_out_keeps_its_pages_while_others_lose_theirs(story):
    first, shut = story.first, story.shut
    left = {f"{OPEN}/deleted": "gone", f"{OPEN}/moved": "redir_perm"}
    assert shut.statuses == first.statuses | left | {f"{OPEN}/map.xml": "fetched"}
    assert set(first.documents) - set(shut.documents) == set(left)
    assert set(first.pages) - set(shut.pages) == set(left)


def test_the_round_status_and_the_report_name_the_hosts_and_say_what_to_do(story):
    notices = story.round["shutouts"]
    assert notices == story.shut.status["shutouts"]
    assert [(it["host"], it["reason"], it["location"], it["held"]) for it in notices] == [
        ("expired.test", "http_401", None, 3),
        ("forbidden.test", "http_403", None, 3),
        ("login.test", "redirect", "http://login.test/login", 3),
    ]
    for host, notice in zip(sorted(WALLS), notices, strict=True):
        assert "fetch.cookie_file" in notice["message"]
        assert f"hosts confirm CRAWL {host}" in notice["message"]
        assert f"hosts confirm CRAWL {host}" in story.report


def test_the_warning_ends_when_the_site_answers_again(story, sequel):
    assert [it["host"] for it in sequel.reopened.status["shutouts"]] == ["login.test"]
    assert sequel.reopened.documents == story.shut.documents
    assert {sequel.reopened.statuses[url] for url in urls_of("expired.test")} == {"not_modified"}


def test_only_held_urls_and_those_with_a_newer_lastmod_fall_due(sequel):
    pages = [url for url in sequel.requests if "/login?" not in url]  # tried for a cookie
    assert sorted(pages) == sorted([*urls_of(*WALLS), f"{OPEN}/edited"])


def test_confirming_a_shutout_deletes_what_was_held(sequel):
    urls, after = set(urls_of("login.test")), sequel.confirmed
    assert sequel.confirm == {"host": "login.test", "urls": 3, "documents": 3}
    assert set(sequel.reopened.pages) - set(after.pages) == urls
    assert {after.statuses[url] for url in urls} == {"redir_temp"}
    assert after.status["shutouts"] == []
    with pytest.raises(InputError, match=r"open\.test has not shut us out"):
        sequel.crawl.confirm_shutout("open.test")


def test_a_new_interval_makes_stored_urls_due(spark, sequel):
    crawl = crawl_of(spark, sequel.crawl.path, settings={"schedule.interval": "3d"}, now=day(4.5))
    due = {*urls_of("login.test"), f"{OPEN}/same", f"{OPEN}/future"}
    assert set(crawl.generate(dry_run=True)["first"]) == due


@pytest.mark.parametrize(("rule", "fault"), [("hots = 'a'", "did you mean host"), (" ", "empty")])
def test_a_bad_rule_is_refused(story, rule, fault, capsys):
    assert main(["recrawl", story.crawl.path, "--where", rule]) == 2
    assert fault in capsys.readouterr().err


def test_parse_all_reparses_every_page_and_shows_one_traceback(spark, sequel, tmp_path, capsys):
    path = shutil.copytree(sequel.crawl.path, tmp_path / "copy")
    function = f"parse.function={__name__}:raises_on_open_sites"
    assert main(["parse", str(path), "--all", "--set", function]) == 0

    printed = capsys.readouterr().out
    assert f"parse.function raised on 3 pages, as on {OPEN}/edited" in printed
    assert printed.count("in raises_on_open_sites") == 1
    crawl = crawl_of(spark, path)
    assert "raises_on_open_sites" not in json.dumps(crawl.history())
    assert crawl.index()["indexed"] == 9
    seen = [url for url, row in by_url(crawl, "documents").items() if row.fields]
    assert sorted(seen) == urls_of("expired.test", "forbidden.test")  # which last answered 304


def test_small_rounds_hold_a_walled_site_and_delete_a_private_page(spark, tmp_path, capsys):
    walls, others = {}, urls_of("open.test", pages=5)
    with Web() as web:
        walled(web, walls)
        for url in others:
            web.page(url)
        crawl = crawl_of(spark, tmp_path, web)
        crawl.crawl([*urls_of("login.test"), *others], rounds=1)
        walls.update(WALLS)
        web.reply(others[0], 401)
        assert main(["recrawl", str(tmp_path)]) == 0
        settings = [f"fetch.proxy={web.proxy}", "fetch.delay=0", "generate.max_per_key=1"]
        assert main(["crawl", str(tmp_path), *(f"--set={each}" for each in settings)]) == 0
    assert "warning: login.test has shut us out" in capsys.readouterr().err
    assert rows(crawl, "documents", "url") == [*urls_of("login.test"), *others[1:]]
    assert rows(crawl, "shutouts", "host", "held") == [("login.test", 3)]
    assert main(["status", str(tmp_path)]) == 0
    assert "hosts confirm CRAWL login.test" in capsys.readouterr().out
    assert crawl.check()["problems"] == []

    crawl.remove_host("login.test")
    assert crawl.status()["shutouts"] == []


def test_a_crawl_of_format_1_follows_a_new_interval_and_is_parsed_again(spark, tmp_path):
    shutil.unpack_archive(RELEASES / "format-1.zip", tmp_path)
    settings = {"schedule.interval": "2d", "parse.function": "tests.support.pages:price"}
    crawl = crawl_of(spark, tmp_path / "crawl", settings=settings, now=day(4))
    assert "not_due" not in crawl.generate(dry_run=True)["held"]

    pages = crawl.table("pages").count()
    summary = crawl.parse(all=True)
    assert (summary["outcomes"], summary["bodies_dropped"]) == ({"parsed": pages}, 0)
    crawl.index()
    assert all(row.fields and row.main_text for row in crawl.table("documents").collect())

    crawl.vacuum(keep_content=0)
    summary = crawl.parse(all=True)
    assert (summary["outcomes"], summary["bodies_dropped"]) == ({}, pages)
    assert crawl.check()["problems"] == []
