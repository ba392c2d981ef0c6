"""What `drop`, `rollback` and `vacuum` take back while a segment is open."""

import shutil
from pathlib import Path

import pytest

from sparkcrawl import InputError, StorageError
from tests.support.crawls import START, crawl_of, day, rows
from tests.support.web import Web

KEPT, GONE = "http://a.test/", "http://b.test/"


@pytest.fixture(scope="module")
def parsed(spark, tmp_path_factory):
    """One good round, and a second that is parsed and found only errors."""
    path = tmp_path_factory.mktemp("undoing") / "crawl"
    with Web() as web:
        for url in (KEPT, GONE):
            web.page(url, title=url)
        crawl_of(spark, path, web, now=START).crawl([KEPT, GONE], rounds=1)
        web.page(KEPT, title="Are you a robot?")
        web.reply(GONE, 404)
        crawl = crawl_of(spark, path, web, now=day(31))
        crawl.generate()
        crawl.fetch()
        crawl.parse()
    return path


@pytest.fixture
def crawl(spark, parsed, tmp_path):
    shutil.copytree(parsed, tmp_path / "copy")
    return crawl_of(spark, tmp_path / "copy", settings={"urls.exclude": ["b.test"]}, now=day(62))


def test_dropping_a_parsed_segment_brings_the_earlier_pages_back(crawl):
    assert rows(crawl, "pages", "title") == ["Are you a robot?", GONE]  # update deletes pages
    crawl.compact()  # it must leave the earlier pages alone until update has run
    crawl.drop(2)
    assert rows(crawl, "pages", "title") == [KEPT, GONE]


def test_a_segment_whose_pages_have_replaced_others_cannot_be_dropped(crawl):
    crawl.index(no_crawldb=True)
    with pytest.raises(InputError, match=r"segment 2 .* update it, or roll back"):
        crawl.drop(2)
    assert len(crawl.status()["open_segments"]) == 1


@pytest.mark.slow
def test_rollback_undoes_all_the_commits_of_refilter(crawl):
    crawl.drop(2)
    assert crawl.refilter()["documents"] == 1
    crawl.rollback()
    assert rows(crawl, "crawldb", "url") == rows(crawl, "documents", "url") == [KEPT, GONE]
    assert crawl.status()["open_segments"] == []


def test_rollback_leaves_a_damaged_pacing_file_behind_once_it_is_moved(crawl, tmp_path):
    first_round = next(each for each in crawl.history() if each["action"] == "index")["version"]
    newest = max(Path(crawl.path, "data/pacing").glob("*/*.parquet"))
    newest.write_bytes(bytes(newest.stat().st_size))
    crawl.rollback(first_round)
    with pytest.raises(StorageError, match=f"{newest} .* move it away"):
        crawl.generate()

    newest.rename(tmp_path / "damaged")
    crawl.rollback(first_round)
    assert crawl.generate()["urls"] == 2


def test_vacuum_frees_the_bodies_of_a_segment_that_is_still_open(crawl):
    crawl.update()
    crawl.vacuum(keep_versions=0, keep_content=0)
    assert list(Path(crawl.path).rglob("table=content/*.parquet")) == []
    assert crawl.index()["indexed"] == 1
