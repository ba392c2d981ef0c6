"""Spares update's joins the links of a large crawl that change only a score."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, Final, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.config import Scope
from sparkcrawl.spark import sql
from sparkcrawl.spark.optimizer import DOMAIN_OF_GROUP, broadcast_if_few, hashed
from sparkcrawl.spark.sql import NO_LIMIT, URL_KEY, assign
from sparkcrawl.stages.changes import REMEMBERED
from sparkcrawl.stages.scope import MOVED, SITEMAP, Roots, reach_of_redirect
from sparkcrawl.store import schema
from sparkcrawl.store.buckets import BucketReader
from sparkcrawl.store.schema import CATALOG, versioned
from sparkcrawl.store.state import TableParts
from sparkcrawl.store.transaction import SCRATCH, Transaction
from sparkcrawl.web.http.result import SETS_COOKIE
from sparkcrawl.web.traps import FRUITFUL, HostYield

# § The URLs that a round points to, by link, redirect or sitemap, and which are in scope.

# Redirects and sitemap indexes hand their score on whole. A page divides it among its links.
_IS_HOP: Final = "link.kind IN ('refresh', 'sitemap')"
_LINKS_KEPT: Final = "size(filter(outlinks, it -> it.rejected IS NULL AND it.target != url))"
_DEPTH: Final = """CASE WHEN link.kind = 'refresh' THEN lineage.depth
    WHEN link.kind IN ('listed', 'sitemap') THEN lineage.depth + int(lineage.depth = 0)
    ELSE lineage.depth + 1 END"""
# A time up to a day ahead comes of a wrong zone or clock, and means now. A later one means nothing.
# A bare date may mean any time of its day, and so counts as that day's end once it is over.
_LASTMODS: Final = """transform(lastmods, it -> CASE
    WHEN unix_seconds(it) % 86400 = 0 AND it + INTERVAL 24 HOURS <= fetched_at
        THEN it + INTERVAL 24 HOURS - INTERVAL 1 MILLISECOND
    WHEN it <= fetched_at + INTERVAL 1 DAY THEN least(it, fetched_at) END)"""


def pointers(
    pages: DataFrame, fetches: DataFrame, robots: DataFrame, scope: Scope, dated: bool = False
) -> DataFrame:
    """One row for each link, redirect and named sitemap within the limits of depth and hops.

    If `dated`, they have a `lastmod`, which only a round with sitemaps or feeds needs. Barren
    `pages` have a `links_via`.
    """
    links = _links(pages, dated)
    named = robots.selectExpr("lineage", "explode(sitemaps) link")
    found = (
        _pointing(
            links.where("link.rejected IS NULL AND link.target != source"),
            share=f"if({_IS_HOP}, NULL, lineage.score / kept)",
            carried=f"if({_IS_HOP}, lineage.score, NULL)",
            depth=_DEPTH,
            hops=f"if({_IS_HOP}, nvl(lineage.hops, 0) + 1, 0)",
            sitemap="link.kind <=> 'sitemap'",
            lastmod="lastmod" if dated else "NULL",
            via=f"if({_IS_HOP}, lineage.via, links_via)",
            reach=f"""CASE link.kind WHEN 'sitemap' THEN {SITEMAP} WHEN 'refresh'
                THEN {reach_of_redirect("source", "source_host", "source_domain")} ELSE 0 END""",
        )
        .union(
            _pointing(
                _redirects(fetches),
                hops="nvl(lineage.hops, 0) + 1",
                cookie="sets_cookie",
                via="lineage.via",
                reach="reach",
            )
        )
        .union(
            _pointing(
                named.where("link.rejected IS NULL"),
                depth="lineage.depth + 1",
                sitemap="true",
                # The host of a sitemap may be out of scope, and must not name more of them.
                reach=f"if(lineage.sitemap, 0, {SITEMAP})",
            )
        )
    )
    found = found if dated else found.drop("lastmod")
    deepest = f"coalesce(max_depth, {_depth_limit(scope)})"
    return found.where(f"(depth > {deepest}) IS NOT TRUE AND hops <= {scope.max_hops}")


def of_own_sites(robots: DataFrame, fetches: DataFrame, roots: Roots) -> DataFrame:
    """Leaves out the robots.txt of shared hosts, whose sitemaps list everybody's pages."""
    hosts = replace(roots, starts=None).onto_hosts(fetches.select("host", "domain").distinct())
    return robots.join(hashed(hosts.where("in_scope")), "host", how="left_semi")


def with_tried(pointed: DataFrame, tried: DataFrame) -> DataFrame:
    """Adds a row that says nothing for each URL that was tried, so that it is looked up too."""
    own = tried.selectExpr(*URL_KEY, "length(domain) domain_length")
    return pointed.unionByName(own, allowMissingColumns=True)


def by_target(pointed: DataFrame, scope: Scope, buckets: int) -> DataFrame:
    """One row for each URL, with all that points to it summed up."""
    limit = _depth_limit(scope)
    # Only numbers, unless metadata is inherited: anything else makes Spark aggregate by sorting.
    inherited = "max_by(metadata, struct(nvl(share, carried), string(metadata)))"
    sums = {
        "link_domain": DOMAIN_OF_GROUP,
        "link_share": "sum(share)",
        "link_first_share": "sum(if(first_fetch, share, NULL))",
        "link_carried": "max(carried)",
        "link_depth": "min(depth)",
        "link_hops": "min(hops)",
        "link_max_depth": f"nullif(max(coalesce(max_depth, {limit})), {limit})",
        "link_sitemap": "max(sitemap)",
        "link_cookie": "max(cookie)",
        "link_via": "min(via)",
        "link_reach": "max(reach)",
    } | ({"link_metadata": inherited} if scope.inherit else {})
    sums |= {"link_lastmod": "max(lastmod)"} if "lastmod" in pointed.columns else {}
    targets = pointed.repartition(buckets, "host").groupBy(*URL_KEY)
    summed = targets.agg(*(F.expr(f"{value} {name}") for name, value in sums.items()))
    return summed if scope.inherit else assign(summed, link_metadata="NULL")


def with_admission(
    targets: DataFrame, roots: Roots, fetches: DataFrame, removed: DataFrame | None
) -> DataFrame:
    """Adds whether a URL would be `admitted` if it were new, and `link_foreign`: out of scope."""
    admitted, is_foreign = "link_hops IS NOT NULL", "false"
    if roots.settings.mode != "web":
        targets = _widened(roots, fetches).onto_urls(targets, "link_domain")
        is_foreign = "(in_scope OR link_depth = 0) IS NOT TRUE"
        admitted += f" AND (NOT {is_foreign} OR link_reach = {SITEMAP})"
    if removed is not None:
        targets = targets.join(hashed(removed.selectExpr("host", "true removed")), "host", "left")
        admitted += " AND removed IS NULL"
    return assign(targets, admitted=f"({admitted}) IS TRUE", link_foreign=is_foreign)


def _widened(roots: Roots, fetches: DataFrame) -> Roots:
    """A seed's redirect widens the scope at once, for the round's other links too."""
    redirects = _redirects(fetches).where("lineage.depth = 0")
    moved = redirects.where(f"reach = {MOVED}").select("link.host", "link.domain")
    targets = redirects.selectExpr("link.host", "link.target", "true")
    starts = None if roots.starts is None else roots.starts.union(targets)
    return Roots(roots.settings, roots.hosts.union(moved), starts)


def _links(pages: DataFrame, dated: bool) -> DataFrame:
    names = "source", "source_host", "source_domain", "lineage", "kept", "links_via"
    via = "links_via" if "links_via" in pages.columns else "bigint(NULL) links_via"
    own = "url source", "host source_host", "domain source_domain"
    sources = *own, "lineage", f"{_LINKS_KEPT} kept", via
    if not dated:
        links = pages.selectExpr(*sources, "outlinks")
        return links.selectExpr(*names, "explode(outlinks) link")
    links = pages.selectExpr(*sources, f"arrays_zip(outlinks, nvl({_LASTMODS}, array())) pairs")
    return links.selectExpr(*names, "inline(pairs) AS (link, lastmod)")


def _redirects(fetches: DataFrame) -> DataFrame:
    usable = fetches.where("location != url AND location_rejected IS NULL")
    link = "struct(location AS target, location_host AS host, location_domain AS domain)"
    return assign(usable, link=link).selectExpr(
        *("lineage", "link", f"detail <=> '{SETS_COOKIE}' sets_cookie"),
        f"{reach_of_redirect('url', 'host', 'domain')} AS reach",
    )


def _pointing(
    rows: DataFrame,
    *,
    share: str = "NULL",
    carried: str = "lineage.score",
    depth: str = "lineage.depth",
    hops: str = "0",
    sitemap: str = "lineage.sitemap",
    lastmod: str = "NULL",
    cookie: str = "false",
    via: str = "NULL",
    reach: str = "0",
) -> DataFrame:
    return rows.selectExpr(
        "link.host",
        "link.target AS url",
        "length(link.domain) AS domain_length",
        f"double({share}) AS share",
        f"float({carried}) AS carried",
        f"{depth} AS depth",
        f"{hops} AS hops",
        f"{sitemap} AS sitemap",
        f"{cookie} AS cookie",
        f"timestamp({lastmod}) AS lastmod",
        f"nvl(bigint({via}), {FRUITFUL}) AS via",
        f"{reach} AS reach",
        "lineage.first_fetch",
        "lineage.max_depth",
        "lineage.metadata",
    )


def _depth_limit(scope: Scope) -> int:
    return NO_LIMIT if scope.max_depth is None else min(scope.max_depth, NO_LIMIT)


# § Takes a round's pages into each host's record of what it has yielded (`web.tasks.yields`).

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
    """A `JUDGED` row for each host with a parsed page. The `allowed` hosts have no traps."""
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


# § Settles, a bucket at a time and in Arrow, the links that can change nothing but a score.
#
# Most links of a large crawl are such. For those URLs this gives the rows that `merge` would.

Places = NDArray[np.intp]

# What `discovery.pointers` gives.
POINTERS: Final = schema.columns(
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


def rescore_bucket(read: BucketReader, version: int) -> Iterator[tuple[str, pa.Table]]:
    """Gives the changes to `crawldb`, the `pointers` to other URLs, and those URLs' `records`."""
    stored, pointers = read("crawldb", CATALOG["crawldb"].stored), read("pointers", POINTERS)
    places = _places(pointers["url"], stored)
    is_known = places >= 0
    known, places = pointers.drop_columns(["host", "url"]).filter(is_known), places[is_known]

    needs_merge = np.zeros(stored.num_rows, bool)
    needs_merge[places[~_only_scores(known, stored.select(["depth", "via"]).take(places))]] = True
    is_left = ~is_known
    is_left[is_known] = needs_merge[places]
    yield "pointers", pointers.filter(is_left)
    yield "records", stored.filter(needs_merge)

    shares = pc.if_else(known["first_fetch"], known["share"], 0).fill_null(0).to_numpy()
    before = stored["score"].to_numpy()  # null is NaN, and stays so
    with np.errstate(over="ignore", invalid="ignore"):
        scores = (before + np.bincount(places, shares, stored.num_rows)).astype(np.float32)
    has_moved = (scores != before) & ~np.isnan(before) & ~needs_merge
    yield "crawldb", _as_changes(stored.filter(has_moved), scores[has_moved], version)


def _places(urls: pa.ChunkedArray, stored: pa.Table) -> Places:
    """The place of each URL's current row, or -1. Only the URLs are hashed, as they are fewer."""
    distinct = urls.combine_chunks().dictionary_encode()
    wanted_as = pc.index_in(stored["url"], distinct.dictionary).fill_null(-1).to_numpy()
    found = np.flatnonzero(wanted_as >= 0)
    found = found[np.argsort(stored["_version"].to_numpy()[found], kind="stable")]
    current = np.full(len(distinct.dictionary), -1)
    # Of a URL's versions, the last to be assigned stays.
    current[wanted_as[found]] = np.where(stored["_deleted"].to_numpy()[found], -1, found)
    return np.asarray(current[distinct.indices.to_numpy()])


def _only_scores(pointers: pa.Table, stored: pa.Table) -> NDArray[np.bool_]:
    """Which are ordinary links, by a path that is no shorter than their URL's.

    A link may also free a URL that only barren pages had linked to.
    """
    is_ordinary = pc.and_not(pc.equal(pointers["hops"], 0), pointers["sitemap"])
    is_ordinary = pc.and_(is_ordinary, pointers["lastmod"].is_null())
    frees = pc.and_(stored["via"].is_valid(), pc.equal(pointers["via"], FRUITFUL))
    is_ordinary = pc.and_not(is_ordinary, frees)
    depth = pointers["depth"]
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


# § Spares update's joins the links of a large crawl that change only a score.


class Links(NamedTuple):
    pointers: DataFrame  # those that are still to be merged
    records: TableParts  # of CrawlDb, with at least their URLs' rows
    rescored: TableParts = ()  # the changes that the others made


def settle_scores(txn: Transaction, pointers: DataFrame) -> Links:
    crawldb = txn.state.table("crawldb")
    if not txn.suits_bucket_tasks("crawldb"):
        return Links(pointers, crawldb.parts)
    staged = txn.write(SCRATCH, pointers, crawldb.buckets)
    task = partial(rescore_bucket, version=txn.next_version())
    results = txn.map_buckets("crawldb", {"crawldb": crawldb.parts, "pointers": staged}, task)
    left = (*results.rest_of(staged), *results.output("pointers"))
    rows = txn.reader.in_place(txn.reader.files(left, POINTERS), left, "host")
    return Links(
        rows.select(*pointers.columns),
        (*results.rest_of(crawldb.parts), *results.output("records")),
        results.output("crawldb"),
    )
