"""Turns recorded responses into the rows that a fetch task would have written for them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Final

import pyarrow as pa

from sparkcrawl.config import Parse
from sparkcrawl.store import schema
from sparkcrawl.web.dates import micros
from sparkcrawl.web.fetcher import outcomes
from sparkcrawl.web.fetcher.context import BATCH_BYTES, ROW_BYTES, TableBatch
from sparkcrawl.web.fetcher.job import TABLES, FetchItem, Row
from sparkcrawl.web.fetcher.parsing import content_bytes, page_row, response_of, small_batches
from sparkcrawl.web.fetcher.sandbox import Sandbox
from sparkcrawl.web.http.result import FetchResult
from sparkcrawl.web.urls.policy import UrlPolicy

# A table's name, one of its rows, and the size of that row's long columns.
SizedRow = tuple[str, Row, int]

_OF_NO_PAGE: Final = ("http_status", *(it for it in schema.FETCHES.names if "location" in it))


@dataclass(frozen=True)
class ReplayJob:
    segment: int
    parse: Parse
    policy: UrlPolicy
    agent: str
    renders: bool


def replay(batches: Iterable[pa.RecordBatch], job: ReplayJob) -> Iterator[TableBatch]:
    """Yields the tables' rows for the chosen captures, which `imports.with_bodies` gives."""
    return in_batches(_rows(batches, job), TABLES)


def _rows(batches: Iterable[pa.RecordBatch], job: ReplayJob) -> Iterator[SizedRow]:
    with closing(Sandbox(job.parse, job.policy, job.agent)) as sandbox:
        for batch in small_batches(batches):
            responses = [_response(capture, job) for capture in batch.to_pylist()]
            results = sandbox.parse([response_of(it) for _, _, it in responses if it])
            for item, row, content in responses:
                yield "fetches", row | {"segment": job.segment, "latency_ms": None}, 0
                if content:
                    result = next(results)
                    yield "pages", page_row(content, result, job.parse), result.size
                    yield *outcomes.stored_as(item, content), content_bytes(content)


def _response(capture: Row, job: ReplayJob) -> tuple[FetchItem, Row, Row | None]:
    """Returns a capture's URL, its row of `fetches`, and its row of `content` if it has one."""
    at, optouts = capture["at"].timestamp(), capture["optouts"] or []
    item = unlisted(capture["url"], capture["host"], capture["domain"])._replace(
        link_context=capture["lineage"],
        sitemap=capture["lineage"]["sitemap"],
        body_hash=capture["stored_hash"],
        body_segment=capture["body_segment"],
    )
    if capture["outcome"] == "denied":
        return item, outcomes.bare_row(item, "denied", "robots"), None
    if capture["outcome"] != "fetched":
        row = outcomes.bare_row(item, capture["outcome"], capture["reason"])
        row |= {name: capture[name] for name in _OF_NO_PAGE}
        return item, row | {"started_at": micros(at)}, None
    result = FetchResult(at, at, capture["body_status"], dict(capture["headers"]))
    result.body, result.truncated = capture["body"], bool(capture["truncated"])
    result.broken = bool(capture["broken"])
    content = outcomes.content_row(item, result, optouts) | {"segment": job.segment}
    content |= {it: capture[it] for it in ("payload_digest", "rendered_html", "render_reason")}
    content["body_hash"] = capture["body_hash"]
    row = outcomes.fetches_row(item, result, job.policy)
    row["signals"] = outcomes.stored_signals(result, optouts, job.agent, capture["rendered_html"])
    row = outcomes.mark_doubtful(item, row, content, result)
    if job.renders and content["rendered_html"] is None:  # a 304 would keep it unrendered
        row |= {"etag": None, "last_modified": None}
    return item, row, content


def unlisted(url: str, host: str, domain: str) -> FetchItem:
    """Returns an item for a URL that is on no fetch list."""
    nothing: list[Any] = [None] * 7
    return FetchItem(url, host, domain, *nothing)


def in_batches(rows: Iterable[SizedRow], tables: Mapping[str, pa.Schema]) -> Iterator[TableBatch]:
    """Gathers each table's rows into batches of a bounded size."""
    waiting, sizes = defaultdict[str, list[Row]](list), defaultdict[str, int](int)

    def batch(table: str) -> TableBatch:
        sizes[table] = 0
        kind, pool = pa.struct(tables[table]), pa.system_memory_pool()
        columns = pa.array(waiting.pop(table), kind, memory_pool=pool)
        return table, pa.RecordBatch.from_struct_array(columns)

    for table, row, size in rows:
        waiting[table].append(row)
        sizes[table] += ROW_BYTES + size
        if sizes[table] >= BATCH_BYTES:
            yield batch(table)
    yield from map(batch, list(waiting))
