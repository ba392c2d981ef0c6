"""Work on whole buckets in Arrow gives what Spark SQL gives."""

import random
from pathlib import Path

import pyarrow as pa
import pytest

from sparkcrawl import StorageError
from sparkcrawl.config import Schedule, Scope
from sparkcrawl.spark.failures import translate_errors
from sparkcrawl.spark.optimizer import buckets_of
from sparkcrawl.spark.sql import assign
from sparkcrawl.stages import update
from sparkcrawl.stages.links import by_target, find_inlinks, with_tried
from sparkcrawl.stages.rescoring import Links, settle_scores
from sparkcrawl.store import buckets, schema
from sparkcrawl.store.schema import versioned
from sparkcrawl.store.tables import bucket_of
from tests.support.crawls import crawl_of, day
from tests.support.crawls import rows as rows_of
from tests.support.frames import frame, place, record
from tests.support.web import Web

URLS = [f"http://h{n % 9}.test/{n}" for n in range(300)]
# So that one bucket is too large for a task of this many bytes, and the other is not.
TASK_BYTES = 400_000
LARGE_HOST = [record(f"http://large.test/{n}", signature="large") for n in range(1000)]


@pytest.fixture(autouse=True)
def every_crawl_is_large(monkeypatch):
    monkeypatch.setattr(buckets, "LEAST_URLS", 0)


def random_versions(txn, name, chance, more=()):
    """Stores a base and changes, in two buckets, and gives the changes."""
    txn.expect(20, urls=20, pages=20)
    for urls, others in ((URLS[:250], more), (chance.sample(URLS, 100), ())):
        rows = [
            record(
                url,
                status=chance.choice(["unfetched", "fetched", "fetched", "duplicate", "gone"]),
                score=chance.choice([None, 0.0, 1e30, chance.random(), chance.random()]),
                depth=chance.choice([None, 0, 1, 2, 5]),
                hops=chance.choice([None, 0, 2]),
                sitemap=chance.choice([None, False, False, True]),
                signature=str(int(url.rpartition("/")[2]) // chance.choice([1, 1, 3])),
                last_fetch=day(-3),
                next_fetch=day(5),
                metadata={"of": url},
                _deleted=chance.random() < 0.1,
            )
            for url in urls
        ]
        parts = txn.upsert(
            name, frame(txn.reader.spark, versioned(schema.CRAWLDB), [*rows, *others])
        )
    return parts


def random_page(url, chance):
    kinds = [None] * 12 + ["refresh", "sitemap", "listed"]
    links = [
        place(target) | {"target": target, "kind": chance.choice(kinds)}
        for target in chance.sample([*URLS, "http://large.test/1"], 8)
    ]
    lineage = {
        "score": chance.choice([0.0, 0.5, 2.0]),
        "depth": chance.choice([None, 0, 4, 4, 4]),
        "first_fetch": chance.random() < 0.7,
    }
    lastmods = [day(-1) if link["kind"] == "listed" else None for link in links]
    dates = {"fetched_at": day(), "lastmods": lastmods}
    return place(url) | dates | {"outlinks": links, "lineage": lineage, "outcome": "parsed"}


def listed(rows):
    """Less `lost_page`, where null and false mean the same."""
    wanted = (name for name in schema.CHANGES.names if name != "lost_page")
    return sorted(rows.select(*wanted).collect(), key=lambda row: (row.url, row.signature))


def test_buckets_are_those_of_sparks_hash(spark):
    chance = random.Random(0)
    texts = ["".join(chance.choices("az.0é漢", k=n // 3)) for n in range(90) for _ in range(2)]
    rows = frame(spark, schema.columns(text=schema.TEXT), ({"text": text} for text in texts))
    wanted = [row[0] for row in rows.selectExpr("pmod(hash(text), 65536)").collect()]
    assert list(buckets_of(pa.chunked_array([texts[:7], texts[7:]]), 65_536)) == wanted


def test_links_change_the_same_rows_in_the_same_way(reader, drafting):
    chance, scope = random.Random(1), Scope(mode="web")
    found = [random_page(url, chance) for url in chance.sample(URLS, 60)]
    pages = frame(reader.spark, schema.PAGES, found)
    fetches = frame(reader.spark, schema.FETCHES, (page | {"outcome": "fetched"} for page in found))
    robots = frame(reader.spark, schema.ROBOTS, [])
    pointed = with_tried(find_inlinks(pages, fetches, robots, scope, True), fetches)

    def changes(links):
        targets = assign(by_target(links.inlinks, scope, 2), admitted="true", link_foreign="false")
        rows = reader.look_up("crawldb", links.records, targets)
        merged = update.merge(rows, update.results(fetches, pages, day()), Schedule(), day())
        rescored = reader.files(links.rescored, schema.CHANGES)
        return listed(merged.drop("_deleted").union(rescored))

    with drafting(task_bytes=TASK_BYTES) as txn:
        random_versions(txn, "crawldb", chance, LARGE_HOST)
        settled = settle_scores(txn, pointed)
        assert len(settled.rescored[0].files) == 1
        assert reader.count(settled.rescored) > 5
        assert changes(settled) == changes(Links(pointed, txn.state.table("crawldb").parts))


def test_a_bucket_that_is_too_large_is_compacted_by_spark(log, reader, drafting):
    with drafting(task_bytes=TASK_BYTES) as txn:
        random_versions(txn, "crawldb", random.Random(3), LARGE_HOST)
        before = sorted(txn.read("crawldb").collect())
        txn.expect(40, urls=40)

    (part,) = log.read().table("crawldb").parts
    files = list(Path(log.root, part.folder).iterdir())
    assert {file.name: file.stat().st_size for file in files} == part.files
    assert {b"parquet-mr" in file.read_bytes() for file in files} == {True, False}
    assert sorted(map(bucket_of, part.files)) == [0, 1, 2, 3]
    rows = reader.table(log.read(), "crawldb")
    assert rows.where("pmod(hash(host), 4) != spark_partition_id()").isEmpty()
    assert sorted(rows.collect()) == before


def test_text_that_a_dictionary_hides_counts_towards_a_buckets_size(reader, drafting):
    def copy(read):
        yield "copy", read("all", schema.CRAWLDB)

    rows = [record(f"http://a.test/{n}", etag="same" * 1000) for n in range(100)]
    with drafting(task_bytes=TASK_BYTES) as txn:
        parts = txn.upsert("crawldb", frame(reader.spark, schema.CRAWLDB, rows))
        assert parts[0].size < TASK_BYTES / 10  # so the file is sent to the task
        results = txn.map_buckets("crawldb", {"all": parts}, copy)
    assert (results.output("copy"), results.rest_of(parts)) == ((), parts)


@pytest.mark.slow
def test_a_whole_crawl_is_the_same_either_way(spark, tmp_path, monkeypatch):
    urls = URLS[:40]
    with Web() as web:
        for number, url in enumerate(urls):
            # Four links, so that shares are exact in binary. The last 15 pages are copies.
            links = random.Random(number % 25).sample(urls, 4)
            web.page(url, links=links, title="Page", text=f"Text {number % 25}")

        def crawled(least_urls):
            monkeypatch.setattr(buckets, "LEAST_URLS", least_urls)
            settings = {"scope.mode": "web", "generate.top_n": 15, "store.rows_per_bucket": 16}
            crawl = crawl_of(spark, tmp_path / str(least_urls), web, settings, now=day())
            crawl.crawl(urls[:6], rounds=4)
            crawl.compact()
            assert crawl.check()["problems"] == []
            return (
                rows_of(crawl, "crawldb", "url", "status", "score", "depth", "hops", "signature"),
                rows_of(crawl, "documents", "url", "score"),
                rows_of(crawl, "hostdb", "host", "num_records", "duplicate", "delta_ok"),
            )

        in_arrow = crawled(0)
        assert in_arrow == crawled(10**6)
    assert {row[1] for row in in_arrow[0]} >= {"fetched", "duplicate"}


def test_a_damaged_file_is_named(log, drafting):
    with drafting() as txn:
        (part,) = random_versions(txn, "crawldb", random.Random(4))
    file = Path(log.root, part.folder, min(part.files))
    file.write_bytes(file.read_bytes()[:100] + b"?" * 20 + file.read_bytes()[120:])

    with pytest.raises(StorageError) as caught, translate_errors("compact"), drafting() as txn:
        txn.merge("crawldb", txn.state.table("crawldb").parts)
    assert f"{file} is missing or damaged" in str(caught.value)
