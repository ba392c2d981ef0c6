"""Fetch and parse against loopback sites, a small whole round, and Scrapy on the same pages."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyspark.sql import SparkSession

from benchmarks import loopback_sites as site
from benchmarks.meter import Cost, expect, mean, measured, median, run_cold
from sparkcrawl import Crawl
from sparkcrawl.spark.launch import spark_session
from tests.support.installs import free_port, python_environment

PAGES = 20_000
SMALL_ROUND = 100
MANY_ROUNDS = 200
SCRAPY = "scrapy>=2.13"

_SETTINGS = {"fetch.delay": 0}


@contextmanager
def sites() -> Iterator[int]:
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.loopback_sites", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            expect(server.stdout.readline(), b"ready\n", "the server's first line")
            yield port
        finally:
            server.kill()


def in_session(port: int, folder: Path) -> dict[str, Cost]:
    with spark_session() as spark:
        costs = {name: _fetch_and_parse(spark, port, folder / name) for name in ("first", "warm")}
        crawl = Crawl(spark, folder / "small", _SETTINGS | {"generate.top_n": SMALL_ROUND})
        crawl.inject(site.urls(port, 2000))
        rounds = [_small_round(spark, crawl) for _ in range(10)][3:]
    return costs | {"small": median(rounds)}


def many_rounds(port: int, folder: Path) -> dict[str, Cost]:
    """The mean round in each quarter of a long crawl that is vacuumed after every tenth."""
    with spark_session() as spark:
        crawl = Crawl(spark, folder / "long", _SETTINGS | {"generate.top_n": 10})
        crawl.inject(site.urls(port, 10 * MANY_ROUNDS))
        quarters, most_files, heaps, length = {}, [], [], MANY_ROUNDS // 4
        for first in range(1, MANY_ROUNDS, length):
            costs, files = [], []
            for _ in range(length // 10):
                with measured() as cost:
                    expect(len(crawl.crawl(rounds=10)["rounds"]), 10, "the number of rounds")
                    crawl.vacuum(keep_versions=0)
                costs.append(Cost(cost.seconds / 10, cost.cpu_seconds / 10, cost.peak_gib))
                files.append(sum(path.is_file() for path in Path(crawl.path).rglob("*")))
            heaps.append(_live_heap(spark))
            notes = {"files": f"{min(files)} to {max(files)}", "live heap MB": heaps[-1]}
            quarters[f"{first} to {first + length - 1}"] = mean(costs) + Cost(notes=notes)
            most_files.append(max(files))
        expect(most_files[-1] < 1.5 * most_files[0], True, "that the file count stays flat")
        expect(heaps[-1] < 1.25 * heaps[0], True, f"that the live heap of {heaps} MB stays flat")
        expect(crawl.check()["problems"], [], "what check finds")
    return quarters


def one_task(port: int, pages: int) -> Cost:
    """A fetch task alone, with no Spark around it, to show how its memory follows its list."""
    import pyarrow as pa

    from sparkcrawl.config import Config
    from sparkcrawl.web.fetcher.job import INPUT, FetchJob
    from sparkcrawl.web.fetcher.task import fetch_list
    from sparkcrawl.web.urls.policy import UrlPolicy

    def batches() -> Iterator[pa.RecordBatch]:
        for host in map(site.address, range(site.HOSTS)):
            same = {"key": host, "host": host, "domain": host, "delay": 0, "seed": True}
            urls = (f"http://{host}:{port}/p{n}" for n in range(pages // site.HOSTS))
            yield pa.RecordBatch.from_pylist([same | {"url": url} for url in urls], INPUT)

    config = Config()
    job = FetchJob(config.fetch, UrlPolicy(config.urls), 1, "host", 0, 3600, final=True)
    with measured() as cost:
        output = fetch_list(batches(), job)
        bodies = sum(rows.num_rows for table, rows in output if table == "content")
    expect(bodies, pages, "the number of bodies")
    return cost


def scrapy(port: int, folder: Path) -> Cost:
    """The time is Scrapy's own, from its spider's opening to its closing."""
    programs = python_environment("scrapy", SCRAPY)
    (folder / "urls.txt").write_text("\n".join(site.urls(port, PAGES)))
    spider = Path(__file__).with_name("scrapy_peer.py")
    command = [programs / "python", "-P", spider, folder / "urls.txt", folder / "pages.jsonl"]
    cost, output = run_cold(command, cwd=folder)
    cost.seconds = float(output)
    with (folder / "pages.jsonl").open() as pages:
        expect(sum(1 for _ in pages), PAGES, "the number of Scrapy's pages")
    return cost


def _fetch_and_parse(spark: SparkSession, port: int, folder: Path) -> Cost:
    crawl = Crawl(spark, folder, _SETTINGS)
    crawl.inject(site.urls(port, PAGES))
    crawl.generate()
    with measured() as fetching:
        fetched = crawl.fetch()
    with measured() as parsing:
        parsed = crawl.parse()
    expect(fetched["outcomes"], {"fetched": PAGES}, "what was fetched")
    expect(
        (parsed["outcomes"], parsed["links"]), ({"parsed": PAGES}, PAGES * site.LINKS), "the parse"
    )
    notes = {"fetch": round(fetching.seconds, 1), "parse": round(parsing.seconds, 1)}
    return fetching + parsing + Cost(notes=notes)


def _live_heap(spark: SparkSession) -> int:
    """What Java cannot collect. Resident memory also counts garbage, and so could hide a leak."""
    runtime = spark._jvm.Runtime.getRuntime()
    runtime.gc()
    time.sleep(2)  # Spark's cleaner then drops the broadcasts that nothing refers to
    runtime.gc()
    return (runtime.totalMemory() - runtime.freeMemory()) // 10**6


def _small_round(spark: SparkSession, crawl: Crawl) -> Cost:
    jobs = spark._jsc.sc().dagScheduler().numTotalJobs
    before = jobs()
    with measured() as cost:
        (done,) = crawl.crawl(rounds=1)["rounds"]
    expect((done["urls"], done["indexed"]), (SMALL_ROUND, SMALL_ROUND), "the small round")
    cost.notes["Spark jobs"] = jobs() - before
    return cost
