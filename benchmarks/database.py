"""inject, generate and update on millions of URLs: cold from the command line, and in a session."""

import json
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchmarks import fixtures
from benchmarks.fixtures import CAP_RULE, TOP_N, Web
from benchmarks.meter import Cost, expect, mean, measured, run_cold
from benchmarks.results import stage_results
from sparkcrawl import Crawl
from sparkcrawl.spark.launch import spark_session
from sparkcrawl.store.settings import open_crawl
from sparkcrawl.store.state import State, TableParts

SETTINGS = {"generate.top_n": TOP_N, "generate.max_count_expr": CAP_RULE}


class Round(NamedTuple):
    cost: Cost
    pages: TableParts


def command(*arguments: object) -> tuple[Cost, dict]:
    settings = [f"--set={key}={value}" for key, value in SETTINGS.items()]
    cost, output = run_cold([sys.executable, "-m", "sparkcrawl", *arguments, *settings, "--json"])
    return cost, json.loads(output)


def inject(web: Web, folder: Path) -> Cost:
    fixtures.write_seeds(web, folder / "seeds.txt")
    cost, result = command("inject", folder / "crawl", folder / "seeds.txt")
    expect(result["new"], web.urls, "the number of new URLs")
    return cost


def consecutive_rounds(web: Web, folder: Path, count: int) -> list[Round]:
    """Rounds in one new session, as `crawl` runs them. The first pays for the session's start."""
    with ExitStack() as session:
        with measured() as starting:
            crawl = Crawl(session.enter_context(spark_session()), folder / "crawl", SETTINGS)
        first, *later = (one_round(crawl, web) for _ in range(count))
        fetched = count * TOP_N
        wanted = {"fetched": fetched, "unfetched": state_of(crawl.path).total("urls") - fetched}
        found = dict(map(tuple, crawl.table("crawldb").groupBy("status").count().collect()))
        expect(found, wanted, "CrawlDb's count of each status")
    return [Round(starting + first.cost, first.pages), *later]


def one_round(crawl: Crawl, web: Web) -> Round:
    """Generate, the fetch's metrics, update and any compaction that falls due."""
    with measured() as generating:
        expect(crawl.generate()["urls"], TOP_N, "the segment's size")
    measuring = stage_results(crawl._context, web)
    pages = state_of(crawl.path).segments[0].parts["pages"]
    with measured() as updating:
        crawl.update()
    log, _ = open_crawl(None, crawl.path, None)
    log.append(lambda state: replace(state, segments=(), unindexed=()))  # no index is run
    parts = {"generate": generating, "metrics": measuring, "update": updating}
    notes = {name: round(cost.seconds, 1) for name, cost in parts.items()}
    return Round(sum(parts.values(), Cost(notes=notes)), pages)


def averaged(costs: list[Cost]) -> Cost:
    """The mean of some rounds and of their steps, and each round's seconds."""
    steps = {
        step: round(sum(cost.notes[step] for cost in costs) / len(costs), 1)
        for step in costs[0].notes
    }
    return mean(costs) + Cost(notes=steps | {"rounds": [round(c.seconds, 1) for c in costs]})


def state_of(root: str | Path) -> State:
    return open_crawl(None, root, None)[0].read()
