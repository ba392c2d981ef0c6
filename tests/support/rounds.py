"""Rows of the `metrics` table, without a crawl."""

from datetime import UTC, datetime

from sparkcrawl.metrics.depth import depth_metrics
from sparkcrawl.metrics.digest import Digest
from sparkcrawl.metrics.latency import latency_metrics
from sparkcrawl.metrics.report import LISTED, NotableHosts, Shortlist, Snapshot
from sparkcrawl.metrics.rounds import STAGES, TIMED_STAGES, Metric, Rounds
from sparkcrawl.store import schema

START = datetime(2030, 1, 1, tzinfo=UTC)


def rounds_of(*runs):
    """Each run is (round, stage, {name: value}), and comes a second after the one before."""
    return Rounds.of(
        Metric(number, stage, name, value, START.timestamp() + second)
        for second, (number, stage, values) in enumerate(runs)
        for name, value in values.items()
    )


def long_crawl(rounds, urls=50_000):
    """A crawl in which every stage records something, and that sinks deeper with each round."""
    runs = [(0, "inject", {"new": urls, "rejected": 3})]
    for n in range(1, rounds + 1):
        depths = {min(n // 6 + step, 30): urls // (step + 2) for step in range(5)}
        spread = {"min": 400 + n, "mean": 500 + n, "max": 600 + 90 * (n % 7)}
        values = {
            "generate": {
                "urls": urls,
                "hosts": urls // 9,
                **depth_metrics({**depths, None: urls // 50}, 10),
                **{f"partition_seconds_{stat}": value for stat, value in spread.items()},
            },
            "fetch": {
                "outcome.fetched": urls - 900 * (n % 5) - 700,
                "outcome.throttled": 900 * (n % 5),
                "outcome.gone": 700,
                "reason.http_429": 900 * (n % 5),
                "reason.http_404": 700,
                "bytes": urls * 40_000,
            },
            "parse": {"outcome.parsed": urls - 9, "outcome.failed": 9, "links": urls * 30},
            "update": {
                "new_urls": 3 * urls,
                "urls": 3 * urls * n,
                "status.fetched": urls * n,
                "status.unfetched": 2 * urls * n,
            },
            "index": {"indexed": urls - 9, "deleted": 700},
        }
        for place, stage in enumerate(STAGES[1:], start=1):
            digest = Digest.of([80 + n % 9] * 90 + [700 + 30 * (n % 4)] * 8 + [2000 + n] * 2)
            timed = latency_metrics(stage, digest) if place in (2, 3, 5) else {}
            seconds = spread["max"] if stage == "fetch" else 20 * place
            runs.append((n, stage, {**values[stage], **timed, "seconds": seconds}))
    return rounds_of(*runs)


def snapshot(rounds, name="news", totals=None, hosts=None, samples=()):
    latency = dict.fromkeys(TIMED_STAGES, Digest.of(samples))
    return Snapshot(name, 7, START, totals or {}, rounds, latency, hosts or NotableHosts())


def crowded_snapshot(rounds):
    """A crawl of a million hosts, whose lists are full of the longest names that DNS allows."""
    row = {
        "host": ".".join(["w" * 61] * 4) + ".test",
        **dict.fromkeys(("ok", "delta_ok", "unfetched"), 1_234_567),
        **{f"latency_p{percent}_ms": 12_345.6 for percent in (50, 95, 99)},
        "blocked_until": START.timestamp() + 3600,
    }
    full = Shortlist(1_000_000, [row] * LISTED)
    totals = {"hosts": 10**6, "urls": 10**9, **dict.fromkeys(schema.STATUSES, 10**8)}
    hosts = NotableHosts(full, full, full, full, finished=full)
    return snapshot(long_crawl(rounds), "news", totals, hosts, range(5000))
