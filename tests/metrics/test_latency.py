import numpy as np
import pyarrow as pa
import pytest
from pyspark.sql.pandas.types import from_arrow_schema

from sparkcrawl.metrics import latency
from sparkcrawl.metrics.digest import Digest
from sparkcrawl.metrics.latency import (
    Tally,
    latency_by_host,
    latency_metrics,
    latency_row,
    merge_latency,
    merge_stages,
    tally,
)
from sparkcrawl.store import schema
from tests.support.ranks import rank_error


def test_tally_merges_its_tasks_in_one_job_of_one_stage(spark, monkeypatch):
    monkeypatch.setattr(latency, "MAX_TASKS", 3)
    rows = spark.range(0, 30_000, numPartitions=50).selectExpr(
        "CASE id % 3 WHEN 0 THEN 'fetched' WHEN 1 THEN 'gone' END AS label",
        "CASE id WHEN 0 THEN NULL WHEN 1 THEN double('nan') ELSE double(id * id) END AS latency_ms",
        "IF(id < 10, id, NULL) AS bytes",
    )
    spark.sparkContext.setLocalProperty("spark.jobGroup.id", "tally")
    result = tally(rows)
    spark.sparkContext.setLocalProperty("spark.jobGroup.id", None)

    samples = np.arange(2, 30_000) ** 2
    assert (result.counts, result.sums) == ({"fetched": 10_000, "gone": 10_000}, {"bytes": 45})
    assert (result.digest.count, result.digest.sum) == (len(samples), samples.sum())
    assert all(rank_error(samples, result.digest.percentile(p), p) < 0.01 for p in (50, 95, 99))
    tracker = spark.sparkContext.statusTracker()
    (job,) = tracker.getJobIdsForGroup("tally")
    (stage,) = tracker.getJobInfo(job).stageIds
    assert tracker.getStageInfo(stage).numTasks == 3


def test_tally_of_nothing_still_names_its_sums(spark):
    rows = spark.sql("SELECT 'a' AS label, 1D AS latency_ms, 1L AS links WHERE false")
    assert tally(rows) == Tally(counts={}, sums={"links": 0}, digest=Digest())


def test_each_host_gets_one_row_even_if_its_samples_span_batches(spark):
    samples = spark.range(0, 25_003, numPartitions=2).selectExpr(
        "CASE WHEN id < 3 THEN 'small.test' WHEN id = 3 THEN 'silent.test'"
        " WHEN id > 4 THEN 'large.test' END AS host",
        "IF(id = 3, NULL, double(id)) AS latency_ms",
    )
    rows = {row.host: row for row in latency_by_host(samples, 7, "fetch").collect()}

    assert rows.keys() == {"small.test", "large.test"}
    assert rows["small.test"][:8] == (7, "fetch", "small.test", 3, 3, 1, 2, 2)
    large = np.arange(5, 25_003)
    assert rows["large.test"][3:5] == (len(large), large.sum())
    assert rank_error(large, rows["large.test"].p95_ms, 95) < 0.01
    assert Digest.from_bytes(rows["large.test"].digest).count == len(large)


def test_stored_digests_merge_by_stage_or_by_host(spark):
    rows = [
        (1, "fetch", None, [1, 2, 4]),
        (1, "fetch", "a.test", [1, 2]),
        (1, "fetch", "b.test", [4]),
        (1, "parse", None, [8]),
        (2, "fetch", None, [16]),
        (2, "fetch", "a.test", [16]),
    ]
    stored = [(*step, 0, 0.0, 0.0, 0.0, 0.0, Digest.of(ms).to_bytes()) for *step, ms in rows]
    table = spark.createDataFrame(stored, from_arrow_schema(schema.LATENCY))
    assert merge_stages(table) == {"fetch": Digest.of([1, 2, 4, 16]), "parse": Digest.of([8])}
    assert merge_latency(table.where("host = 'a.test'")) == Digest.of([1, 2, 16])


def test_metrics_and_the_row_for_all_hosts_come_from_the_digest():
    digest = Digest.of(range(1, 101))
    assert latency_metrics("index", digest) == {
        "index_latency_count_total": 100,
        "index_latency_sum_ms": 5050,
        "index_latency_p50_ms": 50,
        "index_latency_p95_ms": 95,
        "index_latency_p99_ms": 99,
    }
    values = [3, "index", None, 100, 5050, 50, 95, 99, digest.to_bytes()]
    assert latency_row(3, "index", digest) == pa.table([[v] for v in values], schema=schema.LATENCY)


@pytest.mark.parametrize("stage", ["fetch", "parse"])
def test_no_samples_give_no_percentiles(stage):
    assert latency_metrics(stage, Digest()) == {
        f"{stage}_latency_count_total": 0,
        f"{stage}_latency_sum_ms": 0,
    }
    assert latency_row(1, stage, Digest())["p50_ms"].to_pylist() == [None]
