"""The commands that work with other crawlers: nutch import, nutch export and frontier push."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Final, NotRequired, TypedDict

from pyspark import StorageLevel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.bridges.frontier.push import FrontierServer, push
from sparkcrawl.bridges.nutch.reading import Database, open_crawldb, open_hostdb
from sparkcrawl.bridges.nutch.writing import crawldb_chunks, hostdb_chunks
from sparkcrawl.clock import UNTIL_LIFTED
from sparkcrawl.commands.export import Destination
from sparkcrawl.errors import InputError
from sparkcrawl.results import Repeatable
from sparkcrawl.spark import sql
from sparkcrawl.spark.cluster import open_filesystem
from sparkcrawl.spark.optimizer import first_of_each, hashed
from sparkcrawl.spark.sql import URL_KEY, assign, instant, one_of, text
from sparkcrawl.stages import pacing
from sparkcrawl.stages.changes import HAS_CONTENT, replacing
from sparkcrawl.stages.context import CrawlContext, logger
from sparkcrawl.stages.crawldb import amend_hosts, apply_changes, expect_changes
from sparkcrawl.stages.hostdb import with_host_row
from sparkcrawl.stages.inject import check_room_for_crawl
from sparkcrawl.stages.schedule import default_interval
from sparkcrawl.store import schema
from sparkcrawl.store.blobs import write_blobs
from sparkcrawl.store.filesystem import locate, temporary_name
from sparkcrawl.store.log import short_hash
from sparkcrawl.store.migrations import INFERRED_WAIT
from sparkcrawl.store.state import State
from sparkcrawl.store.transaction import Transaction
from sparkcrawl.store.views import KEY_BY_MODE

_DATABASES: Final = ("crawldb", "hostdb")
# This folder records, for each frontier, the last commit whose unblocks it was sent. An unblock
# overrides the frontier's block only once, or every push would lift what another client has set.
_PUSH_RECEIPTS: Final = "_frontier"


class NutchImportSummary(Repeatable):
    records: int
    new: int
    replaced: int
    repeated: int
    skipped: int
    hosts: int
    host_records: NotRequired[int]  # these two only with a HostDb
    hosts_skipped: NotRequired[int]


def nutch_import(
    context: CrawlContext, crawldb: str | Path, hostdb: str | Path | None
) -> NutchImportSummary:
    """Imports the databases. Both are read to their ends first, so damage changes nothing."""
    urls = _open_database(context, open_crawldb, crawldb)
    hosts = None if hostdb is None else _open_database(context, open_hostdb, hostdb)
    check_room_for_crawl(context.log, [str(crawldb), str(hostdb)])
    logger.info("nutch import")
    with ExitStack() as cached:
        for database in filter(None, (urls, hosts)):
            cached.enter_context(_cached_on_disk(database.rows))
            database.verify()
        sources = [database.identity for database in (urls, hosts) if database]
        return context.once(
            "nutch import", sources, lambda: _import_databases(context, urls, hosts), create=True
        )


def _open_database(
    context: CrawlContext, opener: Callable[..., Database], path: str | Path
) -> Database:
    place = locate(path)
    return opener(context.spark, open_filesystem(context.callers_spark, place), place)


def _import_databases(
    context: CrawlContext, urls: Database, hosts: Database | None
) -> NutchImportSummary:
    with context.transaction() as txn:
        down = txn.state.takedowns or ()
        is_down = F.col("host").isin(*down)
        rows = urls.rows.where(~is_down)
        skipped = urls.skipped + (urls.rows.where(is_down).count() if down else 0)
        count = urls.records - skipped
        expected = txn.state.total("urls") + count
        signed = rows.where(f"signature IS NOT NULL AND {one_of('status', HAS_CONTENT)}")
        with_pages = signed.count()
        expect_changes(txn, count, urls=expected, new_pages=with_pages)
        placed = rows.repartition(txn.state.table("crawldb").buckets, "host")
        records = first_of_each(placed, "host, url", "next_fetch DESC")  # a MapFile may repeat URLs
        default = default_interval(context.config.schedule)
        base = f"if(`interval` = {default} AND fixed_interval IS NULL, {default}, 0)"
        records = assign(records, hops="0", sitemap="false", default_interval=base)
        records = assign(records, scheduled_wait=INFERRED_WAIT)
        records = records.selectExpr(*sql.casts(schema.CRAWLDB, records.columns))
        moved = apply_changes(
            txn,
            replacing(txn.read("crawldb"), records),
            context.clock.now(),
            any_signed=with_pages > 0,
            for_index=False,
            deduplicate=False,
        )
        if hosts:
            _import_hosts(txn, hosts.rows.where(~is_down), hosts.records)
        summary: NutchImportSummary = {
            "records": urls.records,
            "new": moved["urls"],
            "replaced": moved["changed"] - moved["urls"],
            "repeated": count - moved["changed"],
            "skipped": skipped,
            "hosts": txn.state.total("hosts"),
        }
        if hosts:
            summary |= {"host_records": hosts.records, "hosts_skipped": hosts.skipped}
        return context.commit(txn, "nutch import", summary)


def _import_hosts(txn: Transaction, hosts: DataFrame, count: int) -> None:
    txn.expect(count, hosts=max(txn.state.total("hosts"), count))
    given = first_of_each(hosts, "host", "size(metadata) DESC")  # two spellings, one host
    theirs = {name: f"their_{name}" for name in given.columns if name not in ("host", "domain")}
    rows = with_host_row(given.withColumnsRenamed(theirs), txn.read("hostdb"))
    values = theirs | {
        "metadata": "map_concat(metadata, their_metadata)",
        "latency_p50_ms": "coalesce(latency_p50_ms, their_latency_p50_ms)",
        "in_scope": "true",
    }
    amend_hosts(txn, assign(rows, **values).drop(*theirs.values()))


class NutchExportSummary(Repeatable):
    folder: str
    urls: int
    hosts: int


def nutch_export(context: CrawlContext, folder: str | Path) -> NutchExportSummary:
    state, names = context.log.read(), "|".join(_DATABASES)
    into = Destination(context, folder, "nutch")
    return into.fill(lambda: _export_databases(context, state, into), makes=names, in_the_way=names)


def _export_databases(context: CrawlContext, state: State, into: Destination) -> NutchExportSummary:
    files, target = into.files, into.path
    logger.info("nutch export")
    # Nutch would take a database with parts missing for a whole one.
    drafts = f"{target}/{temporary_name()}"
    try:
        _write_databases(context, state, drafts)
        for name in reversed(_DATABASES):
            files.rename(f"{drafts}/{name}", f"{target}/{name}")
    finally:
        files.delete(drafts)
    return {"folder": target, "urls": state.total("urls"), "hosts": state.total("hosts")}


def _write_databases(context: CrawlContext, state: State, folder: str) -> None:
    spark, reader = context.spark, context.reader
    reader.expect(state)
    url_parts, host_parts = (state.table(name).buckets for name in _DATABASES)
    with _cached_on_disk(crawldb_chunks(_with_locations(context, state), url_parts)) as chunks:
        for file in ("data", "index"):
            write_blobs(spark, chunks.where(f"name LIKE '%/{file}'"), f"{folder}/crawldb")
    write_blobs(spark, hostdb_chunks(reader.table(state, "hostdb"), host_parts), f"{folder}/hostdb")


def _with_locations(context: CrawlContext, state: State) -> DataFrame:
    """Returns CrawlDb, with the target of each URL's latest redirect."""
    redirects = context.reader.table(state, "fetches").where("location IS NOT NULL")
    located = redirects.select(*URL_KEY, "location", "segment")
    latest = first_of_each(located, "host, url", "segment DESC")
    return context.reader.table(state, "crawldb").join(hashed(latest), URL_KEY, how="left")


class FrontierSummary(TypedDict):
    segments: list[int]
    urls: int
    known: int  # of those, the ones that the server had already
    refused: int
    blocks: int
    already_blocked: int  # queues whose block was left as it is
    delays: int


def frontier_push(
    context: CrawlContext, address: str, segment: int | None, crawl_id: str
) -> FrontierSummary:
    state, mode = context.log.read(), context.config.partition.mode
    server, numbers = FrontierServer(address, crawl_id), _segments_to_push(state, segment)
    server.ping()
    logger.info("frontier push")
    context.reader.expect(state)
    listed = context.reader.table(state, "fetchlist").where(F.col("segment").isin(numbers))
    urls = listed.selectExpr("url", f"{KEY_BY_MODE[mode]} AS key", "depth", "score", "delay")
    receipt = f"{context.log.root}/{_PUSH_RECEIPTS}/{short_hash(repr((address.strip(), crawl_id)))}"
    lifted_up_to = int(context.log.files.read(receipt) or -1)
    counts = push(server, urls.drop("delay"), _frontier_queues(context, state, urls, lifted_up_to))
    if any(block.lifted > lifted_up_to for block in state.blocks.values()):
        context.log.files.write(receipt, str(state.version).encode())
    return FrontierSummary(
        segments=numbers,
        urls=counts["urls"],
        known=counts["known"],
        refused=counts["refused"],
        blocks=counts["blocks"],
        already_blocked=counts["already_blocked"],
        delays=counts["delays"],
    )


def _segments_to_push(state: State, segment: int | None) -> list[int]:
    """Returns the given segment, or else those that wait to be fetched, or else the latest."""
    if segment is None:
        waiting = [each.number for each in state.segments if each.waits_for("fetch")]
        return waiting or ([state.last_segment] if state.last_segment else [])
    if not 1 <= segment <= state.last_segment:
        raise InputError(f"no segment {segment}: the crawl has generated {state.last_segment}")
    return [segment]


def _frontier_queues(
    context: CrawlContext, state: State, urls: DataFrame, lifted_up_to: int
) -> DataFrame:
    """Returns each listed key's delay, and the end of every block: 0 for a lifted one."""
    mode = context.config.partition.mode
    hosts = context.reader.table(state, "hostdb").selectExpr("host", "domain", "ip", "-1 lifted")
    if state.blocks:  # an operator may name a key that only the frontier knows
        orders = ", ".join(
            f"({text(key)}, {block.lifted if block.until is None else -1})"
            for key, block in state.blocks.items()
        )
        named = f"SELECT key, key, NULL, lifted FROM VALUES {orders} AS orders(key, lifted)"
        hosts = hosts.union(context.spark.sql(named))
    paces = pacing.read_pacing(context.reader, state, mode).onto(hosts, mode)
    until = f"""CASE WHEN host_blocked_until > {instant(context.clock.now())}
        THEN unix_millis(host_blocked_until) / 1000 WHEN lifted >= 0 THEN 0 END"""
    keys = paces.groupBy(F.expr(f"{KEY_BY_MODE[mode]} AS key")).agg(
        F.expr(f"max({until}) AS until"),
        F.expr("max(pace.crawl_delay) AS crawl_delay"),
        F.expr("max(lifted) AS lifted"),
    )
    delays = urls.groupBy("key").agg(F.expr("max(delay) AS delay"))
    steered = keys.join(delays, "key", how="full").where("until IS NOT NULL OR delay IS NOT NULL")
    longer = "if(delay IS NULL, NULL, greatest(delay, crawl_delay))"
    overrides = f"if(until = 0, lifted > {lifted_up_to}, until >= {UNTIL_LIFTED.timestamp()}D)"
    return steered.selectExpr("key", "until", f"{longer} AS delay", f"{overrides} AS overrides")


@contextmanager
def _cached_on_disk(rows: DataFrame) -> Iterator[DataFrame]:
    try:
        yield rows.persist(StorageLevel.DISK_ONLY)
    finally:
        with suppress(Exception):  # the JVM may be gone
            rows.unpersist()
