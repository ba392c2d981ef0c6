"""One crawl of a site that offers 1, 10, 80, 1, 1, ... pages a round, seen from every side."""

import shutil
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from sparkcrawl import CrawlError
from sparkcrawl.demo.sites import dry
from tests.support.crawls import START, crawl_of, day, metrics, rows
from tests.support.installs import free_port
from tests.support.web import Web

TOMORROW = day(1)
DRIED_UP = {"generate.host_filter": "fetched < 150 && delta_fetched > 1"}


@pytest.fixture(scope="module")
def done(spark, tmp_path_factory):
    path = tmp_path_factory.mktemp("rounds") / "crawl"
    with Web() as web:
        web.site("dry.test", lambda path, _: dry(path))
        crawl = crawl_of(spark, path, web, DRIED_UP, now=START, run_id="first")
        result = crawl.crawl(["http://dry.test/"])
        yield SimpleNamespace(crawl=crawl, web=web, result=result, path=path)


@pytest.fixture
def copy(spark, done, tmp_path):
    """Opens a copy of the crawl, which a test may change."""
    shutil.copytree(done.path, tmp_path / "copy")
    crawl_of(spark, tmp_path / "copy").config(unset=DRIED_UP)
    return lambda settings=None, now=TOMORROW, **options: crawl_of(
        spark, tmp_path / "copy", done.web, settings, now=now, **options
    )


def test_the_rule_stops_the_host_in_round_5_with_92_pages(done):
    assert [each["outcomes"] for each in done.result["rounds"]] == [
        {"fetched": n} for n in (1, 10, 80, 1)
    ]
    assert (done.result["stopped"], done.result["next_due"]) == ("nothing_due", None)
    assert rows(done.crawl, "hostdb", "fetched", "unfetched", "delta_fetched", "steps") == [
        (92, 1, 1, 4)
    ]


def test_each_page_is_requested_once_and_indexed(done):
    requested = Counter(done.web.urls())
    assert set(requested.values()) == {1}
    assert rows(done.crawl, "documents", "url") == sorted(requested, key=repr)
    assert len(done.web.requests(path="/robots.txt")) == 1
    ((title, anchors),) = rows(
        done.crawl, "documents", "title", "anchors", where="url LIKE '%shelf/3'"
    )
    assert (title, anchors) == ("The seed store, shelf 3", ["3"])


def test_links_give_depth_and_score(done):
    found = Counter(rows(done.crawl, "crawldb", "depth", "round(double(score), 4)"))
    assert found == {(0, 1): 1, (1, 0.1): 10, (2, 0.0125): 80, (3, 1): 1, (4, 1): 1}
    assert done.crawl.table("links").count() == 10 + 80 + 80 + 1


def test_a_rounds_metrics_are_its_own(done):
    generated, fetched = metrics(done.crawl, 3, "generate"), metrics(done.crawl, 3, "fetch")
    assert [generated[name] for name in ("depth.2", "depth_le.1", "depth_le.inf")] == [80, 0, 80]
    samples = rows(done.crawl, "fetches", "latency_ms", where="segment = 3")
    assert fetched["fetch_latency_count_total"] == 80
    assert fetched["fetch_latency_sum_ms"] == pytest.approx(sum(samples))
    assert sorted(samples)[38] <= fetched["fetch_latency_p50_ms"] <= sorted(samples)[41]
    assert rows(done.crawl, "latency", "stage", "host", "count", where="round = 3") == [
        ("fetch", "dry.test", 80),
        ("fetch", None, 80),
        ("index", None, 80),
        ("parse", None, 80),
    ]


def test_status_needs_only_the_log(done):
    status = done.crawl.status()
    assert (status["rounds"], status["urls"], status["hosts"]) == (4, 93, 1)
    assert status["statuses"] == {"fetched": 92, "unfetched": 1}
    assert (status["open_segments"], status["writer"]) == ([], None)


def test_a_dry_run_accounts_for_every_url_and_changes_nothing(done):
    before = done.crawl.status()["version"]
    result = done.crawl.generate(dry_run=True)
    assert (result["picked"], result["held"]) == (0, {"not_due": 92, "host_filter": 1})
    assert done.crawl.status()["version"] == before


@pytest.mark.parametrize(
    ("url", "verdict", "fetches", "sources"),
    [
        ("HTTP://dry.test:80/shelf/1#top", "not_due", 1, 1),
        ("http://dry.test/drip/2", "host_filter", 0, 1),
        ("http://dry.test/a.zip", "filtered", 0, 0),
        ("http://other.test/", "out_of_scope", 0, 0),
    ],
)
def test_explain(done, url, verdict, fetches, sources):
    told = done.crawl.explain(url)
    assert (told["verdict"], len(told["fetches"]), len(told["linked_from"])) == (
        verdict,
        fetches,
        sources,
    )


def test_the_same_run_repeats_nothing(done, copy):
    result = copy(run_id="first").crawl(["http://dry.test/"], rounds=4)
    assert (result["inject"]["already_done"], result["inject"]["new"], result["rounds"]) == (
        True,
        1,
        [],
    )


def test_a_repeated_command_gives_its_own_result_or_none(copy):
    crawl = copy(run_id="again")
    commands = lambda: crawl.inject("http://new.test/"), crawl.generate, crawl.rollback
    for command in commands:
        assert command() | {"already_done": True} == command()
    crawl.generate(1)
    crawl.drop(5)
    crawl.vacuum(keep_versions=0)
    assert crawl.generate(1) == {"already_done": True}


def test_an_open_segments_urls_are_free_again_on_day_8_or_when_it_is_dropped(copy):
    assert copy().generate()["urls"] == 1
    assert copy(now=day(1 + 6)).generate()["urls"] == 0
    assert copy(now=day(1 + 8)).generate()["segments"][0]["segment"] == 6
    assert [each["segment"] for each in copy().status()["open_segments"]] == [6]
    copy().drop(6)
    assert copy().generate()["urls"] == 1


def test_rollback_and_vacuum(copy):
    crawl = copy()
    second = [each for each in crawl.history() if each["action"] == "index"][1]["version"]
    assert crawl.table("documents", second).count() == 11
    crawl.rollback(second)
    assert crawl.status()["statuses"] == {"fetched": 11, "unfetched": 80}
    crawl.rollback()
    assert crawl.status()["urls"] == 93

    own = Path(crawl.path, "data/seeds/mine.txt")
    own.parent.mkdir()
    own.touch()
    crawl.compact()
    crawl.vacuum(keep_content="18000d")
    assert crawl.table("content").count() == 92
    freed = crawl.vacuum(keep_versions=0, keep_content=0)
    assert freed["versions"] and freed["files"] and own.exists()
    assert crawl.table("content").count() == 0
    assert crawl.table("documents").count() == 92
    assert crawl.check()["problems"] == []


def test_changed_url_rules_apply_to_what_is_stored(copy):
    crawl = copy({"urls.exclude": ["/jar/[1-9]"], "urls.rewrite": [["/shelf/9$", "/attic"]]})
    assert crawl.refilter() == {
        "urls": 73,
        "rules": {"excluded": 72, "rewritten": 1},
        "documents": 73,
    }
    assert rows(crawl, "crawldb", "status", "depth", where="url LIKE '%attic'") == [
        ("unfetched", 1)
    ]
    assert rows(crawl, "hostdb", "fetched", "unfetched") == [(19, 2)]


def test_a_refilter_that_could_not_index_is_finished_by_the_next(copy):
    rules = {"urls.exclude": ["/jar/"]}
    nobody = f"127.0.0.1:{free_port()}"
    down = {"index.engine": "solr", "index.url": f"http://{nobody}/solr/a", "index.retries": 0}
    with pytest.raises(CrawlError, match=nobody):
        copy(rules | down).refilter()
    copy().config(unset="index")
    assert copy().refilter() == {"urls": 0, "rules": {}, "documents": 80}


@pytest.mark.slow
def test_a_host_that_is_taken_down_leaves_no_url_in_any_file(copy):
    crawl = copy()
    crawl.generate()
    assert crawl.remove_host("DRY.test") == {"host": "dry.test", "urls": 93, "documents": 92}
    for table in ("crawldb", "content", "documents", "links", "fetchlist"):
        url = "source" if table == "links" else "url"
        assert crawl.table(table).where(f"{url} LIKE '%//dry.test%'").isEmpty(), table
    crawl.vacuum(keep_versions=0)
    files = Path(crawl.path).rglob("*.parquet")
    assert [file for file in files if "//dry.test" in str(pq.read_table(file).to_pydict())] == []
    assert crawl.check()["problems"] == []
    assert crawl.crawl()["rounds"][0]["outcomes"] == {}
