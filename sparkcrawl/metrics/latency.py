"""Aggregates latencies: tasks build digests, which are merged before percentiles are read."""

import math
import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, islice
from operator import itemgetter

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import BinaryType, StructField, StructType

from sparkcrawl.metrics.digest import Digest
from sparkcrawl.store import schema

# Each task sends the driver one digest of about 16 KB, so this bounds the driver's memory.
MAX_TASKS = 1000
BATCH_ROWS = 10_000

Batches = Iterable[pa.RecordBatch]
LatencyRow = tuple[
    int, str, str | None, int, float, float | None, float | None, float | None, bytes
]


@dataclass(frozen=True)
class Tally:
    """A tally has the number of rows by label, each further column's sum, and a latency digest."""

    counts: dict[str, int] = field(default_factory=dict)
    sums: dict[str, int] = field(default_factory=dict)
    digest: Digest = field(default_factory=Digest)

    @classmethod
    def merged(cls, tallies: Sequence["Tally"]) -> "Tally":
        counts: Counter[str] = Counter()
        sums: Counter[str] = Counter()
        for part in tallies:
            counts.update(part.counts)
            sums.update(part.sums)
        return cls(dict(counts), dict(sums), Digest.merged(part.digest for part in tallies))


def tally(rows: DataFrame) -> Tally:
    """Sums up `label`, `latency_ms` and any further long columns, in one job with no shuffle.

    A null is skipped in its own column, and the rest of its row still counts.
    """
    summed = [name for name in rows.columns if name not in ("label", "latency_ms")]
    parts = _summarise_tasks(rows, partial(_tally_task, summed=summed))
    return Tally.merged([Tally(sums=dict.fromkeys(summed, 0)), *map(pickle.loads, parts)])


def latency_metrics(stage: str, digest: Digest) -> dict[str, float]:
    values = {"count_total": float(digest.count), "sum_ms": digest.sum}
    if digest.count:
        values["p50_ms"], values["p95_ms"], values["p99_ms"] = digest.percentiles(50, 95, 99)
    return {f"{stage}_latency_{name}": value for name, value in values.items()}


def latency_row(round: int, stage: str, digest: Digest) -> pa.Table:
    """Returns the `latency` table's row for all hosts together."""
    return pa.Table.from_batches([_batch([_row(round, stage, None, digest)])])


def latency_by_host(samples: DataFrame, round: int, stage: str) -> DataFrame:
    """Returns a `latency` row for each host that has a sample.

    The samples are sorted by host and streamed, so a large host's are never all in memory.
    """

    def digest_hosts(batches: Batches) -> Iterator[pa.RecordBatch]:
        rows = (_row(round, stage, host, digest) for host, digest in _host_digests(batches))
        while chunk := list(islice(rows, BATCH_ROWS)):
            yield _batch(chunk)

    return (
        samples.selectExpr("host", "double(latency_ms) AS latency_ms")
        .where("host IS NOT NULL AND abs(latency_ms) < double('inf')")
        .repartition("host")
        .sortWithinPartitions("host")
        .mapInArrow(digest_hosts, from_arrow_schema(schema.LATENCY))
    )


def merge_latency(latency: DataFrame) -> Digest:
    """Returns the digest of every sample behind these rows of the `latency` table."""
    return Digest.merged(_merged_by_stage(latency).values())


def merge_stages(latency: DataFrame) -> dict[str, Digest]:
    """Returns each stage's digest for all hosts."""
    return _merged_by_stage(latency.where("host IS NULL"))


def _merged_by_stage(latency: DataFrame) -> dict[str, Digest]:
    parts = list(
        map(pickle.loads, _summarise_tasks(latency.select("stage", "digest"), _merge_task))
    )
    stages = {stage for part in parts for stage in part}
    return {it: Digest.merged(part[it] for part in parts if it in part) for it in stages}


def _summarise_tasks(rows: DataFrame, summarise: Callable[[Batches], bytes]) -> list[bytes]:
    """Runs `summarise` on each task's rows, and returns the results."""

    def run(batches: Batches) -> Iterator[pa.RecordBatch]:
        yield pa.record_batch([pa.array([summarise(batches)], schema.BYTES)], names=["summary"])

    result = StructType([StructField("summary", BinaryType())])
    return [bytes(row[0]) for row in rows.coalesce(MAX_TASKS).mapInArrow(run, result).collect()]


def _tally_task(batches: Batches, summed: Sequence[str]) -> bytes:
    counts: Counter[str] = Counter()
    sums: Counter[str] = Counter()

    def digest_and_count(batch: pa.RecordBatch) -> Digest:
        counts.update(batch["label"].drop_null().to_pylist())
        sums.update({name: pc.sum(batch[name]).as_py() or 0 for name in summed})
        return Digest.of(filter(math.isfinite, batch["latency_ms"].drop_null().to_pylist()))

    digest = Digest.merged(map(digest_and_count, batches))
    return pickle.dumps(Tally(dict(counts), dict(sums), digest))


def _merge_task(batches: Batches) -> bytes:
    merged: dict[str, Digest] = {}
    for batch in batches:
        stored = batch.drop_null().sort_by("stage").to_pylist()
        for stage, rows in groupby(stored, itemgetter("stage")):
            digests = (Digest.from_bytes(row["digest"]) for row in rows)
            merged[stage] = Digest.merged([merged.get(stage, Digest()), *digests])
    return pickle.dumps(merged)


def _host_digests(batches: Batches) -> Iterator[tuple[str, Digest]]:
    """Yields each host with its digest, from batches that are sorted by host."""
    for host, runs in groupby(_host_runs(batches), key=itemgetter(0)):
        digests = [Digest.of(samples) for _, samples in runs]
        yield host, digests[0] if len(digests) == 1 else Digest.merged(digests)


def _host_runs(batches: Batches) -> Iterator[tuple[str, list[float]]]:
    for batch in batches:
        runs = pc.run_end_encode(batch["host"])
        samples = batch["latency_ms"].to_numpy().tolist()
        start = 0
        for host, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            yield host, samples[start:end]
            start = end


def _row(round: int, stage: str, host: str | None, digest: Digest) -> LatencyRow:
    p50, p95, p99 = digest.percentiles(50, 95, 99) if digest.means else (None, None, None)
    return round, stage, host, digest.count, digest.sum, p50, p95, p99, digest.to_bytes()


def _batch(rows: Sequence[LatencyRow]) -> pa.RecordBatch:
    return pa.record_batch(list(map(list, zip(*rows, strict=True))), schema=schema.LATENCY)
