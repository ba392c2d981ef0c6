"""Times whole commands with each second implementation on and off.

A twin stays only while it takes a fifth off its command. Run as a program, this module is the
command line with the bucket tasks of one table switched off.
"""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import database
from benchmarks.fixtures import EVEN
from benchmarks.meter import Cost, in_own_process, measured, run_cold
from benchmarks.results import stage_results
from benchmarks.whole import sites
from sparkcrawl import Crawl
from sparkcrawl.cli.main import main
from sparkcrawl.spark.launch import spark_session
from sparkcrawl.store.transaction import Transaction

Figures = Iterator[tuple[str, Cost]]


def bucket_tasks(folder: Path) -> Figures:
    """The second round's update at 5 million URLs, and the compaction after it."""
    database.inject(EVEN, folder)
    in_own_process(_up_to_second_update, folder)
    crawl = folder / "crawl"
    yield "update, rescoring in SQL", _on_a_copy(crawl, "update", off="crawldb")
    yield "update, duplicates in SQL", _on_a_copy(crawl, "update", off="signatures")
    yield "update", _command("none", "update", crawl)
    yield "compact, CrawlDb in SQL", _on_a_copy(crawl, "compact", off="crawldb")
    yield "compact", _command("none", "compact", crawl)


def rank_in_one_task(folder: Path) -> Figures:
    crawl = folder / "crawl"
    with sites.manuals(folder, 8) as web:
        settings = f"--set=fetch.proxy={web.proxy}", "--set=fetch.delay=0"
        _command("none", "crawl", crawl, "--seeds", web.seeds, "--follow", *settings)
    yield "rank", _command("none", "rank", crawl, "--pages")
    yield "rank, distributed", _command("none", "rank", crawl, "--pages", "--set=rank.task_bytes=0")


def _up_to_second_update(folder: Path) -> None:
    with spark_session() as spark:
        crawl = Crawl(spark, folder / "crawl", database.SETTINGS)
        database.one_round(crawl, EVEN)
        crawl.generate()
        stage_results(crawl._context, EVEN, measured)


def _on_a_copy(crawl: Path, command: str, off: str) -> Cost:
    copy = shutil.copytree(crawl, crawl.with_name("copy"))
    cost = _command(off, command, copy)
    shutil.rmtree(copy)
    return cost


def _command(off: str, *arguments: object) -> Cost:
    return run_cold([sys.executable, "-m", "benchmarks.twins", off, *arguments])[0]


if __name__ == "__main__":
    suits = Transaction.suits_bucket_tasks
    Transaction.suits_bucket_tasks = lambda txn, name: name != sys.argv[1] and suits(txn, name)
    sys.exit(main(sys.argv[2:]))
