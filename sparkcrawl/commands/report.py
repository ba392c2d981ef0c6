"""The commands report and metrics, and the methods that read latency and depth.

Each reads one commit, and takes no claim.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Final

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.clock import Span, to_seconds
from sparkcrawl.errors import InputError
from sparkcrawl.metrics import prometheus
from sparkcrawl.metrics.charts import UrlCount
from sparkcrawl.metrics.depth import DepthHistory
from sparkcrawl.metrics.digest import Digest
from sparkcrawl.metrics.latency import merge_latency, merge_stages
from sparkcrawl.metrics.notices import host_notices, notice_lines, notices, warning_lines
from sparkcrawl.metrics.report import LISTED, Snapshot, count_blocked, notable_hosts, render
from sparkcrawl.metrics.rounds import TIMED_STAGES, Rounds
from sparkcrawl.spark.cluster import open_filesystem
from sparkcrawl.stages import hostdb
from sparkcrawl.stages.context import CrawlContext
from sparkcrawl.store.filesystem import locate
from sparkcrawl.store.log import LOG_FOLDER
from sparkcrawl.store.settings import SETTINGS_FILE
from sparkcrawl.store.state import DATA_FOLDER, State
from sparkcrawl.web.urls.normalize import clean_host

REPORT_FILE: Final = "report.html"


def report(context: CrawlContext, out: str | Path | None) -> str:
    state, now = context.log.read(), context.clock.now()
    path = _report_path(context, out)
    digests = merge_stages(context.reader.table(state, "latency"))
    context.reader.expect(state)
    crawldb = context.reader.table(state, "crawldb")
    reasons = crawldb.where("reason IS NOT NULL").groupBy("status", "reason").count().collect()
    crawl = Snapshot(
        name=_crawl_name(context),
        version=state.version,
        now=now,
        totals=state.totals,
        rounds=Rounds.read(context.reader.table(state, "metrics")),
        latency={stage: digests.get(stage, Digest()) for stage in TIMED_STAGES},
        hosts=notable_hosts(_hostdb(context, state), crawldb, now),
        warnings=list(warning_lines(notices(state.shutouts), state.shutout_count, most=LISTED)),
        notices=list(notice_lines(host_notices(state.notices), state.notice_count, most=LISTED)),
        reasons=[UrlCount(*row) for row in reasons],
    )
    open_filesystem(context.callers_spark, path).write(path, render(crawl).encode(errors="replace"))
    return path


def metrics(context: CrawlContext, push: str | None) -> str:
    group = None if push is None else prometheus.metric_group(push, _crawl_name(context))
    state = context.log.read()
    rounds = Rounds.read(context.reader.table(state, "metrics"))
    blocked = count_blocked(_hostdb(context, state), context.clock.now())
    totals = {**state.totals, "shutouts": state.shutout_count, "notices": state.notice_count}
    if group:
        prometheus.push(group, prometheus.crawl_registry(rounds, totals, blocked))
    return prometheus.prometheus_text(rounds, totals, blocked)


def latency(
    context: CrawlContext,
    stage: str,
    rounds: int | Iterable[int] | None,
    hosts: str | Iterable[str] | None,
) -> Digest:
    if stage not in TIMED_STAGES:
        raise InputError(f"latency is kept for {', '.join(TIMED_STAGES)}, not for {stage!r}")
    if hosts is not None and stage != "fetch":
        raise InputError(f"only fetch keeps latency by host, and {stage} does not")
    rows = context.reader.table(context.log.read(), "latency").where(F.col("stage") == stage)
    if rounds is not None:
        listed = rounds if isinstance(rounds, Iterable) else [rounds]
        rows = rows.where(F.col("round").isin([int(number) for number in listed]))
    if hosts is None:
        return merge_stages(rows).get(stage, Digest())
    names = [(clean_host(host),) for host in ([hosts] if isinstance(hosts, str) else hosts)]
    wanted = context.spark.createDataFrame(names, "host string")
    return merge_latency(rows.join(F.broadcast(wanted), "host", how="left_semi"))


def probability_depth_at_most(context: CrawlContext, x: float, window: Span | bool | None) -> float:
    history = DepthHistory.from_json(context.log.read().depths)
    if window is None or window is False:
        return history.probability_at_most(x)
    seconds = context.config.depth.window if window is True else to_seconds(window, "window")
    return history.probability_at_most(x, now=context.clock.now(), window=seconds)


def _crawl_name(context: CrawlContext) -> str:
    return context.log.root.rpartition("/")[2]


def _hostdb(context: CrawlContext, state: State) -> DataFrame:
    context.reader.expect(state, state.total("hosts"))
    return hostdb.read_hosts(
        context.reader, state, context.config.partition.mode, context.clock.now()
    )


def _report_path(context: CrawlContext, out: str | Path | None) -> str:
    root = context.log.root
    path = f"{root}/{REPORT_FILE}" if out is None else locate(out)
    own = tuple(f"{root}/{name}/" for name in (LOG_FOLDER, DATA_FOLDER, SETTINGS_FILE))
    if f"{path}/".startswith(own):
        raise InputError(f"the report cannot go to {path}, which belongs to the crawl")
    found = open_filesystem(context.callers_spark, path).stat(path)
    if found and found.is_folder:
        raise InputError(f"the report needs a file's name, and {path} is a folder")
    return path
