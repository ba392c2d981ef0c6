"""A search engine that is behind `documents` catches up, with no round and no flag."""

import pytest

from sparkcrawl import CrawlError
from tests.support.crawls import crawl_of
from tests.support.indexing import opensearch_stand_in, page, updated_round

pytestmark = pytest.mark.slow

A, B, C = (f"http://a.test/{name}" for name in "abc")


@pytest.fixture
def engine():
    with opensearch_stand_in() as served:
        yield served


def opened(spark, path, engine=None):
    unset = {"index.engine": None, "index.url": None}
    return crawl_of(
        spark, path, settings={"parse.main_text": "off", **(engine.settings if engine else unset)}
    )


def index_round(crawl, pages):
    updated_round(crawl, pages)
    return crawl.index()


def sent_by(command, engine):
    engine.received.clear()
    command()
    return sorted(engine.received)


def test_an_engine_gets_what_it_missed_while_unset_or_through_a_rollback(spark, tmp_path, engine):
    index_round(opened(spark, tmp_path), {A: page("one"), B: page("two")})
    updated_round(opened(spark, tmp_path), {B: None})
    crawl = opened(spark, tmp_path, engine)
    assert sent_by(lambda: crawl.crawl(rounds=0), engine) == [A]
    assert sent_by(crawl.index, engine) == []

    index_round(opened(spark, tmp_path), {A: None, C: page("three")})
    crawl = opened(spark, tmp_path, engine)
    crawl.index()
    assert list(engine.documents) == [C]

    version = crawl.status()["version"]
    index_round(crawl, {"http://a.test/undone": page("four"), C: None})
    crawl.rollback(version)
    crawl.index()
    assert list(engine.documents) == [C]


def test_an_index_that_has_lost_documents_is_filled_once(spark, tmp_path, engine):
    crawl = opened(spark, tmp_path, engine)
    index_round(crawl, {A: page("one"), B: page("two")})

    engine.documents = {f"http://another-crawl.test/{n}": {} for n in range(3)}
    engine.fails_at_the_end = True
    with pytest.raises(CrawlError):
        crawl.index()
    engine.fails_at_the_end = False
    assert sent_by(crawl.index, engine) == [A, B]
    assert len(engine.documents) == 5

    engine.hidden = {A}
    assert sent_by(crawl.index, engine) == [A, B]
    assert sent_by(crawl.index, engine) == []
    engine.documents.clear()
    assert sent_by(crawl.index, engine) == [A, B]
