"""The update command: CrawlDb, HostDb and the round's metrics change in one commit."""

import time
from datetime import datetime
from typing import Final

from pyspark.sql import DataFrame

from sparkcrawl.config import DAY, Schedule, Scope
from sparkcrawl.metrics.notices import host_notices, notice_lines, notices, warning_lines
from sparkcrawl.metrics.rounds import prefixed, record
from sparkcrawl.results import UpdateSummary
from sparkcrawl.spark.optimizer import at, hashed
from sparkcrawl.spark.sql import URL_KEY, assign, one_of
from sparkcrawl.stages import hostdb, refusals, shutouts
from sparkcrawl.stages.changes import LIVE, as_changes, remembering
from sparkcrawl.stages.context import CrawlContext, logger
from sparkcrawl.stages.crawldb import apply_changes, expect_changes
from sparkcrawl.stages.links import (
    JUDGED,
    Links,
    by_target,
    judge,
    of_own_sites,
    pointers,
    settle_scores,
    with_admission,
    with_tried,
    with_via,
)
from sparkcrawl.stages.refusals import STANDS_FOR, TARGET
from sparkcrawl.stages.robots import recheck
from sparkcrawl.stages.schedule import (
    STANDS_FOR_NONE,
    after_fetch,
    default_interval,
)
from sparkcrawl.stages.scope import MOVED, Roots, roots_of
from sparkcrawl.store import schema
from sparkcrawl.store.schema import CATALOG
from sparkcrawl.store.state import Segment, TableParts
from sparkcrawl.store.transaction import SCRATCH, Transaction, withhold
from sparkcrawl.web.traps import FRUITFUL

# § Merges a round's results and links onto the current CrawlDb rows.

# Sitemaps that list each other as changed "now" would keep each other due for ever. So only an
# index above it makes a sitemap due at any time, and others do once in this many seconds.
_LISTING_PAUSE: Final = DAY

_BEHIND_COOKIE: Final = "(link_cookie AND status = 'redir_temp') IS TRUE"


def tried(fetches: DataFrame) -> DataFrame:
    return fetches.where("outcome != 'deferred'")


def results(fetches: DataFrame, pages: DataFrame, now: datetime) -> DataFrame:
    """The result of each URL that was tried, parse included."""
    return (
        tried(fetches)
        .join(hashed(_parsed(pages)), URL_KEY, how="left")
        .selectExpr(
            *URL_KEY,
            "if(parse_failed, 'parse_failed', outcome) AS outcome",
            f"if({one_of('outcome', LIVE)} AND doubtful_size IS NULL, parse_reason, reason) AS why",
            f"NOT max({one_of('outcome', LIVE)}) OVER (PARTITION BY host) AS is_lone",
            f"date_trunc('millisecond', nvl(started_at, {at(now)})) AS fetched_at",
            *("new_signature", "new_is_listing"),
            f"if(location IS NULL, NULL, {TARGET}) AS new_redirect_target",
            *("new_gist", "new_is_alias", "expires_at"),
            *("doubtful_size AS new_doubtful_size", "signals AS new_signals"),
            "etag AS new_etag",
            "last_modified AS new_last_modified",
        )
    )


def merge(targets: DataFrame, outcomes: DataFrame, schedule: Schedule, now: datetime) -> DataFrame:
    """The rows that change. `targets` has each URL that was pointed to or tried, and its record."""
    rows = remembering(targets).join(hashed(outcomes), URL_KEY, how="left")
    rows = rows.where("old_status IS NOT NULL OR admitted")
    rows = _after_links(rows, default_interval(schedule), now)
    if "link_lastmod" in rows.columns:
        rows = _after_lastmods(rows, now)
    rows = rows.where(f"outcome IS NOT NULL OR moved OR {_BEHIND_COOKIE}")
    return as_changes(_after_cookie_redirects(after_fetch(rows, schedule), now))


def after_reparse(crawldb: DataFrame, pages: DataFrame) -> DataFrame:
    """The rows of pages that were parsed again. Their schedules and links stay as they are."""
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
        "canonical != url new_is_alias",
        "if(noindex, NULL, unavailable_after) expires_at",
        f"{STANDS_FOR} stands_for",
    )


def _after_links(rows: DataFrame, interval: int, now: datetime) -> DataFrame:
    """Applies links. A page passes on its score at its first fetch alone, so none grows."""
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
        sitemap=f"(sitemap OR {named_sitemap}) IS TRUE",
        moved=f"""NOT ({score} <=> score AND {depth} <=> depth)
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
        moved=f"moved OR {is_stale}",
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


# § The update command: CrawlDb, HostDb and the round's metrics change in one commit.


def update(context: CrawlContext, number: int, *, counts_as_round: bool = False) -> UpdateSummary:
    started, now = time.monotonic(), context.clock.now()
    logger.info(f"update, round {number}")
    with context.transaction() as txn:
        segment = txn.state.segment(number)
        rows = segment.urls + segment.counts["links"]
        fetched = segment.counts.get("fetched", 0)
        urls, roams = max(txn.state.total("urls"), rows), context.config.scope.mode != "seed-hosts"
        expect_changes(txn, rows, urls=urls, new_pages=fetched, new_hosts=roams)
        known_notices = txn.state.notices
        moved = _merge(context, txn, segment, now)
        counts = {"new_urls": moved["urls"], "changed_urls": moved["changed"]}
        totals = {name: txn.state.total(name) for name in ("urls", "hosts")}
        totals["shutouts"] = txn.state.shutout_count
        statuses = prefixed("status", {name: txn.state.total(name) for name in schema.STATUSES})
        values = {**counts, **totals, **statuses, "seconds": time.monotonic() - started}
        record(txn, number, "update", values, now)
        txn.change(lambda state: state.with_segment(state.segment(number).after("update")))
        if counts_as_round:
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


def requests_made(segment: Segment) -> int:
    return segment.urls - segment.counts.get("deferred", 0) - segment.counts.get("denied", 0)


def _own(txn: Transaction, segment: Segment, name: str) -> DataFrame:
    """Read with no regard to their buckets, so that CrawlDb's decide how the joins run."""
    rows = txn.reader.files(segment.parts.get(name, ()), CATALOG[name].stored)
    return rows.where("NOT _deleted") if CATALOG[name].key else rows


def _merge(
    context: CrawlContext, txn: Transaction, segment: Segment, now: datetime
) -> dict[str, int]:
    """Applies the round's results, less the responses that are not believed."""
    config, reader = context.config, txn.reader
    fetches, robots = (_own(txn, segment, name) for name in ("fetches", "robots"))
    signs = hostdb.signs(fetches, robots)
    if segment.counts.get("throttled") or segment.counts.get("deferred"):
        fetches = hostdb.out_of_patience(fetches, signs, txn.read("hostdb"), now)

    pages = _own(txn, segment, "pages")
    stand_ins = _find_stand_ins(txn, segment, pages)
    if any_odd := stand_ins is not None:
        fetches = refusals.with_findings(fetches, stand_ins)
    verdicts = shutouts.judge_hosts(context, txn, segment, fetches, any_odd)
    fetches = shutouts.with_holds(txn, fetches, verdicts)
    if any_odd:
        withhold(txn, "pages", segment.number, refusals.unbelieved(fetches))
        pages = _own(txn, txn.state.segment(segment.number), "pages")

    judged, linking = _judge_yields(txn, segment, pages, config.scope)
    # Only under another mode can a task follow a seed's redirect to another host.
    by_path = bool(segment.counts.get("followed")) and segment.mode != "host"
    roots = roots_of(reader, txn.state, config.scope, by_path=by_path)
    if txn.state.total("confined") and config.scope.mode != "web":
        robots = of_own_sites(robots, fetches, roots)
    dated = bool(segment.counts.get("sitemaps"))
    pointed = pointers(linking, fetches, robots, config.scope, dated)
    links = settle_scores(txn, with_tried(pointed, tried(fetches)))
    renders = config.fetch.render != "never"
    moved = apply_changes(
        txn,
        _changes(txn, links, fetches, pages, roots, config.schedule, now),
        now,
        rescored=links.rescored,
        any_signed=segment.counts.get("fetched", 0) > 0,
        health=hostdb.health(signs, _own(txn, segment, "latency"), judged, renders),
    )
    shutouts.ask_again(txn, verdicts, now)
    recheck(context, txn, segment, now)
    return moved


def _find_stand_ins(txn: Transaction, segment: Segment, pages: DataFrame) -> DataFrame | None:
    """Returns the round's `refusals.findings`, or None if there are none."""
    if segment.counts.get("may_stand_in") == 0 and not txn.state.shutout_count:
        return None
    parts = txn.write(SCRATCH, refusals.findings(pages, txn.read("shutouts")))
    return txn.reader.files(parts, refusals.FINDINGS) if parts else None


def _judge_yields(
    txn: Transaction, segment: Segment, pages: DataFrame, scope: Scope
) -> tuple[DataFrame, DataFrame]:
    """The rows of `yields.judge`, and the pages with the `via` of their links."""
    parts: TableParts = ()
    if segment.counts.get("fetched"):
        buckets, allowed = txn.state.table("yields").buckets, scope.allow_traps
        parts = txn.upsert("yields", judge(pages, txn.read("yields"), buckets, allowed))
    judged = txn.reader.files(parts, JUDGED)
    (found,) = txn.reader.totals(parts, schema.columns(barren_pages=schema.LONG))
    return judged, with_via(pages, judged, found["barren_pages"])


def _changes(
    txn: Transaction,
    links: Links,
    fetches: DataFrame,
    pages: DataFrame,
    roots: Roots,
    schedule: Schedule,
    now: datetime,
) -> DataFrame:
    buckets = txn.state.table("crawldb").buckets
    removed = txn.read("hostdb").where("removed") if txn.state.total("takedowns") else None
    targets = by_target(links.pointers, roots.settings, buckets)
    targets = with_admission(targets, roots, fetches, removed)
    placed = fetches.repartition(buckets, "host")  # as CrawlDb is, so that one shuffle serves
    targets = txn.reader.look_up("crawldb", links.records, targets)
    return merge(targets, results(placed, pages, now), schedule, now)
