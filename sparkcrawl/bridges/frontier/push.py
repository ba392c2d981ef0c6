"""Sends a fetch list, with its keys' blocks and delays, from executors."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.errors import CrawlError, InputError

if TYPE_CHECKING:
    from sparkcrawl.bridges.frontier.client import FrontierClient

MAX_CONNECTIONS = 8

_COUNTS = ("urls", "known", "refused", "blocks", "already_blocked", "delays")
_ROWS_PER_CALL = 1000
_REPORT = pa.schema([*((name, pa.int64()) for name in _COUNTS), ("error", pa.string())])


@dataclass(frozen=True)
class FrontierServer:
    address: str
    crawl_id: str = ""

    def __post_init__(self) -> None:
        if "_" in self.crawl_id:
            raise InputError("URLFrontier never hands out the URLs of a crawl id with _ in it")

    def ping(self) -> None:
        try:
            from sparkcrawl.bridges.frontier.client import connect
        except ImportError:
            raise InputError("URLFrontier needs an extra: pip install '.[frontier]'") from None
        with connect(self.address) as frontier:
            frontier.ping()


def push(server: FrontierServer, urls: DataFrame, queues: DataFrame) -> dict[str, int]:
    """Sends URLs, blocks and delays to a server, and returns their counts.

    `urls` has url, key, depth and score; `queues` has key, until and delay, in seconds. A block's
    end replaces the one that the server has, even a later one. So `until` goes to a queue that is
    blocked already only if the row's `overrides` is true.
    """
    rows = urls.unionByName(queues, allowMissingColumns=True)
    tasks = min(rows.sparkSession.sparkContext.defaultParallelism, MAX_CONNECTIONS)
    # A key's own row comes last: the server ignores a block or delay until it has the queue.
    in_order = rows.repartition(tasks, "key").sortWithinPartitions(
        "key", F.col("url").isNull(), F.desc("score"), "url"
    )
    columns = ", ".join(f"{name} long" for name in _COUNTS) + ", error string"
    reports = in_order.mapInArrow(partial(_send, server), columns).collect()
    if errors := [report["error"] for report in reports if report["error"]]:
        raise CrawlError(f"{errors[0]}; push again to send the rest")
    return {name: sum(report[name] or 0 for report in reports) for name in _COUNTS}


def _send(server: FrontierServer, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    from sparkcrawl.bridges.frontier.client import connect

    counts: Counter[str] = Counter()
    failure = None
    try:
        with connect(server.address, server.crawl_id) as frontier:
            for batch in batches:
                for start in range(0, len(batch), _ROWS_PER_CALL):
                    rows = batch.slice(start, _ROWS_PER_CALL).to_pylist()
                    counts.update(_send_rows(frontier, rows))
    except CrawlError as error:
        failure = str(error)  # raised, it would be retried and then buried in a Java trace
        for _ in batches:
            pass
    yield pa.RecordBatch.from_pylist([{**counts, "error": failure}], _REPORT)


def _send_rows(frontier: "FrontierClient", rows: list[dict[str, Any]]) -> dict[str, int]:
    urls = [(row["url"], row["key"], row["depth"]) for row in rows if row["url"]]
    skipped = frontier.put(urls) if urls else Counter()
    blocks = [row for row in rows if row["until"] is not None]
    kept = frontier.blocked([row["key"] for row in blocks if not row.get("overrides")])
    frontier.block((row["key"], row["until"]) for row in blocks if row["key"] not in kept)
    delays = [(row["key"], row["delay"]) for row in rows if row["delay"] is not None]
    frontier.delay(delays)
    return {
        **skipped,
        "urls": len(urls) - skipped["refused"],
        "blocks": len(blocks) - len(kept),
        "already_blocked": len(kept),
        "delays": len(delays),
    }
