"""The HTML report: the data that it shows, and the filling of its template."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkcrawl.metrics import charts
from sparkcrawl.metrics.digest import Digest
from sparkcrawl.metrics.rounds import Rounds
from sparkcrawl.store.schema import HOST_RANKS

LISTED = 10

_SHOWN_COLUMNS = (
    "host",
    "ok",
    "delta_ok",
    "unfetched",
    "latency_p50_ms",
    "latency_p95_ms",
    "latency_p99_ms",
)


@dataclass(frozen=True)
class Shortlist:
    total: int = 0
    rows: Sequence[Mapping[str, Any]] = ()  # the first `LISTED` of `total`


@dataclass(frozen=True)
class NotableHosts:
    """These are the lists of hosts that an operator should look at."""

    largest: Shortlist = field(default_factory=Shortlist)
    slowest: Shortlist = field(default_factory=Shortlist)
    blocked: Shortlist = field(default_factory=Shortlist)
    dried_up: Shortlist = field(default_factory=Shortlist)
    ranked: Shortlist = field(default_factory=Shortlist)
    finished: Shortlist = field(default_factory=Shortlist)


@dataclass(frozen=True)
class Snapshot:
    """A snapshot is the data that the page shows, as of one commit."""

    name: str
    version: int
    now: datetime
    totals: Mapping[str, int]
    rounds: Rounds
    latency: Mapping[str, Digest]  # by stage, over the whole crawl
    hosts: NotableHosts
    warnings: Sequence[str] = ()  # of the hosts that have shut us out
    notices: Sequence[str] = ()  # of hosts that cannot be crawled for other reasons
    reasons: Sequence[charts.UrlCount] = ()


def render(crawl: Snapshot) -> str:
    """Returns the report's page. Everything that goes into the template is escaped."""
    templates = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        block_end=charts.block_end,
        change=charts.change,
        millis=charts.millis,
        moment=charts.moment,
        number=charts.count,
        percent=charts.percent,
        rank=charts.rank,
        seconds=charts.seconds,
        size=charts.size,
        at=lambda position: f"{round(position, 2) + 0:g}%",
    )
    return templates.get_template("page.html").render(crawl=crawl, figures=charts)


def count_blocked(hostdb: DataFrame, now: datetime) -> int:
    return _shown_hosts(hostdb, now).where("blocked").count()


def notable_hosts(hostdb: DataFrame, crawldb: DataFrame, now: datetime) -> NotableHosts:
    # A URL that has failed stays `unfetched` while it is retried, so it must be left out here.
    untried = crawldb.where("status = 'unfetched' AND retries = 0").groupBy("host").count()
    has_untried, is_open = F.col("count").isNotNull(), ~F.col("blocked")
    lists = {  # which hosts belong, and the column whose largest values come first
        "largest": (F.col("ok") > 0, "ok"),
        "slowest": (F.col("latency_p95_ms").isNotNull(), "latency_p95_ms"),
        "blocked": (F.col("blocked"), "unfetched"),
        "dried_up": ((F.col("delta_ok") <= 1) & has_untried & is_open, "ok"),
        "finished": ((F.col("ok") > 0) & ~has_untried & is_open, "ok"),
        "ranked": (F.col("harmonic").isNotNull(), "harmonic"),
    }
    hosts = _shown_hosts(hostdb, now).join(untried, "host", how="left").persist()
    try:
        counts = [F.count_if(belongs).alias(name) for name, (belongs, _) in lists.items()]
        (totals,) = hosts.agg(*counts).collect()
        shortlists = {
            name: Shortlist(totals[name], _top_hosts(hosts, belongs, by))
            for name, (belongs, by) in lists.items()
            if totals[name]
        }
    finally:
        hosts.unpersist()
    return NotableHosts(**shortlists)


def _shown_hosts(hostdb: DataFrame, now: datetime) -> DataFrame:
    # As a number, a time reaches the driver unchanged by its time zone.
    until = F.col("blocked_until").cast("double")
    blocked = F.coalesce(until > now.timestamp(), F.lit(False))
    # An operator's column of any type may stand in a rank's place.
    ranks = (F.expr(f"try_cast({name} AS double) {name}") for name in HOST_RANKS)
    return hostdb.select(
        *_SHOWN_COLUMNS, *ranks, until.alias("blocked_until"), blocked.alias("blocked")
    )


def _top_hosts(hosts: DataFrame, belongs: Column, by: str) -> list[dict[str, Any]]:
    rows = hosts.where(belongs).orderBy(F.desc(by), "host").limit(LISTED).collect()
    return [row.asDict() for row in rows]
