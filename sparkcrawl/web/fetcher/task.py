"""Runs one fetch task, which takes Arrow batches of URLs and gives Arrow batches of results.

All keys share one event loop, and each has a `QueueWorker`.
"""

import asyncio
import logging
import os
import resource
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import (
    AbstractAsyncContextManager,
    ExitStack,
    aclosing,
    closing,
    contextmanager,
    nullcontext,
)
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from sparkcrawl.errors import CrawlError
from sparkcrawl.web.coordination import LogForwarder, Order, TaskAttempt, TaskCounts
from sparkcrawl.web.fetcher import outcomes
from sparkcrawl.web.fetcher.context import BatchWriter, FetchContext, TableBatch
from sparkcrawl.web.fetcher.downloader import Downloader
from sparkcrawl.web.fetcher.following import Frontier
from sparkcrawl.web.fetcher.job import FetchItem, FetchJob, FetchList, FetchQueue, Row, Spool
from sparkcrawl.web.fetcher.key_client import KeyClient
from sparkcrawl.web.fetcher.parsing import content_bytes, page_row, response_of
from sparkcrawl.web.fetcher.robots_cache import RobotsCache
from sparkcrawl.web.fetcher.sandbox import ParseResult
from sparkcrawl.web.politeness import (
    BLOCKED,
    OUT_OF_TIME,
    ROUND_ENDED,
    TIME_LIMIT,
    KeyClosedError,
)

if TYPE_CHECKING:
    from sparkcrawl.web.fetcher.rendering import TaskRenderer

logger = logging.getLogger(__name__)

_ROWS_BETWEEN_PAUSES = 256
_ERRORS = ("failed", "throttled")

KEYS_PER_CONNECTION = 20  # a polite key spends most of its time waiting
STOP_GRACE_SECONDS = 2  # for the requests and parses under way

_KEYS_STARTED_AT_ONCE = 16

_Download = Callable[[FetchItem], Coroutine[Any, Any, None]]


def fetch_list(
    batches: Iterable[pa.RecordBatch], job: FetchJob, attempt: TaskAttempt | None = None
) -> Iterator[TableBatch]:
    """Fetches rows of `job.INPUT`, and yields batches of `job.TABLES`."""
    with ExitStack() as files:
        spools = [
            Spool(files.enter_context(TemporaryFile(dir=_scratch_folder()))) for _ in range(3)
        ]
        urls = FetchList(*spools)
        urls.load(batches)
        yield from _results(urls, job, attempt or TaskAttempt())


def _results(urls: FetchList, job: FetchJob, attempt: TaskAttempt) -> Iterator[TableBatch]:
    """Runs the task in a thread, so that a slow reader adds to no latency and no timeout."""
    results: SimpleQueue[TableBatch | None] = SimpleQueue()
    output = BatchWriter(job.segment, results.put)
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1, "fetch") as thread:
        work = loop.create_task(_FetchTask(FetchContext(job, urls, output, attempt)).run())
        finished = thread.submit(loop.run_until_complete, work)
        finished.add_done_callback(lambda _: results.put(None))
        try:
            while (batch := results.get()) is not None:
                yield batch
                loop.call_soon_threadsafe(output.batch_taken)
            finished.result()
        finally:
            loop.call_soon_threadsafe(work.cancel)


class _FetchTask:
    """Runs a worker for each key, beside the parser and the reports to the driver."""

    def __init__(self, context: FetchContext) -> None:
        self._context = context
        self._workers: dict[asyncio.Task[None], QueueWorker] = {}
        self._places = asyncio.Semaphore(_active_keys(context.job.settings.connections))
        self._resumable_at: list[float] = []  # for each key that finished with work left

    async def run(self) -> None:
        context = self._context
        with closing(context), _log_forwarded(context):
            await self._connect()
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(context.reporter.run(self._counts, self._obey))
                    parsing = context.parser and tasks.create_task(
                        context.parser.run(context.output.has_room)
                    )
                    await self._run_workers()
                    context.reporter.finish()
                    if parsing:
                        parsing.cancel()
            except* CrawlError as errors:
                raise _first_error(errors) from None
        context.output.close()

    async def _connect(self) -> None:
        context = self._context
        if order := await context.reporter.connect():
            self._obey(order)
        if context.reporter.retried:
            context.interrupted_at = context.now()
        if context.parser and context.urls.keys and not order:
            await context.parser.start()

    async def _run_workers(self) -> None:
        context = self._context
        async with _renderer(context) as renderer, asyncio.TaskGroup() as tasks:
            for index, queue in enumerate(context.urls.queues()):
                await self._places.acquire()
                # Keys that would only queue for a connection let their own go cold meanwhile.
                async with context.slots.fast:
                    await context.output.has_room.wait()
                # The first key always processes one URL, so that every slice makes progress.
                may_overrun = index == 0 and not context.final and not context.ended.is_set()
                if may_overrun or context.final or context.now() < context.deadline:
                    worker = QueueWorker(context, queue, may_overrun, renderer)
                    self._workers[task := tasks.create_task(worker.run())] = worker
                    task.add_done_callback(self._on_finished)
                else:
                    self._skip(queue)
                if index % _KEYS_STARTED_AT_ONCE == 0:
                    await asyncio.sleep(0)

    def _skip(self, queue: FetchQueue) -> None:
        """Leaves a key to the next slice, with the links that it brought."""
        for item in self._context.urls.carried(queue):
            _write_listed(self._context, "frontier", queue.key, item)
        self._places.release()

    def _on_finished(self, task: asyncio.Task[None]) -> None:
        worker, counts = self._workers.pop(task), self._context.counts
        self._places.release()
        counts.open_keys -= 1
        counts.finished_keys += 1
        if worker.client.limiter.blocked_until is not None:
            counts.blocked_keys += 1
            self._resumable_at.append(worker.client.limiter.blocked_until)
        elif worker.frontier is not None and worker.frontier.left_links:
            counts.waiting_keys += 1

    def _counts(self) -> TaskCounts:
        counts, workers, now = self._context.counts, self._workers.values(), self._context.now()
        unblocked = sum(time <= now for time in self._resumable_at)
        return replace(
            counts,
            queued=counts.queued + sum(worker.links_waiting for worker in workers),
            active_keys=len(workers),
            blocked_keys=counts.blocked_keys - unblocked,
            waiting_keys=counts.waiting_keys + unblocked,
            longest_queue_seconds=max((each.least_seconds for each in workers), default=0),
        )

    def _obey(self, order: Order) -> None:
        context = self._context
        if order == "end_round" and not context.ended.is_set():
            context.end(ROUND_ENDED, final=True)
        elif order == "stop" and (context.final or not context.ended.is_set()):
            context.end(TIME_LIMIT, final=False)
            asyncio.get_running_loop().call_later(STOP_GRACE_SECONDS, self._cancel_workers)

    def _cancel_workers(self) -> None:
        for task in self._workers:
            task.cancel()


def _first_error(error: BaseException) -> BaseException:
    """Unwraps the first error of nested exception groups."""
    return _first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _renderer(context: FetchContext) -> AbstractAsyncContextManager["TaskRenderer | None"]:
    if context.job.render is None:
        return nullcontext()
    from sparkcrawl.web.fetcher.rendering import TaskRenderer

    return aclosing(TaskRenderer(context, _scratch_folder()))


@contextmanager
def _log_forwarded(context: FetchContext) -> Iterator[None]:
    logger, handler = logging.getLogger("sparkcrawl.web"), LogForwarder(context.reporter)
    level = logger.level
    if context.job.debug:
        logger.addHandler(handler)
        logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def _active_keys(connections: int) -> int:
    """Returns how many keys may work at once, given that each keeps a socket or two open."""
    wanted = connections * KEYS_PER_CONNECTION
    open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return wanted if open_files == resource.RLIM_INFINITY else min(wanted, open_files // 3)


def _scratch_folder() -> str | None:
    """Returns Spark's folder for temporary data, since `/tmp` is small on many clusters."""
    folder = os.environ.get("SPARK_LOCAL_DIRS", "").partition(",")[0]
    return folder if os.access(folder, os.W_OK) else None


class QueueWorker:
    """Works through one key's queue, and then through the links that it follows.

    It may be cancelled at any point, and then keeps the rows that it has written.
    """

    def __init__(
        self,
        context: FetchContext,
        queue: FetchQueue,
        may_overrun: bool,
        renderer: "TaskRenderer | None",
    ) -> None:
        """Sets up the key. With `may_overrun`, it fetches one URL even past the deadline."""
        self.client = KeyClient(context, queue.key, queue.pacing, context.network, is_owner=True)
        self.client.limiter.may_overrun = may_overrun
        self.frontier = Frontier(context, queue) if context.job.follow else None
        self._context, self._queue = context, queue
        robots = RobotsCache(context, queue, self.client, self._on_sitemaps)
        self._downloader = Downloader(context, self.client, robots, self._on_content, renderer)
        self._downloads = _Downloads(self._downloader.places, context.output.has_room)
        self._listed_left = queue.size
        self._closed_for: str | None = None
        self._unparsed = 0
        self._all_parsed = asyncio.Event()

    def __len__(self) -> int:
        """Counts the URLs that are waiting."""
        return self._listed_left + self.links_waiting

    @property
    def least_seconds(self) -> float:
        """Returns how long the delay makes the waiting URLs take."""
        return len(self) * self.client.limiter.delay / self._downloads.places

    @property
    def links_waiting(self) -> int:
        return len(self.frontier or ())

    async def run(self) -> None:
        out_of_time = True
        try:
            await self._fetch_listed()
            await self._wait_for_parser()
            if self.frontier is not None and not self._closed_for:
                await self._follow(self.frontier)
                await self._wait_for_parser()
            out_of_time = self._is_out_of_time()
            self._downloader.finish()
        finally:
            if self.frontier is not None:
                self._leave(self.frontier, keep=out_of_time and not self._context.final)
            await self.client.close()

    async def _fetch_listed(self) -> None:
        async with self._downloads.together():
            for item in self._context.urls.items(self._queue):
                await self._downloads.wait_for_place(item)
                if self._is_left_to_next_slice():
                    return
                await self._downloads.start(item, self._fetch_one_listed)

    async def _fetch_one_listed(self, item: FetchItem) -> None:
        row = await self._row_for(item)
        if row["outcome"] == "deferred" and self._is_left_to_next_slice():
            return
        self._settle(item, row)
        self._listed_left -= 1
        self._context.counts.queued -= 1

    async def _follow(self, frontier: Frontier) -> None:
        while frontier.next_generation():
            async with self._downloads.together():
                while item := frontier.peek():
                    await self._downloads.wait_for_place(item)
                    if self._closed_for or not await self._context.reporter.take_permit():
                        return
                    frontier.take()
                    await self._downloads.start(item, self._fetch_one_followed)
            if self._closed_for:
                return
            await self._wait_for_parser()

    async def _fetch_one_followed(self, item: FetchItem) -> None:
        assert self.frontier is not None
        row = await self._row_for(item)
        if tried := row["outcome"] != "deferred":
            _write_listed(self._context, "fetchlist", self._queue.key, item)
            self._settle(item, row)
        else:
            self._context.reporter.return_permit()
        if tried or not self._closed_for:
            self.frontier.settle(item.url, tried=tried)

    async def _row_for(self, item: FetchItem) -> Row:
        if item.host_blocked_until is not None and self._context.now() < item.host_blocked_until:
            return outcomes.bare_row(item, "deferred", BLOCKED)
        if self._closed_for is None:
            try:
                return await self._downloader.download(item)
            except KeyClosedError as closed:
                self._closed_for = self._closed_for or closed.reason
        return outcomes.bare_row(item, "deferred", self._closed_for)

    def _is_out_of_time(self) -> bool:
        return self._closed_for in OUT_OF_TIME

    def _is_left_to_next_slice(self) -> bool:
        return self._is_out_of_time() and not self._context.final

    def _settle(self, item: FetchItem, row: Row) -> None:
        logger.debug("%s: %s (%s)", item.url, row["outcome"], row["reason"] or "ok")
        context = self._context
        context.output.add("fetches", row, len(item.url) + len(row.get("location", "")))
        context.counts.done += 1
        context.counts.errors += row["outcome"] in _ERRORS
        self.client.limiter.may_overrun = False
        if self.frontier is not None:
            self.frontier.add_redirect(item, row)

    def _leave(self, frontier: Frontier, *, keep: bool) -> None:
        """Closes the frontier. With `keep` the next slice continues it, and else the next round."""
        for item in frontier.remaining() if keep else ():
            _write_listed(self._context, "frontier", self._queue.key, item)
        frontier.close()

    def _on_sitemaps(self, item: FetchItem, sitemaps: list[Row]) -> None:
        if self.frontier is not None:
            self.frontier.add_sitemaps(item, sitemaps)

    def _on_content(self, item: FetchItem, content: Row) -> None:
        self._context.output.add(*outcomes.stored_as(item, content), content_bytes(content))
        if parser := self._context.parser:
            self._unparsed += 1
            parser.submit(response_of(content), partial(self._on_parsed, item, content))

    def _on_parsed(self, item: FetchItem, content: Row, result: ParseResult) -> None:
        page, settings = result.page, self._context.job.parse
        assert settings
        logger.debug(
            "%s: %s (%s), %d links", item.url, page.outcome, page.reason or "ok", len(page.outlinks)
        )
        row = page_row(content, result, settings)
        self._context.output.add("pages", row, result.size)
        if self.frontier is not None:
            self.frontier.add_links(item, page, row["gist"])
        self._unparsed -= 1
        if not self._unparsed:
            self._all_parsed.set()

    async def _wait_for_parser(self) -> None:
        if self._unparsed:
            self._all_parsed.clear()
            await self._all_parsed.wait()


class _Downloads:
    """Runs one key's downloads side by side, as far as the key has places for them.

    It keeps them from piling up. The limit on requests is `RateLimiter`'s, which also sees those of
    redirects and scripts.
    """

    def __init__(self, places_for: Callable[[FetchItem], int], has_room: asyncio.Event) -> None:
        self.places = 1  # for the latest URL
        self._places_for, self._output_has_room = places_for, has_room
        self._started = self._running = 0
        self._one_ended = asyncio.Event()

    def together(self) -> asyncio.TaskGroup:
        """Returns the block in which to start downloads. It ends once they all have."""
        self._tasks = asyncio.TaskGroup()
        return self._tasks

    async def wait_for_place(self, item: FetchItem) -> None:
        self._started += 1
        if self._started % _ROWS_BETWEEN_PAUSES == 0:  # rows that need no request never wait
            await asyncio.sleep(0)
        await self._output_has_room.wait()
        self.places = self._places_for(item)
        while self._running >= self.places:
            self._one_ended.clear()
            await self._one_ended.wait()
            self.places = self._places_for(item)

    async def start(self, item: FetchItem, download: _Download) -> None:
        """Starts a download. One that goes alone needs no task, and is over on return."""
        if self.places == 1:
            await download(item)
        else:
            self._running += 1
            self._tasks.create_task(download(item)).add_done_callback(self._on_ended)

    def _on_ended(self, _: asyncio.Task[None]) -> None:
        self._running -= 1
        self._one_ended.set()


def _write_listed(context: FetchContext, table: str, key: str, item: FetchItem) -> None:
    """Writes a followed URL to `fetchlist` or `frontier`, which have the same columns."""
    row = outcomes.fetchlist_row(item, key, context.job.mode, context.partition)
    context.output.add(table, row, len(item.url))
