"""Times whole commands with each second implementation on and off.

A twin stays only while it takes a fifth off its command. Run as a program, this module is the
command line with bucket tasks switched on or off.
"""

import shutil
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from benchmarks import database, fixtures
from benchmarks.fixtures import EVEN
from benchmarks.meter import Cost, in_own_process, run_cold
from benchmarks.results import stage_results
from benchmarks.whole import sites
from sparkcrawl import Crawl
from sparkcrawl.cli.main import main
from sparkcrawl.spark.launch import spark_session
from sparkcrawl.store import buckets

Figures = Iterator[tuple[str, Cost]]


def update_in_arrow(folder: Path) -> Figures:
    """The second round's update at 5 million URLs, which also compacts CrawlDb."""
    database.inject(EVEN, folder)
    in_own_process(_up_to_second_update, folder)
    yield from _on_and_off(folder / "crawl", "update")


def inject_in_arrow(folder: Path) -> Figures:
    """The first inject of 5 million URLs."""
    fixtures.write_seeds(EVEN, seeds := folder / "seeds.txt")
    yield "inject, with bucket tasks", _command("on", "inject", folder / "crawl", seeds)
    yield "inject, in SQL alone", _command("off", "inject", folder / "copy", seeds)


def compaction_in_arrow(folder: Path) -> Figures:
    """A base of 5 million URLs, and as many changes as a round makes."""
    database.inject(EVEN, folder)
    with (folder / "seeds.txt").open() as seeds:
        (folder / "again.txt").write_text("".join(islice(seeds, 2_500_000)))
    _command("on", "inject", folder / "crawl", folder / "again.txt", "--overwrite")
    yield from _on_and_off(folder / "crawl", "compact")


def rank_in_one_task(folder: Path) -> Figures:
    crawl = folder / "crawl"
    with sites.manuals(folder, 8) as web:
        settings = f"--set=fetch.proxy={web.proxy}", "--set=fetch.delay=0"
        _command("on", "crawl", crawl, "--seeds", web.seeds, "--follow", *settings)
    yield "rank", _command("on", "rank", crawl, "--pages")
    yield "rank, distributed", _command("on", "rank", crawl, "--pages", "--set=rank.task_bytes=0")


def _up_to_second_update(folder: Path) -> None:
    with spark_session() as spark:
        crawl = Crawl(spark, folder / "crawl", database.SETTINGS)
        database.one_round(crawl, EVEN)
        crawl.generate()
        stage_results(crawl._context, EVEN)


def _on_and_off(crawl: Path, command: str) -> Figures:
    copy = shutil.copytree(crawl, crawl.with_name("copy"))
    yield f"{command}, with bucket tasks", _command("on", command, crawl)
    yield f"{command}, in SQL alone", _command("off", command, copy)


def _command(bucket_tasks: str, *arguments: object) -> Cost:
    return run_cold([sys.executable, "-m", "benchmarks.twins", bucket_tasks, *arguments])[0]


if __name__ == "__main__":
    if sys.argv[1] == "off":
        buckets.LEAST_URLS = sys.maxsize
    sys.exit(main(sys.argv[2:]))
