"""Decides when a key (a host, a domain or an IP address) may be asked again.

Between two requests, a key waits for our own delay or its Crawl-delay, whichever is longer. A 429
or 503 blocks it for as long as `Retry-After` says, up to `fetch.max_retry_after`. Without a usable
`Retry-After`, or when requests keep failing, the key backs off: it is blocked for a minute, and
twice as long each further time, up to a day. A key that is asked for a page over half an hour after
its block starts again from a minute. A block ends the key's work for this round, and its other URLs
are deferred.

Under `fetch.concurrency` a key has several places, each of which waits for the delay after its own
response. A 429 or 503 halves them until that same half hour has passed.

The task reports each block to the driver at once, and `stages/pacing.py` commits it.
`stages/generate.py` lists a key's URLs again only once its block has ended. The URL that was
throttled stays due and spends no retry. Only when a host has given nothing but errors for three
days do its URLs fail, in `out_of_patience` (`stages/hostdb.py`). When nothing else is due,
`crawl` ends, unless `--wait` covers the block.

Times are seconds on the crawl's clock.
"""

import asyncio
import logging
import random
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final, Protocol

from sparkcrawl.config import Fetch
from sparkcrawl.values import DAY, MINUTE
from sparkcrawl.web.concurrency import Window
from sparkcrawl.web.dates import http_date, micros
from sparkcrawl.web.http.result import PRIVATE_ADDRESS, THROTTLING, FetchResult

logger = logging.getLogger(__name__)

FIRST_BACKOFF: Final = MINUTE
MAX_BACKOFF: Final = DAY
MAX_JITTER: Final = 0.1
FORGIVEN_AFTER: Final = 30 * MINUTE
_SAME_BLOCK_SECONDS: Final = 5
_TOP_LEVEL: Final = 12  # the first level that reaches `MAX_BACKOFF`

FAILURES_BEFORE_BACKOFF: Final = 3  # in a row
RECENT_REQUESTS: Final = 9  # a key also backs off when more than half of these have failed
# This is higher, since a few dead hosts at the head of a domain's queue must not starve the others.
DEAD_ORIGINS_BEFORE_BACKOFF: Final = 10

# Why a key gets no more requests. Each is also the reason of the URLs that are then deferred.
BLOCKED: Final = "blocked"
CRAWL_DELAY: Final = "crawl_delay"
TIME_LIMIT: Final = "time_limit"
ROUND_ENDED: Final = "round_ended"
OUT_OF_TIME: Final = (TIME_LIMIT, ROUND_ENDED)


@dataclass
class Pacing:
    """A key's row of the `pacing` table, which carries its state from one task to the next."""

    blocked_until: float | None = None
    backoff_level: int = 0
    crawl_delay: float | None = None
    last_request: float | None = None
    max_in_flight: int | None = None

    def is_blocked(self, now: float) -> bool:
        return self.blocked_until is not None and now < self.blocked_until

    def block(self, until: float) -> None:
        """Blocks the key, but never shortens a block."""
        self.blocked_until = max(until, self.blocked_until or until)

    def back_off(self, now: float, *, forgives: bool = True) -> None:
        """Blocks for twice as long as last time. Trouble inside a block is not counted again."""
        if self.is_blocked(now):
            return
        if forgives:
            self.forgive(now)
        self.backoff_level = min(self.backoff_level + 1, _TOP_LEVEL)
        seconds = FIRST_BACKOFF * 2 ** (self.backoff_level - 1)
        self.block(now + min(seconds * random.uniform(1, 1 + MAX_JITTER), MAX_BACKOFF))

    def forgive(self, now: float) -> None:
        """Resets the back-off and the concurrency if the last block ended long enough ago."""
        if not self.is_blocked(now - FORGIVEN_AFTER):
            self.backoff_level, self.max_in_flight = 0, None

    def absorb(self, other: "Pacing") -> None:
        """Takes the stricter of each limit in two records of the same key."""
        if other.blocked_until is not None:
            self.block(other.blocked_until)
        self.backoff_level = max(self.backoff_level, other.backoff_level)
        self.crawl_delay = max(self.crawl_delay or 0, other.crawl_delay or 0) or None
        limits = filter(None, (self.max_in_flight, other.max_in_flight))
        self.max_in_flight = min(limits, default=None)

    def merge(self, other: "Pacing") -> None:
        """Absorbs the other record, and also takes the later of the two last requests."""
        self.absorb(other)
        self.last_request = max(self.last_request or 0, other.last_request or 0) or None

    def row(self, key: str, mode: str) -> dict[str, Any]:
        return {
            "key": key,
            "mode": mode,
            "blocked_until": micros(self.blocked_until),
            "backoff_level": self.backoff_level,
            "crawl_delay": self.crawl_delay,
            "last_request": micros(self.last_request),
            "max_in_flight": self.max_in_flight,
        }


class KeyClosedError(Exception):
    """The key gets no more requests from this task."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class SliceClock(Protocol):
    """The crawl's time, and the deadline of the slice. `ended` is set if the driver ends it."""

    deadline: float
    end_reason: str
    ended: asyncio.Event

    def now(self) -> float: ...

    async def sleep(self, seconds: float) -> None: ...


class RateLimiter:
    """Paces one key within a task.

    A request takes a place in `wait_for_turn`, and gives it back by `release`. Its response goes to
    `record` in between. Wherever `allowed` is asked for, it is the concurrency of the request's
    host.

    It calls `on_block` with the signal of each new block, `retry_after` or `backoff`, and with
    None for a block that has only grown a little.
    """

    def __init__(
        self,
        key: str,
        pacing: Pacing,
        settings: Fetch,
        clock: SliceClock,
        on_block: Callable[[str | None], None],
    ) -> None:
        self.key, self.pacing = key, pacing
        self.own_delay = settings.delay
        self.stored_delay = pacing.crawl_delay  # the Crawl-delay that an earlier task left
        self.may_overrun = False  # whether a request may start after the deadline
        self.grace = 0.0  # seconds after the deadline in which one may start in any case
        self.has_asked = False
        self.has_asked_for_page = False  # and not only for robots.txt
        self._settings, self._clock, self._on_block = settings, clock, on_block
        self._delay_is_current = False
        self._has_responded = False
        self._failures_in_a_row = 0
        self._recent_failures: deque[bool] = deque(maxlen=RECENT_REQUESTS)
        self._failed_at = 0.0  # the end of the last failure that counted
        self._window = Window()
        self._in_flight: list[int] = []  # each request's `allowed`
        self._released = asyncio.Event()
        self._door = asyncio.Lock()  # so that no request is overtaken for ever
        # When the latest responses ended: those that used one place each, and one that used all.
        self._ends: deque[float] = deque()
        self._last_alone = 0.0
        self._is_refused = False  # by a response that has yet to be recorded
        now = clock.now()
        self._blocked = pacing.is_blocked(now)
        if pacing.last_request is not None:  # `--now` can set the clock back
            pacing.last_request = min(pacing.last_request, now)

    @property
    def delay(self) -> float:
        return max(self.own_delay, self.pacing.crawl_delay or 0)

    @property
    def blocked_until(self) -> float | None:
        return self.pacing.blocked_until if self._blocked else None

    def check(self) -> None:
        """Raises `KeyClosedError` if the key has been blocked, or the slice has ended."""
        self.check_block()
        self._check_time(self._clock.now())

    def check_block(self) -> None:
        if self._blocked or self._is_refused:
            raise KeyClosedError(BLOCKED)

    def check_shared(self) -> None:
        """Checks a key whose `pacing` has just been brought up to date from other tasks."""
        self._blocked |= self.pacing.is_blocked(self._clock.now())
        self.check()

    def places(self, allowed: int) -> int:
        """Returns how many requests the key may now have in flight."""
        if allowed == 1 or self.pacing.crawl_delay or self.knew_long_delay():
            return 1
        return min(self._window.size, self._ceiling(allowed))

    async def wait_for_turn(self, same_turn: bool, allowed: int) -> None:
        """Waits for a place whose delay has passed. Raises `KeyClosedError` if that takes too long.

        With `same_turn`, a Crawl-delay that is too long to wait for does not apply.
        """
        async with self._door:
            while True:
                # The hosts of a key may differ in concurrency, and the lowest one in flight holds.
                free = self.places(min([allowed, *self._in_flight])) - len(self._in_flight)
                if free < 1:
                    self._released.clear()
                    await self._released.wait()
                elif wait := self._delay_left(free, same_turn):
                    await self._clock.sleep(wait)
                else:
                    self._in_flight.append(allowed)
                    return

    def release(self, allowed: int) -> None:
        self._in_flight.remove(allowed)
        self._released.set()

    def heed(self, result: FetchResult, *, is_optional: bool) -> None:
        """Stops further requests at the head of a 429 or 503, whose body may be slow to come."""
        self._is_refused |= _asks_to_wait(result, is_optional)

    def record(self, result: FetchResult, allowed: int, *, is_optional: bool) -> None:
        """Starts the next delay, and blocks the key if the response is a 429 or 503."""
        if result.failure != PRIVATE_ADDRESS:
            self.start_delay(result.ended, allowed)
            if self.has_asked_for_page:
                self.pacing.forgive(result.started)
        if _asks_to_wait(result, is_optional):
            self._throttle(result, allowed)

    def start_delay(self, at: float, allowed: int) -> None:
        self._note_others()
        at = max(at, self.pacing.last_request or 0)  # responses may be recorded out of order
        self.has_asked, self.pacing.last_request = True, at
        if self.places(allowed) == 1:
            self._last_alone = at
        else:
            self._ends.append(at)
            if len(self._ends) > allowed:
                self._ends.popleft()

    def count_page(self, result: FetchResult, allowed: int) -> None:
        """Counts a page's result, and backs off if too many pages have been unreachable.

        Requests that were in flight together when the first of them failed count as one.
        """
        self._has_responded |= result.status is not None
        if allowed > 1:
            self._window.count(result, self._ceiling(allowed))
        if unreachable := result.is_unreachable:
            if result.started < self._failed_at:
                return
            self._failed_at = result.ended
        self._failures_in_a_row = self._failures_in_a_row + 1 if unreachable else 0
        self._recent_failures.append(unreachable)
        mostly_fails = 2 * sum(self._recent_failures) > RECENT_REQUESTS
        if self._failures_in_a_row >= FAILURES_BEFORE_BACKOFF or mostly_fails:
            self.back_off()

    def count_dead_origins(self, count: int, *, is_last: bool = False) -> None:
        """Backs off if no page has responded, and too many origins have given no robots.txt.

        At the end of the queue one is enough, or every round would list the same URLs again.
        """
        if count >= (1 if is_last else DEAD_ORIGINS_BEFORE_BACKOFF) and not self._has_responded:
            self.back_off()

    def back_off(self) -> None:
        if not self._blocked:
            self.pacing.back_off(self._clock.now(), forgives=self.has_asked_for_page)
            self._report_block("backoff")

    def set_crawl_delay(self, seconds: float | None) -> bool:
        """Keeps the longest Crawl-delay of this task's origins, and returns whether it grew."""
        before = self.pacing.crawl_delay or 0
        if self._delay_is_current:
            seconds = max(seconds or 0, before) or None
        self.pacing.crawl_delay, self._delay_is_current = seconds, True
        return (seconds or 0) > before

    def knew_long_delay(self) -> bool:
        """Returns whether an earlier task left a Crawl-delay that is too long to wait for."""
        return (self.stored_delay or 0) > self._longest_wait()

    def _throttle(self, result: FetchResult, allowed: int) -> None:
        """Blocks the key for a 429 or 503. Others that were in flight are the same event."""
        pacing, blocked_until = self.pacing, self.blocked_until
        asked_for = seconds_to_wait(result.headers.get("retry-after", ""), result.ended)
        if seconds := min(asked_for or 0, self._settings.max_retry_after):
            pacing.block(result.ended + seconds)
        elif blocked_until is None:
            pacing.back_off(self._clock.now(), forgives=self.has_asked_for_page)
        if blocked_until is None and allowed > 1:
            tried = self.places(allowed) if len(self._in_flight) > 1 else self._ceiling(allowed)
            pacing.max_in_flight = max(tried // 2, 1)
        is_news = (pacing.blocked_until or 0) > (blocked_until or 0) + _SAME_BLOCK_SECONDS
        self._report_block(("retry_after" if seconds else "backoff") if is_news else None)

    def _ceiling(self, allowed: int) -> int:
        return min(allowed, self.pacing.max_in_flight or allowed)

    def _delay_left(self, free: int, same_turn: bool) -> float:
        """Returns the seconds until one of so many `free` places has had its delay."""
        # The first request still owes the delay that applied when the last one was made.
        owed = 0 if self.has_asked else self.stored_delay or 0
        delay = max(self.delay, owed)
        if not delay or self.pacing.last_request is None:
            return 0
        if same_turn and delay > self._longest_wait():
            delay = min(self.own_delay, self._longest_wait())
        now = self._clock.now()
        wait = max(0, self._used_until(free) + delay - now)
        if wait:
            self.check_block()
            if delay > self._longest_wait():
                raise KeyClosedError(CRAWL_DELAY)
            self._check_time(now + wait)
        return wait

    def _used_until(self, free: int) -> float:
        """Returns when the longest idle of the `free` places had its last response."""
        self._note_others()
        return max(self._last_alone, self._ends[-free] if len(self._ends) >= free else 0)

    def _note_others(self) -> None:
        """Notes a last request that another task made, after which every place waits."""
        last = self.pacing.last_request or 0
        if not self._ends or last > self._ends[-1]:
            self._last_alone = last

    def _longest_wait(self) -> float:
        """Returns `fetch.max_wait`, or the user's own longer delay if that fits in a slice."""
        return max(self._settings.max_wait, min(self.own_delay, self._settings.slice))

    def _check_time(self, at: float) -> None:
        clock = self._clock
        may_overrun = self.may_overrun or at < clock.deadline + self.grace
        if at >= clock.deadline and (not may_overrun or clock.ended.is_set()):
            raise KeyClosedError(clock.end_reason)

    def _report_block(self, signal: str | None) -> None:
        self._blocked = True
        if signal:
            seconds = (self.pacing.blocked_until or 0) - self._clock.now()
            logger.debug("%s: blocked for %.0f s (%s)", self.key, seconds, signal)
        self._on_block(signal)


def _asks_to_wait(result: FetchResult, is_optional: bool) -> bool:
    """Returns whether a response blocks its key.

    A file that `is_optional` does so only by `Retry-After`, since some sites answer 503 for any
    path that they do not know.
    """
    return result.status in THROTTLING and (not is_optional or "retry-after" in result.headers)


def seconds_to_wait(header: str, now: float) -> float | None:
    """Returns the wait that `Retry-After` asks for (RFC 9110, section 10.2.3).

    It is None if the header is unreadable or names no future time. Of repeats, the longest counts.
    """
    longest = max(_retry_seconds(value.strip(" \t"), now) for value in header.split("\n"))
    return longest if longest > 0 else None


def _retry_seconds(value: str, now: float) -> float:
    if value.isascii() and value.isdigit():
        return float(value)  # unlike `int`, this takes any number of digits
    date = http_date(value, last_short_year=time.gmtime(now).tm_year + 50)
    return 0 if date is None else date - now
