"""The fetch stage requests the URLs of one segment, with a Spark task for each fetch list.

The entry point, `fetch`, works in slices. Each slice runs the tasks for up to `fetch.slice` seconds
and commits what they wrote, so a kill loses one slice at most. Meanwhile a `Supervisor` on the
driver listens to the tasks.

The tasks' own code is in `web/fetcher/`. Blocks and delays are stored by `stages/pacing.py`.
"""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Final

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.errors import CrawlError, StorageError
from sparkcrawl.metrics.depth import DepthHistory, depth_metrics
from sparkcrawl.metrics.latency import latency_by_host
from sparkcrawl.metrics.rounds import amend, count_outcomes, outcomes_and_reasons, prefixed, record
from sparkcrawl.results import FetchSummary
from sparkcrawl.spark import sql
from sparkcrawl.spark.cluster import driver_addresses
from sparkcrawl.spark.optimizer import hashed, one_task_each
from sparkcrawl.spark.sizing import executor_cores, fitted_parser
from sparkcrawl.spark.sql import URL_KEY, assign, instant
from sparkcrawl.stages import following
from sparkcrawl.stages.context import CrawlContext, logger
from sparkcrawl.stages.following import count_in_scope
from sparkcrawl.stages.pacing import (
    PacingJournal,
    PacingTable,
    keep_shared_pacing,
    keep_task_pacing,
    read_pacing,
    restricted_keys,
)
from sparkcrawl.stages.progress import ProgressMeter
from sparkcrawl.stages.repeats import with_stored_bodies
from sparkcrawl.stopping import deferred_stop
from sparkcrawl.store import schema
from sparkcrawl.store.heartbeat import beating
from sparkcrawl.store.state import Segment, State, TableParts
from sparkcrawl.store.transaction import Transaction
from sparkcrawl.values import DAY
from sparkcrawl.web.coordination import Coordinator, DriverAddress, TaskAttempt, TaskCounts, serving
from sparkcrawl.web.fetcher.job import INPUT, TABLES, FetchJob, RenderJob
from sparkcrawl.web.http.cookies import Cookie, read_cookie_file
from sparkcrawl.web.http.proxies import proxy_variables
from sparkcrawl.web.politeness import Pacing
from sparkcrawl.web.urls.domains import domain_of

PACING_COMMIT_SECONDS: Final = 2

_TICK_SECONDS: Final = 0.25
# A segment lists the parts that its fetch wrote to these tables.
_SEGMENT_TABLES: Final = ("fetchlist", "fetches", "content", "repeats", "robots", "pages")


# Transforms: from fetch lists to the tasks' input, and from that to responses.


def task_input(
    pending: DataFrame,
    placed: DataFrame,
    hosts: DataFrame | None,
    robots: DataFrame,
    pacing: PacingTable,
    partitions: int,
    job: FetchJob,
    now: datetime,
) -> DataFrame:
    """Returns the rows that `fetch_task` reads, with a partition for each fetch list.

    `placed` has the `key` and `partition` of each `host` that may be asked. `hosts` has the rows of
    `following.host_rows`, if links are followed.
    """
    urls = assign(
        pacing.onto(pending, job.mode),
        blocked_until="pace.blocked_until",
        backoff_level="pace.backoff_level",
        crawl_delay="pace.crawl_delay",
        last_request="latest_pace.last_request",
        max_in_flight="pace.max_in_flight",
    )
    rows = urls.unionByName(_cached_robots(robots, placed, now), allowMissingColumns=True)
    if hosts is not None:
        rows = rows.unionByName(hosts, allowMissingColumns=True)
    in_order = one_task_each(rows, partitions).sortWithinPartitions(
        "key",
        F.desc_nulls_last("robots_at"),
        "throttled",
        F.desc("score"),
        F.asc_nulls_last("depth"),
        "url",
    )
    return in_order.selectExpr(*sql.casts(INPUT, in_order.columns))


def _cached_robots(robots: DataFrame, placed: DataFrame, now: datetime) -> DataFrame:
    """Returns the robots.txt files of the last day, and only the tdmrep.json of older rows.

    A file from an archive is never fresh, since the site gave it to another crawler.
    """
    is_fresh = f"fetched_at > {instant(now, -DAY)} AND captured IS NULL"
    usable = robots.where(f"reason IS NULL AND fetched_at < {instant(now, DAY)}")
    cached = usable.where(f"{is_fresh} OR tdmrep IS NOT NULL").selectExpr(
        "host",
        "origin",
        "fetched_at robots_at",
        "http_status robots_status",
        f"if({is_fresh}, body, NULL) robots_body",
        "tdmrep robots_tdmrep",
        f"NOT ({is_fresh}) robots_expired",
    )
    return cached.join(hashed(placed.select("host", "key", "partition")), "host")


def cookies_for(placed: DataFrame, cookies: Sequence[Cookie]) -> tuple[Cookie, ...]:
    """Returns the cookies of these hosts' sites.

    A browser's cookie file has all of the user's logins, and the tasks must not get the others.
    """
    sites = {domain_of(cookie.domain) for cookie in cookies}
    if not sites:
        return ()
    lengths = sorted({site.count(".") + 1 for site in sites})
    tails = F.explode(F.array(*(F.substring_index("host", ".", -labels) for labels in lengths)))
    asked = placed.select(tails.alias("site")).where(F.col("site").isin(*sites)).distinct()
    in_scope = {row.site for row in asked.collect()}
    return tuple(cookie for cookie in cookies if domain_of(cookie.domain) in in_scope)


def fetch_task(
    batches: Iterable[pa.RecordBatch], job: FetchJob
) -> Iterator[tuple[str, pa.RecordBatch]]:
    """Fetches one fetch list on an executor, and yields batches with their table's name."""
    from sparkcrawl.web.fetcher.task import fetch_list  # only executors need the HTTP client

    task = TaskContext.get()
    assert task
    return fetch_list(batches, job, TaskAttempt(task.partitionId(), task.taskAttemptId()))


# Watching the tasks from the driver.


@dataclass
class Supervisor:
    """Watches the tasks of every slice of one fetch.

    It shows their progress, commits the blocks that they report, and tells them when to stop.
    """

    context: CrawlContext
    meter: ProgressMeter
    stop: threading.Event
    may_end_at: float  # the earliest that other work may end the round, on the monotonic clock
    ended_round: bool = False
    shared_pacing: dict[str, Pacing] = field(default_factory=dict)  # after the last slice

    @contextmanager
    def watching(self, segment: Segment, permits: float) -> Iterator[DriverAddress]:
        """Listens to the tasks of one slice, which may add `permits` URLs to the segment."""
        coordinator, done = Coordinator(segment.partitions, permits), threading.Event()
        journal = PacingJournal(self.context, coordinator, segment.mode)
        thread = threading.Thread(target=self._watch, args=(coordinator, segment, journal, done))
        bind_address, host = driver_addresses(self.context.spark)
        port = self.context.config.fetch.driver_port
        try:
            with serving(coordinator, bind_address, host, port) as address:
                thread.start()
                yield address
        except BaseException:
            self._end(thread, done)
            journal.commit()  # the tasks' own rows are lost
            raise
        self._end(thread, done)
        self.shared_pacing = coordinator.shared_pacing()
        self.meter.show(coordinator.counts(), 0)
        self.meter.end_slice(coordinator.counts())

    def _end(self, thread: threading.Thread, done: threading.Event) -> None:
        done.set()
        if thread.is_alive():
            thread.join()

    def _watch(
        self,
        coordinator: Coordinator,
        segment: Segment,
        journal: PacingJournal,
        done: threading.Event,
    ) -> None:
        pending = segment.urls - segment.counts.get("settled", 0)
        next_commit = time.monotonic() + PACING_COMMIT_SECONDS
        while not done.wait(_TICK_SECONDS):
            counts, all_started = coordinator.counts(), coordinator.all_started()
            unstarted = 0 if all_started else max(pending - counts.done - counts.queued, 0)
            self.meter.show(counts, unstarted)
            if self.stop.is_set():
                coordinator.order = "stop"
            if time.monotonic() >= next_commit:
                next_commit = time.monotonic() + PACING_COMMIT_SECONDS
                journal.commit()
                if all_started and not coordinator.order and self._should_end(coordinator, counts):
                    coordinator.order, self.ended_round = "end_round", True

    def _should_end(self, coordinator: Coordinator, counts: TaskCounts) -> bool:
        """Returns whether other work waits, and a new round would keep more keys busy."""
        if time.monotonic() < self.may_end_at or not counts.open_keys:
            return False
        linked = 0
        with suppress(CrawlError):  # the slice's own commit reports a fault of the store
            linked = count_in_scope(self.context, coordinator.linked_hosts())
        has_other_work = linked + counts.waiting_keys > 0
        return has_other_work and counts.finished_keys + linked >= counts.open_keys


# The stage.


@dataclass(frozen=True)
class FetchLimits:
    """These limits are what a crawl's budget leaves for one fetch.

    `urls` and `least_seconds` apply only when links are followed.
    """

    deadline: float = math.inf  # on the monotonic clock
    urls: float = math.inf
    least_seconds: float = 60  # before other work that waits may end the round


def fetch(
    context: CrawlContext, number: int, limits: FetchLimits | None = None, *, parse: bool = False
) -> FetchSummary:
    """Fetches a segment, slice by slice, and returns its summary.

    With `parse`, or when links are followed, the tasks parse each page as it arrives.
    """
    context.clock.start()
    limits, follow = limits or FetchLimits(), context.config.fetch.follow
    meter = ProgressMeter(number, context.log.read().segment(number).counts.get("settled", 0))
    may_end_at = time.monotonic() + limits.least_seconds if follow else math.inf
    with deferred_stop() as stop, beating(context.log, context.writer.token, meter.figures):
        supervisor = Supervisor(context, meter, stop, may_end_at)
        while not stop.is_set():
            logger.info(f"fetch, round {number}")
            if summary := _run_slice(supervisor, number, limits, parse or follow):
                return summary
    raise KeyboardInterrupt  # the caller's own handler of the signal has returned


def _run_slice(
    supervisor: Supervisor, number: int, limits: FetchLimits, parse: bool
) -> FetchSummary | None:
    """Fetches and commits one slice. It returns the fetch's summary if that was the last."""
    context, started = supervisor.context, time.monotonic()
    _mark_started(context, number)
    with context.transaction() as txn:
        before = txn.state.segment(number)
        deadline = started if supervisor.ended_round else limits.deadline
        with supervisor.watching(before, _room(context, before, limits) - before.urls) as driver:
            job = _job(context, txn.state, before, deadline, parse)
            restricted = restricted_keys(context, txn, job.mode)
            job = replace(job, driver=driver, restricted=restricted)
            txn.expect(before.urls)
            rows, placed = _task_input(context, txn, before, job)
            job = replace(job, cookies=cookies_for(placed, login_cookies(context)))
            written = txn.split(rows, partial(fetch_task, job=job), list(TABLES))
        segment = _keep(txn, before, written, time.monotonic() - started)
        keep_shared_pacing(txn, supervisor.shared_pacing, before.mode)
        if supervisor.ended_round:
            segment = replace(segment, counts={**segment.counts, "ended_early": 1})
        settled = segment.counts["settled"]
        if settled >= segment.urls and not segment.parts["frontier"]:
            return context.commit(txn, "fetch", close_fetch(context, txn, segment))
        if not any(written.values()) and not supervisor.stop.is_set():
            raise StorageError(f"what the fetch tasks wrote did not arrive in {context.log.root}")
        txn.change(partial(State.with_segment, segment=segment))
        summary = {"segment": number, "urls": settled - before.counts.get("settled", 0)}
        context.commit(txn, "fetch slice", summary, last=False)
        return None


def _mark_started(context: CrawlContext, number: int) -> None:
    """Records that a slice has begun.

    If the flag is set already, the last slice was killed and the times of its requests are lost, so
    every host waits a full delay.
    """

    def mark(state: State) -> State:
        segment, now = state.segment(number), context.clock.now().timestamp()
        interrupted_at = now if segment.fetching else segment.interrupted_at
        return state.with_segment(replace(segment, fetching=True, interrupted_at=interrupted_at))

    context.writer.commit("start slice", mark)


def _room(context: CrawlContext, segment: Segment, limits: FetchLimits) -> float:
    """Returns how many URLs the segment may grow to by following links."""
    top_n = context.config.generate.top_n if segment.top_n is None else segment.top_n
    return min(math.inf if top_n < 0 else top_n, limits.urls)


def _job(
    context: CrawlContext, state: State, segment: Segment, deadline: float, parse: bool
) -> FetchJob:
    settings = context.config.fetch
    left = min(settings.time_limit - segment.fetch_seconds, deadline - time.monotonic())
    return FetchJob(
        settings,
        context.policy,
        segment.number,
        segment.mode,
        context.clock.offset,
        seconds=min(left, settings.slice),
        final=left <= settings.slice,
        parse=fitted_parser(context.spark, context.config.parsing) if parse else None,
        follow=following.follow_rules(context.config, state, segment),
        render=render_job(context),
        proxy_variables={} if settings.proxy else proxy_variables(),
        interrupted_at=segment.interrupted_at,
        cores=executor_cores(context.spark),
        debug=logging.getLogger("sparkcrawl.web").isEnabledFor(logging.DEBUG),
    )


def render_job(context: CrawlContext) -> RenderJob | None:
    if context.config.fetch.render == "never":
        return None
    return RenderJob(context.writer.token)


def login_cookies(context: CrawlContext) -> tuple[Cookie, ...]:
    """Reads the cookie file. Each slice does so, so that a login can be renewed during a crawl."""
    if not (path := context.config.fetch.cookie_file):
        return ()
    with context.open_input(path, "fetch.cookie_file") as file:
        return read_cookie_file(file, path)


def _task_input(
    context: CrawlContext, txn: Transaction, segment: Segment, job: FetchJob
) -> tuple[DataFrame, DataFrame]:
    """Returns the rows that the tasks read, and the hosts that they may ask."""
    reader, now = txn.reader, context.clock.now()
    pending = reader.scan("fetchlist", segment.parts["fetchlist"])
    if earlier := segment.parts.get("fetches"):
        settled = reader.scan("fetches", earlier).select(*URL_KEY)
        pending = pending.join(hashed(settled), URL_KEY, how="left_anti")
    if job.follow and (carried := segment.parts.get("frontier")):
        pending = pending.unionByName(reader.scan("frontier", carried))
    if job.follow:
        placed, hosts = following.followed_hosts(context, txn, segment, pending, now)
    else:
        placed, hosts = pending.select("host", "key", "partition").distinct(), None
    pacing = read_pacing(reader, txn.state, segment.mode)
    robots = txn.read("robots")
    pending = with_stored_bodies(txn, segment, pending)
    rows = task_input(pending, placed, hosts, robots, pacing, segment.partitions, job, now)
    return rows, placed


def _keep(
    txn: Transaction, segment: Segment, written: dict[str, TableParts], seconds: float
) -> Segment:
    """Adds a slice's files to the tables, and to the segment."""
    keep_task_pacing(txn, written["pacing"], segment.mode)
    for name in written.keys() - {"pacing", "frontier"}:
        txn.swap(name, new=written[name])
    grown = segment.with_parts(**{name: written[name] for name in _SEGMENT_TABLES})
    followed = txn.reader.count(written["fetchlist"])
    counts = {
        "settled": txn.reader.count(grown.parts["fetches"]),
        "followed": segment.counts.get("followed", 0) + followed,
    }
    return replace(
        grown,
        urls=segment.urls + followed,
        parts={**grown.parts, "frontier": written["frontier"]},
        fetch_seconds=segment.fetch_seconds + seconds,
        fetching=False,
        counts=counts,
    )


def close_fetch(context: CrawlContext, txn: Transaction, segment: Segment) -> FetchSummary:
    """Records the metrics of a segment whose every URL has its row, and passes it on to parse."""
    fetches = txn.reader.scan("fetches", segment.parts["fetches"])
    counted = count_outcomes(fetches, size="size")
    outcomes, reasons = outcomes_and_reasons(counted)
    values = {
        **prefixed("outcome", dict.fromkeys(schema.OUTCOMES, 0) | outcomes),
        **prefixed("reason", reasons),
        "bytes": counted.sums["size"],
        "seconds": segment.fetch_seconds,
    }
    by_host: TableParts = ()
    if counted.digest.count:
        by_host = txn.append("latency", latency_by_host(fetches, segment.number, "fetch"))
    record(txn, segment.number, "fetch", values, context.clock.now(), counted.digest)
    if segment.counts.get("followed"):
        _count_followed(context, txn, segment)
    closed = segment.with_parts(latency=by_host).after("fetch", **outcomes)
    txn.change(lambda state: state.with_segment(closed))
    return {"segment": segment.number, "urls": segment.urls, "outcomes": outcomes}


def _count_followed(context: CrawlContext, txn: Transaction, segment: Segment) -> None:
    """Adds the followed URLs to what generate recorded of the round's size and depth."""
    settings, now = context.config.depth, context.clock.now()
    columns = schema.columns(depth=schema.INT, generation=schema.INT)
    depths: Counter[int | None] = Counter()
    followed: Counter[int | None] = Counter()
    for group in txn.reader.totals(segment.parts["fetchlist"], columns, by=columns.names):
        depths[group["depth"]] += group["rows"]
        followed[group["depth"]] += group["rows"] if group["generation"] else 0
    values = {"urls": segment.urls, **depth_metrics(depths, settings.metric_max)}
    amend(txn, segment.number, "generate", values, now)
    history = DepthHistory.from_json(txn.state.depths).add(now, followed, settings).to_json()
    txn.change(lambda state: replace(state, depths=history))
