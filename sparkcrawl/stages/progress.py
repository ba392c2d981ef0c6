"""Measures a running fetch's progress, for the log, a bar in Jupyter, and `status`."""

import html
import logging
import sys
import time
from collections import deque
from dataclasses import asdict, dataclass
from typing import Any, Final

from sparkcrawl.web.coordination import TaskCounts

# Every record of this logger has a `progress` attribute. Most are DEBUG, and a few are INFO.
logger = logging.getLogger("sparkcrawl.progress")

_RATE_SECONDS: Final = 20  # over which pages a second are measured
_FIRST_LINE_SECONDS: Final = 10
_MOST_SECONDS_BETWEEN_LINES: Final = 60


@dataclass(frozen=True)
class FetchProgress:
    round: int
    done: int
    queued: int
    per_second: float
    active_keys: int
    blocked_keys: int
    errors: int
    seconds_left: float | None  # for the URLs that are queued now

    @property
    def share_done(self) -> float:
        return self.done / max(self.done + self.queued, 1)

    def brief(self) -> str:
        """Returns the figures alone, short enough for a terminal's line."""
        left = "" if self.seconds_left is None else f", {_duration(self.seconds_left)} left"
        rate = f"{self.per_second:,.{1 if self.per_second < 10 else 0}f}"
        return (
            f"{self.done:,} done, {self.queued:,} queued, {rate}/s{left}, {self.errors:,} errors, "
            f"{self.active_keys:,} hosts active, {self.blocked_keys:,} blocked"
        )

    def __str__(self) -> str:
        return f"fetch, round {self.round}: {self.brief()}"


class ProgressMeter:
    """Turns the tasks' counts into progress, over all the slices of one fetch."""

    def __init__(self, round: int, done: int) -> None:
        self._round = round
        self._done_before, self._errors_before = done, 0
        self._started = time.monotonic()
        self._samples = deque([(self._started, done)])
        self._next_line = self._started + _FIRST_LINE_SECONDS
        self._bar = _notebook_bar()
        self._latest = FetchProgress(round, done, 0, 0, 0, 0, 0, None)

    def show(self, counts: TaskCounts, unstarted: int) -> None:
        """Shows the progress so far. `unstarted` counts the URLs of tasks that have not begun."""
        now, done, queued = time.monotonic(), self._done_before + counts.done, counts.queued
        rate = self._rate(now, done)
        left = max((queued + unstarted) / rate, counts.longest_queue_seconds) if rate else None
        self._latest = progress = FetchProgress(
            self._round,
            done,
            queued + unstarted,
            rate,
            counts.active_keys,
            counts.blocked_keys,
            self._errors_before + counts.errors,
            left,
        )
        if is_due := now >= self._next_line:
            self._next_line = now + min(now - self._started, _MOST_SECONDS_BETWEEN_LINES)
        level = logging.INFO if is_due else logging.DEBUG
        logger.log(level, "%s", progress, extra={"progress": progress})
        if self._bar:
            self._bar.update(_as_html(progress), raw=True)

    def figures(self) -> dict[str, Any]:
        return asdict(self._latest)

    def end_slice(self, counts: TaskCounts) -> None:
        self._done_before += counts.done
        self._errors_before += counts.errors

    def _rate(self, now: float, done: int) -> float:
        samples = self._samples
        while len(samples) > 1 and now - samples[1][0] > _RATE_SECONDS:
            samples.popleft()
        then, done_then = samples[0]
        samples.append((now, done))
        return max(done - done_then, 0) / max(now - then, 1e-3)


def _notebook_bar() -> Any:
    """Returns a display that can be updated in place, or None outside a Jupyter kernel."""
    ipython = sys.modules.get("IPython")
    if not ipython or not hasattr(ipython.get_ipython(), "kernel"):
        return None
    return ipython.display.display({"text/plain": ""}, raw=True, display_id=True)


def _as_html(progress: FetchProgress) -> dict[str, str]:
    bar = f'<progress value="{progress.share_done:.3f}"></progress>'
    return {"text/html": f"{bar} {html.escape(str(progress))}", "text/plain": str(progress)}


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
