"""Keeps the table `chunks` in step with `documents`, in the commit that changes them.

`web.extract.chunks` has the rule for cutting. Only the chunks that differ are written.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Final

import pyarrow as pa
from pyspark.sql import DataFrame

from sparkcrawl.spark import sql
from sparkcrawl.spark.optimizer import hashed
from sparkcrawl.spark.sql import URL_KEY, assign
from sparkcrawl.stages.context import CrawlContext, logger
from sparkcrawl.stages.crawldb import pages_stored
from sparkcrawl.stages.parse import parse_content, responses
from sparkcrawl.store import schema
from sparkcrawl.store.schema import CATALOG
from sparkcrawl.store.state import TableParts
from sparkcrawl.store.transaction import Transaction

_KEY: Final = list(CATALOG["chunks"].key)
# The heading path is part of the id, and the text has its hash.
_COMPARED: Final = "struct(position, anchor, hash)"
_TEXT: Final = "coalesce(main_text, text, '')"
_BATCH_CHARACTERS: Final = 4_000_000
_BATCH_ROWS: Final = 1024


def cut(documents: DataFrame, size: int) -> DataFrame:
    """Returns the `chunks` rows of these documents."""

    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        from sparkcrawl.web.extract.chunks import chunks_of

        rows, characters = [], 0
        for host, url, text, structure in (it.values() for b in batches for it in b.to_pylist()):
            for chunk in chunks_of(url, text, structure, size):
                rows.append({"host": host, "url": url, **chunk._asdict()})
                characters += len(chunk.text)
                if len(rows) == _BATCH_ROWS or characters >= _BATCH_CHARACTERS:
                    yield pa.RecordBatch.from_pylist(rows, schema.CHUNKS)
                    rows, characters = [], 0
        yield pa.RecordBatch.from_pylist(rows, schema.CHUNKS)

    texts = documents.selectExpr(*URL_KEY, f"{_TEXT} text", "text_structure")
    return texts.mapInArrow(task, sql.ddl(schema.CHUNKS))


def chunk_changes(stored: DataFrame, wanted: DataFrame, buckets: int) -> DataFrame:
    """Returns the rows and deletions that turn the `stored` chunks into the `wanted` ones."""
    old = stored.selectExpr(*_KEY, f"{_COMPARED} old")
    rows = wanted.repartition(buckets, "host").join(hashed(old), _KEY, how="full")
    return assign(rows.where(f"NOT old <=> {_COMPARED}"), _deleted="hash IS NULL").drop("old")


def follow_documents(txn: Transaction, written: TableParts) -> None:
    """Cuts the documents in these new parts, and removes the chunks of their deletions."""
    if written and (size := txn.state.chunk_size):
        documents = txn.reader.newest("documents", written)
        stored = txn.read("chunks").join(hashed(documents.select(*URL_KEY)), URL_KEY, "left_semi")
        _write(txn, stored, cut(documents.where("NOT _deleted"), size))


def cut_again_if_due(context: CrawlContext) -> None:
    """Applies a changed `index.chunk_size` to all stored documents."""
    size = context.config.index.chunk_size
    if context.log.read().chunk_size == size:
        return
    with context.transaction() as txn:
        txn.change(lambda state: replace(state, chunk_size=size))
        if size is None:
            txn.swap("chunks", txn.state.table("chunks").parts)
        elif txn.state.table("documents").parts:
            logger.info("index.chunk_size has changed: cutting the stored documents")
            txn.expect(pages_stored(txn.state), pages=pages_stored(txn.state))
            _write(txn, txn.read("chunks"), cut(_with_structure(context, txn), size))
        context.commit(txn, "chunks", {"chunk_size": size}, last=False)


def _with_structure(context: CrawlContext, txn: Transaction) -> DataFrame:
    """Returns the documents. Those of an earlier release get their anchors from their bodies."""
    documents = txn.read("documents")
    lacking = documents.where("text_structure IS NULL AND main_text IS NOT NULL")
    if not (count := lacking.count()):
        return documents
    config = replace(context.config, parse=replace(context.config.parse, function=None), fields={})
    content = responses(txn.read("content"), lacking.select(*URL_KEY, "segment"), count)
    found = parse_content(content, config, context.policy).selectExpr(
        *URL_KEY, "text_structure found"
    )
    rows = documents.join(hashed(found), URL_KEY, how="left")
    return assign(rows, text_structure="nvl(text_structure, found)")


def _write(txn: Transaction, stored: DataFrame, wanted: DataFrame) -> None:
    buckets = txn.state.table("chunks").buckets
    txn.upsert("chunks", chunk_changes(stored, wanted, buckets), sort=False)


def misfits(chunks: DataFrame, documents: DataFrame, size: int) -> DataFrame:
    """Returns the URLs whose chunks are not those of their document. Anchors are not compared."""
    columns = ("url", "id", "position", "hash")
    stored = chunks.select(*columns)
    wanted = assign(cut(documents, size).select(*columns), sign="1")
    both = wanted.union(assign(stored, sign="-1"))
    return both.groupBy(*columns).sum("sign").where("`sum(sign)` != 0")
