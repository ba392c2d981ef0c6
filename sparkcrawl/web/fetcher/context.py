"""What all the keys of one task share."""

import asyncio
import time
from contextlib import suppress
from typing import Final

from sparkcrawl.web.coordination.messages import TaskAttempt, TaskCounts
from sparkcrawl.web.coordination.reporter import Reporter
from sparkcrawl.web.fetcher.job import FetchJob
from sparkcrawl.web.fetcher.output import BatchWriter
from sparkcrawl.web.fetcher.parsing import ParseQueue
from sparkcrawl.web.fetcher.spool import FetchList
from sparkcrawl.web.http.network import Network
from sparkcrawl.web.http.slots import RequestSlots

TIME_LIMIT: Final = "time_limit"
ROUND_ENDED: Final = "round_ended"

# For all the frontiers of a task together. A key that finds no room leaves its links to update.
FRONTIER_BYTES = 256 * 2**20


class FetchContext:
    def __init__(
        self, job: FetchJob, urls: FetchList, output: BatchWriter, attempt: TaskAttempt
    ) -> None:
        self.job = job
        self.urls = urls
        self.output = output
        self.partition = attempt.partition
        self.reporter = Reporter(job.driver, attempt)
        self.network = Network(job.settings, job.cookies, job.proxy_variables, self._is_denied)
        self.parser = ParseQueue(job.parse, job.policy, job.settings.agent) if job.parse else None
        self.slots = RequestSlots(job.settings.connections, self.has_room)
        self.counts = TaskCounts(queued=urls.size, open_keys=urls.keys)
        self.frontier_bytes_left = FRONTIER_BYTES
        self._clock_origin = time.time() + job.clock_offset - time.monotonic()
        self.deadline = self.now() + job.seconds
        self.final = job.final  # what is left at the deadline is deferred, not kept for later
        self.end_reason = TIME_LIMIT
        self.interrupted_at = job.interrupted_at
        self.ended = asyncio.Event()

    def now(self) -> float:
        """The crawl's time. Setting the machine's clock during a task cuts no delay short."""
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
        """Back-pressure: waits while Spark or the parser is behind."""
        await self.output.has_room.wait()
        if self.parser:
            await self.parser.has_room.wait()

    def close(self) -> None:
        self.network.close()
        self.reporter.close()
        if self.parser:
            self.parser.close()

    def _is_denied(self, host: str) -> bool:
        return self.job.policy.host_rejection(host) in ("taken_down", "denied_domain")
