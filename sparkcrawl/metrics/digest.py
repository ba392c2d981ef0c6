"""A mergeable summary of latency samples: a t-digest with an exact count and sum."""

import math
import struct
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Self

from fastdigest import TDigest

from sparkcrawl.errors import InputError

# Up to this many distinct values are kept as they are, and give exact percentiles.
MAX_CENTROIDS = 1000
# How many centroids a merge gathers before it compresses them.
MERGE_BUFFER = 200_000

# The first byte of a stored digest. `docs/metrics.md` gives both layouts, which never change.
SAMPLES_LAYOUT = b"\x01"
CENTROIDS_LAYOUT = b"\x02"


@dataclass(frozen=True, slots=True, repr=False)
class Digest:
    """A t-digest. `weights[i]` samples lie at or around `means[i]`, and the means ascend."""

    means: tuple[float, ...] = ()
    weights: tuple[int, ...] = ()
    sum: float = 0.0

    @classmethod
    def of(cls, samples: Iterable[float]) -> Self:
        values = list(map(float, samples))
        if not all(map(math.isfinite, values)):
            raise InputError("a latency sample is not a finite number")
        return cls._compressed(Counter(values), math.fsum(values))

    @classmethod
    def merged(cls, digests: Iterable["Digest"]) -> Self:
        """Merges many digests at once, which is faster and more exact than one by one."""
        parts: list[Digest] = []
        weights: dict[float, int] = {}
        sums: list[float] = []
        for digest in digests:
            if len(weights) > MERGE_BUFFER or len(sums) > MERGE_BUFFER:
                parts.append(cls._compressed(weights, math.fsum(sums)))
                weights, sums = {}, []
            sums.append(digest.sum)
            for mean, weight in zip(digest.means, digest.weights, strict=True):
                weights[mean] = weights.get(mean, 0) + weight
        last = cls._compressed(weights, math.fsum(sums))
        return cls.merged([*parts, last]) if parts else last

    @classmethod
    def _compressed(cls, weights: Mapping[float, int], total: float) -> Self:
        if len(weights) > MAX_CENTROIDS:
            weights = _cluster(weights)
        means = sorted(weights)
        return cls(tuple(means), tuple([weights[mean] for mean in means]), total)

    def merge(self, *others: "Digest") -> Self:
        return self.merged((self, *others))

    @property
    def count(self) -> int:
        return sum(self.weights)

    def percentile(self, percent: float) -> float:
        """Returns the least value that `percent` of the samples do not exceed, or NaN if empty."""
        return self.percentiles(percent)[0]

    def percentiles(self, *percents: float) -> list[float]:
        if not all(0 <= percent <= 100 for percent in percents):
            raise InputError("a percentile must be between 0 and 100")
        if not self.means:
            return [math.nan] * len(percents)
        # No interpolation: between 10 ms and 1000 ms it would invent times that no request took.
        ranks = list(accumulate(self.weights))
        return [self.means[bisect_left(ranks, percent * ranks[-1] / 100)] for percent in percents]

    def to_bytes(self) -> bytes:
        size = len(self.means)
        if self.count == size and math.fsum(self.means) == self.sum:
            return SAMPLES_LAYOUT + struct.pack(f"<{size}d", *self.means)
        packed = struct.pack(f"<d{size}d{size}Q", self.sum, *self.means, *self.weights)
        return CENTROIDS_LAYOUT + packed

    @classmethod
    def from_bytes(cls, data: bytes | bytearray) -> Self:
        layout, length = data[:1], len(data) - 1
        if layout == SAMPLES_LAYOUT and length % 8 == 0:
            means = struct.unpack_from(f"<{length // 8}d", data, 1)
            return cls(means, (1,) * len(means), math.fsum(means))
        if layout == CENTROIDS_LAYOUT and length % 16 == 8:
            size = length // 16
            fields = struct.unpack_from(f"<d{size}d{size}Q", data, 1)
            return cls(fields[1 : size + 1], fields[size + 1 :], fields[0])
        raise InputError("these bytes are not a latency digest")

    def to_tdigest(self) -> Any:
        """Returns the same centroids as a `tdigest.TDigest`."""
        try:
            import tdigest
        except ImportError:
            raise InputError(
                "this needs the tdigest package: install sparkcrawl[tdigest]"
            ) from None
        loaded = tdigest.TDigest()
        centroids = zip(self.means, self.weights, strict=True)
        loaded.update_centroids_from_list([{"m": m, "c": c} for m, c in centroids])
        return loaded

    def __repr__(self) -> str:
        p50, p95, p99 = self.percentiles(50, 95, 99)
        return f"Digest(count={self.count}, sum={self.sum:g}, {p50=:g}, {p95=:g}, {p99=:g})"


def _cluster(weights: Mapping[float, int]) -> dict[float, int]:
    """Returns fewer centroids for the same samples.

    The extremes and the common values stay as they are. Averaged with a neighbour, a common value
    would move by a hair, and its rank by all its ties.
    """
    common = sum(weights.values()) / (MAX_CENTROIDS / 4)
    extremes = (min(weights), max(weights))
    kept = {mean: n for mean, n in weights.items() if n >= common or mean in extremes}
    rest = [mean for mean in weights if mean not in kept]
    clustered = TDigest.from_values(rest, [weights[mean] for mean in rest], MAX_CENTROIDS)
    for mean, weight in clustered.centroids:
        kept[mean] = kept.get(mean, 0) + round(weight)
    return kept
