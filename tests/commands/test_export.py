"""What an export leaves out. One crawl, whose sites change their minds, serves every test."""

import json
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
from warcio.archiveiterator import ArchiveIterator

from tests.support.crawls import crawl_of, day
from tests.support.web import TDMREP, Web

pytestmark = pytest.mark.slow

A, B = "http://a.test", "http://b.test"
NOAI = "<meta name=robots content=noai>"

FREE = {f"{A}/{path}" for path in ("free", "terms", "cut", "relents")} | {f"{B}/no-gptbot"}
OPT_OUT = {f"{A}/{path}" for path in ("noai", "reserved", "turns")} | {
    f"{B}/{path}" for path in ("no-training", "tdm", "forbidden")
}
NO_DOCUMENT = {f"{A}/{path}" for path in ("noindex", "image", "gone")}


def declare(web):
    for url in FREE | OPT_OUT:
        web.page(url, links={f"{A}/free": f"Words of {url}"})
    web.page(f"{A}/noai", links=["/free"], head=NOAI)
    web.page(f"{A}/relents", head=NOAI)
    web.page(f"{A}/gone", head=NOAI)
    web.page(f"{A}/reserved", headers={"TDM-Reservation": "1"})
    web.page(f"{A}/terms", headers={"TDM-Reservation": "0", "TDM-Policy": f"{A}/policy"})
    web.page(f"{A}/noindex")
    web.reply(f"{A}/image", 200, {"Content-Type": "image/png", "X-Robots-Tag": "noai"}, b"\x89PNG")
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nTransfer-Encoding: chunked\r\n\r\n"
    web.reply(f"{A}/cut", None, body=head + b"ff\r\n<p>Half a page")


def change(web):
    web.page(f"{A}/turns", head=NOAI)
    web.page(f"{A}/relents")
    web.page(f"{A}/noindex", head="<meta name=robots content=noindex>")
    web.reply(f"{A}/gone", 404)
    web.robots(
        "b.test",
        "User-agent: GPTBot\nDisallow: /\n\n"
        "User-agent: *\nDisallow: /forbidden\nContent-Signal: /no-training ai-train=no\n",
    )
    web.reply(f"{B}{TDMREP}", body=json.dumps([{"location": "/tdm", "tdm-reservation": 1}]))


@pytest.fixture(scope="module")
def story(spark, tmp_path_factory):
    """Of b.test, the second round fetches only robots.txt and one page."""
    path = tmp_path_factory.mktemp("export") / "crawl"
    with Web() as web:
        declare(web)
        crawl = crawl_of(spark, path, web, now=day(0))
        crawl.crawl(sorted(FREE | OPT_OUT | NO_DOCUMENT), rounds=1)
        first = crawl.status()["version"]
        change(web)
        crawl = crawl_of(spark, path, web, now=day(2))
        crawl.recrawl("url RLIKE '/(turns|relents|noindex|gone|no-gptbot)$'")
        crawl.crawl(rounds=1)
    return SimpleNamespace(crawl=crawl, first=first)


def exported(crawl, table, folder, column="url", **options):
    summary = crawl.export(table, folder, **options)
    rows = pq.read_table(folder)
    assert rows.column_names == crawl.table(table).columns
    return set(rows[column].to_pylist()), summary["opted_out"]


def test_documents_that_opt_out_are_left_out_and_counted_unless_asked_for(story, tmp_path):
    assert exported(story.crawl, "documents", tmp_path / "some") == (FREE, len(OPT_OUT))
    everything = exported(story.crawl, "documents", tmp_path / "all", include_opted_out=True)
    assert everything == (FREE | OPT_OUT, 0)


def test_an_earlier_version_is_screened_by_the_latest_word(story, tmp_path):
    urls, _ = exported(story.crawl, "documents", tmp_path, version=story.first)
    assert not urls & OPT_OUT
    assert f"{A}/free" in urls


def test_anchor_texts_of_pages_that_opt_out_are_left_out(story, tmp_path):
    sources, count = exported(story.crawl, "links", tmp_path, "source")
    assert (sources, count) == ({f"{B}/no-gptbot"}, 4)


def test_warc_has_no_capture_of_a_page_that_is_refused_now_or_was_then(story, tmp_path):
    summary = story.crawl.export("content", tmp_path, "warc")
    records = []
    for path in tmp_path.glob("*.warc.gz"):
        with path.open("rb") as file:
            found = (each.rec_headers for each in ArchiveIterator(file))
            records += [(it["WARC-Target-URI"], it["WARC-Truncated"]) for it in found][1:]
    assert {url for url, _ in records} == FREE
    assert [url for url, _ in records].count(f"{A}/relents") == 1
    assert {record for record in records if record[1]} == {(f"{A}/cut", "disconnect")}
    assert summary["opted_out"] == len(OPT_OUT | NO_DOCUMENT) + 1


def test_what_the_operator_forbids_is_never_exported(spark, story, tmp_path):
    (denied := tmp_path / "denied.txt").write_text("a.test")
    crawl = crawl_of(spark, story.crawl.path, settings={"urls.deny_domains": str(denied)})
    found = exported(crawl, "pages", tmp_path / "out", "host", include_opted_out=True)
    assert found == ({"b.test"}, 0)
