"""The vacuum command."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Final

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType

from sparkcrawl.config import Urls
from sparkcrawl.errors import InputError, StorageError
from sparkcrawl.results import CheckSummary, RecrawlSummary, RefilterSummary, VacuumSummary
from sparkcrawl.spark import sql
from sparkcrawl.spark.failures import translate_errors
from sparkcrawl.spark.sql import URL_KEY, assign, at, first_of_each, hashed, instant
from sparkcrawl.stages.changes import as_changes, removed, with_current
from sparkcrawl.stages.context import CrawlContext, logger
from sparkcrawl.stages.crawldb import apply_changes
from sparkcrawl.stages.duplicates import signed
from sparkcrawl.stages.hostdb import miscounted
from sparkcrawl.stages.index import index
from sparkcrawl.stages.rules import checked_rule
from sparkcrawl.stages.schedule import made_due
from sparkcrawl.store import schema
from sparkcrawl.store.log import faulty_files
from sparkcrawl.store.schema import CATALOG, versioned
from sparkcrawl.store.state import State, distinct
from sparkcrawl.store.tables import TableReader
from sparkcrawl.store.transaction import purge
from sparkcrawl.store.upkeep import remove_old
from sparkcrawl.web.urls.policy import Target, UrlPolicy

# § The recrawl command.

_WAS_TRIED = "status != 'unfetched' OR last_fetch IS NOT NULL"


def recrawl(context: CrawlContext, where: str | None) -> RecrawlSummary:
    """Makes the URLs that have been tried due now: all, or those for which a rule is true."""
    if where is not None and not where.strip():
        raise InputError("--where is empty: give a rule, or leave it out to recrawl every URL")
    with context.transaction() as txn:
        txn.expect(txn.state.total("urls"))
        rows, now = txn.read("crawldb").where(_WAS_TRIED), context.clock.now()
        if where is not None:
            visible = rows.drop(*CATALOG["crawldb"].hidden)
            rows = rows.where(checked_rule("--where", where, visible, BooleanType))
        moved = apply_changes(txn, made_due(rows, now), now, for_index=False, deduplicate=False)
        summary = RecrawlSummary(urls=moved["changed"])
        return context.commit(txn, "recrawl", summary) if summary["urls"] else summary


# § Applies today's URL rules to the URLs that are stored.

_VERDICTS: Final = schema.columns(
    **dict.fromkeys(("url", "host", "rule", "new_url", "new_host", "new_domain"), schema.TEXT)
)
_CARRIED: Final = (
    *("score", "depth", "interval", "fixed_interval", "max_depth", "hops", "sitemap", "metadata"),
    "default_interval",
)


def verdicts(rows: DataFrame, policy: UrlPolicy) -> DataFrame:
    """The URLs that a `rule` rejects, or that have a `new_url` under the rule `rewritten`."""

    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        # An imported URL keeps its spelling where only plain normalising would change it.
        plain = UrlPolicy(Urls(drop_parameters=(), drop_session_ids=False))
        for batch in batches:
            stored = zip(*(column.to_pylist() for column in batch.columns), strict=True)
            found = [
                each
                for url, host, is_sitemap in stored
                if (each := _verdict(url, host, bool(is_sitemap), policy, plain))
            ]
            yield pa.RecordBatch.from_pylist(found, _VERDICTS)

    return rows.select("url", "host", "sitemap").mapInArrow(task, sql.ddl(_VERDICTS))


def filtered_bodies(content: DataFrame, crawldb: DataFrame, policy: UrlPolicy) -> DataFrame:
    """The URLs that have left CrawlDb, now or earlier, and whose bodies a rule rejects."""
    left = content.select(*URL_KEY, "sitemap").distinct().join(crawldb, URL_KEY, how="left_anti")
    return verdicts(left, policy).where("new_url IS NULL").select(*URL_KEY)


def refiltered(crawldb: DataFrame, ruled: DataFrame, now: datetime) -> DataFrame:
    """The changes that delete those URLs, and add each new spelling as unfetched unless known."""
    going = crawldb.join(hashed(ruled), URL_KEY)
    moving = going.where("new_url IS NOT NULL").selectExpr(
        "new_host host",
        "new_url url",
        "new_domain",
        f"struct({', '.join(f'`{name}`' for name in _CARRIED)}) was",
        "url old_url",
    )
    best = first_of_each(moving, "host, url", "was.score DESC, old_url")
    coming = with_current(best, crawldb).where("old_status IS NULL")
    fresh = {"domain": "new_domain", "status": "'unfetched'", "next_fetch": at(now), "retries": "0"}
    coming = assign(coming, **fresh, **{name: f"was.`{name}`" for name in _CARRIED})
    return removed(going).unionByName(as_changes(coming))


def _verdict(
    url: str, host: str, is_sitemap: bool, policy: UrlPolicy, plain: UrlPolicy
) -> dict[str, str] | None:
    target = policy.check(url)
    if target is None or target.url == url or target.url == (plain.check(url) or target).url:
        target = Target(url, host, host, policy.rejection(url, host))
    if is_sitemap:
        target = policy.as_sitemap(target)
    if target.rejected:
        return {"url": url, "host": host, "rule": target.rejected}
    if target.url == url:
        return None
    moved = {"new_url": target.url, "new_host": target.host, "new_domain": target.domain}
    return {"url": url, "host": host, "rule": "rewritten", **moved}


# § The refilter command: changed URL rules, applied to what is stored.


def refilter(context: CrawlContext, dry_run: bool) -> RefilterSummary:
    state = context.log.read()
    if not dry_run and (segment := state.waiting("update")):
        raise InputError(
            f"segment {segment.number} is open under the old rules: finish its round, or drop it"
        )
    context.reader.expect(state)
    with context.caching() as keep:
        crawldb = context.reader.table(state, "crawldb")
        ruled = keep(verdicts(crawldb, context.policy))
        rules = dict(map(tuple, ruled.groupBy("rule").count().collect()))
        summary = RefilterSummary(urls=sum(rules.values()), rules=rules)
        if dry_run:
            return summary
        _apply(context, crawldb, ruled, summary)
    # Even with no verdicts, since an earlier try may have ended before its index.
    return {**summary, "documents": index(context)["deleted"]}


def _apply(
    context: CrawlContext, crawldb: DataFrame, ruled: DataFrame, summary: RefilterSummary
) -> None:
    with context.transaction() as txn, context.caching() as keep:
        now, content = context.clock.now(), txn.state.parts_of("content")
        if summary["urls"]:
            apply_changes(txn, refiltered(crawldb, ruled, now), now)
            stale = txn.read("pages").select(*URL_KEY).join(hashed(ruled), URL_KEY, "left_semi")
            txn.upsert("pages", stale.withColumn("_deleted", F.lit(True)))
        bodies = filtered_bodies(txn.read("content"), txn.read("crawldb"), context.policy)
        purge(txn, "content", keep(bodies))
        if summary["urls"] or txn.state.parts_of("content") != content:
            context.commit(txn, "refilter", summary, last=False)


# § The check command: reads every table, and recounts what is otherwise updated incrementally.


def check(context: CrawlContext) -> CheckSummary:
    state, reader = context.log.read(), context.reader
    problems = (
        faulty_files(context.log, state)
        or list(_unreadable(reader, state))
        or list(_inconsistent(reader, state))
    )
    files = sum(len(part.files) for part in state.parts())
    return {"ok": not problems, "version": state.version, "files": files, "problems": problems}


def _unreadable(reader: TableReader, state: State) -> Iterator[str]:
    for name in state.tables:
        logger.info(f"check {name}")
        reader.expect(state)
        reader.sizer.include(CATALOG[name])
        parts, columns = state.parts_of(name), CATALOG[name].stored
        if name == "crawldb":
            parts, columns = distinct(parts, state.unindexed), versioned(schema.CHANGES)
        try:
            with translate_errors("check"):
                reader.files(parts, columns).write.format("noop").mode("append").save()
        except StorageError as error:
            yield str(error)


def _inconsistent(reader: TableReader, state: State) -> Iterator[str]:
    reader.expect(state)
    for name, table in state.tables.items():
        if (key := CATALOG[name].key) and table.parts:
            stray = f"pmod(hash(`{key[0]}`), {table.buckets}) != spark_partition_id()"
            if any(part.buckets != table.buckets for part in table.parts):
                stray = "false"  # fetch tasks write pages unbucketed
            rows = reader.table(state, name).selectExpr(*key, f"int({stray}) AS stray")
            faulty = rows.groupBy(*key).agg({"*": "count", "stray": "max"})
            faulty = faulty.where("`count(1)` > 1 OR `max(stray)` = 1").select(*key)
            yield from _example(faulty, f"{name} has a key twice, or in the wrong bucket")

    crawldb, hostdb = reader.table(state, "crawldb"), reader.table(state, "hostdb")
    yield from _example(miscounted(hostdb, crawldb), "hostdb's counts differ from crawldb's")
    columns = "url", "signature", "status", "score"
    wanted, held = (
        signed(crawldb).select(*columns),
        reader.table(state, "signatures").select(*columns),
    )
    differing = wanted.exceptAll(held).union(held.exceptAll(wanted))
    yield from _example(differing, "signatures differs from crawldb")

    sums = (f"nvl(sum({status}), 0) {status}" for status in schema.STATUSES)
    (counted,) = hostdb.selectExpr("count(*) hosts", *sums).collect()
    for name, count in counted.asDict().items():
        if count != state.total(name):
            yield f"the log counts {state.total(name)} {name}, and hostdb {count}"


def _example(faulty: DataFrame, problem: str) -> Iterator[str]:
    for row in faulty.take(1):
        yield f"{problem}, as at {row[0]}"


# § The vacuum command.


def vacuum(
    context: CrawlContext, keep_versions: float, keep_content: float | None
) -> VacuumSummary:
    """Drops expired bodies from `content`, and deletes the files that no kept version names."""
    if keep_content is not None:
        with context.transaction() as txn:
            before = txn.state.parts_of("content")
            real_now = datetime.now(UTC)
            expired = f"fetched_at <= {instant(real_now, -keep_content)}"
            waiting = [each.number for each in txn.state.segments if each.waits_for("parse")]
            unwanted = F.expr(expired) & ~F.col("segment").isin(waiting)
            purge(txn, "content", unwanted)
            if txn.state.parts_of("content") != before:
                context.commit(txn, "expire content", {"keep_content": keep_content})
    removed = remove_old(context.writer, keep_versions)
    return {"versions": removed["versions"], "files": removed["files"], "bytes": removed["bytes"]}
