"""Turns rows of `content` into rows of `pages`, in a parse task or as a fetch task goes."""

import asyncio
import hashlib
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import fields
from datetime import datetime
from typing import Final

import pyarrow as pa

from sparkcrawl.config import Parse
from sparkcrawl.plugins.loading import load_function
from sparkcrawl.store import schema
from sparkcrawl.web.extract.records import NOFOLLOW, ParsedPage, Response
from sparkcrawl.web.fetcher.job import Row
from sparkcrawl.web.fetcher.sandbox import ParseResult, Sandbox
from sparkcrawl.web.traps import gist
from sparkcrawl.web.urls.policy import UrlPolicy

_PARSED_COLUMNS: Final = tuple(field.name for field in fields(ParsedPage))
_COPIED_COLUMNS: Final = ("segment", "url", "host", "domain", "fetched_at", "truncated", "lineage")

MAX_BACKLOG_BYTES: Final = 8 * 2**20

_RESPONSE_BYTES: Final = 16 * 1024  # what a response counts for beside its body
_GROUP_SECONDS: Final = 0.02

OnParsed = Callable[[ParseResult], None]

BATCH_ROWS = 500
BATCH_BYTES = 16 * 2**20


def check_parse_settings(settings: Parse) -> None:
    """Raises `InputError` on the driver for what would fail every task."""
    if settings.function:
        load_function("parse.function", settings.function)


def parse_pages(
    batches: Iterable[pa.RecordBatch], settings: Parse, policy: UrlPolicy, agent: str
) -> Iterator[pa.RecordBatch]:
    """Yields a row of `schema.PAGES` for each row of `schema.CONTENT`, in the same order."""
    with closing(Sandbox(settings, policy, agent)) as sandbox:
        for batch in _small_batches(batches):
            content = batch.to_pylist()
            results = sandbox.parse([response_of(row) for row in content])
            pages: list[Row] = []
            size = 0
            for row, result in zip(content, results, strict=True):
                pages.append(page_row(row, result, settings))
                size += result.size
                # A small body can yield much, as a gzipped sitemap does.
                if size >= BATCH_BYTES or row is content[-1]:
                    yield pa.RecordBatch.from_pylist(pages, schema.PAGES)
                    pages, size = [], 0


def _small_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        if batch.num_rows > BATCH_ROWS or (batch.num_rows > 1 and batch.nbytes > BATCH_BYTES):
            half = batch.num_rows // 2
            yield from _small_batches([batch[:half], batch[half:]])
        else:
            yield batch


class ParseQueue:
    """Parses a fetch task's responses as they arrive, without stalling its event loop.

    A thread does the waiting on the sandbox. `has_room` is clear while the backlog is full.
    """

    def __init__(self, settings: Parse, policy: UrlPolicy, agent: str) -> None:
        self.has_room = asyncio.Event()
        self.has_room.set()
        self._sandbox = Sandbox(settings, policy, agent)
        self._thread = ThreadPoolExecutor(1, "fetch-parse")
        self._waiting: list[tuple[Response, OnParsed]] = []
        self._has_work = asyncio.Event()
        self._backlog = 0

    async def start(self) -> None:
        """Starts the parser, so that a `CrawlError` comes before any request is wasted."""
        await asyncio.wrap_future(self._thread.submit(self._sandbox.start))

    def submit(self, response: Response, on_parsed: OnParsed) -> None:
        self._waiting.append((response, on_parsed))
        self._has_work.set()
        self._grow(_backlog_size(response))

    async def run(self, output_has_room: asyncio.Event) -> None:
        """Calls each response's `on_parsed` in turn, until it is cancelled."""
        while await self._has_work.wait():
            self._has_work.clear()
            batch, self._waiting = self._waiting, []
            results = self._sandbox.parse([response for response, _ in batch])
            while batch:
                await output_has_room.wait()  # a small body can yield much
                parsed = await asyncio.wrap_future(self._thread.submit(_next_group, results))
                for result in parsed:
                    response, on_parsed = batch.pop(0)
                    on_parsed(result)
                    self._grow(-_backlog_size(response))

    def close(self) -> None:
        self._sandbox.abort()
        self._thread.shutdown(cancel_futures=True)
        self._sandbox.close()

    def _grow(self, size: int) -> None:
        self._backlog += size
        if self._backlog < MAX_BACKLOG_BYTES:
            self.has_room.set()
        else:
            self.has_room.clear()


def _next_group(results: Iterator[ParseResult]) -> list[ParseResult]:
    """Returns the next few results, since handing each over alone costs a switch of threads."""
    group, size, until = [], 0, time.monotonic() + _GROUP_SECONDS
    for result in results:
        group.append(result)
        size += result.size
        if size >= MAX_BACKLOG_BYTES or time.monotonic() >= until:
            break
    return group


def _backlog_size(response: Response) -> int:
    return len(response.body) + _RESPONSE_BYTES


def response_of(content: Row) -> Response:
    return Response(
        content["url"],
        dict(content["headers"] or ()),
        content["body"] or b"",
        bool(content["truncated"]),
        bool(content["sitemap"]),
        seed=(content["lineage"] or {}).get("depth") == 0,
        rendered_html=content.get("rendered_html"),
        fetched_at=_epoch_seconds(content.get("fetched_at")),
        render_failed=content.get("render_reason") is not None,
    )


def _epoch_seconds(time: datetime | int | None) -> float | None:
    """Converts a fetch task's microseconds, or a parse task's `datetime`, to seconds."""
    return time.timestamp() if isinstance(time, datetime) else time and time / 1e6


def content_bytes(content: Row) -> int:
    """Returns the size of a row's long columns."""
    headers = sum(len(value) for _, value in content["headers"])
    return headers + len(content["body"]) + len(content.get("rendered_html") or "")


def page_row(content: Row, result: ParseResult, settings: Parse) -> Row:
    page = result.page
    signature = _signature(content, page, of_text=settings.signature == "text")
    return {
        **{name: content.get(name) for name in _COPIED_COLUMNS},
        **{name: getattr(page, name) for name in _PARSED_COLUMNS},
        "optouts": list(dict.fromkeys(page.optouts + (content["robots_optouts"] or []))),
        "reason": page.reason or content.get("render_reason"),
        # What a failed rendering shows is much the same on all of its site's pages.
        "minhash": None if content.get("render_reason") else page.minhash,
        "latency_ms": result.latency_ms,
        "link_count": sum(link[5] != NOFOLLOW for link in page.outlinks),
        "signature": signature,
        "gist": gist(page.passages) if page.passages else signature,
    }


def _signature(content: Row, page: ParsedPage, of_text: bool) -> str:
    text = page.text.encode() if of_text and page.text else None
    signed: bytes = text or _substance(content, page) or content["url"].encode()
    if page.field_values and (text or page.rendered):  # a price may be in no text
        signed += ascii(page.field_values).encode()
    if content.get("render_reason"):
        signed += content["url"].encode()  # so that failed renderings are not duplicates
    if page.noindex:  # or it could be kept in place of an indexable duplicate
        signed += b"\0noindex"
    return hashlib.md5(signed, usedforsecurity=False).hexdigest()


def _substance(content: Row, page: ParsedPage) -> bytes | None:
    """Returns what a page's signature hashes: its body, or its text if it was rendered.

    A site's shells all have the same body, and rendered markup has random ids.
    """
    if page.rendered:
        return f"{page.title or ''}\n{page.text}".encode() if page.text else None
    body: bytes | None = content["body"]
    return body
