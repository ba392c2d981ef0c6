"""Sends one key's requests, each when its rate limiter, the driver and a free slot allow it."""

import asyncio
import copy
import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import NamedTuple

from sparkcrawl.web.dates import micros
from sparkcrawl.web.fetcher.context import FetchContext
from sparkcrawl.web.fetcher.job import Row
from sparkcrawl.web.http.addresses import resolve_hosts
from sparkcrawl.web.http.client import HttpClient, Watch
from sparkcrawl.web.http.network import Network
from sparkcrawl.web.http.result import FetchResult
from sparkcrawl.web.http.slots import Slot
from sparkcrawl.web.politeness import OUT_OF_TIME, KeyClosedError, Pacing, RateLimiter
from sparkcrawl.web.urls.domains import domain_of
from sparkcrawl.web.urls.normalize import UrlParts

logger = logging.getLogger(__name__)

_MOST_TURNED_AWAY = 100  # times for one request


class _Request(NamedTuple):
    """A request to send, with what `RateLimiter` needs to know of it."""

    exchange: Callable[[Slot], Awaitable[FetchResult]]
    allowed: int
    same_turn: bool
    is_optional: bool


class KeyClient:
    """An HTTP client behind a key's rate limiter.

    The worker that has the key's queue is its owner. Any other worker, such as one that is
    redirected to the key, gets a client from `for_other_host` and takes turns with the owner.
    """

    def __init__(
        self, context: FetchContext, key: str, pacing: Pacing, network: Network, *, is_owner: bool
    ) -> None:
        if inherited := context.reporter.inherited.get(key):
            pacing.absorb(inherited)
        if context.interrupted_at is not None:
            pacing.last_request = max(pacing.last_request or 0, context.interrupted_at)
        self.key, self.network = key, network
        self.http = HttpClient(network, context.now)
        self.limiter = RateLimiter(key, pacing, context.job.settings, context, self._report_block)
        self._context, self._pacing, self._is_owner = context, pacing, is_owner
        self._is_slow = False

    async def request(
        self,
        target: UrlParts,
        limit: int,
        conditions: Mapping[str, str],
        same_turn: bool = False,
        post: bytes | None = None,
        *,
        anonymous: bool = False,
        is_optional: bool = False,
    ) -> FetchResult:
        """Sends a request, and repeats it once if its connection was stale.

        `RateLimiter` explains `same_turn` and `is_optional`, and `HttpClient.get` the rest.
        """
        limiter, is_robots = self.limiter, target.path == "/robots.txt"
        limiter.has_asked_for_page |= not is_robots
        watch = Watch(limiter.check_block, partial(limiter.heed, is_optional=is_optional))
        exchange = partial(
            self.http.get, target, limit, conditions, post=post, anonymous=anonymous, watch=watch
        )
        request = _Request(
            exchange, 1 if is_robots else self.allowed(target), same_turn, is_optional
        )
        for _ in range(_MOST_TURNED_AWAY):
            result = await self._send_in_turn(request)
            if not (result.stale and result.turned_away):
                return await self._send_in_turn(request) if result.stale else result
        return result

    def allowed(self, target: UrlParts) -> int:
        """Returns the most requests in flight that the settings and the target's server allow."""
        most = self.network.concurrency.of(target.host) if self._is_owner else 1
        return most if most == 1 else min(most, self.http.max_streams(target.origin) or most)

    async def request_other_host(
        self,
        target: UrlParts,
        limit: int,
        conditions: Mapping[str, str],
        *,
        same_turn: bool = False,
        crawl_delay: float | None = None,
        anonymous: bool = False,
    ) -> FetchResult | None:
        """Sends one request under the pacing of the target's key, or returns None if it is closed.

        Raises `KeyClosedError` when time runs out, or if the closed key is this client's own.
        """
        other = await self.for_other_host(target.host, self.network)
        if other is None:
            return None
        turns = self._context.reporter.turns
        is_own = other.key == self.key or (turns is not None and turns.is_crowded)
        client = self if is_own else other
        if crawl_delay:
            client.obey(crawl_delay)
        try:
            return await client.request(target, limit, conditions, same_turn, anonymous=anonymous)
        except KeyClosedError as closed:
            if is_own or closed.reason in OUT_OF_TIME:
                raise
            return None
        finally:
            await other.close()

    async def for_other_host(self, host: str, network: Network) -> "KeyClient | None":
        """Returns a client for the host's key, or None if the host is blocked under any mode."""
        context, job = self._context, self._context.job
        restricted = job.restricted or {}
        keys = {"host": host, "domain": domain_of(host)}
        if job.mode == "ip" or "ip" in restricted:
            [address] = await asyncio.to_thread(resolve_hosts, [host], job.settings)
            keys["ip"] = address or host
        stored = {mode: restricted.get(mode, {}).get(key, Pacing()) for mode, key in keys.items()}
        if any(each.is_blocked(context.now()) for each in stored.values()):
            return None
        pacing = copy.copy(stored[job.mode])
        other = KeyClient(context, keys[job.mode], pacing, network, is_owner=False)
        other.limiter.may_overrun = self.limiter.may_overrun
        other.limiter.grace = self.limiter.grace
        return other

    def obey(self, crawl_delay: float | None) -> None:
        """Applies an origin's Crawl-delay. The owner tells the driver when the key's has grown."""
        if self.limiter.set_crawl_delay(crawl_delay) and self._is_owner:
            logger.debug("%s: Crawl-delay is %s s", self.key, self._pacing.crawl_delay)
            self._context.reporter.learnt(self.key, self._pacing)

    async def close(self) -> None:
        """Closes the connections. The owner writes the key's pacing; for others the driver does."""
        context, pacing = self._context, self._pacing
        if self._is_owner and (self.limiter.has_asked or context.interrupted_at is not None):
            if pacing.crawl_delay != self.limiter.stored_delay:
                self._write_signal("crawl_delay", {"crawl_delay": pacing.crawl_delay})
            context.output.add("pacing", pacing.row(self.key, context.job.mode))
        await self.http.close()

    async def _send_in_turn(self, request: _Request) -> FetchResult:
        context = self._context
        if not (turns := context.reporter.turns):
            return await self._send(request)
        await context.reporter.leased()  # the reply says which keys other tasks use too
        async with turns.take(
            self.key, self._pacing, context.now, is_owner=self._is_owner, joins=request.allowed > 1
        ):
            self.limiter.check_shared()
            return await self._send(request)

    async def _send(self, request: _Request) -> FetchResult:
        context, limiter, allowed = self._context, self.limiter, request.allowed
        await limiter.wait_for_turn(request.same_turn, allowed)
        try:
            async with context.slots.take(slow=self._is_slow) as slot:
                await context.has_room()
                await context.reporter.leased()
                limiter.check()
                try:
                    result = await request.exchange(slot)
                except asyncio.CancelledError:
                    limiter.start_delay(context.now(), allowed)
                    raise
            self._is_slow = slot.was_slow
            limiter.record(result, allowed, is_optional=request.is_optional)
            return result
        finally:
            limiter.release(allowed)

    def _report_block(self, signal: str | None) -> None:
        self._context.reporter.learnt(self.key, self._pacing)
        if signal:
            self._write_signal(signal, {"blocked_until": micros(self._pacing.blocked_until)})

    def _write_signal(self, signal: str, columns: Row) -> None:
        context = self._context
        row = {"key": self.key, "mode": context.job.mode, "at": micros(context.now())}
        context.output.add("hostinfo", row | columns | {"signal": signal})
