"""Decides how many requests a key has in flight.

`fetch.concurrency` gives each host's most. Below that, a key's `Window` follows how the site copes.
`RateLimiter`, in `politeness.py`, applies both, with the delay, the Crawl-delay and blocks.
"""

import math
from collections.abc import Mapping
from statistics import geometric_mean
from typing import Final

from sparkcrawl.config import Fetch
from sparkcrawl.errors import InputError
from sparkcrawl.web.http.result import FetchResult
from sparkcrawl.web.urls.normalize import clean_host

FIRST_WINDOW: Final = 4

_SLOW_FACTOR: Final = 2
_FAILING_SHARE: Final = 0.25
_NOISE_SECONDS: Final = 0.05  # added to each latency, since 10 ms in place of 2 is no sign of load
_NEWEST_WEIGHT: Final = 1 / 8  # of a group, in the usual latency


class Concurrency:
    """The most requests in flight that `fetch.concurrency` allows for each host."""

    def __init__(self, settings: Fetch) -> None:
        """Raises `InputError` if the table has a name that is not a host's."""
        given = settings.concurrency
        table, self.default = (given, 1) if isinstance(given, Mapping) else ({}, given)
        self.by_host = {_listed_host(name): most for name, most in table.items()}

    def of(self, host: str) -> int:
        return self.by_host.get(host, self.default)


def _listed_host(name: str) -> str:
    has_port = name.count(":") == 1 or "]:" in name
    if has_port or "/" in name or "@" in name or not (host := clean_host(name)):
        raise InputError(
            f"fetch.concurrency: {name!r} is not a host; give a bare name, such as docs.example.org"
        )
    return host


class Window:
    """How many requests at once a key's site has shown that it can take.

    Responses are judged in groups of the window's size. If a group takes twice as long as usual, or
    a quarter of it fails, the window is halved. Any other group doubles it, or adds half once it
    has had to shrink.
    """

    def __init__(self) -> None:
        self.size = FIRST_WINDOW
        self._growth = 2.0
        self._usual: float | None = None  # seconds of latency
        self._shrunk_at = 0.0
        self._latencies: list[float] = []
        self._failures = 0

    def count(self, result: FetchResult, most: int) -> None:
        """Counts a page's response. The window grows no further than `most`."""
        if result.started < self._shrunk_at:
            return  # it met the load that has already been taken off
        self.size = min(self.size, most)
        if result.is_unreachable or result.broken or (result.status or 0) >= 500:
            self._failures += 1
        else:
            self._latencies.append(result.ended - result.started + _NOISE_SECONDS)
        group = max(self.size, FIRST_WINDOW)
        if self._failures >= group * _FAILING_SHARE:
            self._shrink(result.ended)
        elif len(self._latencies) >= group:
            if self._is_slow(geometric_mean(self._latencies), most):
                self._shrink(result.ended)
            else:
                self._resize(min(math.ceil(self.size * self._growth), most))

    def _is_slow(self, latency: float, most: int) -> bool:
        # What a site takes for one request at a time is its own pace, however slow.
        usual = latency if self._usual is None or self.size == 1 else self._usual
        is_slow = latency > usual * _SLOW_FACTOR
        # While the window grows, a rise may be our own doing, and must not become usual.
        if latency < usual or (self.size == most and not is_slow):
            usual += _NEWEST_WEIGHT * (latency - usual)
        self._usual = usual
        return is_slow

    def _shrink(self, now: float) -> None:
        self._shrunk_at, self._growth = now, 1.5
        self._resize(max(self.size // 2, 1))

    def _resize(self, size: int) -> None:
        self.size, self._latencies, self._failures = size, [], 0
