"""Prepares a fetch that follows links inside its round.

Followed URLs never pass through generate, so the tasks must apply its limits. `follow_rules` gives
them the settings, and `followed_hosts` each host's known URLs and room for more.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Final

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.config import Config
from sparkcrawl.errors import InputError
from sparkcrawl.spark.optimizer import hashed, parameter
from sparkcrawl.spark.sql import NO_LIMIT, assign, number
from sparkcrawl.stages.context import CrawlContext
from sparkcrawl.stages.generate import default_host_cap, listed_parts, plan
from sparkcrawl.stages.scope import Roots, roots_of
from sparkcrawl.store import schema
from sparkcrawl.store.state import Segment, State
from sparkcrawl.store.transaction import Transaction
from sparkcrawl.store.views import KEY_BY_MODE
from sparkcrawl.web.fetcher.job import FollowRules
from sparkcrawl.web.urls.normalize import scope_name

# A host with more URLs than this is not followed: it has enough work for whole rounds.
MAX_KNOWN_URLS: Final = 250_000


def hosts_of(keys: DataFrame, allowances: DataFrame, roots: Roots, mode: str) -> DataFrame:
    """Returns each host of the `keys`, with its key's `partition` and whether it is in scope."""
    allowances = allowances.withColumnRenamed("host_domain", "domain")
    hosts = assign(allowances, key=KEY_BY_MODE[mode]).join(hashed(keys), "key")
    return roots.onto_hosts(hosts.drop("in_scope"))


def host_rows(
    hosts: DataFrame,
    crawldb: DataFrame,
    yields: DataFrame,
    listed: DataFrame,
    segment: int,
    config: Config,
) -> DataFrame:
    """Returns a `HostRow` for each host. `listed` is the fetch lists of all open segments."""
    followable = f"num_records <= {MAX_KNOWN_URLS} AND (stopped OR removed) IS NOT TRUE"
    known = _known_urls(crawldb, listed, hosts.where(followable), segment)
    cap = f"nvl(cap, {default_host_cap(config.generate)}) - nvl(listed, 0)"
    total = f"nvl(pages_left, {NO_LIMIT}) - nvl(first_fetches, 0)"
    rows = hashed(hosts).join(yields, "host", how="left").join(hashed(known), "host", how="left")
    return rows.selectExpr(
        *("key", "`partition`", "host", "seed", "in_scope", "known", "seen", "accounts"),
        *(f"array_join({name}, ' ') {name}" for name in ("paths", "seed_origins")),
        f"nvl(delay, {number(config.fetch.delay)}) delay",
        "blocked_until host_blocked_until",
        "nvl(listed, 0) listed",
        f"if({followable}, least({cap}, {total}), 0) room",
    )


def _known_urls(crawldb: DataFrame, listed: DataFrame, hosts: DataFrame, segment: int) -> DataFrame:
    stored = crawldb.selectExpr("host", "crc32(url) hash", "false listed", "false first_fetch")
    stored = stored.join(hashed(hosts.select("host")), "host", how="left_semi")
    in_rounds = listed.selectExpr(
        "host", "crc32(url)", f"segment = {parameter(str(segment))}", "lineage.first_fetch"
    )
    by_host = stored.union(in_rounds).groupBy("host")
    return by_host.agg(
        F.expr("collect_list(hash) known"),
        F.expr("count_if(listed) listed"),
        F.expr("count_if(first_fetch) first_fetches"),
    )


def check_follow_settings(config: Config) -> None:
    """Refuses the settings that only generate can honour, since it sees all of CrawlDb."""
    if not config.fetch.follow:
        return
    refused = {
        "generate.url_filter": config.generate.url_filter is not None,
        "depth.target_depth": config.depth.target_depth is not None,
        'generate.count_by = "domain", unless partition.mode is "domain" too': (
            _domain_cap(config) is not None and config.partition.mode != "domain"
        ),
    }
    for setting, is_set in refused.items():
        if is_set:
            raise InputError(f"fetch.follow (--follow) cannot honour {setting}: drop one of them")


def follow_rules(config: Config, state: State, segment: Segment) -> FollowRules | None:
    """Returns the rules by which this segment's tasks follow links, or None if they do not."""
    settings, domain_cap = config.generate, _domain_cap(config)
    if not config.fetch.follow or (domain_cap is not None and segment.mode != "domain"):
        return None
    has_host_rules = settings.host_filter or settings.max_count_expr or settings.delay_expr
    has_host_blocks = state.blocks or set(state.pacing_modes) - {segment.mode}
    new_host_cap = default_host_cap(settings)
    if settings.max_per_host_total is not None:
        new_host_cap = min(new_host_cap, settings.max_per_host_total)
    # A new host has no row to tell the task of its rules, its blocks or the URLs already listed
    # for it. Where any of those may exist, new hosts wait for the next round.
    if has_host_rules or has_host_blocks or len(state.segments) > 1 or "fetches" in segment.parts:
        new_host_cap = 0
    return FollowRules(config.scope, settings.min_score, domain_cap, new_host_cap)


def followed_hosts(
    context: CrawlContext, txn: Transaction, segment: Segment, pending: DataFrame, now: datetime
) -> tuple[DataFrame, DataFrame]:
    """Returns the hosts of the keys that have `pending` URLs, and their `host_rows`."""
    config, selection = context.config, plan(context, txn.state, now)
    keys = pending.select("key", "partition").distinct()
    roots = roots_of(txn.reader, txn.state, config.scope)
    hosts = hosts_of(keys, selection.allowances, roots, segment.mode)
    listed = txn.reader.scan("fetchlist", listed_parts(txn.state, now, segment))
    tables = selection.crawldb, txn.read("yields")
    return hosts, host_rows(hosts, *tables, listed, segment.number, config)


def count_in_scope(context: CrawlContext, linked: Mapping[str, str]) -> int:
    """Returns how many of these hosts update may admit. `linked` maps each to its domain.

    If HostDb is too large to read on the driver, all of them count.
    """
    mode = context.config.scope.mode
    if mode == "web" or not linked:
        return len(linked)
    columns = schema.columns(host=schema.TEXT, domain=schema.TEXT, in_scope=schema.BOOL)
    hostdb = context.reader.on_driver(context.log.read().table("hostdb").parts, columns)
    if hostdb is None:
        return len(linked)
    roots = hostdb.filter(hostdb["in_scope"]).to_pylist()
    names = {scope_name(row["host"], row["domain"], mode) for row in roots}
    return sum(scope_name(host, domain, mode) in names for host, domain in linked.items())


def _domain_cap(config: Config) -> int | None:
    cap = config.generate.max_per_key
    return cap if config.generate.count_by == "domain" and cap is not None and cap >= 0 else None
