"""Requests to a key whose queue another worker may hold, such as the target of a redirect."""

import asyncio
import copy
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from sparkcrawl.web.dates import http_date
from sparkcrawl.web.fetcher.context import ROUND_ENDED, TIME_LIMIT, FetchContext
from sparkcrawl.web.fetcher.output import Row, micros
from sparkcrawl.web.fetcher.spool import FetchQueue
from sparkcrawl.web.http.addresses import resolve_hosts
from sparkcrawl.web.http.client import HttpClient
from sparkcrawl.web.http.network import Network
from sparkcrawl.web.http.result import PRIVATE_ADDRESS, THROTTLING, FetchResult
from sparkcrawl.web.http.slots import Slot
from sparkcrawl.web.pacing import Pacing
from sparkcrawl.web.urls.domains import domain_of
from sparkcrawl.web.urls.normalize import UrlParts

# § Reads `Retry-After` (RFC 9110, section 10.2.3).


def seconds_to_wait(header: str, now: float) -> float | None:
    """None where the header is unreadable or names no future time. Of repeats, the longest."""
    longest = max(_seconds(value.strip(" \t"), now) for value in header.split("\n"))
    return longest if longest > 0 else None


def _seconds(value: str, now: float) -> float:
    if value.isascii() and value.isdigit():
        return float(value)  # unlike `int`, takes any number of digits
    date = http_date(value, last_short_year=time.gmtime(now).tm_year + 50)
    return 0 if date is None else date - now


# § Paces one key's requests, and turns a 429 or 503, with its `Retry-After`, into a block.

logger = logging.getLogger(__name__)

_Exchange = Callable[[Slot], Awaitable[FetchResult]]


class KeyClosedError(Exception):
    """The key gets no more requests from this task."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class RateLimiter:
    def __init__(
        self, context: FetchContext, queue: FetchQueue, guest_of: Network | None = None
    ) -> None:
        """A guest asks, through that network, a key whose queue another worker may hold."""
        self.network = guest_of or context.network
        self.client = HttpClient(self.network, context.now)
        self._is_guest = guest_of is not None
        self.own_delay = context.job.settings.delay
        self.may_overrun = False  # the slice's end
        self.grace = 0.0  # seconds by which it may overrun in any case
        self._context = context
        self._settings = context.job.settings
        self.key = queue.key
        self._pacing = pacing = queue.pacing
        if inherited := context.reporter.inherited.get(queue.key):
            pacing.absorb(inherited)
        if context.interrupted_at is not None:
            pacing.last_request = max(pacing.last_request or 0, context.interrupted_at)
        self._stored_delay = pacing.crawl_delay
        self._delay_is_current = False
        self._asked = False
        self._is_slow = False
        self._has_served = False  # so far as to let us ask for more than robots.txt
        now = context.now()
        self._blocked = pacing.is_blocked(now)
        if pacing.last_request is not None:  # `--now` can set the clock back
            pacing.last_request = min(pacing.last_request, now)

    @property
    def delay(self) -> float:
        return max(self.own_delay, self._pacing.crawl_delay or 0)

    @property
    def blocked_until(self) -> float | None:
        return self._pacing.blocked_until if self._blocked else None

    def check(self) -> None:
        """Raises `KeyClosedError` in a block, and after the slice's end."""
        if self._blocked:
            raise KeyClosedError("blocked")
        self._check_time(self._context.now())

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
        """With `same_turn`, a Crawl-delay that is too long to sit out does not apply.

        A file that `is_optional` blocks the key only by `Retry-After`, since some sites answer 503
        for any path that they do not know.
        """
        self._has_served |= target.path != "/robots.txt"
        exchange = partial(
            self.client.get, target, limit, conditions, post=post, anonymous=anonymous
        )
        result = await self._request(exchange, same_turn, is_optional)
        if result.stale:
            result = await self._request(exchange, same_turn, is_optional)
        return result

    def obey(self, crawl_delay: float | None) -> None:
        """The key's Crawl-delay is the longest among the origins met in this task."""
        if self._delay_is_current:
            crawl_delay = max(crawl_delay or 0, self._pacing.crawl_delay or 0) or None
        has_grown = (crawl_delay or 0) > (self._pacing.crawl_delay or 0)
        self._pacing.crawl_delay, self._delay_is_current = crawl_delay, True
        if has_grown and not self._is_guest:
            logger.debug("%s: Crawl-delay is %s s", self.key, crawl_delay)
            self._context.reporter.learnt(self.key, self._pacing)

    def knew_long_delay(self) -> bool:
        """Whether an earlier task left a Crawl-delay that is too long to sit out."""
        return (self._stored_delay or 0) > self._longest_wait()

    def back_off(self) -> None:
        if not self._blocked:
            self._pacing.back_off(self._context.now(), forgives=self._has_served)
            self._report_block("backoff")

    async def close(self) -> None:
        if self._asked or self._context.interrupted_at is not None:
            self._write_pacing()
        await self.client.close()

    def _write_pacing(self) -> None:
        pacing = self._pacing
        if pacing.crawl_delay != self._stored_delay:
            self._signal("crawl_delay", {"crawl_delay": pacing.crawl_delay})
        row = pacing.row(self.key, self._context.job.mode)
        self._context.output.add("pacing", row)

    async def _request(
        self, exchange: _Exchange, same_turn: bool, is_optional: bool
    ) -> FetchResult:
        context = self._context
        if not (turns := context.reporter.turns):
            return await self._send(exchange, same_turn, is_optional)
        await context.reporter.leased()  # the reply says which keys other tasks use too
        async with turns.hold(self.key, self._pacing, context.now, guest=self._is_guest):
            self._blocked |= self._pacing.is_blocked(context.now())
            self.check()
            return await self._send(exchange, same_turn, is_optional)

    async def _send(self, exchange: _Exchange, same_turn: bool, is_optional: bool) -> FetchResult:
        context = self._context
        await self._wait_for_turn(same_turn)
        async with context.slots.take(slow=self._is_slow) as slot:
            await context.has_room()
            await context.reporter.leased()
            self.check()
            try:
                result = await exchange(slot)
            except asyncio.CancelledError:
                self._asked, self._pacing.last_request = True, context.now()
                raise
        self._is_slow = slot.was_slow
        if result.failure != PRIVATE_ADDRESS:
            self._asked = True
            self._pacing.last_request = result.ended
            if self._has_served:
                self._pacing.forgive(result.started)
        if result.status in THROTTLING and (not is_optional or "retry-after" in result.headers):
            self._throttle(result)
        return result

    async def _wait_for_turn(self, same_turn: bool) -> None:
        # The first request still owes the delay that held when the last one was made.
        owed = 0 if self._asked else self._stored_delay or 0
        delay = max(self.delay, owed)
        if not delay:
            return
        if same_turn and delay > self._longest_wait():
            delay = min(self.own_delay, self._longest_wait())
        while wait := self._pacing.wait(delay, now := self._context.now()):
            if delay > self._longest_wait():
                raise KeyClosedError("crawl_delay")
            self._check_time(now + wait)
            await self._context.sleep(wait)

    def _longest_wait(self) -> float:
        """The longest delay to sit out. The user's own counts, if it fits in a slice."""
        return max(self._settings.max_wait, min(self.own_delay, self._settings.slice))

    def _check_time(self, at: float) -> None:
        context = self._context
        may_overrun = self.may_overrun or at < context.deadline + self.grace
        if at >= context.deadline and (not may_overrun or context.ended.is_set()):
            raise KeyClosedError(context.end_reason)

    def _throttle(self, result: FetchResult) -> None:
        header = result.headers.get("retry-after", "")
        asked_for = seconds_to_wait(header, result.ended)
        if seconds := min(asked_for or 0, self._settings.max_retry_after):
            self._pacing.block(result.ended + seconds)
            self._report_block("retry_after")
        else:
            self.back_off()

    def _report_block(self, signal: str) -> None:
        self._blocked = True
        seconds = (self._pacing.blocked_until or 0) - self._context.now()
        logger.debug("%s: blocked for %.0f s (%s)", self.key, seconds, signal)
        self._context.reporter.learnt(self.key, self._pacing)
        self._signal(signal, {"blocked_until": micros(self._pacing.blocked_until)})

    def _signal(self, signal: str, columns: Row) -> None:
        context = self._context
        row = {"key": self.key, "mode": context.job.mode, "at": micros(context.now())}
        context.output.add("hostinfo", row | columns | {"signal": signal})


# § Requests to a key whose queue another worker may hold, such as the target of a redirect.


async def guest_limiter(
    context: FetchContext, host: str, asker: RateLimiter, network: Network
) -> RateLimiter | None:
    """A limiter for the host's key, or None if the host is blocked under any mode.

    Close only its client, since the driver writes a shared key's pacing.
    """
    job, restricted = context.job, context.job.restricted or {}
    keys = {"host": host, "domain": domain_of(host)}
    if job.mode == "ip" or "ip" in restricted:
        [address] = await asyncio.to_thread(resolve_hosts, [host], job.settings)
        keys["ip"] = address or host
    stored = {mode: restricted.get(mode, {}).get(key, Pacing()) for mode, key in keys.items()}
    if any(each.is_blocked(context.now()) for each in stored.values()):
        return None
    queue = FetchQueue(keys[job.mode], copy.copy(stored[job.mode]))
    guest = RateLimiter(context, queue, guest_of=network)
    guest.may_overrun, guest.grace = asker.may_overrun, asker.grace
    return guest


async def request_as_guest(
    context: FetchContext,
    asker: RateLimiter,
    target: UrlParts,
    limit: int,
    conditions: Mapping[str, str],
    *,
    same_turn: bool = False,
    crawl_delay: float | None = None,
    anonymous: bool = False,
) -> FetchResult | None:
    """One request under the pacing of the target's key. None if that key is closed to us.

    Raises `KeyClosedError` when time runs out, or if the key is the asker's own.
    """
    guest = await guest_limiter(context, target.host, asker, asker.network)
    if guest is None:
        return None
    turns = context.reporter.turns
    is_own = guest.key == asker.key or (turns is not None and turns.is_crowded)
    limiter = asker if is_own else guest
    if crawl_delay:
        limiter.obey(crawl_delay)
    try:
        return await limiter.request(target, limit, conditions, same_turn, anonymous=anonymous)
    except KeyClosedError as closed:
        if is_own or closed.reason in (TIME_LIMIT, ROUND_ENDED):
            raise
        return None
    finally:
        await guest.client.close()
