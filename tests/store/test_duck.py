"""`connect_duckdb` gives the tables that Spark gives."""

import json
import random
import shutil
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

from sparkcrawl import Crawl, InputError, StorageError, connect_duckdb
from sparkcrawl.store import schema
from sparkcrawl.store.parquet import write_small
from sparkcrawl.store.schema import CATALOG, PUBLIC_TABLES
from sparkcrawl.store.state import Block, Table, Unmigrated
from tests.releases.record import HERE, unpacked
from tests.support import small_web
from tests.support.crawls import START
from tests.support.engines import assert_engines_agree
from tests.support.web import Web

HOSTS = [f"h{n}.d{n % 4}.test" for n in range(12)]
DOMAINS = [f"d{n}.test" for n in range(4)]
ODD_COLUMN = 'it\'s "odd"'

# The values of the columns that a view looks into. Any other column gets values by its type.
CHOICES = {
    "host": HOSTS,
    "domain": DOMAINS,
    "url": ["/1", "/2"],
    "segment": [1, 2],
    "body_segment": [1, 2],
    "body_hash": [b"\xff"],
    "ip": ["127.0.0.7", None],
    "key": [*HOSTS, *DOMAINS, "127.0.0.7"],
    "mode": ["host", "domain", "ip"],
    "silent_cause": ["dns", "http_429", "robots", None],
    "headers": [{"set-cookie": "secret", "etag": "1"}, {}, None],
    "metadata": [{"tier": "2.5", "paid": "true", ODD_COLUMN: "é"}, {"tier": "x", "paid": "x"}, {}],
    "_deleted": [False, False, False, True],
}
SAMPLES = {
    schema.TEXT: ["", "it's", "naïve\n☃"],
    schema.INT: [0, 1, 5],
    schema.LONG: [0, 3, 2**40],
    schema.SCORE: [0.1, 1e-9, 3.0],
    schema.DOUBLE: [0.1, 1e300, 2.0],
    schema.BOOL: [False, False, True],
    schema.BYTES: [b"", b"\0\xff"],
    schema.TIME: [START + timedelta(hours=n, microseconds=n) for n in range(3)],
}


def any_value(draw, kind):
    if draw.random() < 0.05:
        return None
    if pa.types.is_map(kind):
        return {key: any_value(draw, kind.item_type) for key in "ab"[: draw.randrange(3)]}
    if pa.types.is_list(kind):
        return [any_value(draw, kind.value_type) for _ in range(draw.randrange(3))]
    if pa.types.is_struct(kind):
        return {each.name: any_value(draw, each.type) for each in kind}
    return draw.choice(SAMPLES[kind])


def any_rows(draw, spec, version):
    def value(column):
        if column.name == "_version":
            return version
        known = CHOICES.get(column.name)
        return draw.choice(known) if known else any_value(draw, column.type)

    made = [{each.name: value(each) for each in spec.stored} for _ in range(14)]
    if spec.key:
        made = list({tuple(row[name] for name in spec.key): row for row in made}.values())
    return pa.Table.from_pylist(made, spec.stored)


@pytest.fixture
def filled(log):
    """A commit with three parts of random rows in every table. The first lacks a column."""
    draw, tables = random.Random(1), {}
    for name, spec in CATALOG.items():
        parts = [any_rows(draw, spec, version) for version in (1000, 2000, 3000)]
        parts[0] = parts[0].drop_columns(spec.schema.names[-1])
        tables[name] = Table(
            tuple(
                write_small(log.files, log.root, f"data/{name}/{place}/host=x", rows)
                for place, rows in enumerate(parts)
            )
        )
    until = START.timestamp() + 5000.001
    log.append(
        lambda state: replace(
            state,
            tables=tables,
            pacing_modes=("domain", "ip"),
            blocks={
                **{host: Block("host", until) for host in HOSTS[:3]},
                **{key: Block("host", lifted=1) for key in HOSTS[3:8]},
                DOMAINS[0]: Block("domain", until + 1, lifted=2),
            },
            host_columns={"tier": "double", "paid": "boolean", ODD_COLUMN: "string"}
            | {"PageRank": "double"},
            unmigrated=Unmigrated(None),
        )
    )
    return log


def test_every_table_and_column_is_as_in_spark(spark, filled):
    filled.append(lambda state: replace(state, tables={}).with_takedowns([HOSTS[5]], []))
    crawl = Crawl(spark, filled.root)
    assert min(assert_engines_agree(crawl, version=0).values()) > 0


@pytest.mark.slow
def test_empty_tables_and_pacing_with_no_operator_are_as_in_spark(spark, filled):
    filled.append(lambda state: replace(state, blocks={}))
    filled.append(lambda state: replace(state, tables={}, pacing_modes=()))
    crawl = Crawl(spark, filled.root)
    assert assert_engines_agree(crawl, version=1, tables=["hostdb"])["hostdb"] > 0
    assert max(assert_engines_agree(crawl).values()) == 0


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_a_released_crawl_with_an_open_round_is_as_in_spark(spark, tmp_path, version):
    assert assert_engines_agree(unpacked(spark, tmp_path, version))["documents"] > 0


@pytest.mark.parametrize("name", ['it\'s "a" crawl', "a*", "[a]?", "a\\b", "url=x/é {1,2}%20#"])
@pytest.mark.parametrize("version", [1, 2])
def test_a_released_crawl_reads_whole_in_any_folder_and_stays_unchanged(tmp_path, version, name):
    shutil.unpack_archive(HERE / f"format-{version}.zip", tmp_path)
    shutil.copytree(tmp_path / "crawl", tmp_path / "ab")  # a pattern would match this one too
    folder = shutil.copytree(tmp_path / "crawl", tmp_path / name)
    before = {file: file.stat().st_mtime_ns for file in folder.rglob("*")}
    duck, recorded = connect_duckdb(folder), json.loads((tmp_path / "tables.json").read_text())
    for table in ("crawldb", "hostdb", "content", "links", "documents"):
        columns = ", ".join(small_web.COMPARED[table]).replace("`", '"')
        found = json.loads(json.dumps(duck.sql(f"SELECT {columns} FROM {table}").fetchall()))
        assert sorted(found, key=repr) == sorted(recorded[table], key=repr)
    assert {file: file.stat().st_mtime_ns for file in folder.rglob("*")} == before


def test_a_later_takedown_hides_a_host_in_earlier_commits(filled):
    def count():
        query = f"SELECT count(*) FROM fetches WHERE host = '{HOSTS[5]}'"
        return connect_duckdb(filled.root, 0).sql(query).fetchall()[0][0]

    assert count() > 0
    filled.append(lambda state: state.with_takedowns([HOSTS[5]], []))
    assert count() == 0


def test_a_missing_file_is_named(filled):
    Path(filled.root, "data/pages/0/host=x/rows.parquet").unlink()
    with pytest.raises(StorageError, match=r"\[1\].*pages/0/.*parquet is missing or damaged"):
        connect_duckdb(filled.root)


def test_the_views_are_the_public_tables_and_cursors_have_them_in_utc(filled):
    cursor = connect_duckdb(filled.root).cursor()
    assert [name for (name,) in cursor.sql("SHOW TABLES").fetchall()] == sorted(PUBLIC_TABLES)
    assert cursor.sql("SELECT current_setting('TimeZone')").fetchall() == [("UTC",)]


def test_no_extension_is_fetched_for_a_query_that_needs_one(filled, tmp_path):
    duck = connect_duckdb(filled.root)
    with Web() as web:
        duck.execute(f"SET extension_directory = '{tmp_path}'")
        for setting in ("custom_extension_repository", "autoinstall_extension_repository"):
            duck.execute(f"SET {setting} = '{web.proxy}'")
        with pytest.raises(duckdb.Error, match="inet"):
            duck.sql("SELECT '127.0.0.1'::INET").fetchall()
        assert web.log == []


def test_what_cannot_be_opened_is_named(filled, tmp_path):
    filled.append(lambda state: state)
    filled.files.delete(filled.path(0))  # as vacuum does
    for path, version, message in (
        ("hdfs://namenode.test/crawl", None, "reads only a local crawl"),
        (tmp_path / "absent", None, "is not a crawl"),
        (tmp_path / "a\\[b]", None, "cannot spell the path"),
        (filled.root, 0, "no version 0"),
    ):
        with pytest.raises(InputError, match=message):
            connect_duckdb(path, version)
    assert not (tmp_path / "absent").exists()
