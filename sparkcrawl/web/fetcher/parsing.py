"""Turns rows of `content` into rows of `pages`, in a parse task or as a fetch task goes."""

import asyncio
import hashlib
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Final, TypeVar

import pyarrow as pa

from sparkcrawl.config import Parse
from sparkcrawl.plugins.loading import load_function
from sparkcrawl.store import schema
from sparkcrawl.web.extract.records import NOFOLLOW, ParsedPage, Response
from sparkcrawl.web.fetcher.job import Row
from sparkcrawl.web.fetcher.sandbox import PAGE_COLUMNS, ParseResult, Sandbox, page_values
from sparkcrawl.web.traps import gist, notice_hash
from sparkcrawl.web.urls.policy import UrlPolicy

_COPIED_COLUMNS: Final = ("segment", "url", "host", "domain", "fetched_at", "truncated", "lineage")

MAX_BACKLOG_BYTES: Final = 8 * 2**20

_RESPONSE_BYTES: Final = 16 * 1024  # what a response counts for beside its body
_GROUP_SECONDS: Final = 0.02
_PATIENCE_SECONDS: Final = 0.1  # a response that waits longer calls for one more parser

T = TypeVar("T")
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
        for batch in small_batches(batches):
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


def small_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        if batch.num_rows > BATCH_ROWS or (batch.num_rows > 1 and batch.nbytes > BATCH_BYTES):
            half = batch.num_rows // 2
            yield from small_batches([batch[:half], batch[half:]])
        else:
            yield batch


@dataclass(slots=True)
class _Submitted:
    response: Response
    on_parsed: OnParsed
    at: float  # on the monotonic clock
    result: ParseResult | None = None


class _Parser:
    """A sandbox, and the thread that does the waiting on it."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self._thread = ThreadPoolExecutor(1, "fetch-parse")

    def call(self, function: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
        return asyncio.wrap_future(self._thread.submit(function, *arguments))

    def close(self) -> None:
        self.sandbox.abort()
        self._thread.shutdown(cancel_futures=True)
        self.sandbox.close()


class ParseQueue:
    """Parses a fetch task's responses as they arrive, without stalling its event loop.

    It has one parser, and adds more while responses wait and `cores` says that some are spare.
    `has_room` is clear while the backlog is full.
    """

    def __init__(
        self, settings: Parse, policy: UrlPolicy, agent: str, cores: Callable[[], int]
    ) -> None:
        self.has_room = asyncio.Event()
        self.has_room.set()
        self._sandbox, self._cores = partial(Sandbox, settings, policy, agent), cores
        self._parsers = [_Parser(self._sandbox())]
        self._waiting: deque[_Submitted] = deque()  # for a parser
        self._undelivered: deque[_Submitted] = deque()
        self._has_work = asyncio.Event()
        self._delivered = asyncio.Event()
        self._backlog = 0
        self._early_bytes = 0  # of the results that wait for those before them

    async def start(self) -> None:
        """Starts the parser, so that a `CrawlError` comes before any request is wasted."""
        first = self._parsers[0]
        await first.call(first.sandbox.start)

    def submit(self, response: Response, on_parsed: OnParsed) -> None:
        submitted = _Submitted(response, on_parsed, time.monotonic())
        self._waiting.append(submitted)
        self._undelivered.append(submitted)
        self._has_work.set()
        self._grow(_backlog_size(response))

    async def run(self, output_has_room: asyncio.Event) -> None:
        """Calls each response's `on_parsed` in the order of `submit`, until it is cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_busy(self._parsers[0], output_has_room))
            while True:
                await asyncio.sleep(_PATIENCE_SECONDS)
                waited = time.monotonic() - self._waiting[0].at if self._waiting else 0
                is_behind = waited > _PATIENCE_SECONDS and output_has_room.is_set()
                if is_behind and len(self._parsers) < self._cores():
                    self._parsers.append(parser := _Parser(self._sandbox()))
                    tasks.create_task(self._keep_busy(parser, output_has_room))

    def close(self) -> None:
        for parser in self._parsers:
            parser.close()

    async def _keep_busy(self, parser: _Parser, output_has_room: asyncio.Event) -> None:
        """Gives a parser its share of the responses, until another task needs its core."""
        if parser is not self._parsers[0]:  # no response should wait for it to start
            await parser.call(parser.sandbox.start)
        while self._parsers.index(parser) < (cores := self._cores()):
            if not self._waiting:
                self._has_work.clear()
                await self._has_work.wait()
                continue
            share = math.ceil(len(self._waiting) / (2 * cores - 1))
            batch = deque(self._waiting.popleft() for _ in range(share))
            await self._parse(parser, batch, output_has_room)
        self._parsers.remove(parser)
        parser.close()

    async def _parse(
        self, parser: _Parser, batch: deque[_Submitted], output_has_room: asyncio.Event
    ) -> None:
        results = parser.sandbox.parse([each.response for each in batch])
        while batch:
            # Both waits are needed since a small body can yield much.
            while self._early_bytes >= MAX_BACKLOG_BYTES and batch[0] is not self._undelivered[0]:
                self._delivered.clear()
                await self._delivered.wait()
            await output_has_room.wait()
            for result in await parser.call(_next_group, results):
                batch.popleft().result = result
                self._early_bytes += result.size
            self._deliver()

    def _deliver(self) -> None:
        while self._undelivered and (result := self._undelivered[0].result):
            submitted = self._undelivered.popleft()
            submitted.on_parsed(result)
            self._early_bytes -= result.size
            self._grow(-_backlog_size(submitted.response))
        self._delivered.set()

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
        **dict(zip(PAGE_COLUMNS, page_values(page), strict=True)),
        "optouts": list(dict.fromkeys(page.optouts + (content["robots_optouts"] or []))),
        "reason": page.reason or content.get("render_reason"),
        # What a failed rendering shows is much the same on all of its site's pages.
        "minhash": None if content.get("render_reason") else page.minhash,
        "latency_ms": result.latency_ms,
        "link_count": len([link for link in page.outlinks if link[5] != NOFOLLOW]),
        "signature": signature,
        "gist": gist(page.passages) if page.passages else signature,
        "notice_hash": notice_hash(page, content["url"]),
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
