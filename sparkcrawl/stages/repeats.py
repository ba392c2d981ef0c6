"""Keeps an unchanged body from being stored again.

A fetch task is told the hash of each URL's latest stored body. A response with the same bytes goes
to the table `repeats`, which names that body's row in place of the body. Readers of `content` get
the rows of both tables.

A row and its repeats have one URL, so a takedown erases them together, and a commit names the files
of both, so no rollback parts them. Only `expire` could, and it keeps a body while it has repeats.
"""

from typing import Final

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.spark.optimizer import broadcast_if_few, hashed
from sparkcrawl.spark.sql import URL_KEY, assign
from sparkcrawl.store import schema
from sparkcrawl.store.schema import BODY_KEY
from sparkcrawl.store.state import Segment, State, TableParts
from sparkcrawl.store.tables import TableReader, with_repeats
from sparkcrawl.store.transaction import Transaction, purge

# The tables that together are `content`.
RESPONSE_TABLES: Final = ("content", "repeats")

_FIRST_FETCH: Final = schema.columns(lineage=pa.struct(schema.columns(first_fetch=schema.BOOL)))


def with_stored_bodies(txn: Transaction, segment: Segment, pending: DataFrame) -> DataFrame:
    """Adds `body_hash` and `body_segment` to a fetch list, unless all its URLs are new."""
    if not txn.state.table("content").parts or _are_all_new(txn.reader, segment.parts["fetchlist"]):
        return pending
    again = pending.where("NOT lineage.first_fetch").select(*URL_KEY)
    return pending.join(hashed(latest_bodies(txn, again, segment.urls)), URL_KEY, how="left")


def latest_bodies(txn: Transaction, urls: DataFrame, count: int) -> DataFrame:
    """Returns the `body_hash` and `body_segment` of each URL, of about `count`, that has a body."""
    stored = txn.reader.scan("content", txn.state.table("content").parts)
    return (
        stored.where("body_hash IS NOT NULL")
        .join(broadcast_if_few(urls, count), URL_KEY, how="left_semi")
        .groupBy(*URL_KEY)
        .agg(F.expr("max(segment) body_segment"), F.expr("max_by(body_hash, segment) body_hash"))
    )


def _are_all_new(reader: TableReader, fetchlist: TableParts) -> bool:
    if (rows := reader.on_driver(fetchlist, _FIRST_FETCH)) is None:
        return reader.files(fetchlist, _FIRST_FETCH).where("NOT lineage.first_fetch").isEmpty()
    return pc.all(pc.struct_field(rows["lineage"], "first_fetch")).as_py() is not False


def responses_of(txn: Transaction, segment: Segment) -> DataFrame:
    """Returns an open segment's rows of `content`."""
    reader, repeats = txn.reader, segment.parts.get("repeats", ())
    own = reader.scan("content", segment.parts["content"])
    if not repeats:
        return own
    # With the segments named, Spark skips the other segments' bodies unread.
    groups = reader.totals(repeats, schema.columns(body_segment=schema.INT), by=["body_segment"])
    stored = reader.scan("content", txn.state.table("content").parts)
    earlier = stored.where(F.col("segment").isin([group["body_segment"] for group in groups]))
    return with_repeats(reader, own, repeats, earlier)


def parts_of_responses(state: State) -> list[TableParts]:
    return [state.parts_of(name) for name in RESPONSE_TABLES]


def expire(txn: Transaction, is_old: str) -> None:
    """Erases the responses that meet a condition.

    Of one whose body a newer response repeats, that body stays, in a row that no reader sees.
    """
    purge(txn, "repeats", F.expr(is_old))
    if not (repeats := txn.state.table("repeats").parts):
        purge(txn, "content", F.expr(f"{is_old} OR is_expired"))
        return
    wanted = txn.reader.scan("repeats", repeats).select(*BODY_KEY).distinct()

    def judged(content: DataFrame) -> DataFrame:
        rows = assign(content, body_segment="segment", is_over=f"({is_old} OR is_expired) IS TRUE")
        return rows.join(hashed(assign(wanted, is_wanted="true")), list(BODY_KEY), how="left")

    def without_old(content: DataFrame) -> DataFrame:
        needed = (*BODY_KEY, "segment", "body")
        erased = (name for name in schema.CONTENT.names if name not in needed)
        values = {name: f"if(is_over, NULL, `{name}`)" for name in erased}
        kept = judged(content).where("is_wanted OR NOT is_over")
        return assign(kept, **values | {"is_expired": "is_over"}).select(*schema.CONTENT.names)

    stored = judged(txn.reader.scan("content", txn.state.parts_of("content")))
    changing = stored.where("is_over AND (is_wanted AND is_expired) IS NOT TRUE")
    txn.rewrite("content", changing.select(*URL_KEY, "segment"), without_old)


def without_bodies(reader: TableReader, state: State) -> DataFrame:
    """Returns the URLs of repeats whose body is not stored. A sound crawl has none."""
    content, repeats = (reader.scan(name, state.table(name).parts) for name in RESPONSE_TABLES)
    stored = assign(content, body_segment="segment").select(*BODY_KEY)
    return repeats.join(stored, list(BODY_KEY), how="left_anti").select("url")
