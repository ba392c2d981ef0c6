"""How many of a generated web's best pages each order of crawling has at a tenth of that web.

python -m benchmarks.rank_order
"""

import argparse
import math
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pyspark.sql import SparkSession

from benchmarks.meter import expect
from benchmarks.rank_web import GeneratedWeb
from sparkcrawl import Crawl
from sparkcrawl.demo.server import LoopbackServer
from sparkcrawl.spark.launch import spark_session
from sparkcrawl.web.robots import TDMREP_PATH

SETTINGS = {"scope.mode": "web", "fetch.delay": 0, "parse.main_text": "off"}
BEST_SHARES = (0.01, 0.05)

# Each order's settings, and the arguments of the rank before each round, if there is one.
ORDERS = {
    # With no rank and no weight on the score, all URLs tie, and the smaller depth goes first.
    "breadth first": ({"generate.rank_weight": 1}, None),
    "OPIC": ({}, None),
    "pages' PageRank": (
        {"generate.rank_weight": 1, "generate.rank_by": "page_pagerank"},
        {"pages": True},
    ),
    "OPIC and hosts' harmonic": ({"generate.rank_weight": 0.5}, {}),
}


def compare(spark: SparkSession, folder: Path, seed: int, rounds: int) -> Iterator[str]:
    """Rows of a table. All orders go on from one crawl of the seeds and of their links."""
    web = GeneratedWeb(seed)
    best, budget = web.best_first(), len(web.links) // 10
    with LoopbackServer(web.reply) as server:
        settings = SETTINGS | {"fetch.proxy": server.proxy}
        start = Crawl(spark, folder / "start", settings)
        start.inject(web.seeds)
        _round(start, budget)
        _round(start, budget)
        shared = _requested(server)
        for name, (own, ranking) in ORDERS.items():
            crawl = Crawl(spark, shutil.copytree(start.path, folder / name), settings | own)
            left = budget - len(shared)
            for remaining in range(rounds, 0, -1):
                if ranking is not None:
                    crawl.rank(**ranking)
                left -= _round(crawl, math.ceil(left / remaining))
            fetched = shared | _requested(server)
            expect(len(fetched), budget, "the number of pages requested")
            yield _row(name, fetched, web, best)


def _round(crawl: Crawl, top_n: int) -> int:
    """A round without index, which has no say in the order."""
    urls = crawl.generate(top_n)["urls"]
    crawl.fetch()
    crawl.parse()
    crawl.update()
    return urls


def _requested(server: LoopbackServer) -> set[str]:
    """The pages in the server's log, which starts afresh."""
    pages = (each for each in server.log if each.path not in ("/robots.txt", TDMREP_PATH))
    urls = {f"http://{each.host}{each.path}" for each in pages}
    server.log.clear()
    return urls


def _row(name: str, fetched: set[str], web: GeneratedWeb, best: list[str]) -> str:
    tops = (best[: round(share * len(best))] for share in BEST_SHARES)
    shares = (f"{len(fetched.intersection(top)) / len(top):.1%}" for top in tops)
    farmed, trapped = len(fetched & web.farms.keys()), len(fetched - web.links.keys())
    return f"| {name} | {len(fetched):,} | {' | '.join(shares)} | {farmed} | {trapped} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="of the generated web")
    parser.add_argument("--rounds", type=int, default=4, help="after the two that all share")
    options = parser.parse_args()
    tops = " | ".join(f"Of the best {share:.0%}" for share in BEST_SHARES)
    print(f"| Order | Pages | {tops} | In farms | In traps |\n|---|--:|--:|--:|--:|--:|")
    with spark_session() as spark, tempfile.TemporaryDirectory() as folder:
        for row in compare(spark, Path(folder), options.seed, options.rounds):
            print(row, flush=True)


if __name__ == "__main__":
    main()
