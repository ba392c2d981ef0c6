"""Whole crawls of sites that need cookies, or that break the rules as real ones do."""

import gzip
import json
from base64 import b64decode

import pytest

from sparkcrawl.demo.server import Reply
from sparkcrawl.errors import InputError
from tests.support.crawls import crawl_of, rows
from tests.support.web import Web, html

SECRET = "hunter2hunter2"


def serve_case(web, pages):
    def answer(place, sent):
        page = pages.get(place)
        if page is None:
            return None
        if "with_cookie" in page and page["with_cookie"]["cookie"] in sent.get("cookie", ""):
            page = page["with_cookie"]
        body = page.get("body", "").encode() or b64decode(page.get("body_base64", ""))
        headers = [*page["headers"].items(), ("Content-Length", len(body)), ("Connection", "close")]
        head = "".join(f"{name}: {value}\r\n" for name, value in headers)
        return Reply(None, body=f"HTTP/1.1 {page['status']} -\r\n{head}\r\n".encode() + body)

    for host in {place.partition("/")[0] for place in pages}:
        web.site(host, lambda path, sent, host=host: answer(host + path, sent))


@pytest.mark.parametrize("follow", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_sites_from_public_bug_reports_are_crawled_whole(spark, tmp_path, corpus, follow):
    cases = json.loads((corpus / "web-cases.json").read_text())
    with Web() as web:
        for case in cases:
            serve_case(web, case["site"])
        crawl = crawl_of(spark, tmp_path / "crawl", web, {"fetch.follow": follow})
        crawl.inject([case["seed"] for case in cases])
        crawl.crawl(rounds=1 if follow else 3)
    requested, texts = set(web.urls()), dict(rows(crawl, "documents", "url", "text"))
    faults = [
        (case["name"], url)
        for case in cases
        for url in (
            *(set(case.get("expect_requested", ())) - requested),
            *(set(case.get("expect_not_requested", ())) & requested),
            *(u for u, text in case.get("expect_text", {}).items() if text not in texts.get(u, "")),
        )
    ]
    assert (len(cases), faults) == (12, [])


@pytest.mark.slow
@pytest.mark.parametrize("follow", [False, True])
def test_cookies_open_their_sites_and_are_stored_nowhere(spark, tmp_path, follow):
    def behind(cookie, refusal):
        return lambda path, sent: (
            html(text=cookie[0]) if cookie in sent.get("cookie", "") else refusal
        )

    jar = tmp_path / "cookies.txt"
    jar.write_text(f"login.test\tFALSE\t/\tFALSE\t0\tlogin\t{SECRET}\n")
    with Web() as web:
        web.site("login.test", behind(f"login={SECRET}", Reply(401)))
        # Nothing about the first redirect says that it will lead back.
        web.site("www.gate.test", behind(f"ok={SECRET}", Reply(302, {"Location": "//gate.test/b"})))
        web.robots("www.gate.test", "")
        back = {"Location": "//www.gate.test/", "Set-Cookie": f"ok={SECRET}; Domain=gate.test"}
        web.reply("http://gate.test/b", 302, back)
        web.page("http://other.test/", headers={"Set-Cookie": f"id={SECRET}"})
        settings = {"fetch.cookie_file": str(jar), "fetch.follow": follow, "partition.count": 2}
        crawl = crawl_of(spark, tmp_path / "crawl", web, settings)
        seeds = ["http://login.test/", "http://other.test/", "http://www.gate.test/"]
        crawl.inject(seeds)
        crawl.crawl(rounds=5)
    assert rows(crawl, "documents", "url") == seeds
    assert len(web.requests("www.gate.test")) <= 4
    assert not any("cookie" in each.headers for each in web.requests("other.test", robots=True))
    crawl.export("content", tmp_path / "warc", "warc")
    warc = b"".join(gzip.decompress(file.read_bytes()) for file in tmp_path.glob("warc/**/*.gz"))
    stored = [crawl.table(name).collect() for name in ("content", "fetches", "pages", "crawldb")]
    commits = [file.read_text() for file in tmp_path.glob("crawl/**/*.json")]
    assert b"other.test" in warc and commits
    assert SECRET not in repr([stored, warc, commits])


def test_missing_cookie_file_stops_a_crawl_before_it_starts(spark, tmp_path):
    crawl = crawl_of(spark, tmp_path / "crawl", settings={"fetch.cookie_file": "missing.txt"})
    with pytest.raises(InputError, match=r"fetch\.cookie_file: no such file"):
        crawl.crawl(["http://a.test/"])


@pytest.mark.slow
def test_target_of_a_robots_redirect_has_its_block_recorded_and_obeyed(spark, tmp_path):
    with Web() as web:
        for host in "abc":
            web.redirect(f"http://{host}.test/robots.txt", "http://rules.test/all")
        web.reply("http://rules.test/all", 429, {"Retry-After": "3600"})
        crawl = crawl_of(spark, tmp_path / "crawl", web, {"partition.count": 2})
        crawl.crawl(["http://a.test/", "http://b.test/"], rounds=1)
        crawl.crawl(["http://c.test/", "http://rules.test/"], rounds=1)
    assert web.paths("rules.test", robots=True) == ["/all"]
    assert web.paths("c.test", robots=True) == ["/robots.txt"]
    assert rows(crawl, "hostinfo", "key", where="signal = 'retry_after'") == ["rules.test"]


@pytest.mark.slow
def test_opt_out_in_a_cut_body_keeps_the_old_copy_out_of_exports(spark, tmp_path):
    noai = '<meta name="robots" content="noai">'
    heads = {"new": ("", noai), "never": ("", ""), "always": (noai, noai)}
    with Web() as web:
        crawl = crawl_of(spark, tmp_path / "crawl", web)
        for name, (head, _) in heads.items():
            web.page(f"http://{name}.test/", text=f"Whole {name}", head=head)
        crawl.crawl([f"http://{name}.test/" for name in heads], rounds=1)
        for name, (_, head) in heads.items():
            cut = f"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n{html(text='Cut', head=head)}"
            web.reply(f"http://{name}.test/", None, body=cut.encode())
        crawl.recrawl()
        crawl.crawl(rounds=1)
    crawl.export("documents", tmp_path / "out", "jsonl")
    assert [row.text for row in spark.read.json(str(tmp_path / "out")).collect()] == ["Whole never"]
    assert rows(crawl, "documents", "text") == ["Cut", "Whole always", "Whole never"]
