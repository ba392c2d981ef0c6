"""`hosts remove` lasts until `hosts restore`, and `refilter` leaves no bodies."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from sparkcrawl import CrawlError, InputError
from sparkcrawl.cli.main import main
from sparkcrawl.commands import status
from tests.support.crawls import START, crawl_of, day, rows
from tests.support.indexing import opensearch_stand_in
from tests.support.web import Web

pytestmark = pytest.mark.slow

KEPT, OTHER, DOWN, TWIN = (f"http://{host}.test/" for host in ("a", "c", "b", "www.b"))


@pytest.fixture(scope="module")
def crawled(spark, tmp_path_factory):
    """The twins have one page, which gives a text to a third site's document."""
    path = tmp_path_factory.mktemp("takedowns") / "crawl"
    with Web() as web:
        web.page(KEPT)
        web.page(OTHER, links={KEPT: "fair words"})
        for url in (DOWN, TWIN):
            web.page(url, links={KEPT: "libel"}, title="Twin", text="The same on both")
        crawl = crawl_of(spark, path, web, now=START)
        crawl.crawl([KEPT, OTHER, DOWN, TWIN], rounds=1)
    assert rows(crawl, "documents", "anchors", where="host = 'a.test'") == [["fair words", "libel"]]
    return path


@pytest.fixture
def crawl(spark, crawled, tmp_path):
    shutil.copytree(crawled, tmp_path / "copy")
    return crawl_of(spark, tmp_path / "copy", now=day(40))


def assert_erased(crawl):
    assert rows(crawl, "documents", "url", "anchors") == [(KEPT, ["fair words"]), (OTHER, [])]
    assert (crawl.status()["urls"], crawl.status()["taken_down"]) == (2, ["b.test", "www.b.test"])


def test_a_takedown_outlasts_seeds_and_rollbacks_until_it_is_lifted(spark, crawl, tmp_path):
    before, opened_earlier = crawl.status()["version"], crawl_of(spark, crawl.path)
    assert opened_earlier.inject(DOWN)["known"] == 1
    assert crawl.remove_host("www.b.test") == {"host": "www.b.test", "urls": 2, "documents": 1}
    assert_erased(crawl)
    assert rows(crawl, "content", "url", version=before) == [KEPT, OTHER]
    seeded = opened_earlier.inject([DOWN, TWIN])
    assert (seeded["new"], seeded["reasons"]) == (0, {"taken_down": 2})

    assert main(["rollback", crawl.path, str(before)]) == 0
    assert_erased(crawl)
    crawl.vacuum(keep_versions=0)
    stored = str([pq.read_table(file).to_pydict() for file in Path(crawl.path).rglob("*.parquet")])
    assert "libel" not in stored and "b.test/" not in stored

    assert crawl.restore_host("b.test")["restored"] == ["b.test", "www.b.test"]
    with pytest.raises(InputError, match="not taken down"):
        crawl.restore_host("b.test")
    assert opened_earlier.inject(DOWN)["new"] == 1
    assert rows(crawl, "hostdb", "host", where="removed") == []


def test_a_takedown_reaches_a_search_engine_that_failed_at_first(spark, crawl):
    with opensearch_stand_in() as engine:
        crawl_of(spark, crawl.path, settings=engine.settings).index()
        before = crawl.status()["version"]
        engine.received.clear()
        engine.no_write_index = True
        with pytest.raises(CrawlError, match="write index"):
            crawl.remove_host("b.test")
        assert rows(crawl, "documents", "url") == [KEPT, OTHER]
        engine.no_write_index = False
        crawl.compact()
        assert set(engine.documents) == {KEPT, OTHER}
        crawl.rollback(before)
    assert set(engine.documents) == set(engine.received) == {KEPT, OTHER}
    assert engine.documents[KEPT]["anchors"] == ["fair words"]


def test_a_takedown_of_format_2_outlasts_a_rollback_that_is_cut_short(crawl, tmp_path):
    before = crawl.status()["version"]
    crawl.nutch_export(tmp_path / "nutch")
    crawl.remove_host("c.test")
    for file in Path(crawl.path).glob("_log/*.json"):
        commit = json.loads(file.read_text())
        del commit["takedowns"], commit["unsettled"]
        file.write_text(json.dumps(commit | {"format": 2}))

    context = crawl._context
    status.rollback(context.log, before, None, context.settings)
    assert rows(crawl, "content", "url") == [KEPT, DOWN, TWIN]
    imported = crawl.nutch_import(tmp_path / "nutch/crawldb", tmp_path / "nutch/hostdb")
    assert (imported["skipped"], imported["new"], crawl.status()["urls"]) == (1, 0, 3)
    assert rows(crawl, "hostdb", "host", "in_scope", where="removed") == [("c.test", False)]


def test_refilter_erases_bodies_and_keeps_sitemaps_that_are_only_not_included(spark, crawl):
    crawl.inject(["http://c.test/sitemap.xml", "http://c.test/sitemap-old.xml"])
    rules = {"urls.include": [r"[ab]\.test"], "urls.exclude": ["old"]}
    ruled = crawl_of(spark, crawl.path, settings=rules).refilter()
    assert ruled["rules"] == {"not_included": 1, "excluded": 1}
    assert rows(crawl, "crawldb", "url", where="host = 'c.test'") == ["http://c.test/sitemap.xml"]
    assert rows(crawl, "content", "url") == [KEPT, DOWN, TWIN]
