"""Adds link scores to known URLs before update's main join, which then sees far fewer rows.

Most links of a large crawl change nothing but a score. For their targets, this module writes the
rows that `update.merge` would, in Arrow and one bucket at a time. Its entry point is
`settle_scores`.
"""

from collections.abc import Iterator
from functools import partial
from typing import Final, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyspark.sql import DataFrame

from sparkcrawl.stages.changes import REMEMBERED
from sparkcrawl.store import schema
from sparkcrawl.store.buckets import BucketReader
from sparkcrawl.store.schema import CATALOG, versioned
from sparkcrawl.store.state import TableParts
from sparkcrawl.store.transaction import SCRATCH, Transaction
from sparkcrawl.web.traps import FRUITFUL

Places = NDArray[np.intp]

# The columns of `links.find_inlinks`.
INLINKS: Final = schema.columns(
    host=schema.TEXT,
    url=schema.TEXT,
    domain_length=schema.INT,
    share=schema.DOUBLE,
    carried=schema.SCORE,
    depth=schema.INT,
    hops=schema.INT,
    sitemap=schema.BOOL,
    cookie=schema.BOOL,
    lastmod=schema.TIME,
    via=schema.LONG,
    reach=schema.INT,
    first_fetch=schema.BOOL,
    max_depth=schema.INT,
    metadata=schema.TEXT_MAP,
)


class Links(NamedTuple):
    """A round's inlinks, divided into those that are applied and those that are left."""

    inlinks: DataFrame  # those that `update.merge` must still apply
    records: TableParts  # parts of CrawlDb that have at least their targets' rows
    rescored: TableParts = ()  # the CrawlDb changes that the other inlinks made


def rescore_bucket(read: BucketReader, version: int) -> Iterator[tuple[str, pa.Table]]:
    """Yields one bucket's changes to `crawldb`, the `inlinks` left, and their URLs' `records`."""
    stored, inlinks = read("crawldb", CATALOG["crawldb"].stored), read("inlinks", INLINKS)
    places = _places(inlinks["url"], stored)
    is_known = places >= 0
    known, places = inlinks.drop_columns(["host", "url"]).filter(is_known), places[is_known]

    needs_merge = np.zeros(stored.num_rows, bool)
    needs_merge[places[~_only_scores(known, stored.select(["depth", "via"]).take(places))]] = True
    is_left = ~is_known
    is_left[is_known] = needs_merge[places]
    yield "inlinks", inlinks.filter(is_left)
    yield "records", stored.filter(needs_merge)

    shares = pc.if_else(known["first_fetch"], known["share"], 0).fill_null(0).to_numpy()
    before = stored["score"].to_numpy()  # null is NaN, and stays so
    with np.errstate(over="ignore", invalid="ignore"):
        scores = (before + np.bincount(places, shares, stored.num_rows)).astype(np.float32)
    has_moved = (scores != before) & ~np.isnan(before) & ~needs_merge
    yield "crawldb", _as_changes(stored.filter(has_moved), scores[has_moved], version)


def _places(urls: pa.ChunkedArray, stored: pa.Table) -> Places:
    """Returns the index in `stored` of each URL's current row, or -1 if it has none.

    Only `urls` are hashed, since they are fewer than the stored rows.
    """
    distinct = urls.combine_chunks().dictionary_encode()
    wanted_as = pc.index_in(stored["url"], distinct.dictionary).fill_null(-1).to_numpy()
    found = np.flatnonzero(wanted_as >= 0)
    found = found[np.argsort(stored["_version"].to_numpy()[found], kind="stable")]
    current = np.full(len(distinct.dictionary), -1)
    # Of a URL's versions, the last to be assigned stays.
    current[wanted_as[found]] = np.where(stored["_deleted"].to_numpy()[found], -1, found)
    return np.asarray(current[distinct.indices.to_numpy()])


def _only_scores(inlinks: pa.Table, stored: pa.Table) -> NDArray[np.bool_]:
    """Returns which inlinks can change nothing but their target's score.

    They are ordinary links that do not lower its depth, and do not free a URL to which only barren
    pages had linked.
    """
    is_ordinary = pc.and_not(pc.equal(inlinks["hops"], 0), inlinks["sitemap"])
    is_ordinary = pc.and_(is_ordinary, inlinks["lastmod"].is_null())
    frees = pc.and_(stored["via"].is_valid(), pc.equal(inlinks["via"], FRUITFUL))
    is_ordinary = pc.and_not(is_ordinary, frees)
    depth = inlinks["depth"]
    is_no_shorter = pc.or_kleene(depth.is_null(), pc.greater_equal(depth, stored["depth"]))
    return np.asarray(pc.and_(is_ordinary, is_no_shorter).fill_null(False).to_numpy())


def _as_changes(rows: pa.Table, scores: NDArray[np.float32], version: int) -> pa.Table:
    count, columns = rows.num_rows, versioned(schema.CHANGES)
    values = {
        **{field.name: pa.nulls(count, field.type) for field in columns},
        **{name: rows[name] for name in rows.column_names},
        **{f"old_{name}": rows[name] for name in REMEMBERED},
        "score": scores,
        "hops": np.zeros(count, np.int32),
        "sitemap": rows["sitemap"].fill_null(False),
        "reach": np.zeros(count, np.int32),
        **dict.fromkeys(("is_local_seed", "revived"), pa.repeat(False, count)),
        "_version": pa.repeat(version, count),
    }
    return pa.table(values, columns)


def settle_scores(txn: Transaction, inlinks: DataFrame) -> Links:
    """Applies the inlinks that change only a score, if CrawlDb suits bucket tasks."""
    crawldb = txn.state.table("crawldb")
    if not txn.suits_bucket_tasks("crawldb"):
        return Links(inlinks, crawldb.parts)
    written = txn.write(SCRATCH, inlinks, crawldb.buckets)
    task = partial(rescore_bucket, version=txn.next_version())
    results = txn.map_buckets("crawldb", {"crawldb": crawldb.parts, "inlinks": written}, task)
    left = (*results.rest_of(written), *results.output("inlinks"))
    rows = txn.reader.in_place(txn.reader.files(left, INLINKS), left, "host")
    return Links(
        rows.select(*inlinks.columns),
        (*results.rest_of(crawldb.parts), *results.output("records")),
        results.output("crawldb"),
    )
