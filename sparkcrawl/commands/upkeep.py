"""The commands that look after what is stored: recrawl, refilter, check, vacuum and drop."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Final, NotRequired, TypedDict

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType

from sparkcrawl.clock import Span, to_seconds
from sparkcrawl.config import Urls
from sparkcrawl.errors import InputError, StorageError
from sparkcrawl.results import DropSummary, Repeatable
from sparkcrawl.spark import sql
from sparkcrawl.spark.failures import translate_errors
from sparkcrawl.spark.optimizer import at, first_of_each, hashed
from sparkcrawl.spark.sql import URL_KEY, assign, instant
from sparkcrawl.stages import chunks
from sparkcrawl.stages.changes import as_changes, removed, with_current
from sparkcrawl.stages.context import CrawlContext, logger
from sparkcrawl.stages.crawldb import apply_changes, make_due
from sparkcrawl.stages.delivery import catch_up_with_rollback
from sparkcrawl.stages.duplicates import signed
from sparkcrawl.stages.hostdb import miscounted
from sparkcrawl.stages.index import index
from sparkcrawl.stages.keep import miscounted_kept
from sparkcrawl.stages.repeats import RESPONSE_TABLES, expire, parts_of_responses, without_bodies
from sparkcrawl.stages.rules import checked_rule
from sparkcrawl.store import schema
from sparkcrawl.store.log import faulty_files
from sparkcrawl.store.schema import CATALOG, versioned
from sparkcrawl.store.state import State, distinct
from sparkcrawl.store.tables import TableReader
from sparkcrawl.store.transaction import purge
from sparkcrawl.store.upkeep import remove_old
from sparkcrawl.web.urls.policy import Target, UrlPolicy

_WAS_TRIED: Final = "status != 'unfetched' OR last_fetch IS NOT NULL"


_AFFECTED: Final = schema.columns(
    **dict.fromkeys(("url", "host", "rule", "new_url", "new_host", "new_domain"), schema.TEXT)
)
# The columns that a URL keeps when a rule rewrites it.
_CARRIED: Final = (
    *("score", "depth", "interval", "fixed_interval", "max_depth", "hops", "sitemap", "metadata"),
    "default_interval",
)


class RecrawlSummary(Repeatable):
    urls: int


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
        summary = RecrawlSummary(urls=make_due(txn, rows, now))
        return context.commit(txn, "recrawl", summary) if summary["urls"] else summary


class RefilterSummary(Repeatable):
    urls: int
    rules: dict[str, int]
    documents: NotRequired[int]  # not in a dry run


def refilter(context: CrawlContext, dry_run: bool) -> RefilterSummary:
    """Applies today's URL rules to the URLs that are stored."""
    state = context.log.read()
    if not dry_run and (segment := state.waiting("update")):
        raise InputError(
            f"segment {segment.number} is open under the old rules: finish its round, or drop it"
        )
    context.reader.expect(state)
    with context.caching() as keep:
        crawldb = context.reader.table(state, "crawldb")
        affected = keep(_affected_urls(crawldb, context.policy))
        rules = dict(map(tuple, affected.groupBy("rule").count().collect()))
        summary = RefilterSummary(urls=sum(rules.values()), rules=rules)
        if dry_run:
            context.settings.announce()
            return summary
        _commit_refilter(context, crawldb, affected, summary)
    # Index even if no URL was affected, since an earlier try may have ended before its index.
    return {**summary, "documents": index(context)["deleted"]}


def _commit_refilter(
    context: CrawlContext, crawldb: DataFrame, affected: DataFrame, summary: RefilterSummary
) -> None:
    with context.transaction() as txn, context.caching() as keep:
        now, content = context.clock.now(), parts_of_responses(txn.state)
        if summary["urls"]:
            apply_changes(txn, _refilter_changes(crawldb, affected, now), now)
            stale = txn.read("pages").select(*URL_KEY).join(hashed(affected), URL_KEY, "left_semi")
            txn.upsert("pages", stale.withColumn("_deleted", F.lit(True)))
        bodies = _rejected_bodies(txn.read("content"), txn.read("crawldb"), context.policy)
        rejected = keep(bodies)
        for name in RESPONSE_TABLES:
            purge(txn, name, rejected)
        if summary["urls"] or parts_of_responses(txn.state) != content:
            context.commit(txn, "refilter", summary, last=False)


def _affected_urls(rows: DataFrame, policy: UrlPolicy) -> DataFrame:
    """Returns the URLs that a `rule` rejects, or that get a `new_url` by the rule `rewritten`."""

    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        # An imported URL keeps its spelling where only plain normalising would change it.
        plain = UrlPolicy(Urls(drop_parameters=(), drop_session_ids=False))
        for batch in batches:
            stored = zip(*(column.to_pylist() for column in batch.columns), strict=True)
            found = [
                each
                for url, host, is_sitemap in stored
                if (each := _effect_of_rules(url, host, bool(is_sitemap), policy, plain))
            ]
            yield pa.RecordBatch.from_pylist(found, _AFFECTED)

    return rows.select("url", "host", "sitemap").mapInArrow(task, sql.ddl(_AFFECTED))


def _effect_of_rules(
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


def _refilter_changes(crawldb: DataFrame, affected: DataFrame, now: datetime) -> DataFrame:
    """Returns the changes that delete the URLs, and add each unknown new spelling as unfetched."""
    going = crawldb.join(hashed(affected), URL_KEY)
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


def _rejected_bodies(content: DataFrame, crawldb: DataFrame, policy: UrlPolicy) -> DataFrame:
    """Returns the URLs that have left CrawlDb, now or earlier, and whose bodies a rule rejects."""
    left = content.select(*URL_KEY, "sitemap").distinct().join(crawldb, URL_KEY, how="left_anti")
    return _affected_urls(left, policy).where("new_url IS NULL").select(*URL_KEY)


class CheckSummary(TypedDict):
    ok: bool
    version: int
    files: int
    problems: list[str]


def check(context: CrawlContext) -> CheckSummary:
    """Reads every table, and recounts what is otherwise updated incrementally."""
    state, reader = context.log.read(), context.reader
    problems = (
        faulty_files(context.log, state)
        or list(_unreadable_tables(reader, state))
        or list(_inconsistencies(reader, state))
    )
    files = sum(len(part.files) for part in state.parts())
    return {"ok": not problems, "version": state.version, "files": files, "problems": problems}


def _unreadable_tables(reader: TableReader, state: State) -> Iterator[str]:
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


def _inconsistencies(reader: TableReader, state: State) -> Iterator[str]:
    reader.expect(state)
    for name, table in state.tables.items():
        if (primary_key := CATALOG[name].key) and table.parts:
            stray = f"pmod(hash(`{primary_key[0]}`), {table.buckets}) != spark_partition_id()"
            if any(part.buckets != table.buckets for part in table.parts):
                stray = "false"  # fetch tasks write pages unbucketed
            rows = reader.table(state, name).selectExpr(*primary_key, f"int({stray}) AS stray")
            faulty = rows.groupBy(*primary_key).agg({"*": "count", "stray": "max"})
            faulty = faulty.where("`count(1)` > 1 OR `max(stray)` = 1").select(*primary_key)
            yield from _problem_if_any(faulty, f"{name} has a key twice, or in the wrong bucket")

    crawldb, hostdb = reader.table(state, "crawldb"), reader.table(state, "hostdb")
    yield from _problem_if_any(miscounted(hostdb, crawldb), "hostdb's counts differ from crawldb's")
    columns = schema.SIGNATURES.names
    wanted, stored = (
        signed(crawldb).select(*columns),
        reader.table(state, "signatures").select(*columns),
    )
    differing = wanted.exceptAll(stored).union(stored.exceptAll(wanted))
    yield from _problem_if_any(differing, "signatures differs from crawldb")
    if state.kept_by and not state.unsettled:
        faulty = miscounted_kept(hostdb, reader.table(state, "documents"))
        yield from _problem_if_any(faulty, "hostdb's kept differs from documents'")
    if state.chunk_size:
        tables = reader.table(state, "chunks"), reader.table(state, "documents")
        faulty = chunks.misfits(*tables, state.chunk_size)
        yield from _problem_if_any(faulty, "chunks differs from documents")
    if state.table("repeats").parts:
        yield from _problem_if_any(without_bodies(reader, state), "content lacks a repeated body")

    sums = (f"nvl(sum({status}), 0) {status}" for status in schema.STATUSES)
    (counted,) = hostdb.selectExpr("count(*) hosts", *sums).collect()
    for name, count in counted.asDict().items():
        if count != state.total(name):
            yield f"the log counts {state.total(name)} {name}, and hostdb {count}"


def _problem_if_any(faulty: DataFrame, problem: str) -> Iterator[str]:
    for row in faulty.take(1):
        yield f"{problem}, as at {row[0]}"


class VacuumSummary(TypedDict):
    versions: int
    files: int
    bytes: int


def vacuum(
    context: CrawlContext, keep_versions: Span | None, keep_content: Span | None
) -> VacuumSummary:
    """Drops expired bodies from `content`, and deletes the files that no kept version names."""
    store = context.config.store
    for_versions = to_seconds(
        store.keep_versions if keep_versions is None else keep_versions, "--keep-versions"
    )
    for_content = (
        store.keep_content if keep_content is None else to_seconds(keep_content, "--keep-content")
    )
    with context.claim("vacuum"):
        catch_up_with_rollback(context)
        if for_content is not None:
            _expire_content(context, for_content)
        freed = remove_old(context.writer, for_versions)
    return {"versions": freed["versions"], "files": freed["files"], "bytes": freed["bytes"]}


def _expire_content(context: CrawlContext, keep_seconds: float) -> None:
    """Drops the bodies that are too old by the real clock, unless they wait to be parsed."""
    with context.transaction() as txn:
        before = parts_of_responses(txn.state)
        is_old = f"fetched_at <= {instant(datetime.now(UTC), -keep_seconds)}"
        waiting = (each.number for each in txn.state.segments if each.waits_for("parse"))
        expire(txn, " AND ".join((is_old, *(f"segment != {number}" for number in waiting))))
        if parts_of_responses(txn.state) != before:
            context.commit(txn, "expire content", {"keep_content": keep_seconds})


def drop_segment(context: CrawlContext, number: int) -> DropSummary:
    """Drops an open segment, so that its URLs can be picked again at once.

    What it fetched stays in `fetches` and `content`.
    """
    with context.transaction() as txn:
        waiting = [each.number for each in txn.state.segments if each.waits_for("update")]
        if number not in waiting:
            choices = ", ".join(map(str, waiting)) or "none"
            raise InputError(
                f"segment {number} is not open, or is updated already; open: {choices}"
            )
        segment = txn.state.segment(number)
        if pages := segment.parts.get("pages"):
            if "index" in segment.done or any(
                p not in txn.state.table("pages").parts for p in pages
            ):
                raise InputError(
                    f"segment {number} has replaced earlier pages for good: update it, or roll back"
                )
            txn.swap("pages", old=pages)
        # Its robots.txt files go too. Otherwise no later update would see that one has changed.
        txn.swap("robots", old=segment.parts.get("robots", ()))
        txn.change(lambda state: state.without_segment(number))
        return context.commit(txn, "drop", DropSummary(segment=number, urls=segment.urls))
