"""Adds link scores to known URLs before update's main join, which then sees far fewer rows.

Most links of a large crawl change nothing but a score, and nothing else follows from such a change.
This module applies them in Arrow, one bucket at a time. Since it has the whole bucket in hand, it
also compacts CrawlDb at little cost. Its entry point is `settle_scores`.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Final, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyspark.sql import DataFrame

from sparkcrawl.stages.changes import HAS_CONTENT
from sparkcrawl.store import schema
from sparkcrawl.store.buckets import BucketReader, is_worth_bucket_tasks
from sparkcrawl.store.schema import CATALOG
from sparkcrawl.store.state import TableParts
from sparkcrawl.store.transaction import SCRATCH, Transaction
from sparkcrawl.store.upkeep import is_worth_merging_in_passing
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
    """The inlinks that `update.merge` must still apply."""

    inlinks: DataFrame
    records: TableParts  # parts of CrawlDb that have at least their targets' rows


def settle_scores(txn: Transaction, inlinks: DataFrame) -> Links:
    """Applies the inlinks that change only a score, if CrawlDb is worth bucket tasks."""
    crawldb = txn.state.table("crawldb")
    if not is_worth_bucket_tasks(txn.state, "crawldb"):
        return Links(inlinks, crawldb.parts)
    written = txn.write(SCRATCH, inlinks, crawldb.buckets)
    compacts = is_worth_merging_in_passing(crawldb.parts)
    # A higher score may make a duplicate the keeper, and counts for a page yet to be indexed.
    followed = HAS_CONTENT if txn.state.unindexed else ("duplicate",)
    task = partial(rescore_bucket, version=txn.next_version(), compacts=compacts, followed=followed)
    results = txn.map_buckets("crawldb", {"crawldb": crawldb.parts, "inlinks": written}, task)
    if compacts:
        txn.merge("crawldb", crawldb.parts, results)
    else:
        txn.swap("crawldb", new=results.output("crawldb"))
    left = (*results.rest_of(written), *results.output("inlinks"))
    rows = txn.reader.in_place(txn.reader.files(left, INLINKS), left, "host")
    return Links(
        rows.select(*inlinks.columns), (*results.rest_of(crawldb.parts), *results.output("records"))
    )


def rescore_bucket(
    read: BucketReader, version: int, compacts: bool, followed: Sequence[str]
) -> Iterator[tuple[str, pa.Table]]:
    """Yields the `inlinks` left in a bucket, their URLs' `records`, and rows for `crawldb`.

    Those are the rescored rows, or all current ones if it `compacts`. A URL whose status is
    `followed` is not rescored here.
    """
    stored, inlinks = read("crawldb", CATALOG["crawldb"].stored), read("inlinks", INLINKS)
    is_current, places = _current_rows(stored, inlinks["url"])
    is_known = places >= 0
    known, places = inlinks.drop_columns(["host", "url"]).filter(is_known), places[is_known]
    shares = pc.if_else(known["first_fetch"], known["share"], 0).fill_null(0).to_numpy()
    before = stored["score"].to_numpy()  # null is NaN, and stays so
    with np.errstate(over="ignore", invalid="ignore"):
        scores = (before + np.bincount(places, shares, stored.num_rows)).astype(np.float32)

    needs_merge = np.zeros(stored.num_rows, bool)
    needs_merge[places[~_only_scores(known, stored.select(["depth", "via"]).take(places))]] = True
    has_moved = (scores != before) & ~np.isnan(before)
    is_followed = pc.is_in(stored["status"], pa.array(followed)).to_numpy()
    is_followed |= stored["is_foreign"].is_valid().to_numpy()  # it may be in scope by now
    needs_merge |= has_moved & (is_followed | ~(scores > before))  # a keeper may have fallen
    is_left = ~is_known
    is_left[is_known] = needs_merge[places]
    yield "inlinks", inlinks.filter(is_left)
    yield "records", stored.filter(needs_merge)

    has_moved &= ~needs_merge
    columns = dict(zip(stored.column_names, stored.columns, strict=True))
    is_sitemap = stored["sitemap"].fill_null(False)
    values = {"score": scores, "hops": np.int32(0), "sitemap": is_sitemap, "_version": version}
    for name, value in values.items():
        columns[name] = pc.if_else(has_moved, value, stored[name])
    yield "crawldb", pa.table(columns).filter(is_current if compacts else has_moved)


def _current_rows(stored: pa.Table, urls: pa.ChunkedArray) -> tuple[NDArray[np.bool_], Places]:
    """Returns which stored rows are current, and the index of each URL's, or -1 if it has none."""
    encoded = pa.concat_arrays([*stored["url"].chunks, *urls.chunks]).dictionary_encode()
    of_stored, of_urls = np.split(encoded.indices.to_numpy(), [stored.num_rows])
    by_age = np.argsort(stored["_version"].to_numpy(), kind="stable")
    current = np.full(len(encoded.dictionary), -1)
    # Of a URL's versions, the last to be assigned stays.
    current[of_stored[by_age]] = np.where(stored["_deleted"].to_numpy()[by_age], -1, by_age)
    return current[of_stored] == np.arange(stored.num_rows), current[of_urls]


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
