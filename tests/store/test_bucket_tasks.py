"""Work on whole buckets in Arrow gives what Spark SQL gives."""

import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sparkcrawl import Crawl, StorageError
from sparkcrawl.bridges.files import seeds
from sparkcrawl.config import Schedule, Scope
from sparkcrawl.spark.failures import translate_errors
from sparkcrawl.spark.optimizer import buckets_of
from sparkcrawl.spark.sql import assign
from sparkcrawl.stages import rescoring, update
from sparkcrawl.stages.changes import replacing
from sparkcrawl.stages.crawldb import apply_changes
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
ANYWHERE = Scope(mode="web")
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
        "score": chance.choice([0.0, 0.5, 2.0, -0.25]),
        "depth": chance.choice([None, 0, 4, 4, 4]),
        "first_fetch": chance.random() < 0.7,
    }
    lastmods = [day(-1) if link["kind"] == "listed" else None for link in links]
    dates = {"fetched_at": day(), "lastmods": lastmods}
    return place(url) | dates | {"outlinks": links, "lineage": lineage, "outcome": "parsed"}


def round_of(reader, found):
    """The inlinks and the results of a round that fetched these pages."""
    pages = frame(reader.spark, schema.PAGES, found)
    fetches = frame(reader.spark, schema.FETCHES, (page | {"outcome": "fetched"} for page in found))
    inlinks = find_inlinks(pages, fetches, frame(reader.spark, schema.ROBOTS, []), ANYWHERE, True)
    return with_tried(inlinks, fetches), update.results(fetches, pages, day())


def merged(reader, links, outcomes):
    targets = assign(by_target(links.inlinks, ANYWHERE, 2), admitted="true", link_foreign="false")
    rows = reader.look_up("crawldb", links.records, targets)
    return update.merge(rows, outcomes, Schedule(), day())


def test_buckets_are_those_of_sparks_hash(spark):
    chance = random.Random(0)
    texts = ["".join(chance.choices("az.0é漢", k=n // 3)) for n in range(90) for _ in range(2)]
    rows = frame(spark, schema.columns(text=schema.TEXT), ({"text": text} for text in texts))
    wanted = [row[0] for row in rows.selectExpr("pmod(hash(text), 65536)").collect()]
    assert list(buckets_of(pa.chunked_array([texts[:7], texts[7:]]), 65_536)) == wanted


@pytest.mark.parametrize("compacts", [False, True])
def test_links_change_the_same_rows_in_the_same_way(reader, drafting, monkeypatch, compacts):
    monkeypatch.setattr(rescoring, "is_worth_merging_in_passing", lambda _: compacts)
    chance = random.Random(1)
    pointed, outcomes = round_of(reader, [random_page(u, chance) for u in chance.sample(URLS, 60)])

    def changes(links):
        return {row.url: row for row in merged(reader, links, outcomes).collect()}

    def table(txn, changed):
        stored = {row.url: row for row in txn.read("crawldb").collect()}
        return {url: row[: len(schema.CRAWLDB)] for url, row in (stored | changed).items()}

    with drafting(task_bytes=TASK_BYTES) as txn:
        random_versions(txn, "crawldb", chance, LARGE_HOST)
        in_sql = changes(Links(pointed, txn.state.table("crawldb").parts))
        wanted = table(txn, in_sql)
        left = changes(settle_scores(txn, pointed))
        assert table(txn, left) == wanted
        assert len(txn.state.table("crawldb").parts) == (1 if compacts else 3)
    # Nothing follows from the changes that only Arrow saw.
    assert left.items() <= in_sql.items()
    settled = [row for url, row in in_sql.items() if url not in left]
    assert len(settled) > 5
    assert all(row.stays_keeper and row.depth == row.old_depth for row in settled)


@pytest.mark.slow
@pytest.mark.parametrize("least_urls", [0, 10**6])
def test_links_alone_can_change_a_keeper(reader, drafting, monkeypatch, least_urls):
    monkeypatch.setattr(buckets, "LEAST_URLS", least_urls)
    # Each signature has a keeper that scores 1 and a duplicate that scores 0.75.
    shares = {"rises/duplicate": 0.5, "falls/fetched": -0.5, "stays/fetched": 0.5}
    stored = [
        record(f"http://a.test/{name}/{status}", signature=name, status=status, score=score)
        for name in ("rises", "falls", "stays")
        for status, score in (("fetched", 1.0), ("duplicate", 0.75))
    ]
    pages = [
        place(f"http://b.test/{path}")
        | {"outlinks": [place("http://a.test/") | {"target": f"http://a.test/{path}"}]}
        | {"lineage": {"score": share, "first_fetch": True}}
        for path, share in shares.items()
    ]
    inlinks, outcomes = round_of(reader, pages)
    with drafting() as txn:
        txn.expect(20, urls=20)
        rows = replacing(txn.read("crawldb"), frame(reader.spark, schema.CRAWLDB, stored))
        apply_changes(txn, rows, day(), any_signed=True, for_index=False, deduplicate=False)
        apply_changes(txn, merged(reader, settle_scores(txn, inlinks), outcomes), day())
        keepers = txn.read("crawldb").where("host = 'a.test' AND status = 'fetched'").collect()
    assert {row.url.removeprefix("http://a.test/"): row.score for row in keepers} == {
        "rises/duplicate": 1.25,
        "falls/duplicate": 0.75,
        "stays/fetched": 1.5,
    }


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


def test_a_first_inject_is_the_same_either_way(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(seeds, "_FILE_BYTES", 1)
    options = ["", "score=2", "interval=1d", "interval=900d", "fixed_interval=5", "max_depth=2"]
    options += ["sitemap=true", "colour=red"]
    chance, urls = random.Random(2), [*URLS[:30], "http://127.0.0.1:8/", "http://localhost/"]
    (tmp_path / "seeds").mkdir()
    for name in "ab":
        lines = ("\t".join([url, *chance.sample(options, 2)]) for url in urls * 2)
        (tmp_path / "seeds" / name).write_text("\n".join(lines))

    def injected(name, task_bytes):
        settings = {"store.rows_per_bucket": 40, "store.task_bytes": task_bytes}
        crawl = Crawl(spark, tmp_path / name, settings, now=day())
        assert crawl.inject(tmp_path / "seeds")["new"] == len(urls)
        (part,) = crawl._context.log.read().table("crawldb").parts
        files = {name: Path(crawl.path, part.folder, name) for name in part.files}
        stored = versioned(schema.CHANGES).names
        rows = {
            name: pq.read_table(file, columns=stored).drop_columns("_version").to_pylist()
            for name, file in files.items()
        }
        return rows, {b"parquet-mr" in file.read_bytes() for file in files.values()}

    in_sql, by_spark = injected("sql", task_bytes=2000)  # too few for a bucket
    assert (len(in_sql), by_spark) == (4, {True})
    assert injected("arrow", task_bytes=10**6) == (in_sql, {False})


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
