"""Gives `index.function` what it lacks of a fresh export of `documents` or `chunks`.

The table `handed` has a hash of each row that the function has. A rollback leaves it alone, and it
needs no old version, so neither that nor vacuum can leave a gap. Rows are marked as unknown there
before they are handed on, so whatever a kill interrupts is handed on again.
"""

import inspect
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

from pyspark.sql import DataFrame

from sparkcrawl.config import Index
from sparkcrawl.errors import CrawlError, InputError
from sparkcrawl.plugins.loading import load_function
from sparkcrawl.results import AnySummary, ChangeCounts
from sparkcrawl.spark.sql import assign, one_of
from sparkcrawl.stages.context import CrawlContext, logger
from sparkcrawl.stages.crawldb import pages_stored
from sparkcrawl.stages.extract import Choice, Extract, Keep
from sparkcrawl.stages.feed import counted, differences, total
from sparkcrawl.store.parquet import stream_records
from sparkcrawl.store.transaction import SCRATCH, Transaction

Row = dict[str, Any]


def check_function(settings: Index) -> None:
    if settings.function:
        load_function("index.function", settings.function)


def hand_on(
    context: CrawlContext, summary: AnySummary, *, resend: bool = False, last: bool = True
) -> AnySummary:
    """Calls the function, if one is set, and returns the summary with what it was given."""
    settings = context.config.index
    if not settings.function:
        return summary
    table = "chunks" if settings.chunk_size else "documents"
    _forget_other_table(context, table)
    state = context.log.read()
    context.reader.expect(state, pages_stored(state))
    with context.caching() as keep:
        choice = Choice(table, include_opted_out=settings.include_opted_out)
        extract = Extract(context, choice, state, state, keep)
        name = f"{table} {settings.function}"
        is_known = state.function == name and not resend
        counts = ChangeCounts(added=0, changed=0, deleted=0)
        if not (is_known and extract.is_unchanged_since(state.function_at)):
            changes, rows = _owed(context, extract, keep, is_known)
            counts = counted(changes)
        if total(counts):
            _announce(context, changes, name)
        with context.transaction() as txn:
            if total(counts):
                _deliver(txn, extract.with_change(changes, rows, total(counts)), settings)
                txn.upsert("handed", _marks(changes, is_done=True), sort=False)
            if erases := counts["deleted"] and _has_any_of(changes, state.takedowns or ()):
                txn.merge("handed", txn.state.table("handed").parts)  # so that no file has its URLs
            bookmark = extract.bookmark()
            txn.change(lambda it: replace(it, function=name, function_at=bookmark))
            summary = cast(AnySummary, {**summary, "function": counts})
            return context.commit(txn, "erase handed" if erases else "feed", summary, last=last)


def _forget_other_table(context: CrawlContext, table: str) -> None:
    """Empties `handed` when the function goes from documents to chunks, or back."""
    known = context.log.read().function
    if known and not known.startswith(f"{table} "):
        with context.transaction() as txn:
            txn.swap("handed", txn.state.table("handed").parts)
            txn.change(lambda state: replace(state, function=None, function_at=None))
            context.commit(txn, "feed", {}, last=False)


def _has_any_of(changes: DataFrame, hosts: Sequence[str]) -> bool:
    host = r"regexp_extract(url, '//\\[?([^/]*?)\\]?(:\\d+)?/')"
    return bool(hosts) and not changes.where(one_of(host, hosts)).isEmpty()


def _owed(
    context: CrawlContext, extract: Extract, keep: Keep, is_known: bool
) -> tuple[DataFrame, DataFrame]:
    """Returns the changes that the function lacks, and some rows among which they all are.

    Unless it `is_known` what the function has, every row is added.
    """
    state, key = extract.state, extract.key
    of_this_table = "id != ''" if "id" in key else "id = ''"
    said = ("hash _hash", "is_new") if is_known else ("bigint(NULL) _hash", "true is_new")
    held = context.reader.current(state, "handed").where(of_this_table).selectExpr(*key, *said)
    rows, keys = extract.compare(held, state.function_at if is_known else None)
    if keys is not None:
        held = held.join(keys, key, "left_semi")
    found = differences(held, extract.hashes(rows), key)
    change = "if(change = 'changed' AND _old.is_new, 'added', change)"
    return keep(found.selectExpr(*key, f"{change} change", "_new._hash hash")), rows


def _announce(context: CrawlContext, changes: DataFrame, name: str) -> None:
    """Commits that these changes may have reached the function, before any does."""
    with context.transaction() as txn:
        txn.upsert("handed", _marks(changes, is_done=False), sort=False)
        txn.change(lambda state: replace(state, function=name, function_at=None))
        context.commit(txn, "feed", {}, last=False)


def _deliver(txn: Transaction, rows: DataFrame, settings: Index) -> None:
    """Has the executors write the rows, and streams them through the function."""
    logger.info("index.function")
    function = load_function("index.function", settings.function or "")
    written = txn.write(SCRATCH, rows)
    for batch in _batches(stream_records(txn.log.files, txn.log.root, written), settings):
        _call(function, batch, settings)


def _marks(changes: DataFrame, *, is_done: bool) -> DataFrame:
    """Returns the rows of `handed` for these changes, before or after they are handed on."""
    rows = changes if "id" in changes.columns else assign(changes, id="''")
    if is_done:
        return assign(rows, is_new="false", _deleted="change = 'deleted'").drop("change")
    return assign(rows, hash="bigint(NULL)", is_new="change = 'added'").drop("change")


def _batches(rows: Iterable[Row], settings: Index) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size = 0
    for row in rows:
        own = sum(len(value.encode()) for value in row.values() if isinstance(value, str))
        if batch and (len(batch) == settings.batch_size or size + own > settings.batch_bytes):
            yield batch
            batch, size = [], 0
        batch.append(row)
        size += own
    if batch:
        yield batch


def _call(function: Callable[[list[Row]], object], batch: list[Row], settings: Index) -> None:
    try:
        result = function(batch)
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise CrawlError(
            f"index.function {settings.function} raised {type(error).__name__}: {error} "
            f"({place.filename}, line {place.lineno}). The next `index` hands the changes on again"
        ) from error
    if inspect.iscoroutine(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
        raise InputError(f"index.function {settings.function} must not be async, or yield")
