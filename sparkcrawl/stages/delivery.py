"""Writes documents and deletions to `documents`, and sends them to the search engine.

Index writes through `publishing`. `catch_up` and `resend` fill an engine that has missed something.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Final

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.bridges.search import send as engine
from sparkcrawl.bridges.search.send import count_missing
from sparkcrawl.config import Config, Index
from sparkcrawl.metrics.digest import Digest
from sparkcrawl.metrics.latency import tally
from sparkcrawl.results import IndexSummary
from sparkcrawl.spark import sql
from sparkcrawl.spark.optimizer import hashed
from sparkcrawl.spark.sql import URL_KEY, assign, one_of
from sparkcrawl.stages.changes import LIVE
from sparkcrawl.stages.context import CrawlContext, logger
from sparkcrawl.stages.crawldb import pages_stored
from sparkcrawl.stages.feed import content_hash, describing, quoted
from sparkcrawl.store import schema
from sparkcrawl.store.fields import field_columns, typed_columns
from sparkcrawl.store.log import CommitLog, faulty_files
from sparkcrawl.store.schema import CATALOG
from sparkcrawl.store.state import FieldColumn, State, Table, TableParts
from sparkcrawl.store.transaction import Transaction

# A function that sends documents and deletions, and yields each rejection's `url` and `reason`.
Send = Callable[[Iterable[pa.RecordBatch]], Iterator[pa.RecordBatch]]

DELIVERED: Final = schema.extended(
    schema.DOCUMENTS,
    _deleted=schema.BOOL,
    action=schema.TEXT,  # `indexed` or `deleted`; null for a row that counts as neither
    unchanged=schema.BOOL,  # and so not sent
    rejected=schema.BOOL,
    rejection=schema.TEXT,
)

_GROUP_BYTES: Final = 16 * 2**20
_SHOWN_REJECTIONS: Final = 10
_SAMPLE_SIZE: Final = 200
# This is appended to the id of an index that hides some of what it is sent, as a filtered alias
# does. It is filled again only if the whole sample is missing, or else every round would fill it.
_FILTERED: Final = " filtered"


def distrust_returned(changes: DataFrame, records: DataFrame) -> DataFrame:
    """Clears `old_sent_hash` for pages that left and came back, so that they are sent again.

    Their deletion may have reached the engine in between.
    """
    was_out = f"NOT {one_of('old_status', (*LIVE, 'unfetched'))}"
    returned = records.where(f"{one_of('status', LIVE)} AND {was_out}")
    urls = returned.selectExpr(*URL_KEY, "true returned").distinct()
    rows = changes.join(hashed(urls), URL_KEY, how="left")
    return assign(rows, old_sent_hash="if(returned, NULL, old_sent_hash)").drop("returned")


def staying(documents: DataFrame, records: DataFrame) -> DataFrame:
    """Returns the documents, less those that these CrawlDb changes are about to delete."""
    leaving = records.where(f"({one_of('status', LIVE)}) IS NOT TRUE").select(*URL_KEY)
    return documents.join(hashed(leaving), URL_KEY, how="left_anti")


def sample_of_sent(documents: DataFrame, size: int) -> DataFrame:
    """Returns the `url` of some documents that the engine accepted, from all hosts and rounds."""
    sent = documents.where("sent_hash IS NOT NULL").select("url")
    return sent.orderBy(F.xxhash64("url")).limit(size)


def undelivered(rows: DataFrame) -> DataFrame:
    """Returns the rows in `DELIVERED`, for a crawl that has no search engine."""
    return rows.selectExpr(*sql.casts(DELIVERED, set(rows.columns) - {"sent_hash"}))


def deliver(
    rows: DataFrame, send: Send, engine_id: str, group_rows: int, fields: Sequence[FieldColumn]
) -> DataFrame:
    """Sends each row, unless its `old_sent_hash` shows that this engine has it already.

    Rows are sent in groups, so a document's latency is its share of its group's time.
    """

    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        started = time.perf_counter()
        for group in _groups(batches, group_rows):
            changed = (batch.filter(pc.invert(batch["unchanged"])) for batch in group)
            reasons = {r["url"]: r["reason"] for part in send(changed) for r in part.to_pylist()}
            each_ms = (time.perf_counter() - started) * 1000 / sum(map(len, group))
            yield from (_with_results(batch, reasons, each_ms) for batch in group)
            started = time.perf_counter()

    hashed_rows = assign(rows, sent_hash=f"if(_deleted, NULL, {_content_hash(engine_id, fields)})")
    compared = assign(hashed_rows, unchanged="(sent_hash = old_sent_hash) IS TRUE")
    sent = compared.selectExpr(*sql.casts(DELIVERED, compared.columns))
    return assign(
        sent.mapInArrow(task, sql.ddl(DELIVERED)),
        rejected="rejection IS NOT NULL",
        sent_hash="if(rejection IS NULL, sent_hash, NULL)",
    )


def _content_hash(engine_id: str, fields: Sequence[FieldColumn]) -> str:
    public = (name for name in schema.DOCUMENTS.names if name not in CATALOG["documents"].hidden)
    return content_hash([*quoted(describing(public)), *typed_columns(fields)], engine_id)


def _groups(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[list[pa.RecordBatch]]:
    group: list[pa.RecordBatch] = []
    count = size = 0
    for batch in filter(len, batches):
        group.append(batch)
        count, size = count + batch.num_rows, size + batch.nbytes
        if count >= rows or size >= _GROUP_BYTES:
            yield group
            group, count, size = [], 0, 0
    if group:
        yield group


def _with_results(batch: pa.RecordBatch, reasons: dict[str, str], ms: float) -> pa.RecordBatch:
    results = {
        "latency_ms": pa.repeat(ms, batch.num_rows),
        "rejection": pa.array(map(reasons.get, batch["url"].to_pylist()), schema.TEXT),
    }
    columns = [results[name] if name in results else batch[name] for name in DELIVERED.names]
    return pa.record_batch(columns, names=DELIVERED.names)


# Writing to the table, and to the search engine if there is one.


class Publisher:
    """Writes and sends one transaction's documents, and counts them."""

    def __init__(self, txn: Transaction, config: Config) -> None:
        self._txn = txn
        self._settings = config.index
        self.fields = field_columns(config.fields)
        self._counts: Counter[str] = Counter()
        self.latency = Digest()

    def write(self, rows: DataFrame) -> None:
        """Upserts whole documents and deletions, which have an `old_sent_hash`."""
        delivered = self._sent(rows) if self._settings.engine else undelivered(rows)
        self._count(self._txn.upsert("documents", delivered, sort=False))

    def send_only(self, rows: DataFrame) -> None:
        """Sends rows to the search engine, and leaves the table as it is."""
        self._count(self._txn.write("documents", self._sent(rows), sort=False))

    def summary(self) -> IndexSummary:
        counts = self._counts
        summary = IndexSummary(
            indexed=counts["indexed"], deleted=counts["deleted"], rejected=counts["rejected"]
        )
        if self._settings.engine:
            summary["unchanged"] = counts["unchanged"]
        return summary

    def _sent(self, rows: DataFrame) -> DataFrame:
        settings = self._settings
        send = partial(engine.send, settings=settings, fields=self.fields)
        target = engine_id(settings, self._txn.state)
        return deliver(rows, send, target, settings.batch_size, self.fields)

    def _count(self, parts: TableParts) -> None:
        if not parts:
            return
        written = self._txn.reader.files(parts, DELIVERED)
        counted = tally(
            written.selectExpr(
                "action AS label",
                "if(action = 'indexed', latency_ms, NULL) AS latency_ms",
                "bigint(unchanged AND action = 'indexed') AS unchanged",
                "bigint(rejected) AS rejected",
            )
        )
        self._counts.update(counted.counts | counted.sums)
        self.latency = Digest.merged([self.latency, counted.digest])
        if counted.sums["rejected"]:
            rejected = written.where("rejected")
            for url, reason in rejected.select("url", "rejection").take(_SHOWN_REJECTIONS):
                logger.warning(f"{self._settings.engine} rejected {url}: {reason}")


def engine_id(settings: Index, state: State) -> str:
    """Returns a name for the search index, which changes with each rollback.

    After a rollback the index still has what was undone, and so must count as another.
    """
    return f"{settings.url} {state.last_rollback}"


@contextmanager
def publishing(txn: Transaction, config: Config) -> Iterator[Publisher]:
    """Yields a publisher. Its engine is ready before the block, and searchable after it."""
    settings, publisher = config.index, Publisher(txn, config)
    if settings.engine:
        engine.prepare(settings, publisher.fields)
    else:  # an engine that was set before misses these changes
        txn.change(lambda state: replace(state, engine=None))
    yield publisher
    if settings.engine:
        engine.finish(settings)


# Making the engine agree with `documents`: on `index --resend`, or when it is behind.


def catch_up(context: CrawlContext) -> IndexSummary | None:
    """Resends if the search index is new to this crawl, has missed changes, or was emptied."""
    settings, state = context.config.index, context.log.read()
    if not settings.engine:
        return None
    target = engine_id(settings, state)
    if state.engine in (target, target + _FILTERED):
        missing, asked = _check_sample(context, state)
        if not missing or (state.engine != target and missing < asked):
            return None
        _record(context, None)  # an index that a failure leaves nearly full could pass the check
    elif not state.last_rollback and not _kept_parts(context.log, "documents"):
        _record(context, target)
        return None
    logger.info(f"{settings.engine} at {settings.url} is not up to date: sending every document")
    # Its deletions are of URLs that have no document, so they add nothing to the command's count.
    return {**resend(context, ends_command=False), "deleted": 0}


def catch_up_with_rollback(context: CrawlContext) -> None:
    """Sends the deletions that a rollback calls for, before vacuum removes the record of them."""
    settings, state = context.config.index, context.log.read()
    is_current = (state.engine or "").startswith(engine_id(settings, state))
    if settings.engine and state.last_rollback and not is_current:
        catch_up(context)


def resend(context: CrawlContext, *, ends_command: bool = True) -> IndexSummary:
    """Sends every document, and a deletion for each other URL that may ever have been one."""
    with context.transaction() as txn:
        txn.expect(pages_stored(txn.state))
        documents = _documents(context, txn.state)
        former = _ever_indexable(txn, context.log).subtract(txn.read("documents").select(*URL_KEY))
        deletions = former.selectExpr(*sql.casts(schema.DOCUMENTS, URL_KEY))
        unsent = "bigint(NULL)"
        with publishing(txn, context.config) as publisher:
            publisher.write(
                assign(documents, _deleted="false", action="'indexed'", old_sent_hash=unsent)
            )
            publisher.send_only(
                assign(deletions, _deleted="true", action="'deleted'", old_sent_hash=unsent)
            )
        missing, _ = _check_sample(context, txn.state)
        filled = engine_id(context.config.index, txn.state) + (_FILTERED if missing else "")
        txn.change(lambda state: replace(state, engine=filled))
        return context.commit(txn, "index", publisher.summary(), last=ends_command)


def _documents(context: CrawlContext, state: State) -> DataFrame:
    """Returns the documents that belong in the engine.

    Those that wait for their deletion are left out, since they may have been taken down.
    """
    documents = context.reader.table(state, "documents")
    if not state.unindexed:
        return documents
    return staying(documents, context.reader.newest("crawldb", state.unindexed))


def _check_sample(context: CrawlContext, state: State) -> tuple[int, int]:
    """Returns how many documents of a sample the engine lacks, and the size of the sample.

    A count of the whole index would not do, since others may write to it too.
    """
    context.reader.expect(state, pages_stored(state))
    sample = sample_of_sent(_documents(context, state), _SAMPLE_SIZE)
    urls = [url for (url,) in sample.collect()]
    return count_missing(urls, context.config.index) if urls else 0, len(urls)


def _record(context: CrawlContext, engine: str | None) -> None:
    with context.transaction() as txn:
        txn.change(lambda state: replace(state, engine=engine))
        context.commit(txn, "engine", {"up_to_date": engine is not None}, last=False)


def _ever_indexable(txn: Transaction, log: CommitLog) -> DataFrame:
    """Returns every URL that may ever have had a document.

    These are CrawlDb's tried URLs, and those of older documents, which a removal or a rollback may
    have taken from CrawlDb. A failed index may also have sent the pages of a round that was undone.
    """
    tried = txn.read("crawldb").where("status != 'unfetched' AND sitemap IS NOT TRUE")
    columns = schema.columns(host=schema.TEXT, url=schema.TEXT)
    parts = _kept_parts(log, "documents", "pages")
    return tried.select(*URL_KEY).union(txn.reader.files(parts, columns))


def _kept_parts(log: CommitLog, *tables: str) -> TableParts:
    """Returns every undamaged part of some tables in the commits that vacuum has left."""
    kept = (state.table(name) for state in log.newest_first() for name in tables)
    parts = {part.folder: part for table in kept for part in table.parts}
    return tuple(
        part
        for part in parts.values()
        if not faulty_files(log, State(tables={"documents": Table((part,))}))
    )
