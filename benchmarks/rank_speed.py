"""The time and memory of `rank --pages` on a generated graph, in a new process, beside Nutch.

python -m benchmarks.rank_speed --pages 1000000
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

from benchmarks import fixtures, rank_peer
from benchmarks.fixtures import URLS_PER_HOST
from benchmarks.meter import Cost, expect, in_own_process, run_cold
from benchmarks.results import LINKS_PER_PAGE
from sparkcrawl import Crawl
from sparkcrawl.spark import sql
from sparkcrawl.spark.launch import spark_session
from sparkcrawl.stages.changes import replacing
from sparkcrawl.stages.crawldb import apply_changes, expect_changes
from sparkcrawl.store import schema
from sparkcrawl.store.settings import open_crawl

_LINKS_WITHIN_HOST = 7


def write_crawl(path: Path, count: int) -> None:
    """Stores a crawl of so many fetched pages, with no request."""
    with spark_session() as spark:
        context = Crawl(spark, path)._context
        with context.claim("benchmark", create=True), context.transaction() as txn:
            expect_changes(txn, count, urls=count, new_pages=count)
            pages = _pages(context.spark, count)
            records = pages.selectExpr("*", "'fetched' status", "1 score", "md5(url) signature")
            records = records.selectExpr(*sql.casts(schema.CRAWLDB, records.columns))
            changes, now = replacing(txn.read("crawldb"), records), context.clock.now()
            apply_changes(txn, changes, now, any_signed=True, for_index=False, deduplicate=False)
            outlinks = ", ".join(_link(number, count) for number in range(LINKS_PER_PAGE))
            placed = pages.repartition(txn.state.table("pages").buckets, "host")
            txn.upsert("pages", placed.selectExpr("url", "host", f"array({outlinks}) outlinks"))
            txn.commit("benchmark", {})


def _pages(spark: SparkSession, count: int) -> DataFrame:
    url, host = _place("id")
    return spark.range(count).selectExpr("id", f"{url} url", f"{host} host", "'test' domain")


def _place(page: str) -> tuple[str, str]:
    host = f"concat('h', ({page}) div {URLS_PER_HOST}, '.test')"
    return f"concat('http://', {host}, '/p', ({page}) % {URLS_PER_HOST})", host


def _link(number: int, count: int) -> str:
    """To a page of the same host, or to any page, by a power law."""
    draw = f"pmod(xxhash64(id, {number}), 1000000007) / 1000000007D"
    if number < _LINKS_WITHIN_HOST:  # each link has its own range of pages, so none comes twice
        span = (URLS_PER_HOST - 1) // _LINKS_WITHIN_HOST
        step = f"1 + {number * span} + bigint({draw} * {span})"
        page = f"id - id % {URLS_PER_HOST} + (id + {step}) % {URLS_PER_HOST}"
    else:
        page = f"bigint(pow({draw}, 3) * {count})"
    target, host = _place(page)
    link = f"struct({target}, {host}, 'test', 'link', NULL, NULL)"
    return f"CAST({link} AS {sql.sql_type(schema.OUTLINK)})"


def _files(path: Path, table: str) -> str:
    return fixtures.files(str(path), open_crawl(None, path, None)[0].read().table(table).parts)


def _sum_of_ranks(path: Path, table: str) -> float:
    query = f"SELECT sum(pagerank) FROM {_files(path, table)}"
    return round(fixtures.connect().sql(query).fetchall()[0][0], 6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=5_000_000)
    parser.add_argument(
        "--nutch-iterations",
        type=int,
        default=rank_peer.DEFAULT_ITERATIONS,
        help="0 leaves Nutch out",
    )
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "crawl")
        in_own_process(write_crawl, path, options.pages)
        command = [sys.executable, "-m", "sparkcrawl", "rank", path, "--pages", "--json"]
        cost, output = run_cold([*command, *(f"--set={each}" for each in options.set)])
        for table in ("hostdb", "crawldb"):
            expect(_sum_of_ranks(path, table), 1, f"the sum of {table}'s PageRanks")
        sizes = "{pages:,} pages, {page_links:,} links; {hosts:,} hosts, {host_links:,} links"
        print(f"{sizes}; harmonic centrality {{harmonic}}".format_map(json.loads(output)))
        _show("rank --pages", cost)
        if iterations := options.nutch_iterations:
            links = f"SELECT url, [link.target FOR link IN outlinks] FROM {_files(path, 'pages')}"
            _show("Nutch: webgraph", rank_peer.webgraph(Path(folder), fixtures.streamed(links)))
            _show(
                f"Nutch: linkrank of {iterations} iterations",
                rank_peer.linkrank(Path(folder), iterations),
            )


def _show(name: str, cost: Cost) -> None:
    usage = f"{cost.cpu_seconds:.1f} CPU seconds, {cost.peak_gib:.2f} GiB"
    print(f"{name}: {cost.seconds:.1f} s, {usage}", flush=True)


if __name__ == "__main__":
    main()
