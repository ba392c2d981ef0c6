"""Programs and crawls from earlier releases keep working."""

import json

import pytest

from sparkcrawl.store.schema import PUBLIC_TABLES
from tests.releases import programs, surface
from tests.releases.record import HERE, SURFACE, contents, unpacked
from tests.support import small_web
from tests.support.crawls import crawl_of, day, rows
from tests.support.indexing import opensearch_stand_in
from tests.support.web import Web

STORED = sorted(int(file.stem.removeprefix("format-")) for file in HERE.glob("format-*.zip"))
PROMISED = set(SURFACE.read_text().splitlines())
COLUMNS = {line for line in PROMISED if line.startswith("column ")}

# The oldest format needs all that a later one does, so those wait for `make slow`.
FORMATS = [STORED[0], *(pytest.param(n, marks=pytest.mark.slow) for n in STORED[1:])]


def test_every_released_name_default_and_result_key_is_still_there():
    assert PROMISED - COLUMNS - surface.names() - surface.result_keys() == set()


@pytest.mark.parametrize("version", FORMATS)
def test_a_stored_crawl_opens_whole_and_goes_on(spark, tmp_path, version):
    crawl = unpacked(spark, tmp_path, version)
    opened = OpenTables(crawl)
    assert contents(opened) == json.loads((tmp_path / "tables.json").read_text())
    assert COLUMNS - surface.columns(opened, PUBLIC_TABLES) == set()
    assert list(crawl.status()["operator_blocks"]) == ["b.test"]

    (finished,) = crawl.crawl(rounds=1)["rounds"]
    assert (finished["round"], finished["indexed"]) == (3, 4)
    assert rows(crawl, "crawldb", "url", where="status = 'unfetched'") == [
        "http://a.test/4",
        "http://b.test/4",
    ]
    # The tables' parts are now of two releases, and differ in their columns.
    assert programs.outputs(crawl.path) == json.loads((HERE / f"format-{version}.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("version", STORED)
def test_a_crawl_that_went_on_is_sound_before_and_after_compaction(spark, tmp_path, version):
    crawl = unpacked(spark, tmp_path, version)
    crawl.crawl(rounds=1)
    assert crawl.check()["problems"] == []
    crawl.compact()
    assert crawl.check()["problems"] == []
    assert programs.outputs(crawl.path) == json.loads((HERE / f"format-{version}.json").read_text())


@pytest.mark.parametrize(
    ("version", "signature"),
    [
        pytest.param(STORED[-1], "text", marks=pytest.mark.slow),
        pytest.param(STORED[0], "text", marks=pytest.mark.long),
        *(pytest.param(version, "body", marks=pytest.mark.long) for version in STORED),
    ],
)
def test_what_todays_parser_reads_anew_is_no_change_by_the_site(
    spark, tmp_path, version, signature
):
    edited, restyled, same = "http://a.test/1", "http://a.test/new", "http://a.test/"
    path = unpacked(spark, tmp_path, version).path
    with Web() as web, opensearch_stand_in() as engine:
        small_web.declare(web)
        web.page(edited, links=["/", "/3"], text="Edited")
        web.page(restyled, head="<!-- a token -->")
        web.reply("http://a.test/4", 404)
        settings = {"parse.signature": signature, **engine.settings}
        crawl = crawl_of(spark, path, web, settings, now=day(1))
        crawl.crawl(rounds=1)  # its open round
        crawl.recrawl()
        crawl.crawl(rounds=1)
        assert engine.documents[same]["main_text"]
    modified = rows(
        crawl, "crawldb", "url", where=f"host = 'a.test' AND modified_at > '{day(0.5)}'"
    )
    assert modified == ([edited] if signature == "text" else [edited, restyled])
    assert rows(crawl, "crawldb", "status", where=f"url = '{same}'") == ["not_modified"]
    # The home page has gained an anchor text since it was stored.
    by_its_site = f"change != 'added' AND NOT (url = '{same}' AND columns <=> array('anchors'))"
    (found,) = crawl.changes(2).where(by_its_site).collect()
    assert (found.url, found.change, "text" in found.columns) == (edited, "changed", True)


@pytest.mark.slow
@pytest.mark.parametrize("version", STORED)
def test_parsing_a_stored_crawl_again_improves_its_documents_and_changes_none(
    spark, tmp_path, version
):
    crawl = unpacked(spark, tmp_path, version)
    crawl.crawl(rounds=1)
    before = rows(crawl, "crawldb", "url", "status", "modified_at", "next_fetch")
    crawl.parse(all=True)
    crawl.index()
    assert rows(crawl, "documents", "url", where="main_text IS NULL") == []
    assert rows(crawl, "crawldb", "url", "status", "modified_at", "next_fetch") == before
    assert crawl.changes(3).collect() == []


class OpenTables:
    """A crawl's tables, each opened once."""

    def __init__(self, crawl):
        self._tables = {name: crawl.table(name) for name in PUBLIC_TABLES}

    def table(self, name, _version=None):
        return self._tables[name]
