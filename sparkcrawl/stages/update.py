"""The update stage merges a round's results and links into CrawlDb and HostDb, in one commit.

`update` is the entry point, and `_apply_round` has its steps: decide which responses are believed,
find the links, and apply both. The transforms above it compute CrawlDb's new rows, from the `link_`
columns that `links.by_target` explains. `crawldb.apply_changes` stores those rows, marks duplicates
and updates HostDb.
"""

import time
from dataclasses import dataclass
from datetime import datetime
from typing import Final

from pyspark.sql import DataFrame

from sparkcrawl.config import Schedule, Scope
from sparkcrawl.metrics.notices import host_notices, notice_lines, notices, warning_lines
from sparkcrawl.metrics.rounds import prefixed, record
from sparkcrawl.results import UpdateSummary
from sparkcrawl.spark.optimizer import at, hashed
from sparkcrawl.spark.sql import URL_KEY, assign, one_of
from sparkcrawl.stages import hostdb, refusals, shutouts
from sparkcrawl.stages.changes import IMPORTED, LIVE, NO_PAGE, as_changes, remembering
from sparkcrawl.stages.context import CrawlContext, logger
from sparkcrawl.stages.crawldb import apply_changes, expect_changes
from sparkcrawl.stages.links import (
    by_target,
    find_inlinks,
    of_own_sites,
    with_admission,
    with_tried,
)
from sparkcrawl.stages.refusals import STANDS_FOR, TARGET
from sparkcrawl.stages.rescoring import Links, settle_scores
from sparkcrawl.stages.robots import recheck
from sparkcrawl.stages.schedule import (
    STANDS_FOR_NONE,
    after_fetch,
    default_interval,
)
from sparkcrawl.stages.scope import MOVED, Roots, roots_of
from sparkcrawl.stages.yields import update_yields
from sparkcrawl.store import schema
from sparkcrawl.store.schema import CATALOG
from sparkcrawl.store.state import Segment
from sparkcrawl.store.transaction import SCRATCH, Transaction, withhold
from sparkcrawl.values import DAY
from sparkcrawl.web.traps import FRUITFUL

# Sitemaps that list each other as changed "now" would keep each other due for ever. So a sitemap's
# own index may make it due at any time, but any other listing only once in this many seconds.
_LISTING_PAUSE: Final = DAY

_BEHIND_COOKIE: Final = "(link_cookie AND status = 'redir_temp') IS TRUE"


def tried(fetches: DataFrame) -> DataFrame:
    """Returns the fetches that were not deferred."""
    return fetches.where("outcome != 'deferred'")


def results(
    fetches: DataFrame, pages: DataFrame, now: datetime, any_missing: bool = True
) -> DataFrame:
    """Returns the result of each URL that was tried, from both its fetch and its parse."""
    # Whether the host served no page at all in this round. That matters only for a missing one.
    is_lone = f"NOT max({one_of('outcome', LIVE)}) OVER (PARTITION BY host)"
    return (
        tried(fetches)
        .join(hashed(_parsed(pages)), URL_KEY, how="left")
        .selectExpr(
            *URL_KEY,
            "if(parse_failed, 'parse_failed', outcome) AS outcome",
            f"if({one_of('outcome', LIVE)} AND doubtful_size IS NULL, parse_reason, reason) AS why",
            f"{is_lone if any_missing else 'false'} AS is_lone",
            f"date_trunc('millisecond', nvl(started_at, {at(now)})) AS fetched_at",
            *("new_signature", "new_is_listing"),
            f"if(location IS NULL, NULL, {TARGET}) AS new_redirect_target",
            *("new_gist", "new_notice_hash", "new_is_alias", "expires_at"),
            *("doubtful_size AS new_doubtful_size", "signals AS new_signals"),
            "etag AS new_etag",
            "last_modified AS new_last_modified",
        )
    )


def merge(targets: DataFrame, outcomes: DataFrame, schedule: Schedule, now: datetime) -> DataFrame:
    """Returns the changes that a round's inlinks and `outcomes` make to CrawlDb.

    `targets` has each URL that was linked to or tried, with its CrawlDb row if it has one.
    """
    rows = remembering(targets).join(hashed(outcomes), URL_KEY, how="left")
    rows = rows.where("old_status IS NOT NULL OR admitted")
    rows = _after_links(rows, default_interval(schedule), now)
    if "link_lastmod" in rows.columns:
        rows = _after_lastmods(rows, now)
    rows = rows.where(f"outcome IS NOT NULL OR is_changed OR {_BEHIND_COOKIE}")
    return as_changes(_after_cookie_redirects(after_fetch(rows, schedule), now))


def after_reparse(crawldb: DataFrame, pages: DataFrame) -> DataFrame:
    """Returns the changes for pages that were parsed again. Their schedules and links stay."""
    rows = remembering(crawldb.join(hashed(_parsed(pages)), URL_KEY))
    parsed = one_of("status", (*LIVE, "duplicate", "parse_failed"))
    return as_changes(
        assign(
            rows.where(f"{parsed} OR {STANDS_FOR_NONE}"),
            status=f"""CASE WHEN parse_failed THEN 'parse_failed'
                WHEN stands_for IS NOT NULL THEN stands_for
                WHEN status = 'parse_failed' OR {STANDS_FOR_NONE} THEN 'fetched' ELSE status END""",
            reason="if(reason <=> 'throttled' OR retries > 0 OR on_hold, reason, parse_reason)",
            signature="nvl(new_signature, signature)",
            gist="new_gist",
            notice_hash="new_notice_hash",
            is_alias="new_is_alias",
        )
    )


def _parsed(pages: DataFrame) -> DataFrame:
    return pages.selectExpr(
        *URL_KEY,
        "outcome = 'failed' parse_failed",
        "reason parse_reason",
        "signature new_signature",
        "outcome = 'sitemap' new_is_listing",
        "gist new_gist",
        "notice_hash new_notice_hash",
        "canonical != url new_is_alias",
        "if(noindex, NULL, unavailable_after) expires_at",
        f"{STANDS_FOR} stands_for",
    )


def _after_links(rows: DataFrame, interval: int, now: datetime) -> DataFrame:
    """Applies inlinks: fills in the rows of new URLs, and updates score, depth and hops.

    A known URL earns a share only from a page's first fetch, so that recrawls do not inflate
    scores.
    """
    is_new = "old_status IS NULL"
    earned = f"if({is_new}, nvl(link_share, 0), score + nvl(link_first_share, 0))"
    score, depth = f"greatest(float({earned}), link_carried)", "least(depth, link_depth)"
    # A missing sitemap may redirect to a page, fetched earlier or in this round.
    is_page = "signature IS NOT NULL OR (outcome <=> 'fetched' AND new_is_listing IS FALSE)"
    named_sitemap = f"link_sitemap AND NOT ({is_page})"
    frees = f"link_via = {FRUITFUL}"
    fresh = {
        "domain": "link_domain",
        "status": "'unfetched'",
        "next_fetch": at(now),
        "interval": str(interval),
        "default_interval": str(interval),
        "retries": "0",
        "max_depth": "link_max_depth",
        "metadata": "nvl(link_metadata, map())",
    }
    return assign(
        rows,
        **{name: f"if({is_new}, {value}, `{name}`)" for name, value in fresh.items()},
        score=score,
        depth=depth,
        hops="least(hops, link_hops)",
        via=f"if({frees}, NULL, if({is_new}, link_via, via))",
        seed_target="if(link_depth = 0 AND NOT depth <=> 0, true, seed_target)",
        is_foreign=f"if(link_foreign AND ({is_new} OR is_foreign), true, NULL)",
        reach="link_reach",
        stays_keeper=f"outcome IS NULL AND status != 'duplicate' AND {score} >= score",
        sitemap=f"(sitemap OR {named_sitemap}) IS TRUE",
        is_changed=f"""NOT ({score} <=> score AND {depth} <=> depth)
            OR ({named_sitemap} AND sitemap IS NOT TRUE)
            OR ({frees} AND via IS NOT NULL) OR link_reach = {MOVED}""",
    )


def _after_lastmods(rows: DataFrame, now: datetime) -> DataFrame:
    """Makes a URL due if a sitemap or feed says that it has changed since its last fetch."""
    is_stale = f"""(link_lastmod > last_fetch AND outcome IS NULL AND status != 'denied'
        AND (is_listing IS NOT TRUE OR (link_hops > 0 AND link_hops = hops)
            OR last_fetch < {at(now, -_LISTING_PAUSE)})) IS TRUE"""
    return assign(
        rows,
        next_fetch=f"if({is_stale}, least(next_fetch, {at(now)}), next_fetch)",
        scheduled_wait=f"if({is_stale}, 0, scheduled_wait)",
        is_changed=f"is_changed OR {is_stale}",
    )


def _after_cookie_redirects(rows: DataFrame, now: datetime) -> DataFrame:
    """Makes a redirecting URL due if a redirect that sets a cookie leads back to it.

    Its next fetch follows the whole chain in one task, which keeps the cookie.
    """
    return assign(
        rows,
        next_fetch=f"if({_BEHIND_COOKIE}, least(next_fetch, {at(now)}), next_fetch)",
        scheduled_wait=f"if({_BEHIND_COOKIE}, 0, scheduled_wait)",
    )


# The stage: it reads the round, applies it, and commits.


def update(context: CrawlContext, number: int, *, counts_as_round: bool = False) -> UpdateSummary:
    """Applies a parsed round to CrawlDb and HostDb, and commits that with its metrics."""
    started, now = time.monotonic(), context.clock.now()
    logger.info(f"update, round {number}")
    with context.transaction() as txn:
        segment = txn.state.segment(number)
        rows = segment.urls + segment.counts["links"]
        fetched = segment.counts.get("fetched", 0)
        urls, roams = max(txn.state.total("urls"), rows), context.config.scope.mode != "seed-hosts"
        expect_changes(txn, rows, urls=urls, new_pages=fetched, new_hosts=roams)
        known_notices = txn.state.notices
        moved = _apply_round(context, txn, segment, now)
        counts = {"new_urls": moved["urls"], "changed_urls": moved["changed"]}
        totals = {name: txn.state.total(name) for name in ("urls", "hosts")}
        totals["shutouts"] = txn.state.shutout_count
        statuses = prefixed("status", {name: txn.state.total(name) for name in schema.STATUSES})
        values = {**counts, **totals, **statuses, "seconds": time.monotonic() - started}
        record(txn, number, "update", values, now)
        txn.change(lambda state: state.with_segment(state.segment(number).after("update")))
        if counts_as_round and not is_imported(segment):
            pages = requests_made(segment)
            txn.change(lambda state: state.with_run(context.run_id, rounds=1, pages=pages))
        summary = UpdateSummary(
            segment=number,
            new_urls=moved["urls"],
            changed_urls=moved["changed"],
            shutouts=notices(each for each in txn.state.shutouts if each.segment == number),
            shutout_count=txn.state.shutout_count,
            notices=host_notices(txn.state.notices),
            notice_count=txn.state.notice_count,
        )
        context.commit(txn, "update", summary)
    news = host_notices(each for each in txn.state.notices if each not in known_notices)
    for line in (
        *warning_lines(summary["shutouts"], summary["shutout_count"]),
        *notice_lines(news, summary["notice_count"]),
    ):
        logger.warning(line)
    return summary


def is_imported(segment: Segment) -> bool:
    """Returns whether a segment's responses are from an archive, and not from requests."""
    return IMPORTED in segment.counts


def requests_made(segment: Segment) -> int:
    if is_imported(segment):
        return 0
    return segment.urls - segment.counts.get("deferred", 0) - segment.counts.get("denied", 0)


@dataclass(frozen=True)
class _Responses:
    """A round's responses, as update believes them."""

    fetches: DataFrame
    pages: DataFrame
    robots: DataFrame
    signs: DataFrame  # see `hostdb.signs`
    decisions: shutouts.Decisions
    any_missing: bool  # whether an outcome may be one of `NO_PAGE`


def _apply_round(
    context: CrawlContext, txn: Transaction, segment: Segment, now: datetime
) -> dict[str, int]:
    """Applies the round's responses and links, and returns how CrawlDb's totals moved."""
    config = context.config
    responses = _believed_responses(context, txn, segment, now)

    yields, linking = update_yields(txn, segment, responses.pages, config.scope)
    roots = _roots(txn, segment, config.scope)
    links = _find_links(txn, segment, responses, linking, roots)

    renders = config.fetch.render != "never"
    moved = apply_changes(
        txn,
        _changes(txn, links, responses, roots, config.schedule, now),
        now,
        any_signed=segment.counts.get("fetched", 0) > 0,
        health=hostdb.health(responses.signs, _own(txn, segment, "latency"), yields, renders),
    )
    shutouts.ask_again(txn, responses.decisions, now)
    recheck(context, txn, segment, now)
    return moved


def _believed_responses(
    context: CrawlContext, txn: Transaction, segment: Segment, now: datetime
) -> _Responses:
    """Returns the round's responses, each with the outcome that update believes.

    A URL fails if its host has been down for days, and is held if its host has shut us out. A page
    that stands for a 404, a redirect or a wall is read as that. An archive's responses do not show
    how a host treats us today, so they bring no signs and no shutout.
    """
    fetches, robots = (_own(txn, segment, name) for name in ("fetches", "robots"))
    if is_imported(segment):
        unasked = assign(fetches, reason="string(NULL)", http_status="int(NULL)")
        signs = hostdb.signs(unasked, robots.limit(0))
    else:
        signs = hostdb.signs(fetches, robots)
    if segment.counts.get("throttled") or segment.counts.get("deferred"):
        fetches = hostdb.out_of_patience(fetches, signs, txn.read("hostdb"), now)

    pages = _own(txn, segment, "pages")
    stand_ins = _find_stand_ins(txn, segment, pages)
    if any_stand_in := stand_ins is not None:
        fetches = refusals.with_findings(fetches, stand_ins)
    decisions = shutouts.Decisions()
    if not is_imported(segment):
        decisions = shutouts.judge_hosts(context, txn, segment, fetches, any_stand_in)
    fetches = shutouts.with_holds(txn, fetches, decisions)
    if any_stand_in:
        withhold(txn, "pages", segment.number, refusals.unbelieved(fetches))
        pages = _own(txn, txn.state.segment(segment.number), "pages")
    any_missing = any_stand_in or any(map(segment.counts.get, NO_PAGE))
    return _Responses(fetches, pages, robots, signs, decisions, any_missing)


def _find_stand_ins(txn: Transaction, segment: Segment, pages: DataFrame) -> DataFrame | None:
    """Returns the round's `refusals.findings`, or None if there are none."""
    if segment.counts.get("may_stand_in") == 0 and not txn.state.shutout_count:
        return None
    versions = txn.reader.scan("crawldb", txn.state.table("crawldb").parts)
    parts = txn.write(SCRATCH, refusals.findings(pages, txn.read("shutouts"), versions))
    return txn.reader.files(parts, refusals.FINDINGS) if parts else None


def _roots(txn: Transaction, segment: Segment, scope: Scope) -> Roots:
    # A task can follow a seed's redirect to another host only if its mode is not `host`.
    by_path = bool(segment.counts.get("followed")) and segment.mode != "host"
    return roots_of(txn.reader, txn.state, scope, by_path=by_path)


def _find_links(
    txn: Transaction, segment: Segment, responses: _Responses, linking: DataFrame, roots: Roots
) -> Links:
    """Returns the inlinks from the `linking` pages, from redirects and from robots.txt."""
    fetches, robots, scope = responses.fetches, responses.robots, roots.settings
    if txn.state.total("confined") and scope.mode != "web":
        robots = of_own_sites(robots, fetches, roots)
    dated = bool(segment.counts.get("sitemaps"))
    inlinks = find_inlinks(linking, fetches, robots, scope, dated)
    return settle_scores(txn, with_tried(inlinks, tried(fetches)))


def _changes(
    txn: Transaction,
    links: Links,
    responses: _Responses,
    roots: Roots,
    schedule: Schedule,
    now: datetime,
) -> DataFrame:
    """Returns the round's changes to CrawlDb, from its responses and the inlinks that are left."""
    fetches, pages = responses.fetches, responses.pages
    buckets = txn.state.table("crawldb").buckets
    removed = txn.read("hostdb").where("removed") if txn.state.total("takedowns") else None
    targets = by_target(links.inlinks, roots.settings, buckets)
    targets = with_admission(targets, roots, fetches, removed)
    # In CrawlDb's buckets, the results join both their pages and their CrawlDb rows in place.
    placed = fetches.repartition(buckets, "host")
    targets = txn.reader.look_up("crawldb", links.records, targets)
    return merge(targets, results(placed, pages, now, responses.any_missing), schedule, now)


def _own(txn: Transaction, segment: Segment, name: str) -> DataFrame:
    """Returns the segment's rows of a table.

    Spark is not told of their buckets, or it might shuffle CrawlDb to match them.
    """
    rows = txn.reader.files(segment.parts.get(name, ()), CATALOG[name].stored)
    return rows.where("NOT _deleted") if CATALOG[name].key else rows
