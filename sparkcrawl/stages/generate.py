"""The generate stage picks the best URLs that are due, and writes them as a segment's fetch lists.

`host_allowances` works out each host's cap, delay and block. `Eligibility` applies every limit, and
`Selection` takes the best of the URLs that pass. The entry point, `generate`, reads the tables
through `plan` and commits the segments.

A URL that is not picked waits in CrawlDb for a later round. So the URLs of a blocked host wait
until the first generate after its `blocked_until`.
"""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from statistics import fmean
from typing import Final, NamedTuple

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from sparkcrawl.config import Config, Depth, Generate, Scope
from sparkcrawl.metrics.depth import DepthHistory, depth_metrics
from sparkcrawl.metrics.rounds import record
from sparkcrawl.results import DryRunSummary, GeneratedSegment, GenerateSummary
from sparkcrawl.spark.optimizer import at, hashed, parameter
from sparkcrawl.spark.sizing import task_slots
from sparkcrawl.spark.sql import NO_LIMIT, ORIGIN, URL_KEY, assign, number, one_of, text
from sparkcrawl.stages import hostdb
from sparkcrawl.stages.changes import HAS_CONTENT
from sparkcrawl.stages.context import CrawlContext, logger
from sparkcrawl.stages.crawldb import make_due
from sparkcrawl.stages.keep import check_host_rules, checked_keep
from sparkcrawl.stages.pacing import per_request
from sparkcrawl.stages.parse import hash_again_if_due
from sparkcrawl.stages.partitioning import fetch_list, partition, resolve
from sparkcrawl.stages.rules import Rules, has_rules
from sparkcrawl.stages.schedule import due_at, least_size
from sparkcrawl.stages.top_n import ORDER, best, nth, up_to
from sparkcrawl.store import schema
from sparkcrawl.store.buckets import in_buckets
from sparkcrawl.store.schema import HOST_RANKS
from sparkcrawl.store.state import Segment, State, TableParts
from sparkcrawl.store.transaction import Transaction
from sparkcrawl.store.views import KEY_BY_MODE
from sparkcrawl.values import DAY
from sparkcrawl.web.http.result import PRIVATE_ADDRESS
from sparkcrawl.web.politeness import FORGIVEN_AFTER
from sparkcrawl.web.urls.policy import OPERATORS_RULES

# A URL in an open segment is not handed out again for this long.
SEGMENT_EXPIRY_SECONDS: Final = 7 * DAY

# A URL that waits for one of these reasons needs only time to pass.
TEMPORARY_REASONS: Final = ("not_due", "blocked", "crawl_delay")

_WAS_FETCHED: Final = one_of("status", HAS_CONTENT)
_ROUNDING: Final = 1e-6  # ten delays of 0.1 s must fit in a second

_PICKED_COLUMNS: Final = (
    *("url", "host", "domain", "ip", "key", "seed", "score", "depth", "max_depth", "hops"),
    *("sitemap", "etag", "last_modified", "throttled", "first_fetch", "redirected", "metadata"),
    *("delay", "pause", "latency", "priority", "behind", "level", "least_size", "signals", "via"),
    "copy_hash",
    "copy_notice_hash",
)

_BY_SCORE: Final = "double(score)"
# This is below any positive float, so that rank still orders the URLs that score 0.
_LEAST: Final = number(1e-45)

MAX_STEERED_ROUNDS: Final = 10

_SAMPLE_PICKS: Final = 10_000
_LEAST_BUCKETS_TO_SAMPLE: Final = 8
_SHOWN: Final = 10


# Transforms: each host's allowance, each URL's priority, the limits, and the selection.


def host_allowances(hosts: DataFrame, rules: Rules, config: Config, now: datetime) -> DataFrame:
    """Returns each host's cap and delay, and the facts that can make its URLs wait.

    A null cap or delay means the default. `blocked_until` is the end of the host's block, as
    `stages/pacing.py` stored it, and `resting_until` is the end of a long delay.
    """
    cap = f"round(nanvl(double({rules.max_count}), NULL))"
    delay = f"nanvl(double({rules.delay}), NULL)"
    # A fetch task does not sit out a long delay, so the host waits here.
    fetch = config.fetch
    own = f"nvl({delay}, {number(fetch.delay)})"
    rest = f"""greatest(if(crawl_delay > {number(fetch.max_wait)}, crawl_delay, NULL),
        if({own} > {number(max(fetch.max_wait, fetch.slice))}, least({own}, 1e9), NULL))"""
    # Rules see a back-off end with time, since a host that they stop gets no request to end it.
    quiet = f"blocked_until <= {at(now, -FORGIVEN_AFTER)}"
    return assign(hosts, backoff_level=f"if({quiet}, 0, backoff_level)").selectExpr(
        *("host", "ip", "seed", "in_scope", "removed", "num_records"),
        "domain AS host_domain",
        f"{_pages_left(config.generate.max_per_host_total)} AS pages_left",
        "throttled > 0 AS has_throttled",
        f"NOT {rules.host_filter} AS stopped",
        f"if({cap} < 0, {NO_LIMIT}, int({cap})) AS cap",
        f"if({delay} >= 0, {delay}, NULL) AS delay",
        "crawl_delay",
        "latency_p50_ms / 1000 AS latency",
        "blocked_until",
        f"timestamp_millis(unix_millis(last_request) + ceil({rest} * 1000)) AS resting_until",
        *("seed_origins", "via_room", f"{hostdb.DEAD_ROUNDS} AS dead_rounds"),
        *(f"nanvl(double({name}), NULL) AS host_{name}" for name in HOST_RANKS),
    )


def _pages_left(total: int | None) -> str:
    """Returns SQL for how many more of a host's URLs may be tried for the first time."""
    return "bigint(NULL)" if total is None else f"{total} - (num_records - unfetched - denied)"


def priority(settings: Generate, hosts: int, urls: int) -> str:
    """Returns SQL that blends a URL's `score` with the rank that `rank_by` names.

    It is their weighted geometric mean, so the scale of neither one affects the order.
    """
    weight, column = settings.rank_weight, settings.rank_by
    if not weight:
        return _BY_SCORE
    if column == "host_harmonic":
        rank = f"1 + nvl({column}, 0)"
    else:
        average = 1 / max(hosts if column == "host_pagerank" else urls, 1)
        rank = f"nvl({column}, {parameter(number(average))})"
    blended = f"{_power('score', 1 - weight)} * {_power(rank, weight)}"
    return f"if(score < 0, double(score), {blended})"


def _power(base: str, exponent: float) -> str:
    return f"pow(greatest(double({base}), {_LEAST}), {number(exponent)})"


@dataclass(frozen=True)
class Eligibility:
    """Applies generate's limits, and drops the URLs that must wait.

    An audit keeps those URLs instead, with the first limit that each failed in `wait_reason`.

    A limit is a named SQL condition that is true of the URLs which it stops. Add it to `url_limits`
    or `host_limits`, or to `within_caps` if it ranks URLs. Give it its setting's name, which the
    crawl's summary then shows, and a sentence in `commands/explain.py`. Links that are followed
    within a round never pass here, so `stages/following.py` must refuse the setting or pass it on.
    """

    config: Config
    rules: Rules
    now: datetime
    any_throttled: bool = True
    steered: bool = False
    audit: bool = False
    priority: str = _BY_SCORE  # SQL for what URLs are ordered by
    validators_since: float | None = None  # older copies' validators are not sent
    any_watched: bool = False  # some host has a pattern that may be a trap

    def url_limits(self) -> dict[str, str]:
        """Returns the limits that look at a URL alone, and last as long as the settings do."""
        return {
            "url_filter": "wanted IS NOT TRUE",
            "min_score": f"score < float({number(self.config.generate.min_score)})",
        }

    def host_limits(self) -> dict[str, str]:
        """Returns the lasting limits that also look at the URL's row of `host_allowances`."""
        return {
            "host_total": "unfetched AND pages_left <= 0",
            "trap": "via_left = 0",
            "host_filter": "stopped",
            "host_cap": "cap = 0",
        }

    def candidates(
        self, crawldb: DataFrame, allowances: DataFrame, pending: DataFrame | None
    ) -> DataFrame:
        """Returns the URLs that pass every test of their own and of their host."""
        now = at(self.now)
        urls = self._passing(
            self._urls(crawldb),
            not_due=f"due_at > {now}",
            in_open_segment=f"generated_at > {at(self.now, -SEGMENT_EXPIRY_SECONDS)}",
            **self.url_limits(),
        )
        if pending is not None:
            listed = pending.selectExpr(*URL_KEY, "true AS listed").distinct()
            urls = urls.join(hashed(listed), URL_KEY, how="left")
            urls = self._passing(urls, in_open_segment="listed")
        rows = self._with_defaults(urls.join(hashed(allowances), "host", how="left"))
        if self.config.generate.max_per_host_total is not None:
            rows = self._within_total(rows, pending)
        return self._passing(
            rows,
            **self.host_limits(),
            blocked=f"blocked_until > {now}",
            crawl_delay=f"resting_until > {now}",
        )

    def within_caps(self, candidates: DataFrame) -> DataFrame:
        """Returns the best URLs within the caps of each host and domain, and the time limit."""
        settings = self.config.generate
        if self.any_watched:
            place = f"row_number() {self._over('host, via', ORDER)}"
            candidates = self._passing(assign(candidates, place=place), trap="place > via_left")
        rows = self._passing(self._ranked_in_host(candidates), host_cap="place > cap")
        if settings.count_by == "domain" and (cap := _cap(settings.max_per_key)) < NO_LIMIT:
            rows = assign(rows, place=f"row_number() {self._over('domain', ORDER)}")
            rows = self._passing(rows, domain_cap=f"place > {cap}")
        if self.config.partition.mode == "host":
            rows = assign(rows, busy="place * pause")
        else:
            in_key = self._over("key", ORDER)
            rows = assign(rows, place=f"row_number() {in_key}", busy=f"sum(pause) {in_key}")
        limit = number(self.config.fetch.time_limit + _ROUNDING)
        return self._passing(rows, time_limit=f"place > 1 AND busy > {limit}")

    def may_reach(self, least: float) -> str:
        """Returns a test of a URL's own row that is true if its priority may be `least` or more.

        Spark applies it as it reads CrawlDb, so that the other rows reach no join.
        """
        if self.any_throttled or self.priority != _BY_SCORE or not least > 0:
            return "true"
        return f"score >= {parameter(number(least), 'url')}"  # a host can only lower a priority

    def _within_total(self, rows: DataFrame, pending: DataFrame | None) -> DataFrame:
        """Applies `max_per_host_total` to first fetches, so known pages are still fetched again."""
        if pending is not None:
            listed = pending.groupBy("host").agg(F.expr("count_if(lineage.first_fetch) on_lists"))
            rows = rows.join(hashed(listed), "host", how="left")
            rows = assign(rows, pages_left="pages_left - nvl(on_lists, 0)")
        in_host = self._over("host", "throttled, priority DESC, level, url")
        rows = assign(rows, place=f"count_if(unfetched) {in_host}")
        return self._passing(rows, host_total="unfetched AND place > pages_left")

    def _urls(self, crawldb: DataFrame) -> DataFrame:
        return crawldb.selectExpr(
            *("url", "host", "domain", "depth", "max_depth", "hops", "sitemap", "generated_at"),
            *(f"{self._of_a_good_copy(name)} AS {name}" for name in ("etag", "last_modified")),
            "coalesce(nanvl(score, float(0)), float(0)) AS score",
            f"{due_at(self.config.schedule, self.now)} AS due_at",
            f"{self.rules.url_filter} AS wanted",
            "reason <=> 'throttled' AS throttled",
            "status = 'redir_temp' AS redirected",
            "status = 'unfetched' AS unfetched",
            f"signature IS NULL AND NOT {_WAS_FETCHED} AS first_fetch",
            f"{inherited(self.config.scope.inherit)} AS metadata",
            "pagerank AS page_pagerank",
            f"{self._of_a_good_copy(least_size(self.config.schedule, self.now))} AS least_size",
            *("signals", "via", "nvl(gist, signature) AS copy_hash"),
            "notice_hash AS copy_notice_hash",
            "string(NULL) AS wait_reason",
        )

    def _of_a_good_copy(self, value: str) -> str:
        """Returns SQL for `value`, or null if the page was fetched before rendering was turned on.

        Such a copy may be an empty shell, so the page must be fetched in full.
        """
        if self.validators_since is None:
            return value
        since = f"timestamp_millis({int(self.validators_since * 1000)})"
        return f"if(last_fetch >= {since}, {value}, NULL)"

    def _with_defaults(self, rows: DataFrame) -> DataFrame:
        cap = default_host_cap(self.config.generate)
        delay = f"coalesce(delay, {number(self.config.fetch.delay)})"
        latency = f"coalesce(latency, {number(self.config.partition.default_latency)})"
        demoted = f"({self.priority}) * pow(0.001, least(dead_rounds, 10))"
        return assign(
            rows,
            key=KEY_BY_MODE[self.config.partition.mode],
            cap=f"coalesce(cap, {cap})",
            delay=delay,
            pause=per_request(f"greatest({delay}, crawl_delay)", self.config.fetch),
            latency=per_request(latency, self.config.fetch),
            seed=f"seed AND (seed_origins IS NULL OR array_contains(seed_origins, {ORIGIN}))",
            via_left=via_left(self.config.scope),
            priority=f"if(dead_rounds > 0, {demoted}, {self.priority})",
            behind="0",
            level=f"coalesce(depth, {NO_LIMIT})",
        )

    def _ranked_in_host(self, rows: DataFrame) -> DataFrame:
        """Ranks each host's URLs. A throttled one comes last, so it cannot starve its host."""
        deep = f"level > {self.config.depth.target_depth}"
        order = f"throttled, {f'{deep}, ' if self.steered else ''}priority DESC, level, url"
        in_host = self._over("host", order)
        place = f"row_number() {in_host}"
        if self.steered:  # hosts take turns, and shallow URLs come first
            rows = assign(rows, place=place)
            return assign(rows, priority=f"if({deep}, -place, 1 / place)")
        if not self.any_throttled:
            return assign(rows, place=place)
        rows = assign(rows, place=place, priority=f"min(priority) {in_host}")
        return assign(rows, behind="if(throttled, place, 0)")

    def _over(self, group: str, order: str) -> str:
        groups = f"{group}, wait_reason" if self.audit else group
        return f"OVER (PARTITION BY {groups} ORDER BY {order} ROWS UNBOUNDED PRECEDING)"

    def _passing(self, rows: DataFrame, **faults: str) -> DataFrame:
        """Drops the rows for which any of these SQL tests is true. An audit marks them instead."""
        if not self.audit:
            return rows.where(" AND ".join(f"({fault}) IS NOT TRUE" for fault in faults.values()))
        return assign(rows, wait_reason=f"coalesce(wait_reason, {_first_true(faults)})")


def _first_true(tests: dict[str, str]) -> str:
    """Returns SQL for the name of the first test that is true, or null."""
    cases = " ".join(f"WHEN {test} THEN '{name}'" for name, test in tests.items())
    return f"CASE {cases} END"


def default_host_cap(settings: Generate) -> int:
    """Returns the most URLs that a host gets in one round, unless a rule sets its cap."""
    return _cap(settings.max_per_key if settings.count_by == "host" else None)


def via_left(scope: Scope) -> str:
    """Returns SQL for how many more URLs a URL's `via` pattern may lead to. Null is no limit."""
    allowed = ", ".join(("''", *map(text, scope.allow_traps)))
    return f"if(host IN ({allowed}), NULL, try_element_at(via_room, string(via)))"


def _cap(setting: int | None) -> int:
    return NO_LIMIT if setting is None or setting < 0 else min(setting, NO_LIMIT)


def inherited(names: tuple[str, ...]) -> str:
    if not names:
        return "CAST(NULL AS map<string, string>)"
    return f"map_filter(metadata, (name, _) -> name IN ({', '.join(map(text, names))}))"


class Pick(NamedTuple):
    """A pick is the URLs of one segment, and their number."""

    rows: DataFrame
    size: int


class Sample(NamedTuple):
    """A sample is the CrawlDb rows of some hosts, and the share of all hosts that those are."""

    rows: DataFrame
    share: float


@dataclass(frozen=True)
class Selection:
    """Picks URLs from one commit's tables, and can say why the others wait."""

    eligibility: Eligibility
    crawldb: DataFrame
    allowances: DataFrame
    pending: DataFrame | None  # the URLs in open segments
    keep: Callable[[DataFrame], DataFrame]  # caches rows until the caller is done with the picks

    def pick(self, top_n: int | None, segments: int, sample: Sample | None = None) -> list[Pick]:
        """Picks each segment's URLs: the best that earlier segments left, within the caps."""
        if top_n == 0:
            return []
        if top_n and sample and not self.eligibility.steered:
            # Ranking only the URLs above a guessed cut is exact whenever it fills every segment.
            for cut in self._cuts(sample, top_n * segments):
                picks = list(self._picks(top_n, segments, cut))
                if sum(pick.size for pick in picks) == top_n * segments:
                    return picks
        return list(self._picks(top_n, segments, None))

    def decisions(self, picks: list[Pick]) -> DataFrame:
        """Returns each CrawlDb row with a `decision`: `picked`, or its first reason to wait."""
        audit = replace(self.eligibility, audit=True)
        rows = audit.within_caps(audit.candidates(self.crawldb, self.allowances, self.pending))
        picked = self.crawldb.selectExpr(*URL_KEY).limit(0)
        for pick in picks:
            picked = picked.unionByName(pick.rows.select(*URL_KEY))
        rows = rows.join(hashed(picked.withColumn("picked", F.lit(True))), URL_KEY, how="left")
        outranked = "if(priority < 0, 'depth_steering', 'top_n')" if audit.steered else "'top_n'"
        decision = f"if(picked, 'picked', nvl(wait_reason, {outranked}))"
        return rows.withColumn("decision", F.expr(decision))

    def due(self) -> DataFrame:
        """Returns the URLs that pass every test, before any cap."""
        return self.eligibility.candidates(self.crawldb, self.allowances, self.pending)

    def waiting_by_rule(self) -> DataFrame:
        """Returns, for each lasting `rule`, the number of due `urls` that it stops.

        The row with no rule says whether any URL `is_due`, and when the next other one is `ready`.
        """
        audit = replace(self.eligibility, audit=True)
        rows = audit.candidates(self.crawldb, self.allowances, self.pending)
        rules = audit.url_limits() | audit.host_limits()
        rules["host_total"] += " OR wait_reason = 'host_total'"
        rule = _first_true(rules)
        ready = f"""if({one_of("wait_reason", TEMPORARY_REASONS)},
            greatest(due_at, blocked_until, resting_until), NULL)"""
        rows = rows.selectExpr(f"{rule} rule", "wait_reason", f"{ready} ready")
        return rows.groupBy("rule").agg(
            F.expr("count_if(wait_reason != 'not_due') urls"),
            F.expr("max(wait_reason IS NULL) is_due"),
            F.expr("unix_millis(min(ready)) ready"),
        )

    def _cuts(self, sample: Sample, wanted: int) -> Iterator[Row]:
        """Yields guesses, from the sample, at a row a little below the last one to be picked."""
        candidates = self.eligibility.candidates(sample.rows, self.allowances, self.pending)
        ranked = self.eligibility.within_caps(candidates)
        expected = wanted * sample.share
        place = math.ceil(expected * 1.05 + 8 * math.sqrt(expected) + 10)
        for slack in (1, 4):
            if not (cut := nth(ranked, place * slack)):
                return
            yield cut

    def _picks(self, top_n: int | None, segments: int, cut: Row | None) -> Iterator[Pick]:
        rest = self.due()
        if cut:
            # Where a throttled URL ranks depends on its host's others, however low they score.
            needed = F.expr("has_throttled" if self.eligibility.any_throttled else "false")
            rest = rest.where(up_to(cut) | needed).where(self.eligibility.may_reach(cut.priority))
        if segments > 1:
            rest = self.keep(rest)
        for _ in range(segments):
            allowed = self.eligibility.within_caps(rest).select(*_PICKED_COLUMNS)
            pick = self._best(self.keep(allowed.where(up_to(cut)) if cut else allowed), top_n)
            if not pick.size:
                return
            yield pick
            rest = rest.join(hashed(pick.rows.select(*URL_KEY)), URL_KEY, how="left_anti")
            if segments > 2:  # uncached, the query plan would double with each segment
                rest = self.keep(rest)

    def _best(self, allowed: DataFrame, top_n: int | None) -> Pick:
        if not self.eligibility.steered:
            return Pick(*best(allowed, top_n))
        shallow = Pick(*best(allowed.where("priority > 0"), top_n))
        return shallow if shallow.size else Pick(*best(allowed.where("priority = -1"), top_n))


# Reading what a selection needs from one commit.


def plan(
    context: CrawlContext,
    state: State,
    now: datetime,
    keep: Callable[[DataFrame], DataFrame] = lambda rows: rows,
) -> Selection:
    """Returns the selection over a commit's tables. It raises `InputError` for a bad rule."""
    reader, config = context.reader, context.config
    hosts = hostdb.read_hosts(reader, state, config.partition.mode, now)
    crawldb = reader.table(state, "crawldb")
    rules = Rules.checked(config.generate, hosts, crawldb)
    rendering = state.with_render_mode(config.fetch.render, now.timestamp())
    eligibility = Eligibility(
        config,
        rules,
        now,
        validators_since=rendering.rendering_since,
        any_throttled=state.total("throttled") > 0,
        any_watched=state.total("watched") > 0,
        steered=steered_rounds(state, config.depth, now) > 0,
        priority=priority(config.generate, state.total("hosts"), state.total("urls")),
    )
    listed = listed_parts(state, now)
    pending = reader.scan("fetchlist", listed) if listed else None
    allowances = host_allowances(hosts, rules, config, now)
    return Selection(eligibility, crawldb, allowances, pending, keep)


def listed_parts(state: State, now: datetime, own: Segment | None = None) -> TableParts:
    """Returns the fetch lists whose URLs are handed out. The `own` segment never expires."""
    return tuple(
        part
        for segment in state.segments
        if segment == own or (segment.waits_for("update") and not is_expired(segment, now))
        for part in segment.parts["fetchlist"]
    )


def is_expired(segment: Segment, now: datetime) -> bool:
    return segment.generated_at + SEGMENT_EXPIRY_SECONDS <= now.timestamp()


def pick(
    context: CrawlContext, state: State, selection: Selection, top_n: int, segments: int
) -> list[Pick]:
    """Returns the URLs of each segment. A negative `top_n` means no limit."""
    limit = None if top_n < 0 else top_n
    wanted = min(state.total("urls"), (limit or math.inf) * segments)
    context.reader.expect(state, int(wanted))
    return selection.pick(limit, segments, _sample(context, state, wanted))


def _sample(context: CrawlContext, state: State, wanted: float) -> Sample | None:
    """Returns a few buckets of CrawlDb, or None if sampling would not pay.

    They are a fair sample of whole hosts, and only their own files need to be read.
    """
    table = state.table("crawldb")
    if table.buckets < _LEAST_BUCKETS_TO_SAMPLE or not 0 < wanted * 3 < state.total("urls"):
        return None
    count = max(1, min(round(table.buckets * _SAMPLE_PICKS / wanted), table.buckets // 16))
    parts = in_buckets(table.parts, range(count))
    return Sample(context.reader.rows("crawldb", parts), count / table.buckets)


def steered_rounds(state: State, settings: Depth, now: datetime) -> int:
    """Returns how many rounds to steer towards shallow URLs, from this one on.

    That is as many shallow rounds as make up for the deep ones.
    """
    if settings.target_depth is None:
        return 0
    share = DepthHistory.from_json(state.depths).steering_share(now, settings)
    if not share < settings.target_share:
        return state.steered_rounds
    owed = (settings.target_share - share) / max(1 - settings.target_share, 0.01)
    return max(state.steered_rounds, min(math.ceil(owed - 1e-9) or 1, MAX_STEERED_ROUNDS))


# The stage.


def check_rules(context: CrawlContext) -> None:
    """Raises `InputError` if one of the operator's rules is not valid."""
    config = context.config
    checked_keep(context.spark, config)
    if has_rules(config.generate):
        state = context.log.latest() or State()
        plan(context, State(host_columns=state.host_columns), context.clock.now())
        check_host_rules(config, state.host_columns)


def generate(context: CrawlContext, top_n: int, segments: int = 1) -> GenerateSummary:
    """Picks up to `top_n` URLs for each of `segments` new segments, and commits them."""
    hash_again_if_due(context)
    started, now = time.monotonic(), context.clock.start()
    logger.info("generate")
    with context.transaction() as txn, context.caching() as keep:
        _follow_url_rules(context, txn, now)
        unresolved = _resolve(context, txn, now) if context.config.partition.mode == "ip" else 0
        steering = steered_rounds(txn.state, context.config.depth, now)
        picks = pick(context, txn.state, plan(context, txn.state, now, keep), top_n, segments)
        written: list[GeneratedSegment] = []
        for each in picks:
            number, metrics = _write_segment(context, txn, each, top_n, now)
            metrics |= {"hosts_unresolved": unresolved, "steered": steering > 0}
            record(
                txn,
                number,
                "generate",
                metrics | {"seconds": time.monotonic() - started},
                now,
            )
            written.append({"segment": number, "urls": each.size, "hosts": int(metrics["hosts"])})
            started, unresolved = time.monotonic(), 0
        summary = GenerateSummary(urls=sum(each.size for each in picks), segments=written)
        if picks:
            txn.change(lambda state: _without_expired(state, now))
            render = context.config.fetch.render
            txn.change(lambda state: state.with_render_mode(render, now.timestamp()))
            txn.change(lambda state: replace(state, steered_rounds=max(steering - len(picks), 0)))
        if txn.has_changes:
            context.commit(txn, "generate", summary)
        return summary


def _follow_url_rules(context: CrawlContext, txn: Transaction, now: datetime) -> None:
    """Makes the URLs that the operator's rules denied due again, once those rules have changed."""
    fetch = context.config.fetch
    rules = f"{context.policy.fingerprint()} {fetch.allow_private} agent={fetch.agent}"
    if rules == txn.state.url_rules:
        return
    txn.change(lambda state: replace(state, url_rules=rules))
    if txn.state.total("denied"):
        reasons = one_of("reason", (*OPERATORS_RULES, PRIVATE_ADDRESS))
        denied = txn.read("crawldb").where(f"status = 'denied' AND {reasons}")
        txn.expect(txn.state.total("denied"))
        make_due(txn, denied, now)


def _without_expired(state: State, now: datetime) -> State:
    """Returns the state without the expired segments that no fetch has touched.

    Their URLs are handed out again, and would otherwise be requested twice.
    """
    for segment in state.segments:
        if is_expired(segment, now) and not segment.done and "fetches" not in segment.parts:
            state = state.without_segment(segment.number)
    return state


def _write_segment(
    context: CrawlContext, txn: Transaction, picked: Pick, top_n: int, now: datetime
) -> tuple[int, dict[str, float]]:
    """Writes one segment's fetch lists, and returns its number and metrics."""
    config, number = context.config, txn.state.last_segment + 1
    partitions = config.partition.count or task_slots(context.spark, picked.size)
    placed = partition(picked.rows, config.partition, partitions)
    parts = txn.append("fetchlist", fetch_list(placed.rows, number))
    groups = txn.reader.totals(parts, schema.columns(depth=schema.INT), by=["depth"])
    depths = {group["depth"]: group["rows"] for group in groups}
    urls = sum(depths.values())
    segment = Segment(number, now.timestamp(), urls, partitions, config.partition.mode, top_n=top_n)
    history = DepthHistory.from_json(txn.state.depths).add(now, depths, config.depth).to_json()
    txn.change(lambda state: state.with_segment(segment.with_parts(fetchlist=parts)))
    txn.change(lambda state: replace(state, depths=history))
    return number, {
        "urls": urls,
        "hosts": placed.hosts,
        "partitions": partitions,
        "partition_urls_min": min(placed.urls),
        "partition_urls_max": max(placed.urls),
        "partition_seconds_min": min(placed.seconds),
        "partition_seconds_mean": fmean(placed.seconds),
        "partition_seconds_max": max(placed.seconds),
        **depth_metrics(depths, config.depth.metric_max),
    }


def _resolve(context: CrawlContext, txn: Transaction, now: datetime) -> int:
    """Stores the addresses of the hosts that have a URL due, and counts those that have none."""
    txn.expect(txn.state.total("urls"))
    rows = resolve(
        txn.read("hostdb"),
        plan(context, txn.state, now).due(),
        context.config.fetch,
        now,
    )
    (found,) = txn.reader.totals(txn.upsert("hostdb", rows), schema.columns(unresolved=schema.BOOL))
    return int(found["unresolved"])


# Reports on a selection, which write no segment.


class Backlog(NamedTuple):
    """The backlog tells the crawl loop whether there is work now, later or never."""

    is_due: bool  # whether any URL can be picked now
    next_due: datetime | None  # the earliest due time, or end of a block or delay
    waiting: dict[str, int]  # due URLs, by the rule that stops them


def what_is_left(context: CrawlContext, now: datetime) -> Backlog:
    state = context.log.read()
    context.reader.expect(state, 0)
    groups = {row.rule: row for row in plan(context, state, now).waiting_by_rule().collect()}
    free = groups.pop(None, None)
    waiting = {rule: row.urls for rule, row in sorted(groups.items()) if row.urls}
    if free is None or free.ready is None:
        return Backlog(bool(free and free.is_due), None, waiting)
    return Backlog(free.is_due, datetime.fromtimestamp(free.ready / 1000, UTC), waiting)


def dry_run(context: CrawlContext, top_n: int, segments: int) -> DryRunSummary:
    """Returns what generate would pick and why the other URLs would wait, and writes nothing."""
    state = context.log.read()
    with context.caching() as keep:
        selection = plan(context, state, context.clock.now(), keep)
        picks = pick(context, state, selection, top_n, segments)
        counts = dict(map(tuple, selection.decisions(picks).groupBy("decision").count().collect()))
        hosts, first = _preview(picks[0].rows) if picks else ({}, [])
        return {
            "total": sum(counts.values()),
            "picked": counts.pop("picked", 0),
            "held": dict(sorted(counts.items(), key=lambda each: -each[1])),
            "segments": [each.size for each in picks],
            "hosts": hosts,
            "first": first,
        }


def _preview(picked: DataFrame) -> tuple[dict[str, int], list[str]]:
    """Returns the largest hosts of a segment, and its best URLs."""
    query = picked.sparkSession.sql
    hosts = "SELECT host, count(*) FROM {rows} GROUP BY 1 ORDER BY 2 DESC, 1"
    first = f"SELECT url FROM {{rows}} ORDER BY {ORDER}"
    return (
        dict(map(tuple, query(hosts, rows=picked).take(_SHOWN))),
        [row.url for row in query(first, rows=picked).take(_SHOWN)],
    )
