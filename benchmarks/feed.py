"""Keeping a Delta table current, beside a new table and beside `deltalake`'s own MERGE.

The pages are made up, and their rounds begin at index.
"""

import random
from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake

from benchmarks.meter import Cost, expect, in_own_process, measured
from sparkcrawl import Crawl
from sparkcrawl.spark.launch import spark_session
from tests.support.indexing import updated_round

HOSTS, PAGES_PER_HOST, WORDS = 100, 500, 600


def figures(folder: Path) -> Iterator[tuple[str, Cost]]:
    yield from in_own_process(in_session, folder).items()


def in_session(folder: Path) -> dict[str, Cost]:
    chance, costs = random.Random(0), {}
    words = [f"{chance.getrandbits(24):x}" for _ in range(20_000)]
    urls = [f"http://h{n}.test/{m}" for n in range(HOSTS) for m in range(PAGES_PER_HOST)]
    scattered = chance.sample(urls, len(urls) // 100)
    edits = {
        "10 pages": chance.sample(urls, 10),
        "1%, on one host": urls[: len(urls) // 100],
        "1%, scattered": scattered,
        "the same 1% again": scattered,
    }

    def index(edited: list[str]) -> None:
        texts = (" ".join(chance.choices(words, k=WORDS)) for _ in edited)
        pages = [{"outcome": "parsed", "text": it, "main_text": it, "score": 1.0} for it in texts]
        updated_round(crawl, dict(zip(edited, pages, strict=True)))
        crawl.index()

    def export(name: str, into: str) -> dict[str, int]:
        with measured() as cost:
            summary = crawl.export("documents", folder / into, "delta")
        costs[name] = cost + Cost(notes={"MB written": round(summary["bytes"] / 1e6, 1)})
        return summary

    with spark_session() as spark:
        crawl = Crawl(spark, folder / "crawl", {"parse.main_text": "off"})
        index(urls)
        export(f"Delta table of {len(urls):,} pages, in a new session", "ours")
        export("a new Delta table", "new")
        crawl.export("documents", folder / "all")
        write_deltalake(folder / "peer", pq.read_table(folder / "all"))
        export("Delta update, no change", "ours")
        for number, (name, edited) in enumerate(edits.items(), 1):
            index(edited)
            expect(export(f"Delta update, {name}", "ours")["changed"], len(edited), "the changes")
            crawl.export("documents", folder / name, since=number)
            costs[f"deltalake MERGE, {name}"] = _merge(folder / "peer", folder / name)
    return costs


def _merge(table: Path, changes: Path) -> Cost:
    """The peer is handed the changed rows, which we must find first."""
    rows, before = pq.read_table(changes).drop_columns("change"), _size(table)
    with measured() as cost:
        merge = DeltaTable(table).merge(rows, "s.url = t.url", source_alias="s", target_alias="t")
        merge.when_matched_update_all().execute()
    return cost + Cost(notes={"MB written": round((_size(table) - before) / 1e6, 1)})


def _size(table: Path) -> int:
    return sum(file.stat().st_size for file in table.glob("*.parquet"))
