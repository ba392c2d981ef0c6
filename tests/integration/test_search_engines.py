"""The writers against real OpenSearch and Solr."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from sparkcrawl.bridges.search.engines import OpenSearch as BulkApi
from sparkcrawl.bridges.search.send import count_missing, finish, prepare
from sparkcrawl.bridges.search.server import EngineClient
from sparkcrawl.cli.main import main
from sparkcrawl.errors import CrawlError
from sparkcrawl.store.state import FieldColumn
from tests.support.crawls import by_url, crawl_of, day
from tests.support.indexing import page, updated_round
from tests.support.search_engines import OpenSearch, Solr, deletion, document, send_rows
from tests.support.web import Web

pytestmark = pytest.mark.integration

TOLERANT_CHAIN = """<updateRequestProcessorChain name="tolerant" default="true">
  <processor class="solr.TolerantUpdateProcessorFactory"/>
  <processor class="solr.RunUpdateProcessorFactory"/>
</updateRequestProcessorChain>"""


@pytest.fixture(scope="module")
def opensearch():
    # The server may run as another user, to whom pytest's own folders are closed.
    with TemporaryDirectory() as folder, OpenSearch(Path(folder)).running() as engine:
        yield engine


@pytest.fixture(scope="module")
def solr(tmp_path_factory):
    with Solr(tmp_path_factory.mktemp("solr")).running() as engine:
        yield engine


@pytest.fixture(params=["opensearch", "solr"])
def engine(request):
    return request.getfixturevalue(request.param)


def index(rows, settings):
    prepare(settings)
    rejected = send_rows(rows, settings)
    finish(settings)
    return rejected


def test_crawl_search_remove_a_page_and_crawl_again(spark, engine, tmp_path):
    target = engine.new_index("crawl")
    settings = {"index.engine": target.engine, "index.url": target.url}
    home, otters, herons = (f"http://a.test/{path}" for path in ("", "otters", "herons"))
    with Web() as web:
        web.page(home, {otters: "swimmers", herons: "waders"})
        web.page(otters, text="Otters live by the river")
        web.page(herons, text="Herons fish in the river")
        crawl_of(spark, tmp_path, web, settings, now=day(0)).crawl(home, rounds=2)
        assert engine.urls("crawl", "text:river") == {otters, herons}
        assert engine.urls("crawl", "anchors:swimmers") == {otters}

        web.reply(otters, 404)
        crawl = crawl_of(spark, tmp_path, web, settings, now=day(31))
        crawl.crawl(rounds=1)
    assert engine.urls("crawl") == set(by_url(crawl, "documents")) == {home, herons}

    second = engine.new_index("second")
    crawl_of(spark, tmp_path, settings={**settings, "index.url": second.url}).index()
    assert engine.urls("second") == {home, herons}


def test_an_index_that_is_made_anew_is_filled_again(spark, engine, tmp_path):
    target = engine.new_index("anew")
    crawl = crawl_of(
        spark, tmp_path, settings={"index.engine": target.engine, "index.url": target.url}
    )
    urls = {"http://a.test/1", "http://a.test/2"}
    updated_round(crawl, {url: page(url) for url in urls})
    crawl.index()
    assert crawl.index()["indexed"] == 0

    if isinstance(engine, Solr):
        engine.call("POST", "/solr/anew/update?commit=true", {"delete": {"query": "*:*"}})
    else:
        engine.call("DELETE", "/anew")
    others = {f"http://another-crawl.test/{n}" for n in range(3)}
    index(list(map(document, others)), target)
    assert crawl.index()["indexed"] == 2
    assert engine.urls("anew") == urls | others


def test_missing_documents_are_counted_whatever_their_urls_hold(engine):
    settings = engine.new_index("sample")
    urls = [f"http://a.test/{path}" for path in ("a,b", "a b", '?${x}\\"é', "x" * 600)]
    assert count_missing(urls, settings) == 4
    index(list(map(document, urls)), settings)
    assert count_missing([*urls, "http://a.test/a"], settings) == 1


def test_empty_updates_count_missing_documents_and_change_none(opensearch):
    settings, url = opensearch.new_index("updates"), "http://a.test/"
    index([document(url, text="kept")], settings)
    before = opensearch.search("updates")
    with closing(EngineClient(settings)) as server:
        assert BulkApi(server)._count_missing_by_updates([url, f"{url}lost"]) == 1
    finish(settings)
    assert opensearch.search("updates") == before


def test_a_takedown_deletes_what_an_index_step_sent_and_never_committed(spark, engine, tmp_path):
    target = engine.new_index("takedown")
    settings = {"index.engine": target.engine, "index.url": target.url}
    urls = ["http://a.test/", "http://b.test/"]
    with Web() as web:
        for url in urls:
            web.page(url, title=url)
        crawl = crawl_of(spark, tmp_path, web, settings)
        crawl.crawl(urls, rounds=1)
    crawl.rollback()  # as a kill between the sending and the commit leaves it
    assert (engine.urls("takedown"), by_url(crawl, "documents")) == (set(urls), {})

    assert crawl.remove_host("b.test")["documents"] == 1
    assert engine.urls("takedown") == set(by_url(crawl, "documents")) == {"http://a.test/"}


def test_with_the_server_down_the_step_fails_and_a_rerun_completes_it(spark, tmp_path, capsys):
    (tmp_path / "solr").mkdir()
    solr = Solr(tmp_path / "solr")
    url = f"http://127.0.0.1:{solr.port}/solr/late"
    with Web() as web:
        web.page("http://a.test/")
        command = ["crawl", str(tmp_path / "crawl"), "--seeds", "http://a.test/"]
        command += ["--set", "index.engine=solr", "--set", f"index.url={url}"]
        command += ["--set", "index.retries=1", "--set", f"fetch.proxy={web.proxy}"]
        assert main(command) == 1
        last_line = capsys.readouterr().err.splitlines()[-1]
        assert last_line.startswith(f"sparkcrawl: cannot write to solr at {url}: no answer")

        with solr.running():
            solr.new_index("late")
            assert main(command) == 0
            assert solr.urls("late") == {"http://a.test/"}
    assert web.paths() == ["/"]


def test_a_failure_in_a_task_is_one_line_and_a_rejection_is_counted(
    spark, opensearch, tmp_path, caplog
):
    target = opensearch.new_index("blocked")
    mappings = {"properties": {"title": {"type": "integer"}}}
    index_settings = {"mappings": mappings, "settings": {"index.blocks.write": True}}
    opensearch.call("PUT", "/blocked", index_settings)
    with Web() as web:
        web.page("http://a.test/", title="1")
        web.page("http://a.test/bad", title="one")
        settings = {"index.engine": target.engine, "index.url": target.url}
        crawl = crawl_of(spark, tmp_path, web, settings)
        with pytest.raises(CrawlError, match=r"^[^\n]*cluster_block_exception[^\n]*\Z"):
            crawl.crawl(["http://a.test/", "http://a.test/bad"], rounds=1)
    assert by_url(crawl, "documents") == {}

    opensearch.call("PUT", "/blocked/_settings", {"index.blocks.write": False})
    assert crawl.index()["rejected"] == 1
    assert "opensearch rejected http://a.test/bad: mapper_parsing_exception" in caplog.text
    assert opensearch.urls("blocked") == {"http://a.test/"}


def test_every_field_can_be_searched(engine):
    columns = {
        "title": 'Crème "brûlée"\n日本',
        "text": "Burnt sugar on custard",
        "anchors": ["a dessert", "pudding"],
        "language": "en-gb",
        "optouts": ["noai", "tdm-reservation"],
        "depth": 0,
        "truncated": False,
    }
    extras = {"score": 0.5, "fields": [("price", "4.5")], "metadata": [("shop", "north")]}
    url = "http://a.test/x!y?a=1&b=%22"
    rows = [document(url, **columns, **extras), document("http://a.test/other")]

    assert index(rows, engine.new_index("fields")) == {}

    dot = "_" if isinstance(engine, Solr) else "."
    for query in (
        "text:SUGAR",
        "title:brûlée",
        "anchors:pudding",
        "optouts:noai",
        "depth:[0 TO 1]",
        "crawl_score:[0.4 TO 0.6]",
        f"fields{dot}price:4.5",
        f"metadata{dot}shop:north",
    ):
        assert engine.urls("fields", query) == {url}, query
    (found,) = engine.search("fields", "text:sugar")
    assert found.items() >= {**columns, "fetched_at": "2026-01-02T03:04:05.678Z"}.items()


def test_documents_are_replaced_and_deleted_by_url(engine):
    settings = engine.new_index("changes", batch_size=2)
    kept, dropped = "http://a.test/kept", "http://a.test/dropped"
    long_kept, long_dropped = (f"http://a.test/{'x' * 600}{end}" for end in "12")
    index([document(url, text="old") for url in (kept, dropped, long_kept, long_dropped)], settings)

    rows = [deletion(dropped), document(kept, text="new"), deletion(long_dropped)]
    rows += [deletion("http://a.test/never-sent"), document(long_kept, text="new")]
    assert index(rows, settings) == {}

    assert sorted((found["url"], found["text"]) for found in engine.search("changes")) == [
        (kept, "new"),
        (long_kept, "new"),
    ]


def test_one_rejected_document_is_reported_and_the_others_arrive(engine):
    settings = engine.new_index("strict")
    if isinstance(engine, Solr):
        price = {"add-field": {"name": "fields_price", "type": "pint"}}
        engine.call("POST", "/solr/strict/schema", price)
    else:
        price = {"fields": {"properties": {"price": {"type": "integer"}}}}
        engine.call("PUT", "/strict", {"mappings": {"properties": price}})
    prices = ["1", "2", "free", "4", "5"]
    rows = [document(f"http://a.test/{price}", fields=[("price", price)]) for price in prices]

    rejected = index(rows, settings)

    assert list(rejected) == ["http://a.test/free"]
    assert "price" in rejected["http://a.test/free"]
    assert engine.urls("strict") == {f"http://a.test/{price}" for price in "1245"}


def test_naming_the_wrong_engine_is_an_error(engine):
    settings = engine.new_index("wrong")
    other = "opensearch" if isinstance(engine, Solr) else "solr"

    with pytest.raises(CrawlError, match=f"^cannot write to {other} at http"):
        prepare(replace(settings, engine=other))


def test_a_request_too_large_for_opensearch_is_split(opensearch):
    sizes = {"a": 400_000, "b": 400_000, "huge": 3_000_000, "c": 400_000}
    rows = [document(f"http://a.test/{n}", text="w " * (size // 2)) for n, size in sizes.items()]

    assert index(rows, opensearch.new_index("large")) == {"http://a.test/huge": "HTTP 413"}
    assert opensearch.urls("large") == {f"http://a.test/{name}" for name in "abc"}


@pytest.mark.parametrize(("name", "order"), [("frozen", "_block/write"), ("closed", "_close")])
def test_an_index_that_takes_no_writes_fails_the_step(opensearch, name, order):
    settings = opensearch.new_index(name)
    prepare(settings)
    opensearch.call("POST" if name == "closed" else "PUT", f"/{name}/{order}")

    with pytest.raises(CrawlError, match=r"cluster_block_exception|index_closed_exception"):
        send_rows([document("http://a.test/")], settings)


@pytest.mark.parametrize("row", [document, deletion])
def test_an_alias_with_no_write_index_fails_the_step(opensearch, row):
    alias = f"alias-{row.__name__}"
    for name in ("old", "new"):
        opensearch.call("PUT", f"/{alias}-{name}", {"aliases": {alias: {}}})
    settings = opensearch.new_index(alias)
    prepare(settings)

    with pytest.raises(CrawlError, match="no write index"):
        send_rows([row("http://a.test/")], settings)


def test_an_index_of_the_last_release_gets_mappings_for_new_fields(opensearch):
    mappings = {"date_detection": False, "properties": {"crawl_score": {"type": "float"}}}
    opensearch.call("PUT", "/older", {"mappings": mappings})

    prepare(opensearch.new_index("older"))

    found = opensearch.call("GET", "/older/_mapping")["older"]["mappings"]["properties"]
    assert found["published_at"] == {"type": "date"}


def test_a_tolerant_solr_chain_hides_no_rejection(solr):
    settings = solr.new_index("tolerant", TOLERANT_CHAIN)
    rows = [document("http://a.test/bad", language="x" * 40_000), document("http://a.test/good")]

    rejected = index(rows, settings)

    assert list(rejected) == ["http://a.test/bad"]
    assert "http://a.test/bad" in rejected["http://a.test/bad"]
    assert solr.urls("tolerant") == {"http://a.test/good"}


def test_a_fixed_solr_schema_is_told_what_it_lacks(solr):
    settings = solr.new_index("fixed", '<schemaFactory class="ClassicIndexSchemaFactory"/>')

    with pytest.raises(CrawlError, match=r"cannot add the fields .*url, host, .* not editable"):
        prepare(settings)


def test_a_missing_solr_core_is_named(solr):
    settings = solr.new_index("present")

    with pytest.raises(CrawlError, match="solr/absent: there is no such core"):
        prepare(replace(settings, url=settings.url.replace("present", "absent")))


def test_typed_fields_are_searched_by_their_types(engine):
    target, types = engine.new_index("typed"), {"price": "decimal(10,2)", "day": "date"}
    types |= {"sizes": "array<bigint>", "sold": "boolean", "story": "string"}
    fields = [FieldColumn(name, kind, name) for name, kind in types.items()]
    cheap = {"price": "9.50", "day": "2026-01-02", "sizes": '["1", "20"]', "sold": "false"}
    dear = {"price": "100.00", "story": "long " * 10_000}
    long_json = f'["{"x" * 40_000}"]'
    rows = [
        document("cheap", field_values=cheap),
        document("dear", field_values=dear, json_ld=long_json),
    ]
    prepare(target, fields)
    assert send_rows(rows, target, fields) == {}
    finish(target)
    days = "day:[2026-01-01T00:00:00Z TO 2026-01-03T00:00:00Z]"
    for query in ("price:[9 TO 20]", "sizes:[3 TO 100]", "sold:false", days):
        assert engine.urls("typed", query) == {"cheap"}
    assert long_json[2:-2] in str(engine.search("typed", "url:dear")[0]["json_ld"])
    with pytest.raises(CrawlError, match=r"fields\.price needs"):
        prepare(target, [FieldColumn("price", "string", "price")])
