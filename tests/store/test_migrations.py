"""Crawls of both releases, each with a round left open, on their way into today's format."""

import gzip
import hashlib
import itertools
import json
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sparkcrawl import InputError
from sparkcrawl.store.schema import PUBLIC_TABLES
from sparkcrawl.web.extract.records import text_hash
from tests.releases.record import unpacked
from tests.support.crawls import crawl_of, day, rows
from tests.support.deaths import survives
from tests.support.web import Web, html

COOKIE = "id=hunter2"


def everything(crawl):
    """Every documented column of every table."""
    return {name: sorted(map(repr, crawl.table(name).collect())) for name in PUBLIC_TABLES}


def files(crawl):
    found = filter(Path.is_file, Path(crawl.path).rglob("*"))
    return {file: hashlib.md5(file.read_bytes()).digest() for file in found}


def commit(crawl):
    return json.loads(max(Path(crawl.path).glob("_log/*.json")).read_text())


def stored(crawl, table, columns):
    """The table's rows as they lie in its files."""
    parts = commit(crawl)["tables"][table]["parts"]
    paths = [f"{crawl.path}/{part['folder']}/{name}" for part in parts for name in part["files"]]
    query = f"SELECT {columns} FROM read_parquet({paths}, union_by_name = true)"
    return duckdb.sql(query).fetchall()


def write_nothing(crawl):
    assert crawl.recrawl("false") == {"urls": 0}


def edited(crawl, table_name, column, value):
    """Sets a column in the stored files to what `value` gives for each row."""
    record = commit(crawl)
    segments = (each["parts"].get(table_name, ()) for each in record["segments"])
    for part in itertools.chain(record["tables"][table_name]["parts"], *segments):
        for name in part["files"]:
            path = Path(crawl.path, part["folder"], name)
            table = pq.ParquetFile(path).read()
            field, place = table.schema.field(column), table.schema.get_field_index(column)
            values = pa.array(map(value, table.to_pylist()), field.type)
            pq.write_table(table.set_column(place, field, values), path)
            part["files"][name] = path.stat().st_size
    max(Path(crawl.path).glob("_log/*.json")).write_text(json.dumps(record))
    return crawl


def with_a_cookie(crawl):
    """Gives stored responses a `Set-Cookie`, which the first release kept."""
    cookie = {"set-cookie": COOKIE}
    return edited(crawl, "content", "headers", lambda row: dict(row["headers"]) | cookie)


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_readers_change_nothing_and_the_first_write_migrates(spark, tmp_path, version):
    crawl = unpacked(spark, tmp_path, version)
    untouched, before = files(crawl), everything(crawl)
    waiting = crawl.generate(dry_run=True)
    assert crawl.check()["problems"] == []
    assert files(crawl) == untouched

    write_nothing(crawl)
    assert (commit(crawl)["format"], commit(crawl)["unmigrated"]) == (3, None)
    assert everything(crawl) == before
    assert crawl.generate(dry_run=True) == waiting
    assert crawl.check()["problems"] == []
    assert set(stored(crawl, "crawldb", "default_interval")) == {(30 * 86400,)}
    for title, text, hashed in stored(crawl, "documents", "title, text, text_hash"):
        assert hashed == text_hash(title, text)

    write_nothing(crawl)
    assert [each["action"] for each in crawl.history()].count("migrate") == 1
    with pytest.raises(InputError, match="no earlier version"):  # the migration is no change
        crawl.rollback()


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_a_migration_that_is_killed_leaves_the_crawl_whole(spark, tmp_path, version):
    crawl = with_a_cookie(unpacked(spark, tmp_path, version))
    before, outcomes = everything(crawl), []
    # After its first part is written, and then on either side of its commit.
    for steps, step in ((["sync"], 1), (["publish"], 2), (["publish"], 3)):
        assert not survives(spark, lambda: write_nothing(crawl), step=step, steps=steps)
        outcomes.append((commit(crawl)["unmigrated"] is None, everything(crawl) == before))
    assert outcomes == [(False, True), (False, True), (True, True)]
    assert crawl.crawl(rounds=1)["rounds"][0]["indexed"] == 4
    assert crawl.check()["problems"] == []


@pytest.mark.slow
def test_stored_cookies_are_hidden_and_then_scrubbed(spark, tmp_path):
    crawl = with_a_cookie(unpacked(spark, tmp_path, 1))
    crawl.export("content", tmp_path / "out", format="warc")
    assert COOKIE in str(stored(crawl, "content", "headers"))
    assert COOKIE not in str(crawl.table("content").collect())
    exported = b"".join(gzip.decompress(file.read_bytes()) for file in tmp_path.rglob("*.warc.gz"))
    assert b"content-type" in exported and COOKIE.encode() not in exported

    write_nothing(crawl)
    assert COOKIE not in str(stored(crawl, "content", "headers"))


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_an_old_copy_that_opts_out_outlasts_a_cut_body_that_says_the_same(spark, tmp_path, version):
    old = unpacked(spark, tmp_path, version)
    reserved, free = rows(old, "documents", "url", where="host = 'a.test'")[:2]
    edited(old, "pages", "optouts", lambda row: ["noai"] * (row["url"] == reserved))
    cut = html(title="Cut", head="<meta name=robots content=noai>")
    with Web() as web:
        crawl = crawl_of(spark, old.path, web, now=day(1))
        crawl.crawl(rounds=1)
        for url in reserved, free:
            web.reply(
                url, None, body=f"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n{cut}".encode()
            )
        crawl.recrawl(f"url IN {reserved, free}")
        crawl.crawl(rounds=1)
    outcomes = rows(crawl, "fetches", "url", "outcome", where="reason = 'cut_body'")
    assert dict(outcomes) == {reserved: "failed", free: "fetched"}


@pytest.mark.slow
def test_a_rollback_behind_the_migration_is_migrated_again(spark, tmp_path):
    crawl = unpacked(spark, tmp_path, 1)
    released = commit(crawl)["version"]
    crawl.crawl(rounds=1)
    crawl.rollback(released)
    assert crawl.crawl(rounds=1)["rounds"][0]["indexed"] == 4
    assert (None,) not in stored(crawl, "crawldb", "default_interval")
