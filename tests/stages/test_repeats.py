"""An unchanged body is stored once, and every row of `content` still has its own."""

import gzip
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from sparkcrawl.store.filesystem import LocalFileSystem
from sparkcrawl.store.log import CommitLog
from sparkcrawl.store.tables import paths_of
from tests.support.crawls import START, crawl_of, day, rows
from tests.support.engines import assert_engines_agree
from tests.support.fetching import fetch, url_row
from tests.support.web import Web, html

SAME, MARKUP, OTHER = "http://a.test/same", "http://a.test/markup", "http://b.test/"
SETTINGS = {"parse.signature": "text", "parse.main_text": "off"}


def body(url, round):
    """Only one page differs from round to round, in a comment that leaves its signature alone."""
    comment = f"<!-- {round} -->" if url == MARKUP else ""
    return html(title=url, text=f"The page at {url}", head=comment).encode()


def serve(web, round):
    for url in (SAME, MARKUP, OTHER):
        web.reply(url, headers={"X-Round": str(round)}, body=body(url, round).decode())


def assert_reads(crawl, rounds, urls=(SAME, MARKUP, OTHER), version=None):
    found = rows(crawl, "content", "segment", "url", "headers['x-round']", "body", version=version)
    assert sorted(found) == sorted((n, url, str(n), body(url, n)) for n in rounds for url in urls)


def stored_bodies(crawl):
    parts = CommitLog(LocalFileSystem(), crawl.path).read().table("content").parts
    files = (pq.ParquetFile(path).read(["url"]) for path in paths_of(crawl.path, parts))
    return sorted(url for file in files for url in file["url"].to_pylist())


def vacuum_until(crawl, time):
    crawl.vacuum(keep_versions=0, keep_content=datetime.now(UTC) - time)


@pytest.fixture(scope="module")
def web():
    with Web() as served:
        yield served


@pytest.fixture(scope="module")
def twice(spark, web, tmp_path_factory):
    """A crawl whose second round, on day 40, has been fetched and waits for parse."""
    path = tmp_path_factory.mktemp("repeats")
    serve(web, 1)
    crawl_of(spark, path, web, SETTINGS, now=START).crawl([SAME, MARKUP, OTHER], rounds=1)
    serve(web, 2)
    later = crawl_of(spark, path, web, now=day(40))
    later.generate()
    later.fetch()
    return path


@pytest.fixture
def crawl(spark, web, twice, tmp_path):
    return crawl_of(spark, shutil.copytree(twice, tmp_path / "copy"), web, now=day(40))


def test_a_task_leaves_out_only_a_body_with_the_same_bytes(web):
    serve(web, 1)
    first = fetch([SAME, MARKUP], proxy=web.proxy).content
    serve(web, 2)
    known = [url_row(it.url, body_hash=it.body_hash, body_segment=5) for it in first]
    second = fetch(known, proxy=web.proxy)
    assert [(it.url, it.body) for it in second.content] == [(MARKUP, body(MARKUP, 2))]
    assert [(it.url, it.body_segment) for it in second.repeats] == [(SAME, 5)]


@pytest.mark.slow
def test_a_body_outlives_the_round_that_stored_it(crawl):
    assert stored_bodies(crawl) == [MARKUP, MARKUP, SAME, OTHER]
    assert_reads(crawl, [1, 2])
    vacuum_until(crawl, day(20))
    assert stored_bodies(crawl) == [MARKUP, SAME, OTHER]
    assert_reads(crawl, [2])
    assert_engines_agree(crawl, tables=["content"])
    assert crawl.parse()["outcomes"] == {"parsed": 3}


@pytest.mark.slow
def test_repeats_are_parsed_again_exported_and_expired(spark, web, crawl, tmp_path):
    crawl.crawl(rounds=1)
    vacuum_until(crawl, day(20))
    serve(web, 3)
    crawl = crawl_of(spark, crawl.path, web, now=day(200))
    crawl.crawl(rounds=1)
    assert stored_bodies(crawl) == [MARKUP, MARKUP, SAME, OTHER]
    assert_reads(crawl, [2, 3])
    assert_engines_agree(crawl)
    again = crawl.parse(all=True)
    assert (again["outcomes"], again["bodies_dropped"]) == ({"parsed": 3}, 0)
    crawl.index()
    crawl.export("content", tmp_path / "warc", "warc")
    records = b"".join(gzip.decompress(it.read_bytes()) for it in tmp_path.glob("warc/*.gz"))
    assert records.count(body(SAME, 1)) == 2

    version = crawl.history()[-1]["version"]
    vacuum_until(crawl, day(20))
    assert crawl.history()[-1]["version"] == version  # nothing was left to expire
    vacuum_until(crawl, day(300))
    assert (stored_bodies(crawl), crawl.table("content").count()) == ([], 0)


@pytest.mark.slow
def test_a_rollback_or_a_takedown_leaves_no_row_without_its_body(spark, web, crawl):
    first = next(it["version"] for it in crawl.history() if it["action"] == "index")
    fetched = crawl.status()["version"]
    crawl.rollback(first)
    assert_reads(crawl, [1])
    assert_reads(crawl, [1, 2], version=fetched)
    crawl.rollback(fetched)
    crawl.remove_host("b.test")
    crawl.crawl(rounds=1)
    crawl_of(spark, crawl.path, web, {"urls.exclude": ["markup"]}).refilter()
    crawl.vacuum(keep_versions=0)
    assert_reads(crawl, [1, 2], [SAME])
    files = Path(crawl.path, "data/repeats").rglob("*.parquet")
    assert [pq.ParquetFile(it).read()["url"].to_pylist() for it in files] == [[SAME]]
    assert crawl.check()["problems"] == []

    log = CommitLog(LocalFileSystem(), crawl.path)
    log.append(lambda state: state.with_table("content", parts=()))
    assert crawl.check()["problems"] == [f"content lacks a repeated body, as at {SAME}"]
