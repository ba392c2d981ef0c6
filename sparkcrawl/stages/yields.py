"""Keeps the table `yields`: how much new text each host's pages have brought.

A page that brings too little is barren, and URL patterns that lead only to such pages are traps.
`web.traps` has the rule, and this module applies it to a round's pages.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, Final

import pyarrow as pa
from pyspark.sql import DataFrame

from sparkcrawl.config import Scope
from sparkcrawl.spark import sql
from sparkcrawl.spark.optimizer import broadcast_if_few, hashed
from sparkcrawl.spark.sql import URL_KEY
from sparkcrawl.store import schema
from sparkcrawl.store.state import Segment, TableParts
from sparkcrawl.store.transaction import Transaction
from sparkcrawl.web.traps import FRUITFUL, HostYield

# A row of `yields`, with what else the round's update needs to know of the host.
JUDGED: Final = schema.extended(
    schema.YIELDS,
    barren=pa.map_(schema.TEXT, schema.LONG),  # the `via` of each barren page's links
    barren_pages=schema.LONG,
    shell_pages=schema.LONG,
    via_room=schema.HOSTDB.field("via_room").type,
    traps=schema.TEXTS,
)

_HOSTS_IN_A_BATCH: Final = 256


def judge(pages: DataFrame, yields: DataFrame, buckets: int, allowed: Sequence[str]) -> DataFrame:
    """Returns a `JUDGED` row for each host with a parsed page. `allowed` hosts have no traps."""
    parsed = pages.where("passages IS NOT NULL").selectExpr(
        *(*URL_KEY, "passages", "pattern", "looks_like", "fetched_at", "lineage.via"),
        "lineage.depth",
    )
    records = yields.join(hashed(parsed.select("host")), "host", how="left_semi")
    rows = parsed.unionByName(records, allowMissingColumns=True).repartition(buckets, "host")
    # A host's record has no time, and so comes before its pages.
    in_order = rows.sortWithinPartitions("host", "fetched_at", "url").drop("fetched_at")
    return in_order.mapInArrow(partial(_task, allowed=frozenset(allowed)), sql.ddl(JUDGED))


def with_via(pages: DataFrame, judged: DataFrame, barren_pages: int) -> DataFrame:
    """Adds `links_via` to the barren pages. Unless they are many, no page's links are shuffled."""
    if not barren_pages:
        return pages
    barren = judged.selectExpr("host", "explode(barren) AS (url, links_via)")
    return pages.join(broadcast_if_few(barren, barren_pages), URL_KEY, how="left")


def _task(batches: Iterable[pa.RecordBatch], allowed: frozenset[str]) -> Iterator[pa.RecordBatch]:
    rows = chain.from_iterable(batch.to_pylist() for batch in batches)
    judged = []
    for host, own in groupby(rows, itemgetter("host")):
        judged.append({"host": host} | _judge_host(own, host in allowed))
        if len(judged) == _HOSTS_IN_A_BATCH:
            yield pa.RecordBatch.from_pylist(judged, JUDGED)
            judged = []
    yield pa.RecordBatch.from_pylist(judged, JUDGED)


def _judge_host(rows: Iterable[dict[str, Any]], is_allowed: bool) -> dict[str, Any]:
    record, shells = HostYield(), 0
    barren: dict[str, int] = {}
    for row in rows:
        if row["url"] is None:
            record = record if is_allowed else HostYield(row["seen"], row["accounts"])
            continue
        shells += row["looks_like"] == "shell"
        if not is_allowed:
            via = record.judge(row["passages"], row["pattern"], row)
            barren |= {} if via == FRUITFUL else {row["url"]: via}
    return record.columns() | {
        "barren": list(barren.items()),
        "barren_pages": len(barren),
        "shell_pages": shells,
        "via_room": [(str(via), left) for via, left in record.room().items()],
        "traps": record.traps(),
    }


def update_yields(
    txn: Transaction, segment: Segment, pages: DataFrame, scope: Scope
) -> tuple[DataFrame, DataFrame]:
    """Writes `yields`. Returns the hosts' `JUDGED` rows, and the pages with their `links_via`."""
    parts: TableParts = ()
    if segment.counts.get("fetched"):
        buckets, allowed = txn.state.table("yields").buckets, scope.allow_traps
        parts = txn.upsert("yields", judge(pages, txn.read("yields"), buckets, allowed))
    judged = txn.reader.files(parts, JUDGED)
    (found,) = txn.reader.totals(parts, schema.columns(barren_pages=schema.LONG))
    return judged, with_via(pages, judged, found["barren_pages"])
