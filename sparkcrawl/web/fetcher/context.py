"""Provides what all the keys of one task share: its clock, network, parser and output."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress

import pyarrow as pa

from sparkcrawl.web.coordination import Reporter, TaskAttempt, TaskCounts
from sparkcrawl.web.fetcher.job import TABLES, FetchJob, FetchList, Row
from sparkcrawl.web.fetcher.parsing import ParseQueue
from sparkcrawl.web.http.network import Network
from sparkcrawl.web.http.slots import RequestSlots
from sparkcrawl.web.politeness import TIME_LIMIT

# All the frontiers of a task share this. A key that finds no room leaves its links to update.
FRONTIER_BYTES = 256 * 2**20

BATCH_BYTES = 4 * 1024 * 1024
MAX_WAITING_BATCHES = 2

ROW_BYTES = 512  # a row's short columns, roughly

TableBatch = tuple[str, pa.RecordBatch]  # a table's name, and some of its rows


class FetchContext:
    """The shared state of one fetch task. It is also the `SliceClock` of its rate limiters."""

    def __init__(
        self, job: FetchJob, urls: FetchList, output: "BatchWriter", attempt: TaskAttempt
    ) -> None:
        self.job = job
        self.urls = urls
        self.output = output
        self.partition = attempt.partition
        self.reporter = Reporter(job.driver, attempt)
        self.network = Network(job.settings, job.cookies, job.proxy_variables, self._is_denied)
        self.parser = (
            ParseQueue(job.parse, job.policy, job.settings.agent, self._cores)
            if job.parse
            else None
        )
        self.slots = RequestSlots(job.settings.connections, self.has_room)
        self.counts = TaskCounts(queued=urls.size, open_keys=urls.keys)
        self.frontier_bytes_left = FRONTIER_BYTES
        self._clock_origin = time.time() + job.clock_offset - time.monotonic()
        self.deadline = self.now() + job.seconds
        self.final = job.final  # what is left at the deadline is deferred, not kept for later
        self.end_reason: str = TIME_LIMIT
        self.interrupted_at = job.interrupted_at
        self.ended = asyncio.Event()

    def now(self) -> float:
        """Returns the crawl's time. It is monotonic, so no change of clock cuts a delay short."""
        return self._clock_origin + time.monotonic()

    def end(self, reason: str, *, final: bool) -> None:
        """Brings the deadline forward to now."""
        self.deadline, self.end_reason, self.final = self.now(), reason, final
        self.ended.set()

    async def sleep(self, seconds: float) -> None:
        """Sleeps, but not past a call of `end`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.ended.wait()

    async def has_room(self) -> None:
        """Waits while Spark or the parser is behind."""
        await self.output.has_room.wait()
        if self.parser:
            await self.parser.has_room.wait()

    def close(self) -> None:
        self.network.close()
        self.reporter.close()
        if self.parser:
            self.parser.close()

    def _cores(self) -> int:
        """Returns this task's share of its executor's cores, so that none has two parsers."""
        cores, tasks = min(self.job.cores, os.cpu_count() or 1), self.reporter.tasks_nearby
        return max(cores // tasks, 1) if tasks else 1

    def _is_denied(self, host: str) -> bool:
        return self.job.policy.host_rejection(host) in ("taken_down", "denied_domain")


class BatchWriter:
    """Gathers the task's rows into Arrow batches of a bounded size.

    `has_room` is clear while the reader is behind. All methods run on the event loop.
    """

    def __init__(self, segment: int, send: Callable[[TableBatch], None]) -> None:
        self.has_room = asyncio.Event()
        self.has_room.set()
        self._segment = segment
        self._send = send
        self._rows: dict[str, list[Row]] = {table: [] for table in TABLES}
        self._bytes = dict.fromkeys(TABLES, 0)
        self._waiting = 0

    def add(self, table: str, row: Row, size: int = 0) -> None:
        """Adds a row, whose long columns take `size` bytes."""
        self._rows[table].append(row)
        self._bytes[table] += ROW_BYTES + size
        if self._bytes[table] >= BATCH_BYTES:
            self._flush(table)

    def close(self) -> None:
        for table, rows in self._rows.items():
            if rows:
                self._flush(table)

    def batch_taken(self) -> None:
        self._waiting -= 1
        if self._waiting < MAX_WAITING_BATCHES:
            self.has_room.set()

    def _flush(self, table: str) -> None:
        rows, self._rows[table], self._bytes[table] = self._rows[table], [], 0
        self._waiting += 1
        if self._waiting >= MAX_WAITING_BATCHES:
            self.has_room.clear()
        columns = TABLES[table]
        given = pa.struct([field for field in columns if field.name != "segment"])
        # Arrow's own allocator would return each batch's memory, and fault it in again.
        arrays = pa.array(rows, given, memory_pool=pa.system_memory_pool()).flatten()
        if (place := columns.get_field_index("segment")) >= 0:
            arrays.insert(
                place, pa.repeat(pa.scalar(self._segment, columns[place].type), len(rows))
            )
        self._send((table, pa.RecordBatch.from_arrays(arrays, schema=columns)))
