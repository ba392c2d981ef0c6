"""When a key may next be asked. Times are seconds on the crawl's clock, which callers read."""

import random
from dataclasses import dataclass
from typing import Any

from sparkcrawl.config import DAY, MINUTE
from sparkcrawl.web.fetcher.output import micros

FIRST_BACKOFF = MINUTE
MAX_BACKOFF = DAY
MAX_JITTER = 0.1
FORGIVEN_AFTER = 30 * MINUTE

_TOP_LEVEL = 12  # the first whose back-off is the longest


@dataclass
class Pacing:
    """A key's row of the `pacing` table."""

    blocked_until: float | None = None
    backoff_level: int = 0
    crawl_delay: float | None = None
    last_request: float | None = None

    def is_blocked(self, now: float) -> bool:
        return self.blocked_until is not None and now < self.blocked_until

    def block(self, until: float) -> None:
        """A block only ever grows."""
        self.blocked_until = max(until, self.blocked_until or until)

    def absorb(self, other: "Pacing") -> None:
        """Takes the stricter of two records of the same key."""
        if other.blocked_until is not None:
            self.block(other.blocked_until)
        self.backoff_level = max(self.backoff_level, other.backoff_level)
        self.crawl_delay = max(self.crawl_delay or 0, other.crawl_delay or 0) or None

    def merge(self, other: "Pacing") -> None:
        """As `absorb`, and takes the later of the two last requests."""
        self.absorb(other)
        self.last_request = max(self.last_request or 0, other.last_request or 0) or None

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
        if not self.is_blocked(now - FORGIVEN_AFTER):
            self.backoff_level = 0

    def wait(self, delay: float, now: float) -> float:
        """What is left of `delay` since the last response."""
        return 0 if self.last_request is None else max(0, self.last_request + delay - now)

    def row(self, key: str, mode: str) -> dict[str, Any]:
        return {
            "key": key,
            "mode": mode,
            "blocked_until": micros(self.blocked_until),
            "backoff_level": self.backoff_level,
            "crawl_delay": self.crawl_delay,
            "last_request": micros(self.last_request),
        }
