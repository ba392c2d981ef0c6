"""Indexes in three steps: `prepare` on the driver, `send` in each task, and then `finish`."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import Final

import pyarrow as pa

from sparkcrawl.bridges.search.engines import (
    BatchRefusedError,
    Engine,
    IndexAction,
    OpenSearch,
    Refusal,
    Solr,
    changes_of,
    identifier_of,
)
from sparkcrawl.bridges.search.server import EngineClient
from sparkcrawl.config import Index
from sparkcrawl.store import schema
from sparkcrawl.store.state import FieldColumn

REJECTED: Final = schema.columns(url=schema.TEXT, reason=schema.TEXT)


def prepare(settings: Index, fields: Sequence[FieldColumn] = ()) -> None:
    """Reaches the server, and creates the index or its fields where they are missing."""
    with closing(EngineClient(settings)) as server:
        _engine(server, settings).prepare(fields)


def count_missing(urls: Sequence[str], settings: Index) -> int:
    """Counts the URLs that have no document in the index, which is created if it is missing."""
    with closing(EngineClient(settings)) as server:
        engine = _engine(server, settings)
        engine.prepare(())
        return engine.count_missing([identifier_of(url) for url in urls])


def send(
    batches: Iterable[pa.RecordBatch], settings: Index, fields: Sequence[FieldColumn] = ()
) -> Iterator[pa.RecordBatch]:
    """Upserts rows of `schema.DOCUMENTS` by URL, or deletes those whose `_deleted` is true.

    Yields the documents that the server rejects for good. Any other failure raises `CrawlError`,
    and sending the same rows again is safe.
    """
    with closing(EngineClient(settings)) as server:
        engine = _engine(server, settings)
        for changes in _requests(changes_of(batches, engine, fields), settings):
            if rejected := _deliver(changes, engine, server):
                rows = [{"url": each.change.url, "reason": each.reason} for each in rejected]
                yield pa.RecordBatch.from_pylist(rows, REJECTED)


def finish(settings: Index) -> None:
    """Makes all that was sent visible to searches."""
    with closing(EngineClient(settings)) as server:
        _engine(server, settings).finish()


def _engine(server: EngineClient, settings: Index) -> Engine:
    return Solr(server) if settings.engine == "solr" else OpenSearch(server)


def _requests(changes: Iterable[IndexAction], settings: Index) -> Iterator[list[IndexAction]]:
    request: list[IndexAction] = []
    size = 0
    for change in changes:
        size += len(change.command)
        if request and (len(request) == settings.batch_size or size > settings.batch_bytes):
            yield request
            request, size = [], len(change.command)
        request.append(change)
    if request:
        yield request


def _deliver(changes: Sequence[IndexAction], engine: Engine, server: EngineClient) -> list[Refusal]:
    """Repeats the changes that the server was too busy for, and returns those that it rejects."""
    rejected: list[Refusal] = []
    for pause in server.pauses():
        time.sleep(pause)
        refusals = _write(changes, engine)
        rejected += [refusal for refusal in refusals if not refusal.passing]
        # Nothing would send it again, so the page would stay searchable for good.
        if stuck := next((each for each in rejected if each.change.is_deletion), None):
            raise server.error(f"cannot delete {stuck.change.url}: {stuck.reason}")
        passing = [refusal for refusal in refusals if refusal.passing]
        if not passing:
            return rejected
        changes = [refusal.change for refusal in passing]
    raise server.error(passing[0].reason)


def _write(changes: Sequence[IndexAction], engine: Engine) -> list[Refusal]:
    try:
        return engine.write(changes)
    except BatchRefusedError as error:
        if len(changes) == 1:
            return [Refusal(changes[0], str(error))]
    half = len(changes) // 2
    return _write(changes[:half], engine) + _write(changes[half:], engine)
