"""Rank on a crawled web. Each test has its own copy of one crawl."""

import shutil
from pathlib import Path

import networkx
import pytest

from tests.support import report
from tests.support.crawls import START, crawl_of, day, rows
from tests.support.graphs import harmonics, pageranks
from tests.support.web import Web

SETTINGS = {"urls.exclude": ["private"]}
PAGES = {
    "http://a.test/": ["/", "/1", "/2", "http://b.test/", "http://b.test/1", "http://out.test/"],
    "http://b.test/": ["/1", "http://c.test/private", "http://d.test/1"],
    "http://c.test/": ["/1", "http://d.test/"],
    "http://d.test/": ["/1"],
    "http://e.test/": ["/1"],
}
# b.test's link to c.test counts, though a URL rule keeps its target out of CrawlDb.
HOSTS = networkx.DiGraph(
    {"a.test": ["b.test"], "b.test": ["c.test", "d.test"], "c.test": ["d.test"], "e.test": []}
)


@pytest.fixture(scope="module")
def web():
    with Web() as web:
        for url, links in PAGES.items():
            web.page(url, links, title="Home", text=url)
        yield web


@pytest.fixture(scope="module")
def crawled(spark, web, tmp_path_factory):
    crawl = crawl_of(spark, tmp_path_factory.mktemp("rank") / "crawl", web, SETTINGS, now=START)
    crawl.crawl(list(PAGES), rounds=1)
    return crawl.path


@pytest.fixture(scope="module")
def ranked(spark, crawled):
    path = shutil.copytree(crawled, f"{crawled}-ranked")
    return path, crawl_of(spark, path, run_id="first").rank(pages=True)


@pytest.fixture
def copy_of(spark, web, tmp_path):
    def copy(path, settings=(), **options):
        shutil.copytree(path, tmp_path / "crawl", dirs_exist_ok=True)
        settings = SETTINGS | dict(settings)
        return crawl_of(spark, tmp_path / "crawl", web, settings, now=day(1), **options)

    return copy


def ranks(crawl):
    hosts = rows(crawl, "hostdb", "host", "pagerank", "harmonic")
    pages = dict(rows(crawl, "crawldb", "url", "pagerank"))
    return {row[0]: row[1] for row in hosts}, {row[0]: row[2] for row in hosts}, pages


def page_graph(crawl, urls):
    graph = networkx.empty_graph(urls, networkx.DiGraph)
    links = rows(crawl, "links", "source", "target", where="source != target")
    graph.add_edges_from(link for link in links if link[1] in graph)
    return graph


def test_ranks_match_networkx_and_commit_like_any_command(ranked, copy_of):
    path, summary = ranked
    crawl = copy_of(path, run_id="first")
    pagerank, harmonic, pages = ranks(crawl)

    assert pagerank == pageranks(HOSTS)
    assert harmonic == harmonics(HOSTS)
    assert pages == pageranks(page_graph(crawl, pages))
    counts = [summary[key] for key in ("hosts", "host_links", "harmonic", "pages", "page_links")]
    assert counts == [5, 4, "exact", 11, 10]
    assert [host["host"] for host in summary["top_hosts"][:2]] == ["d.test", "c.test"]
    assert crawl.table("hostdb").columns[-4:-2] == ["pagerank", "harmonic"]
    assert not list(Path(path).glob("data/scratch/*"))
    assert crawl.rank(pages=True) == summary | {"already_done": True}

    crawl.rollback()
    assert {value for values in ranks(crawl) for value in values.values()} == {None}


def test_distributed_iterations_give_the_same(crawled, copy_of):
    crawl = copy_of(crawled, {"rank.task_bytes": 0})
    assert crawl.rank()["harmonic"] == "estimated"
    pagerank, harmonic, pages = ranks(crawl)

    assert pagerank == pageranks(HOSTS)
    assert harmonic == harmonics(HOSTS)  # sketches this small are exact
    assert set(pages.values()) == {None}


@pytest.mark.slow
def test_a_graph_too_large_for_exact_searches_is_estimated_in_one_task(crawled, copy_of):
    crawl = copy_of(crawled, {"rank.max_exact": 0})
    assert crawl.rank()["harmonic"] == "estimated"
    assert ranks(crawl)[1] == harmonics(HOSTS, rel=0.01)


def test_rules_and_generate_use_the_ranks(ranked, copy_of):
    settings = {
        "generate.rank_weight": 1,
        "generate.host_filter": "harmonic < 2",
        "generate.url_filter": "pagerank > 0 && url LIKE '%/1'",
    }
    first = copy_of(ranked[0], settings).generate(dry_run=True)["first"]
    assert first == [f"http://{host}.test/1" for host in "cbae"]  # e.test/1 has the best score


@pytest.mark.slow
def test_explain_and_the_report_show_the_ranks(ranked, copy_of):
    crawl = copy_of(ranked[0])
    told = crawl.explain("http://d.test/1")
    listed = report.rows(report.card(Path(crawl.report()).read_text(), "Best-linked hosts"))

    pagerank, _, pages = ranks(crawl)
    assert told["host_ranks"] == {"pagerank": pagerank["d.test"], "harmonic": 2.5}
    assert told["record"]["pagerank"] == pages["http://d.test/1"]
    assert listed[1] == ["d.test", "2.5", f"{pagerank['d.test']:.3g}", "1"]


@pytest.mark.slow
def test_an_operators_own_pagerank_column_stays_theirs(ranked, copy_of, tmp_path):
    crawl = copy_of(ranked[0])
    (tmp_path / "hosts.csv").write_text("host,pagerank\na.test,7\n")
    crawl.load_hosts(tmp_path / "hosts.csv")
    assert rows(crawl, "hostdb", "pagerank", "harmonic", where="host < 'c'") == [(7, 0), (None, 1)]


@pytest.mark.slow
def test_later_commands_keep_the_ranks(ranked, copy_of, web, tmp_path):
    crawl = copy_of(ranked[0])
    before = ranks(crawl)
    # It scores more than its twin, whose row is then rewritten as a duplicate.
    web.page("http://d.test/1", PAGES["http://e.test/"], title="Home", text="http://e.test/")

    crawl.crawl(rounds=1)
    crawl.compact()

    assert rows(crawl, "crawldb", "url", where="status = 'duplicate'") == ["http://e.test/"]
    assert ranks(crawl) == before
    assert crawl.nutch_export(tmp_path / "nutch")["hosts"] == 5

    crawl.remove_host("b.test")
    assert "b.test" not in [host["host"] for host in crawl.rank(pages=True)["top_hosts"]]
    without_its_pages = networkx.restricted_view(HOSTS, [], HOSTS.out_edges("b.test"))
    assert ranks(crawl)[0] == pageranks(without_its_pages)
    assert crawl.check()["problems"] == []


@pytest.mark.slow
@pytest.mark.parametrize("limit", [0, 10_000])
def test_a_crawl_with_no_links_ranks_all_alike(spark, tmp_path, limit):
    crawl = crawl_of(spark, tmp_path / "crawl", settings={"rank.task_bytes": limit})
    crawl.inject(["http://a.test/", "http://b.test/"])
    crawl.rank(pages=True)
    assert [list(values.values()) for values in ranks(crawl)] == [[0.5] * 2, [0] * 2, [0.5] * 2]
