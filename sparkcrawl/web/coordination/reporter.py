"""A fetch task's line to the driver: it reports progress and blocks, and holds the task's lease."""

import asyncio
import json
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple
from typing import Any, Final

from sparkcrawl.errors import CrawlError
from sparkcrawl.web.coordination import messages
from sparkcrawl.web.coordination.messages import DriverAddress, Order, TaskAttempt, TaskCounts
from sparkcrawl.web.coordination.turns import TurnReply, Turns
from sparkcrawl.web.pacing import Pacing

REPORT_SECONDS: Final = 0.5
CONNECT_SECONDS: Final = 20
MAX_LINKED_HOSTS: Final = 10_000

_PERMITS_AT_ONCE: Final = 64


class Reporter:
    """All methods run on the task's event loop. With no driver, the task has no limits."""

    def __init__(self, driver: DriverAddress | None, attempt: TaskAttempt) -> None:
        self.retried = False
        self.inherited: dict[str, Pacing] = {}  # what earlier attempts learnt
        self._driver, self._attempt = driver, attempt
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._news = messages.Report({})
        self._linked_hosts: set[str] = set()
        self._lease_ends = 0.0
        self._permits = 0
        self._wants_permits = self._refused = self._closing = False
        self._urgent = asyncio.Event()
        self._replied = asyncio.Event()
        self.turns = Turns(self._urgent.set) if driver else None

    async def connect(self) -> Order | None:
        """Takes the list's lease, once any earlier attempt has lost it."""
        if not (driver := self._driver):
            return None
        try:
            async with asyncio.timeout(CONNECT_SECONDS + messages.LEASE_SECONDS):
                self._streams = await asyncio.open_connection(
                    driver.host, driver.port, limit=messages.MAX_MESSAGE_BYTES
                )
                hello = messages.Hello(driver.secret, *self._attempt)
                welcome = messages.Welcome(**await self._exchange(hello))
        except (OSError, ValueError, TypeError):
            raise CrawlError(
                f"a fetch task cannot reach the driver at {driver.host}:{driver.port}, so it made "
                "no request: open a port to the executors, and name it in fetch.driver_port"
            ) from None
        self.retried = welcome.retried
        self.inherited = {key: Pacing(*values) for key, values in welcome.learnt.items()}
        return _unless_replaced(welcome.order)

    async def run(self, counts: Callable[[], TaskCounts], obey: Callable[[Order], None]) -> None:
        """Reports until `finish`. Raises `CrawlError` when the task may not go on."""
        while self._streams:
            last = self._closing
            self._urgent.clear()
            if order := await self._report(counts(), last):
                obey(order)
            if last:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._urgent.wait(), REPORT_SECONDS)

    def finish(self) -> None:
        self._closing = True
        self._urgent.set()

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()

    async def leased(self) -> None:
        """Waits until this task is sure that it is the only one with its list."""
        while self._streams and time.monotonic() >= self._lease_ends:
            await self._next_reply()

    async def take_permit(self) -> bool:
        """Asks for room for one more URL in the round. False once the round is full."""
        while self._streams and not self._permits:
            if self._refused:
                return False
            self._wants_permits = True
            await self._next_reply()
        self._permits -= 1
        return True

    def return_permit(self) -> None:
        self._permits += 1

    def learnt(self, key: str, pacing: Pacing) -> None:
        """Passes on a block or a Crawl-delay at once, so that it outlives this task."""
        self._news.learnt[key] = list(astuple(pacing))
        self._urgent.set()

    def linked(self, host: str, domain: str) -> None:
        """Notes a link to a host that is another key's."""
        if host not in self._linked_hosts and len(self._linked_hosts) < MAX_LINKED_HOSTS:
            self._linked_hosts.add(host)
            self._news.linked_hosts[host] = domain

    def log(self, record: logging.LogRecord) -> None:
        self._news.log.append((record.name, record.levelno, record.getMessage()))

    async def _next_reply(self) -> None:
        self._urgent.set()
        await self._replied.wait()

    async def _report(self, counts: TaskCounts, last: bool) -> Order | None:
        report, self._news = self._news, messages.Report({})
        report.counts = vars(counts)
        report.turns = vars(self.turns.report()) if self.turns else None
        if last:
            report.permits = -self._permits
        elif self._wants_permits and not self._permits:
            report.permits = _PERMITS_AT_ONCE
        self._wants_permits, sent = False, time.monotonic()
        try:
            reply = messages.DriverReply(**await self._exchange(report))
        except (OSError, ValueError):
            raise CrawlError("a fetch task lost its connection to the driver") from None
        order = _unless_replaced(reply.order)
        if self.turns and reply.turns:
            self.turns.receive(TurnReply(**reply.turns))
        self._lease_ends = sent + messages.LEASE_SECONDS
        self._permits += reply.permits
        self._refused |= report.permits > 0 and not reply.permits
        self._replied.set()
        self._replied.clear()
        return order

    async def _exchange(self, message: messages.Hello | messages.Report) -> Any:
        assert self._streams
        reader, writer = self._streams
        writer.write(messages.encode(message))
        return json.loads(await reader.readline())


class LogForwarder(logging.Handler):
    """Sends a task's log to the driver, since an executor's own is hard to come by."""

    def __init__(self, reporter: Reporter) -> None:
        super().__init__()
        self._reporter = reporter

    def emit(self, record: logging.LogRecord) -> None:
        self._reporter.log(record)


def _unless_replaced(order: Order | None) -> Order | None:
    if order == "replaced":
        raise CrawlError("a fetch task was given up for lost, and another has its list")
    return order
