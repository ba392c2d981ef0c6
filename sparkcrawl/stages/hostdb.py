"""Keeps HostDb, which has a row for each host with its counts of URLs and its health.

`move_hosts` updates the rows from CrawlDb's changes and the round's requests, with no recount.
`read_hosts` gives the view that users see, whose columns are in `store/views.py`.
"""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any, Final

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.spark.optimizer import DOMAIN_OF_GROUP, at, hashed
from sparkcrawl.spark.sql import ORIGIN, assign, one_of
from sparkcrawl.stages.changes import IS_NAMED, IS_SEED, LIVE
from sparkcrawl.stages.pacing import PacingTable, read_pacing
from sparkcrawl.stages.scope import MOVED
from sparkcrawl.store.dialects import SPARK
from sparkcrawl.store.schema import HOST_COUNTS, HOSTDB, STATUSES
from sparkcrawl.store.state import Notice, State
from sparkcrawl.store.tables import TableReader, derived
from sparkcrawl.store.transaction import Transaction
from sparkcrawl.store.views import NOT_ASKED, THROTTLED, host_columns, notices_of_host
from sparkcrawl.values import DAY
from sparkcrawl.web.http.result import PRIVATE_ADDRESS

# Health: what a round's requests say of each host.

UNAVAILABLE: Final = "host_unavailable"

_PERCENTILES: Final = ("p50_ms", "p95_ms", "p99_ms")
# Fewer failures than these, with no answer beside them, may be a few broken pages.
_FAILURES_OF_A_HOST: Final = 3
_MANY_SHELLS: Final = 5
# The URLs of a host that only ever says "later" fail after so long.
_PATIENCE: Final = 3 * DAY

_IS_DOWN: Final = f"""(http_status >= 500 OR {one_of("reason", THROTTLED)}
    OR reason IN ('dns', 'connection', 'timeout', 'tls')
    OR (is_robots OR outcome = 'failed' AND nvl(http_status, 407) = 407)
        AND reason NOT IN ('blocked', 'bad_url', 'robots_unavailable'))
    AND reason != 'challenge'"""

_NOTICES: Final = notices_of_host(SPARK)

# SQL for how many rounds in a row a host has failed, if it never gave a page. Its first "later"
# does not count.
DEAD_ROUNDS: Final = f"""if(ok + duplicate = 0 AND NOT {one_of("silent_cause", NOT_ASKED)},
    silent_rounds - int({one_of("silent_cause", THROTTLED)}), 0)"""


def signs(fetches: DataFrame, robots: DataFrame) -> DataFrame:
    """Returns a row for each of the round's hosts: its failures, and whether it `is_up`.

    If it gave nothing, `silent` has the cause.
    """
    columns = ("host", "reason", "http_status")
    rows = fetches.selectExpr(*columns, "outcome", "lineage.depth", "false is_robots").union(
        robots.selectExpr(*columns, "NULL", "NULL", "true")
    )
    rows = assign(rows, is_down=f"({_IS_DOWN}) IS TRUE")
    weight = f"if(is_robots OR outcome = 'throttled', {_FAILURES_OF_A_HOST}, 1)"
    # A cause is aggregated as its place in this list, since Spark aggregates text by sorting.
    causes = ("dns", "tls", "timeout", "connection", "proxy", *THROTTLED, "http_500", "http_502")
    place = f"array_position(array{causes}, reason)"
    counted = rows.groupBy("host").agg(
        F.expr("max(http_status IS NOT NULL) answered"),
        F.expr("count_if(reason = 'dns') new_dns_failures"),
        F.expr("count_if(reason IN ('connection', 'timeout', 'tls')) new_connection_failures"),
        F.expr("max(http_status IS NOT NULL AND NOT is_down AND NOT is_robots) is_up"),
        F.expr(f"sum(if(is_down, {weight}, 0)) failures"),
        F.expr(f"max(if(is_down, {place}, 0)) cause"),
        F.expr(f"max(reason <=> '{PRIVATE_ADDRESS}' AND NOT is_robots) is_private"),
        F.expr("max(reason <=> 'robots' AND depth <=> 0) forbids_seed"),
    )
    silent = f"""CASE WHEN is_up THEN NULL
        WHEN failures >= {_FAILURES_OF_A_HOST}
            THEN nvl(get(array{causes}, int(cause) - 1), 'no usable response')
        WHEN is_private THEN '{PRIVATE_ADDRESS}' WHEN forbids_seed THEN 'robots' END"""
    return assign(counted, silent=silent).drop("failures", "cause", "is_private", "forbids_seed")


def health(found: DataFrame, latency: DataFrame, judged: DataFrame, renders: bool) -> DataFrame:
    """Adds latency percentiles, and what `yields.judge` found, to the `signs` of each host."""
    yielded = judged.selectExpr(
        "host",
        "0 shell_pages" if renders else "shell_pages",
        "via_room new_via_room",
        "traps new_traps",
    )
    rows = found.join(hashed(latency.select("host", *_PERCENTILES)), "host", how="left")
    return rows.join(hashed(yielded), "host", how="left")


def after_requests(now: datetime) -> dict[str, str]:
    """Returns SQL for the new values of a HostDb row that is joined with its `health`.

    Failures add up until the host responds.
    """
    # A seed that robots.txt forbids says little of a host whose other pages are stored.
    silent = "if(silent = 'robots' AND ok + nvl(moved_ok, 0) > 0, NULL, silent)"
    stays = f"is_up IS NOT TRUE AND {silent} IS NULL"
    pages = "ok + duplicate + nvl(moved_ok + moved_duplicate, 0)"
    is_shells = f"shell_pages >= least({_MANY_SHELLS}, ({pages}) / 2)"
    return {
        **{
            name: f"if(answered, 0, {name}) + nvl(new_{name}, 0)"
            for name in ("dns_failures", "connection_failures")
        },
        **{f"latency_{name}": f"nvl({name}, latency_{name})" for name in _PERCENTILES},
        "silent_cause": f"if({stays}, silent_cause, {silent})",
        "silent_since": f"""CASE WHEN {stays} THEN silent_since
            WHEN {silent} IS NOT NULL THEN nvl(silent_since, {at(now)}) END""",
        "silent_rounds": f"""CASE WHEN {stays} THEN silent_rounds
            WHEN {silent} IS NOT NULL THEN nvl(silent_rounds, 0) + 1 END""",
        "needs_rendering": f"""CASE WHEN shell_pages = 0 THEN NULL WHEN {is_shells} THEN true
            ELSE needs_rendering END""",
        "via_room": "nvl(new_via_room, via_room)",
        "traps": "nvl(new_traps, traps)",
    }


def out_of_patience(
    fetches: DataFrame, found: DataFrame, hostdb: DataFrame, now: datetime
) -> DataFrame:
    """Fails the URLs that wait for a host which has given nothing but errors for days.

    A block defers a host's URLs and spends no retry, so they would otherwise wait for ever.
    """
    silent = found.where(f"NOT {one_of('silent', NOT_ASKED)}").select("host")
    lasting = hostdb.where(f"silent_since <= {at(now, -_PATIENCE)}").select("host")
    hosts = lasting.join(hashed(silent), "host", how="left_semi").withColumn("fails", F.lit(True))
    waits = "fails AND (outcome = 'throttled' OR reason IN ('blocked', 'robots_unavailable'))"
    return assign(
        fetches.join(hashed(hosts), "host", how="left"),
        outcome=f"if({waits}, 'failed', outcome)",
        reason=f"if({waits} AND outcome != 'failed', '{UNAVAILABLE}', reason)",
    ).drop("fails")


# Counts, which follow the CrawlDb rows that changed.

# What one CrawlDb row adds to each of its host's sums. `{0}` is empty, or `old_`.
SUMS: Final = {
    **{status: f"int({{0}}status <=> '{status}')" for status in STATUSES},
    "ok": f"int(({one_of('{0}status', LIVE)}) IS TRUE)",
    "throttled": "int({0}reason <=> 'throttled')",
    "depth_sum": "nvl({0}depth, 0)",
    "depth_count": "int({0}depth IS NOT NULL)",
}

_GOT_PAGE: Final = (*LIVE, "parse_failed")
_FLAGS: Final = {
    "seeded": IS_SEED,
    "rooted": f"{IS_NAMED} OR reach = {MOVED} OR (depth = 0 AND seed_target IS NOT TRUE)",
    "stepped": one_of("outcome", (*_GOT_PAGE, "gone")),
    "got_page": one_of("outcome", _GOT_PAGE),
}
# True of a host with URL patterns that generate must cap, as they may be traps.
_IS_WATCHED: Final = "(size(via_room) > 0) IS TRUE"
_BLANK: Final = {
    **dict.fromkeys((*SUMS, "steps", "connection_failures", "dns_failures"), "0"),
    **dict.fromkeys(("seed", "in_scope", "removed", "has_baseline"), "false"),
    "metadata": "map()",
}


def movements(changes: DataFrame, any_local_seed: bool = False) -> DataFrame:
    """Returns for each host the change in each of its counts, and whether it took a step."""
    seen = ("status", "reason", "depth")
    same = " AND ".join(f"{column} <=> old_{column}" for column in seen)
    moved = changes.where(f"outcome IS NOT NULL OR reach = {MOVED} OR NOT ({same})")
    moved = moved.withColumn("domain_length", F.length("domain"))
    # Aggregating text would slow every large inject down.
    origins = f"collect_set(if(is_local_seed, {ORIGIN}, NULL))" if any_local_seed else "array()"
    return moved.groupBy("host").agg(
        F.expr(f"{origins} new_origins"),
        F.expr(f"{DOMAIN_OF_GROUP} domain"),
        *(F.expr(f"sum({v.format('')} - {v.format('old_')}) moved_{n}") for n, v in SUMS.items()),
        *(F.expr(f"max(({flag}) IS TRUE) {name}") for name, flag in _FLAGS.items()),
    )


def move_hosts(
    hostdb: DataFrame, moves: DataFrame, healths: DataFrame | None, now: datetime
) -> DataFrame:
    """Returns the HostDb rows that change, still with their `moved_` columns."""
    rows = moves if healths is None else moves.join(hashed(healths), "host", how="full")
    rows = with_host_row(rows, hostdb).where("domain IS NOT NULL")
    has_deltas = "stepped AND has_baseline"
    moved = assign(
        rows,
        old_notices=_NOTICES,
        was_watched=_IS_WATCHED,
        **{name: f"{name} + nvl(moved_{name}, 0)" for name in SUMS},
        **{f"delta_{n}": f"if({has_deltas}, moved_{n}, delta_{n})" for n in HOST_COUNTS},
        **({} if healths is None else after_requests(now)),
        has_baseline="has_baseline OR got_page IS TRUE",
        steps="steps + int(stepped IS TRUE)",
        last_step=f"if(stepped, {at(now)}, last_step)",
        seed="seed OR seeded IS TRUE",
        in_scope="in_scope OR rooted IS TRUE",
        seed_origins="""if(size(new_origins) > 0,
            array_union(nvl(seed_origins, array()), new_origins), seed_origins)""",
    )
    return moved.selectExpr(
        *(*HOSTDB.names, "is_new", *(f"moved_{name}" for name in SUMS)),
        f"NOT {_NOTICES} <=> old_notices AS has_news",
        f"int({_IS_WATCHED}) - int(was_watched) AS moved_watched",
    )


def with_host_row(rows: DataFrame, hostdb: DataFrame) -> DataFrame:
    """Joins rows of `host` and `domain` with their HostDb rows, or blank ones where `is_new`."""
    joined = hashed(rows.withColumnRenamed("domain", "new_domain")).join(hostdb, "host", how="left")
    return assign(
        joined,
        **{name: f"nvl({name}, {blank})" for name, blank in _BLANK.items()},
        domain="nvl(domain, new_domain)",
        is_new="domain IS NULL",
    ).drop("new_domain")


def miscounted(hostdb: DataFrame, crawldb: DataFrame) -> DataFrame:
    """Returns the hosts whose sums differ from a count of CrawlDb."""
    counted = crawldb.groupBy("host").agg(
        *(F.expr(f"sum({value.format('')}) counted_{name}") for name, value in SUMS.items())
    )
    agree = " AND ".join(f"{name} <=> nvl(counted_{name}, 0)" for name in SUMS)
    return hostdb.join(counted, "host", how="full").where(f"NOT ({agree})").select("host")


# HostDb as users and rules see it.


def host_view(
    hostdb: DataFrame, pacing: PacingTable, loaded: Mapping[str, str], now: datetime
) -> DataFrame:
    """Returns the stored rows, with their keys' blocks, totals and the operator's own columns."""
    return pacing.onto(hostdb, "host").selectExpr(
        *host_columns(SPARK, loaded),
        f"(unix_millis({at(now)}) - unix_millis(last_step)) / 1000 AS seconds_since_step",
    )


def read_hosts(reader: TableReader, state: State, mode: str, now: datetime) -> DataFrame:
    paces = read_pacing(reader, state, mode)
    return host_view(reader.table(state, "hostdb"), paces, state.host_columns, now)


# A commit lists at most this many notices, and as many shutouts.
LISTED: Final = 20


def relist_notices(txn: Transaction) -> None:
    """Copies the first rows of the view `notices` into the commit, for `status` and summaries."""
    rows = derived("notices", txn.read("hostdb")).orderBy(
        F.desc("pages"), "host", "cause", "detail"
    )
    first, count = first_listed(rows.drop("pages"))
    listed = tuple(Notice(**row) for row in first)
    txn.change(lambda state: replace(state, notices=listed, notice_count=count))


def first_listed(ordered: DataFrame) -> tuple[list[dict[str, Any]], int]:
    """Returns the first `LISTED` rows, with `since` in seconds, and the count of all rows."""
    rows = ordered.withColumn("since", F.expr("unix_millis(since) / 1000"))
    first = [row.asDict() for row in rows.take(LISTED)]
    return first, len(first) if len(first) < LISTED else rows.count()
