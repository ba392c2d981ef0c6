"""What each consumer of the feed is given. One crawl of a shop serves most tests."""

from decimal import Decimal
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from sparkcrawl import CrawlError, InputError
from tests.support.crawls import crawl_of, day
from tests.support.feeds import (
    FUNCTION,
    FunctionCopy,
    SinceCopy,
    by_key,
    delta_rows,
    exported,
)
from tests.support.indexing import page, updated_round, words
from tests.support.web import Web

pytestmark = pytest.mark.slow

SELECT = "url AS link, main_text AS text, price, fetched_at AS seen"
CHEAP = "price < 50"


def url(name):
    return f"http://shop.test/{name}"


def named(changes, key="url"):
    return {row[key].rpartition("/")[2]: row["change"] for row in changes}


def publish(web, name, price=10, head="", link="/same", menu="Home", topic=None):
    web.reply(
        url(name),
        body=f"<title>Ware</title><meta name=price content={price}>{head}<nav>{menu}</nav>"
        f"<main><p>{words(topic or name, 80)} <a href={link}></a><a href={link}.pdf>sheet</a>",
    )


@pytest.fixture(scope="module")
def story(spark, tmp_path_factory):
    folder, seen = tmp_path_factory.mktemp("feed"), SimpleNamespace()
    settings = {
        "fields.price": {"css": "[name=price]", "attribute": "content", "type": "decimal(9,2)"},
        "index.function": FUNCTION,
        "index.batch_size": 4,
        "urls.skip_suffixes": ["pdf"],
    }
    names = ("same", "markup", "menu", "price", "dearer", "cheaper", "noai", "link", "old", "heir")
    with Web() as web, pytest.MonkeyPatch.context() as patch:
        function = FunctionCopy(folder, patch)
        for name in names:
            publish(web, name)
        publish(web, "cheaper", price=90)
        publish(web, "heir", topic="old", menu="Shop")
        crawl = crawl_of(spark, folder / "crawl", web, settings, now=day(0))
        crawl.crawl(map(url, names), rounds=1)
        seen.first_batches, seen.delta = function.follow(), folder / "delta"
        crawl.export("documents", seen.delta, "delta", select=SELECT, where=CHEAP)

        publish(web, "markup", head="<!-- a token -->")
        publish(web, "menu", menu="Home and news")
        publish(web, "price", price=11)
        publish(web, "dearer", price=90)
        publish(web, "cheaper")
        publish(web, "noai", head="<meta name=robots content=noai>")
        publish(web, "link", link="/new")
        publish(web, "new")
        web.reply(url("old"), 404)
        seen.crawl = crawl = crawl_of(spark, crawl.path, web, now=day(1))
        crawl.recrawl()
        assert len(crawl.crawl(rounds=2)["rounds"]) == 2
        seen.batches = function.follow()
    return seen


def test_changes_covers_the_last_crawl_and_names_the_columns(story):
    listed = {row.url.rpartition("/")[2]: row[1:] for row in story.crawl.changes().collect()}
    assert listed == {
        **dict.fromkeys(("price", "dearer", "cheaper"), ("changed", ["price"])),
        "menu": ("changed", ["text"]),
        "noai": ("changed", ["robots", "optouts"]),
        "link": ("changed", ["main_text"]),
        "heir": ("changed", ["near_duplicate_of"]),
        "new": ("added", None),
        "old": ("deleted", None),
    }


def test_the_function_is_given_those_changes_in_batches_and_loses_what_opts_out(story):
    assert list(map(len, story.first_batches)) == [4, 4, 2]
    given = [row for batch in story.batches for row in batch]
    assert len(given) == 9
    assert named(given) == {
        **dict.fromkeys(("price", "dearer", "cheaper", "menu", "link", "heir"), "changed"),
        "new": "added",
        "old": "deleted",
        "noai": "deleted",
    }
    price, noai = (next(it for it in given if it["url"] == url(name)) for name in ("price", "noai"))
    assert list(price) == [*story.crawl.table("documents").columns, "change"]
    assert (price["price"], price["metadata"] or {}) == (Decimal(11), {})
    assert {name for name, value in noai.items() if value is not None} == {"url", "change"}


def test_since_and_delta_follow_the_chosen_rows_and_columns(story, tmp_path):
    choice = {"select": SELECT, "where": CHEAP}
    summary, changes = exported(story.crawl, tmp_path, since=1, **choice)
    assert named(changes, "link") == {
        **dict.fromkeys(("price", "link"), "changed"),
        **dict.fromkeys(("new", "cheaper"), "added"),
        **dict.fromkeys(("old", "dearer", "noai"), "deleted"),
    }
    deleted = {"link": url("noai"), "text": None, "price": None, "seen": None, "change": "deleted"}
    assert deleted in changes
    counts = {"added": 2, "changed": 2, "deleted": 3, "opted_out": 1}
    assert summary.items() >= (counts | {"round": 3}).items()

    summary = story.crawl.export("documents", story.delta, "delta", **choice)
    assert summary.items() >= (counts | {"delta_version": 1}).items()
    prices = {row["link"].rpartition("/")[2]: row["price"] for row in delta_rows(story.delta)}
    at_ten = ("same", "markup", "menu", "cheaper", "link", "heir", "new")
    assert prices == dict.fromkeys(at_ten, 10) | {"price": 11}
    again = story.crawl.export("documents", story.delta, "delta", **choice)
    assert (again["files"], again["delta_version"]) == (0, 1)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("documents", {"select": "url, titel"}, r"no column titel \(did you mean title"),
        ("documents", {"select": " "}, "--select is empty"),
        ("documents", {"select": "url,"}, "--select: Syntax error"),
        ("documents", {"select": "url FROM pages --"}, "--select: Syntax error"),
        ("documents", {"select": "url, length(text)"}, "give column 2 a name"),
        ("documents", {"select": "text, main_text AS Text"}, "two columns named text"),
        ("documents", {"select": "max(url) AS url"}, "no aggregate"),
        ("documents", {"select": "url, NULL AS nothing"}, "the type of nothing"),
        ("documents", {"select": "url, title AS `a b`"}, "not a word"),
        ("documents", {"select": "title", "format": "delta"}, "must have the column url"),
        ("documents", {"select": "url, title AS change", "since": 1}, "change is taken"),
        ("documents", {"select": "url", "format": "markdown"}, "--select is for"),
        ("documents", {"since": 1, "format": "markdown"}, "cannot say a deletion"),
        ("documents", {"since": 1, "format": "delta"}, "needs no --since"),
        ("documents", {"since": 4}, "from 0 to 3"),
        ("documents", {"since": -1}, "from 0 to 3"),
        ("fetches", {"since": 1}, "--since is for the tables"),
    ],
)
def test_a_bad_choice_is_refused_before_anything_is_written(
    story, tmp_path, table, options, message
):
    with pytest.raises(InputError, match=message):
        story.crawl.export(table, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_delta_writes_into_no_folder_or_table_of_anothers(story, tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match=r"notes\.txt exists already"):
        story.crawl.export("documents", tmp_path, "delta")
    with pytest.raises(InputError, match="no export of this crawl's pages"):
        story.crawl.export("pages", story.delta, "delta")


def test_a_copy_learns_of_what_has_been_undone_or_is_told_to_start_again(
    spark, tmp_path, monkeypatch
):
    function, since = FunctionCopy(tmp_path, monkeypatch), SinceCopy(tmp_path)
    settings = {"index.function": FUNCTION, "parse.main_text": "off"}
    crawl = crawl_of(spark, tmp_path / "crawl", settings=settings)
    updated_round(crawl, {url("a"): page("one"), url("b"): page("one")})
    version = crawl.index() and crawl.status()["version"]
    updated_round(crawl, {url("a"): page("two"), url("undone"): page("one")})
    function.fails(True)
    with pytest.raises(CrawlError, match="receive raised ConnectionError: the store is down"):
        crawl.index()
    function.fails(False)
    since.follow(crawl)
    function.follow()

    crawl.rollback(version)
    assert named(since.follow(crawl)) == {"a": "changed", "undone": "deleted"}
    crawl.vacuum(keep_versions=0)
    assert crawl.index()["function"] == {"added": 0, "changed": 1, "deleted": 1}
    function.follow()
    assert function.rows == since.rows == by_key(exported(crawl, tmp_path)[1])
    with pytest.raises(InputError, match="removed the end of round 1: --since can be 0"):
        exported(crawl, tmp_path, since=1)


def test_a_takedown_erases_its_text_though_the_function_fails(spark, tmp_path, monkeypatch):
    function, gone = FunctionCopy(tmp_path, monkeypatch), "http://gone.test/"
    with Web() as web:
        publish(web, "a")
        web.page(gone, text="withdrawn")
        crawl = crawl_of(spark, tmp_path / "crawl", web, {"index.function": FUNCTION})
        crawl.crawl([url("a"), gone], rounds=1)

    def is_on_disk(words):
        crawl.vacuum(keep_versions=0)
        files = (tmp_path / "crawl").rglob("*.parquet")
        return any(words in repr(pq.read_table(file).to_pylist()) for file in files)

    function.fails(True)
    with pytest.raises(CrawlError, match="the store is down"):
        crawl.remove_host("gone.test")
    assert not is_on_disk("withdrawn")
    function.fails(False)
    assert crawl.index()["function"]["deleted"] == 1
    assert not is_on_disk(gone)


def test_a_copy_loses_what_robots_txt_forbids_to_a_new_agent(spark, tmp_path):
    since = SinceCopy(tmp_path)
    with Web() as web:
        web.robots("shop.test", "User-agent: newbot\nDisallow: /closed")
        for name in ("open", "closed"):
            publish(web, name)
        settings = {"fetch.allow_private": ["one.test", "two.test"]}
        crawl = crawl_of(spark, tmp_path / "crawl", web, settings)
        crawl.crawl(map(url, ("open", "closed")), rounds=1)
    since.follow(crawl)
    assert since.follow(crawl) == []
    since.follow(crawl_of(spark, crawl.path, settings={"fetch.agent": "newbot"}))
    assert list(since.rows) == [url("open")]
