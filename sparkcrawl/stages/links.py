"""Finds the URLs that a round leads to, and decides which of them CrawlDb admits.

An inlink is one way to a URL: a link, a redirect, or a sitemap that robots.txt names. It takes its
score and depth from its source's link context, which is the column `lineage`.
"""

from dataclasses import replace
from typing import Final

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.config import Scope
from sparkcrawl.spark.optimizer import DOMAIN_OF_GROUP, hashed
from sparkcrawl.spark.sql import NO_LIMIT, URL_KEY, assign
from sparkcrawl.stages.scope import MOVED, SITEMAP, Roots, reach_of_redirect
from sparkcrawl.web.http.result import SETS_COOKIE
from sparkcrawl.web.traps import FRUITFUL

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


def find_inlinks(
    pages: DataFrame, fetches: DataFrame, robots: DataFrame, scope: Scope, dated: bool = False
) -> DataFrame:
    """Returns a row for each link, redirect and named sitemap within the depth and hop limits.

    If `dated`, the rows have a `lastmod`, which only a round with sitemaps or feeds needs. Barren
    `pages` come with a `links_via`, from `yields.with_via`.
    """
    links = _links(pages, dated)
    named = robots.selectExpr("lineage", "explode(sitemaps) link")
    found = (
        _as_inlinks(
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
            _as_inlinks(
                _redirects(fetches),
                hops="nvl(lineage.hops, 0) + 1",
                cookie="sets_cookie",
                via="lineage.via",
                reach="reach",
            )
        )
        .union(
            _as_inlinks(
                named.where("link.rejected IS NULL"),
                depth="lineage.depth + 1",
                sitemap="true",
                # The host of a sitemap may be out of scope, and must not name more of them.
                reach=f"if(lineage.sitemap, 0, {SITEMAP})",
            )
        )
    )
    found = found if dated else found.drop("lastmod")
    found = found if scope.inherit else found.drop("metadata")
    deepest = f"coalesce(max_depth, {_depth_limit(scope)})"
    return found.where(f"(depth > {deepest}) IS NOT TRUE AND hops <= {scope.max_hops}")


def of_own_sites(robots: DataFrame, fetches: DataFrame, roots: Roots) -> DataFrame:
    """Leaves out the robots.txt of shared hosts, whose sitemaps list everybody's pages."""
    hosts = replace(roots, starts=None).onto_hosts(fetches.select("host", "domain").distinct())
    return robots.join(hashed(hosts.where("in_scope")), "host", how="left_semi")


def with_tried(inlinks: DataFrame, tried: DataFrame) -> DataFrame:
    """Adds an empty inlink for each tried URL, so that it is looked up in CrawlDb too."""
    own = tried.selectExpr(*URL_KEY, "length(domain) domain_length")
    return inlinks.unionByName(own, allowMissingColumns=True)


def by_target(inlinks: DataFrame, scope: Scope, buckets: int) -> DataFrame:
    """Returns one row for each URL, with its inlinks summed up in the `link_` columns."""
    limit = _depth_limit(scope)
    # Only numbers, unless metadata is inherited: anything else makes Spark aggregate by sorting.
    inherited = "max_by(metadata, struct(nvl(share, carried), string(metadata)))"
    sums = {
        "link_domain": DOMAIN_OF_GROUP,
        "link_share": "sum(share)",  # of the linking pages' scores
        "link_first_share": "sum(if(first_fetch, share, NULL))",  # of those that are new
        "link_carried": "max(carried)",  # a score that a redirect or sitemap hands on whole
        "link_depth": "min(depth)",
        "link_hops": "min(hops)",
        "link_max_depth": f"nullif(max(coalesce(max_depth, {limit})), {limit})",
        "link_sitemap": "max(sitemap)",
        "link_cookie": "max(cookie)",
        "link_via": "min(via)",  # the URL pattern that barren pages charge it to
        "link_reach": "max(reach)",  # how far it widens the scope; see `stages/scope.py`
    } | ({"link_metadata": inherited} if scope.inherit else {})
    sums |= {"link_lastmod": "max(lastmod)"} if "lastmod" in inlinks.columns else {}
    targets = inlinks.repartition(buckets, "host").groupBy(*URL_KEY)
    summed = targets.agg(*(F.expr(f"{value} {name}") for name, value in sums.items()))
    return summed if scope.inherit else assign(summed, link_metadata="NULL")


def with_admission(
    targets: DataFrame, roots: Roots, fetches: DataFrame, removed: DataFrame | None
) -> DataFrame:
    """Adds `admitted`, true if the URL may enter CrawlDb, and `link_foreign`, if out of scope."""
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
    """Returns the roots with the targets of seeds' redirects, for the round's other links too."""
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


def _as_inlinks(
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
    """Returns each row's `link` as an inlink. The arguments are SQL for its columns."""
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
