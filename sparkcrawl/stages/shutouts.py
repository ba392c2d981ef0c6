"""Tells a host that has shut us out from one with a few private pages, and holds its URLs.

A held URL keeps its status, its page and its document, and is tried again as after a failure. When
that has gone on for `HOLD_SECONDS`, the host is believed. `refusals` says which responses are
refusals, and update calls `judge_hosts`, `with_holds` and `ask_again`, in that order.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Final

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.spark.optimizer import at, first_of_each, hashed
from sparkcrawl.spark.sql import URL_KEY, assign, one_of
from sparkcrawl.stages import refusals
from sparkcrawl.stages.changes import HAS_CONTENT, HELD, LIVE, NO_PAGE, as_changes, remembering
from sparkcrawl.stages.context import CrawlContext
from sparkcrawl.stages.crawldb import make_due
from sparkcrawl.stages.hostdb import first_listed
from sparkcrawl.stages.refusals import (
    CHALLENGE,
    DOUBTED_ALONE,
    IS_REFUSAL,
    MANY,
    SAME_PAGE,
    SWEEPING,
    TARGET,
)
from sparkcrawl.store import schema
from sparkcrawl.store.state import Segment, Shutout, TableParts
from sparkcrawl.store.transaction import Transaction
from sparkcrawl.values import DAY

# A row of `shutouts`, with what else the round's update needs to know of the host.
DECISIONS: Final = schema.extended(
    schema.SHUTOUTS,
    targets=schema.TEXTS,  # a redirect to one of these is a refusal
    is_swept=schema.BOOL,  # if so, its 404s and the like are refusals too
    waiting=schema.LONG,  # pages on hold that the round did not ask for, and a stored wall
    probes=schema.LONG,  # other pages to ask for, which show whether the whole site is at fault
    _deleted=schema.BOOL,  # the shutout is over
)

# How long a shutout keeps pages. A login can be renewed, but a missing site only comes back.
HOLD_SECONDS: Final = 30 * DAY
SWEPT_HOLD_SECONDS: Final = 7 * DAY

_MANY_IN_A_ROW: Final = 20

_MAY_REFUSE: Final = ("gone", "failed", "throttled", "redir_temp", "redir_perm")
_STORED: Final = ("status", "reason", "retries", "last_fetch", "on_hold", "redirect_target")

# What is counted over a host's URLs. A page is a URL whose content is stored.
_COUNTS: Final = {
    "refused_pages": "is_page AND (counts OR (still_held AND NOT was_swept))",
    "swept_pages": "is_page AND (sweeps OR (still_held AND was_swept))",
    "doubted_pages": f"is_lone AND {one_of('why', DOUBTED_ALONE)}",
    "doubted_moves": "is_lone_move",
    "last_swept": "is_page AND sweeps AND is_late",
    "swept": "asked AND is_sweeping",
    # A URL with no status was followed in this round, perhaps from a refusal.
    "answered_pages": "(answered AND status IS NOT NULL) OR answered_earlier",
    "answers": "answered OR (on_hold AND NOT was_swept AND vanished AND NOT refused)",
    "seen_pages": "is_page AND (asked OR last_fetch >= since)",
    "last_pages": "is_page AND counts AND is_late",
    "last_new": "NOT is_page AND counts AND is_late",
    "refused_seeds": "counts AND is_plain AND depth = 0",
    "challenges": f"(counts OR still_held) AND if(asked, why, reason) = '{CHALLENGE}'",
    "held": "if(asked, refused AND outcome != 'throttled', on_hold)",
    "waiting": "is_page AND still_held",
}

# A host is swept if its pages go missing together: all that were asked for (at least 2), or three
# in four (at least 5), or the last 20 of the round. So it is if its one answer is doubted.
_IS_SWEPT: Final = f"""(
    swept_pages >= CASE WHEN answered_pages > 0 THEN greatest({MANY}, 3 * answered_pages)
        WHEN doubted_pages > 0 OR {one_of("old_reason", DOUBTED_ALONE)} THEN 1 ELSE 2 END
    OR last_swept >= {_MANY_IN_A_ROW})"""
# A host has shut us out if any one of these is true.
_SIGNS: Final = (
    _IS_SWEPT,
    "challenges > 0",
    # At least 2 pages were refused, and no more than that answered.
    "refused_pages >= greatest(answered_pages, 2)",
    # Over a quarter were refused, such as 3 of 10. Fewer than 5 do not count once some page has
    # answered and all have been asked for: on a site of 10 pages, those 3 are merely private.
    f"""refused_pages * 3 > answered_pages
        AND (refused_pages >= {MANY} OR answered_pages = 0 OR seen_pages < pages)""",
    # The round ended in refusals. Links to a members' area do that too, so new URLs need more.
    f"last_pages >= {MANY} OR last_new >= greatest({MANY}, answers + 1)",
    # It has never let us in.
    "pages = 0 AND answers = 0 AND refused_seeds > 0",
    # A shutout goes on while 5 pages are still refused, or while nothing has answered.
    f"since IS NOT NULL AND (refused_pages >= {MANY} OR (refused_pages = 0 AND answers = 0))",
)


def judge(
    suspects: DataFrame,
    fetches: DataFrame,
    crawldb: DataFrame,
    hostdb: DataFrame,
    segment: int,
    started: datetime,
) -> DataFrame:
    """Returns a `DECISIONS` row for each suspect that is shut out, or was until this round."""
    sizes = hostdb.selectExpr("host", "ok + duplicate pages")
    counted = (
        _evidence(hashed(suspects).join(sizes, "host"), fetches, crawldb)
        .groupBy("host", "pages", "since", "old_reason", "old_location", "old_gist")
        .agg(
            *(F.expr(f"count_if({test}) {name}") for name, test in _COUNTS.items()),
            F.expr("mode(if(refused, if(target IS NULL, why, 'redirect'), NULL)) new_reason"),
            F.expr("mode(if(is_sweeping, why, NULL)) swept_reason"),
            F.expr(f"mode(if(why = '{SAME_PAGE}', wall, NULL)) new_gist"),
            F.expr("mode(if(refused, target, NULL)) new_location"),
            F.expr("collect_set(if(refused AND NOT is_plain, target, NULL)) targets"),
        )
    )
    mostly_swept = f"{_IS_SWEPT} AND swept_pages > refused_pages"
    reason = f"nvl(if({mostly_swept}, swept_reason, new_reason), old_reason)"
    oldest = [at(started, -seconds) for seconds in (SWEPT_HOLD_SECONDS, HOLD_SECONDS)]
    # A shutout that turns into missing pages starts its time on hold again.
    since = f"if({mostly_swept} AND NOT {one_of('old_reason', SWEEPING)}, NULL, since)"
    has_lasted = f"({since} <= if({one_of(reason, SWEEPING)}, {', '.join(oldest)})) IS TRUE"
    is_untested = f"{_IS_SWEPT} AND since IS NULL AND answered_pages = 0"
    rows = assign(
        counted,
        _deleted=f"NOT ({' OR '.join(f'({sign})' for sign in _SIGNS)})",
        was_shut="since IS NOT NULL",
        reason=reason,
        location=f"if({reason} = 'redirect', nvl(new_location, old_location), NULL)",
        since=f"nvl({since}, {at(started)})",
        is_swept=_IS_SWEPT,
        gist="nvl(new_gist, old_gist)",
        waiting="waiting + int(old_gist IS NOT NULL)",
        # With no page to lose, the usual schedule applies.
        held=f"if(pages > 0 AND NOT {has_lasted}, held + if({_IS_SWEPT}, swept, 0), 0)",
        segment=str(segment),
        # Enough other pages that, if all answer, the missing ones are under three in four,
        # or that a moved one is not over a quarter, though one of them may be its target.
        probes=f"if({is_untested}, swept_pages div 3 + 1, 4 * doubted_moves)",
    )
    return rows.where("was_shut OR NOT _deleted").select(*DECISIONS.names)


def _evidence(suspects: DataFrame, fetches: DataFrame, crawldb: DataFrame) -> DataFrame:
    """Returns the suspects' URLs that bear on the decision, each with flags for what it shows."""
    asked = fetches.where(
        f"started_at IS NOT NULL AND (outcome != 'throttled' OR reason = '{CHALLENGE}')"
    ).selectExpr(
        *URL_KEY,
        *("outcome", "started_at", "reason why", "lineage.depth"),
        "gist wall" if "gist" in fetches.columns else "string(NULL) wall",
        f"{TARGET} target",
        f"{IS_REFUSAL} is_plain",
    )
    urls = hashed(asked).join(crawldb.select(*URL_KEY, *_STORED), URL_KEY, how="full")
    urls = urls.join(hashed(suspects), "host").where(
        "outcome IS NOT NULL OR on_hold OR redirect_target IS NOT NULL OR last_fetch >= since"
    )
    # The login page itself answers everyone.
    is_inside = f"NOT ({refusals.IS_LOGIN_PAGE} OR {refusals.BARE_URL} <=> old_location)"
    is_page = f"({one_of('status', HAS_CONTENT)}) IS TRUE"
    latest_target = "if(outcome IS NULL, redirect_target, target)"
    shared = f"count({latest_target}) OVER (PARTITION BY host, {latest_target}) > 1"
    # The one answer that the host gave for a known URL, where it has other pages to compare with.
    is_lone = f"""(outcome IS NOT NULL AND {is_page} AND pages > 1
        AND since IS NULL AND on_hold IS NOT TRUE
        AND count_if(outcome IS NOT NULL AND status != 'unfetched') OVER (PARTITION BY host) = 1)"""
    is_lone_move = f"""{is_lone} AND outcome = 'redir_temp' AND target IS NOT NULL
        AND NOT is_plain AND pages > 2"""
    urls = assign(
        urls,
        is_lone=is_lone,
        is_lone_move=is_lone_move,
        asked="outcome IS NOT NULL",
        is_page=is_page,
        vanished=one_of("outcome", NO_PAGE),
        refused=f"""(is_plain OR (target IS NOT NULL AND {shared}) OR target = old_location
            OR ({is_lone_move})) IS TRUE""",
        is_sweeping=f"({one_of('why', SWEEPING)}) IS TRUE",
        was_swept=f"(on_hold AND {one_of('reason', SWEEPING)}) IS TRUE",
        answered=f"""({one_of("outcome", LIVE)} AND {is_inside} AND NOT is_plain
            AND NOT why <=> '{SAME_PAGE}') IS TRUE""",
        answered_earlier=f"""outcome IS NULL AND {is_page} AND {is_inside}
            AND last_fetch >= since AND retries = 0 AND on_hold IS NOT TRUE""",
        still_held="outcome IS NULL AND on_hold AND since IS NOT NULL",
    )
    # A URL that was refused before, while its host answered, says nothing new of the host.
    repeats = f"on_hold OR (retries > 0 AND {one_of('reason', refusals.REASONS)})"
    last_answer = "max(if(answered, started_at, NULL)) OVER (PARTITION BY host)"
    # Old links that have all moved to one page for good are no sign of a login.
    is_new = "nvl(status, 'unfetched') = 'unfetched' AND (is_plain OR outcome != 'redir_perm')"
    return assign(
        urls,
        counts=f"""refused AND (is_page OR ({is_new}))
            AND (since IS NOT NULL OR ({repeats}) IS NOT TRUE)""",
        sweeps="is_sweeping AND (since IS NOT NULL OR on_hold IS NOT TRUE)",
        is_late=f"(started_at < {last_answer}) IS NOT TRUE",
    )


def hold(fetches: DataFrame, decisions: DataFrame) -> DataFrame:
    """Gives the refusals of shut-out hosts the outcome `held`, and no redirect to follow."""
    holding = decisions.where("held > 0 AND NOT _deleted").select("host", "targets", "is_swept")
    is_held = f"""targets IS NOT NULL AND outcome != 'throttled'
        AND ({IS_REFUSAL} OR array_contains(targets, {TARGET})
            OR (is_swept AND {one_of("reason", SWEEPING)}))"""
    return assign(
        fetches.join(hashed(holding), "host", how="left"),
        outcome=f"if({is_held}, '{HELD}', outcome)",
        location=f"if({is_held}, NULL, location)",
    ).drop("targets", "is_swept")


def still_held(crawldb: DataFrame, decisions: DataFrame) -> DataFrame:
    """Returns the pages that are on hold, or hold the wall, though their hosts let us in again."""
    reopened = decisions.where("_deleted").selectExpr("host", "gist wall")
    pages = crawldb.where(one_of("status", HAS_CONTENT)).join(hashed(reopened), "host")
    return pages.where("on_hold OR gist = wall").select(*crawldb.columns)


def probed(crawldb: DataFrame, decisions: DataFrame) -> DataFrame:
    """Returns the other pages to ask for now, of hosts whose round had only doubtful answers."""
    hosts = decisions.where("probes > 0").selectExpr("host", "probes", "gist wall")
    pages = crawldb.where(f"on_hold IS NOT TRUE AND {one_of('status', HAS_CONTENT)}")
    others = pages.join(hashed(hosts), "host").where("(gist = wall) IS NOT TRUE")
    return first_of_each(others, "host", "next_fetch, url", "probes").select(*crawldb.columns)


def confirmed(held: DataFrame, now: datetime) -> DataFrame:
    """Returns the changes that accept these URLs' refusals.

    A redirect becomes due now, so that it is followed.
    """
    redirects = "reason LIKE 'http_30_'"
    later = "timestamp_millis(unix_millis(last_fetch) + bigint(`interval`) * 1000)"
    rows = assign(
        remembering(held),
        status=f"""CASE WHEN reason IN ('http_301', 'http_308') THEN 'redir_perm'
            WHEN {redirects} THEN 'redir_temp' ELSE 'gone' END""",
        next_fetch=f"if({redirects}, {at(now)}, {later})",
        scheduled_wait=f"if({redirects}, 0, `interval`)",
        **dict.fromkeys(("etag", "last_modified"), "NULL"),
        on_hold="false",
        lost_page="true",
    )
    return as_changes(rows)


# Update's steps, which read and write the tables.


@dataclass(frozen=True)
class Decisions:
    """The `DECISIONS` rows that a round wrote to `shutouts`, and what they call for."""

    parts: TableParts = ()
    any_held: bool = False
    any_released: bool = False  # a host answers again, and has more pages on hold
    any_probes: bool = False


def judge_hosts(
    context: CrawlContext,
    txn: Transaction,
    segment: Segment,
    fetches: DataFrame,
    any_stand_in: bool,
) -> Decisions:
    """Decides which of the round's hosts are shut out, and writes that to `shutouts`."""
    if not (any_stand_in or txn.state.shutout_count or any(map(segment.counts.get, _MAY_REFUSE))):
        return Decisions()
    with context.caching() as keep:
        suspects = keep(refusals.suspects(fetches, txn.read("shutouts")))
        if suspects.isEmpty():
            return Decisions()
        started = datetime.fromtimestamp(segment.generated_at, UTC)
        tables = txn.read("crawldb"), txn.read("hostdb")
        parts = txn.upsert("shutouts", judge(suspects, fetches, *tables, segment.number, started))
    if not parts:
        return Decisions()
    relist(txn)
    sums = pa.schema(map(DECISIONS.field, ("_deleted", "held", "waiting", "probes")))
    groups = txn.reader.totals(parts, sums, by=["_deleted"])
    return Decisions(
        parts,
        any_held=any(group["held"] for group in groups if not group["_deleted"]),
        any_released=any(group["waiting"] for group in groups if group["_deleted"]),
        any_probes=any(group["probes"] for group in groups),
    )


def with_holds(txn: Transaction, fetches: DataFrame, decisions: Decisions) -> DataFrame:
    return hold(fetches, _read(txn, decisions)) if decisions.any_held else fetches


def ask_again(txn: Transaction, decisions: Decisions, now: datetime) -> None:
    """Makes due the held pages of hosts that answer again, and the probes of new shutouts."""
    if decisions.any_probes:
        make_due(txn, probed(txn.read("crawldb"), _read(txn, decisions)), now)
    if decisions.any_released:
        held = still_held(txn.read("crawldb"), _read(txn, decisions))
        make_due(txn, held, now)


def relist(txn: Transaction) -> None:
    """Copies the latest rows of `shutouts` into the commit, for `status` and summaries."""
    rows = txn.read("shutouts").drop("gist").orderBy(F.desc("segment"), F.desc("held"), "host")
    latest, count = first_listed(rows)
    listed = tuple(Shutout(**row) for row in latest)
    txn.change(lambda state: replace(state, shutouts=listed, shutout_count=count))


def _read(txn: Transaction, decisions: Decisions) -> DataFrame:
    return txn.reader.files(decisions.parts, DECISIONS)
