"""The crawl's clock, which an operator can set, and the reading of times and durations."""

import time
from datetime import UTC, datetime, timedelta

from sparkcrawl.errors import InputError
from sparkcrawl.values import Seconds, convert

# The end of a block that lasts until an operator lifts it. No time that a user gives is as late.
UNTIL_LIFTED = datetime(2200, 1, 1, tzinfo=UTC)

Time = datetime | str
Span = float | str | timedelta


class Clock:
    """A clock that is set stands still until the first generate or fetch, and then runs."""

    def __init__(self, now: Time | None = None) -> None:
        self._standing = None if now is None else to_time(now, "--now")
        self.offset = 0.0

    def now(self) -> datetime:
        return self._standing or _to_millisecond(time.time() + self.offset)

    def start(self) -> datetime:
        """Lets a standing clock run, and returns the time."""
        now = self.now()
        if self._standing:
            self.offset, self._standing = now.timestamp() - time.time(), None
        return now


def to_time(value: Time, name: str) -> datetime:
    """Returns a user's time, which is in UTC if it has no zone. An error names it `name`."""
    try:
        given = datetime.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        raise InputError(f"{name} takes a time like 2026-01-31T12:00:00Z, not {value!r}") from None
    if not 1971 <= given.year < UNTIL_LIFTED.year:
        raise InputError(f"{name} must lie between the years 1971 and 2199")
    return _to_millisecond((given if given.tzinfo else given.replace(tzinfo=UTC)).timestamp())


def to_seconds(value: Span, name: str) -> float:
    given = value.total_seconds() if isinstance(value, timedelta) else value
    return float(convert(Seconds, given, name))


def iso(seconds: float) -> str:
    return _to_millisecond(seconds).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _to_millisecond(seconds: float) -> datetime:
    microseconds = round(seconds * 1_000_000)
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=microseconds // 1000)
