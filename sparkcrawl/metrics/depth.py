"""The distribution of the depth of generated URLs, by segment and over the whole crawl."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import accumulate, zip_longest
from typing import Any, Self

from sparkcrawl.config import Depth

# Every commit contains the history, so neighbouring spans are joined to keep within this many.
MAX_SPANS = 32

DepthCounts = Mapping[int | None, int]


def depth_metrics(counts: DepthCounts, metric_max: int) -> dict[str, float]:
    """Returns a segment's depth metrics, from its counts of URLs by depth (None if unknown)."""
    shallow, deep = _split(counts, metric_max)
    metrics = {
        **{f"depth.{depth}": count for depth, count in enumerate(shallow)},
        f"depth.{metric_max}+": deep,
        "depth.unknown": counts.get(None, 0),
        **{f"depth_le.{depth}": count for depth, count in enumerate(accumulate(shallow))},
        "depth_le.inf": sum(shallow) + deep,
        "depth_sum": sum(depth * count for depth, count in counts.items() if depth is not None),
    }
    return {name: float(value) for name, value in metrics.items()}


@dataclass(frozen=True)
class DepthSpan:
    """A span counts the URLs of known depth in one segment, or in several consecutive ones."""

    start: datetime
    end: datetime
    shallow: tuple[int, ...]  # by depth
    deep: int  # of depth `metric_max` or more, as that was set at the time

    @property
    def total(self) -> int:
        return sum(self.shallow) + self.deep

    def at_most(self, depth: float) -> int:
        if depth == math.inf:
            return self.total
        return sum(count for level, count in enumerate(self.shallow) if level <= depth)

    def join(self, other: "DepthSpan") -> "DepthSpan":
        shallow = tuple(map(sum, zip_longest(self.shallow, other.shallow, fillvalue=0)))
        start, end = min(self.start, other.start), max(self.end, other.end)
        return DepthSpan(start, end, shallow, self.deep + other.deep)


@dataclass(frozen=True)
class DepthHistory:
    """The history lists the crawl's spans, oldest first. Older spans cover more segments."""

    spans: tuple[DepthSpan, ...] = ()

    @classmethod
    def from_json(cls, stored: Mapping[str, Any] | None) -> Self:
        """Reads what `to_json` wrote. None or `{}` gives the history of a new crawl."""
        spans = (
            DepthSpan(
                datetime.fromisoformat(start), datetime.fromisoformat(end), tuple(shallow), deep
            )
            for start, end, shallow, deep in (stored or {}).get("spans", ())
        )
        return cls(tuple(spans))

    def to_json(self) -> dict[str, Any]:
        spans = [
            [span.start.isoformat(), span.end.isoformat(), list(span.shallow), span.deep]
            for span in self.spans
        ]
        return {"spans": spans}

    def add(self, at: datetime, counts: DepthCounts, settings: Depth) -> "DepthHistory":
        """Returns the history with one more segment, unless that has no URL of known depth."""
        shallow, deep = _split(counts, settings.metric_max)
        while shallow and not shallow[-1]:
            shallow.pop()
        if not shallow and not deep:
            return self
        at = at.astimezone(UTC)
        earlier = self.spans
        if len(earlier) >= MAX_SPANS:
            earlier = _coarsen(earlier, at, settings.window)
        return DepthHistory((*earlier, DepthSpan(at, at, tuple(shallow), deep)))

    def probability_at_most(
        self, x: float, *, now: datetime | None = None, window: float | None = None
    ) -> float:
        """Returns P(depth ≤ x) among the generated URLs of known depth, or NaN if there are none.

        A segment counts if it was generated in `(now - window, now]`. `now` defaults to the time of
        the newest segment, and `window`, in seconds, to the whole crawl. URLs of depth `metric_max`
        or more count as deeper than any finite x, so from there up the answer is a lower bound.
        """
        if not self.spans:
            return math.nan
        now = now or max(span.end for span in self.spans)
        return _share([span for span in self.spans if _in_window(span, now, window)], x)

    def steering_share(self, now: datetime, settings: Depth) -> float:
        """Returns P(depth ≤ `target_depth`) over the window and the latest segment, however old.

        It is NaN without a target or without data. NaN is below no target, so it steers nothing.
        """
        if settings.target_depth is None:
            return math.nan
        recent = [span for span in self.spans[:-1] if _in_window(span, now, settings.window)]
        return _share([*recent, *self.spans[-1:]], settings.target_depth)


def _split(counts: DepthCounts, metric_max: int) -> tuple[list[int], int]:
    """Returns the count of each depth below `metric_max`, and the sum of all deeper ones."""
    deep = sum(n for depth, n in counts.items() if depth is not None and depth >= metric_max)
    return [counts.get(depth, 0) for depth in range(metric_max)], deep


def _age(time: datetime, now: datetime) -> float:
    return (now.astimezone(UTC) - time).total_seconds()


def _in_window(span: DepthSpan, now: datetime, window: float | None) -> bool:
    return 0 <= _age(span.end, now) < (math.inf if window is None else window)


def _share(spans: Iterable[DepthSpan], depth: float) -> float:
    within = total = 0
    for span in spans:
        within += span.at_most(depth)
        total += span.total
    return within / total if total else math.nan


def _coarsen(spans: tuple[DepthSpan, ...], now: datetime, window: float) -> tuple[DepthSpan, ...]:
    """Joins the two neighbours that are shortest for their age, outside the window if possible."""

    def loss(index: int) -> tuple[bool, float]:
        joined = spans[index].join(spans[index + 1])
        age = max(abs(_age(joined.end, now)), 0.001)
        return age < window, _age(joined.start, joined.end) / age

    index = min(range(len(spans) - 1), key=loss)
    return (*spans[:index], spans[index].join(spans[index + 1]), *spans[index + 2 :])
