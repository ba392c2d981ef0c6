"""Our own Spark sessions. They are clones of the caller's, whose settings are never touched."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Final
from weakref import WeakKeyDictionary

from pyspark.sql import DataFrame, SparkSession

from sparkcrawl.errors import InputError
from sparkcrawl.spark.cluster import is_local_master

_READING: Final = {
    "spark.sql.session.timeZone": "UTC",
    # A join on (host, url) can then use buckets by host, and needs no shuffle.
    "spark.sql.requireAllClusterKeysForCoPartition": "false",
    "spark.sql.sources.bucketing.enabled": "true",
    "spark.sql.sources.bucketing.autoBucketedScan.enabled": "false",
}

_WORKING: Final = _READING | {
    # Sizes are known from the log. Adaptive plans would only add jobs, and merge fetch lists.
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.maxSinglePartitionBytes": str(2**63 - 1),  # or one bucket is shuffled on a guess
    "spark.sql.broadcastTimeout": "3600",
    "spark.sql.optimizer.runtime.bloomFilter.enabled": "false",
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.sql.execution.combineAdjacentAggregation": "true",
    # Most of a small round is planning.
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.dataFrameQueryContext.enabled": "false",
    "spark.sql.analyzer.failAmbiguousSelfJoin": "false",
    "spark.sql.analyzer.singlePassResolver.dualRunWithLegacy": "false",
    "spark.sql.analyzer.singlePassResolver.enabledTentatively": "false",
    "spark.sql.lightweightPlanChangeValidation": "false",
    # A rule that divides by zero has no opinion; it does not fail the job.
    "spark.sql.ansi.enabled": "false",
    "spark.sql.caseSensitive": "false",
    "spark.sql.mapKeyDedupPolicy": "LAST_WIN",
    "spark.sql.execution.arrow.pyspark.enabled": "true",
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "10000",
    "spark.sql.hive.filesourcePartitionFileCacheSize": "0",  # or it keeps every file ever read
    "spark.sql.files.openCostInBytes": str(512 * 1024),
    "spark.sql.files.maxRecordsPerFile": "0",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.writeLegacyFormat": "false",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    # Fetch writes several files at once, whose pieces must not be sorted on the way.
    "spark.sql.maxConcurrentOutputFileWriters": "16",
    "spark.sql.optimizer.plannedWrite.enabled": "false",
}

_BUCKET_SPEC: Final = "org.apache.spark.sql.catalyst.catalog.BucketSpec"

# Spark keeps compiled code and Python workers for each session, so ours is made only once.
_working: WeakKeyDictionary[SparkSession, SparkSession] = WeakKeyDictionary()


def working_session(spark: SparkSession) -> SparkSession:
    """Returns the session in which stages run."""
    if spark not in _working:
        _working[spark] = _clone(spark, _WORKING)
        jvm: Any = spark._jvm
        for name in ("PythonUtils", "PythonSQLUtils", "SparkSession", "functions"):
            # Py4J would search every jar for these names at each of a round's thousand calls.
            setattr(jvm, name, getattr(jvm, name))
    return _working[spark]


def query_session(spark: SparkSession) -> SparkSession:
    """Returns a session for one query of a user's, in which our tables have their plain names."""
    return _clone(spark, _READING)


def warm_up_workers(spark: SparkSession) -> None:
    """Starts a local session's first Python worker early, while the driver is still planning.

    It runs one empty task in the background, and ignores a fault, which real work will show.
    """

    def run() -> None:
        with suppress(Exception):
            session.range(1, numPartitions=1).mapInArrow(lambda rows: rows, "id long").collect()

    if is_local_master(spark.sparkContext.master):
        session = working_session(spark)
        threading.Thread(target=run, daemon=True).start()


def adopt(spark: SparkSession, rows: DataFrame) -> DataFrame:
    """Returns a caller's DataFrame in our session, so that it runs under our settings."""
    view = f"sparkcrawl_{id(rows)}"
    rows.createOrReplaceGlobalTempView(view)
    try:
        return spark.table(f"{spark.conf.get('spark.sql.globalTempDatabase')}.{view}")
    finally:
        _java(spark).sessionState().catalog().dropGlobalTempView(view)


@contextmanager
def call_site(spark: SparkSession, name: str) -> Iterator[None]:
    """Names the block's jobs in Spark's UI, which saves Spark a search of Java's stack."""
    context = spark.sparkContext
    before = {each: context.getLocalProperty(each) for each in ("callSite.short", "callSite.long")}
    for each in before:
        context.setLocalProperty(each, name)
    try:
        yield
    finally:
        with suppress(Exception):  # a lost JVM, which the block's own error reports
            for each, value in before.items():
                context.setLocalProperty(each, value)  # type: ignore[arg-type]


def as_bucketed(rows: DataFrame, buckets: int, column: str) -> DataFrame:
    """Tells Spark that a scan's files are buckets, which otherwise takes a metastore."""
    spark = rows.sparkSession
    jvm: Any = spark._jvm
    sequence = jvm.PythonUtils.toSeq
    spec = getattr(jvm, _BUCKET_SPEC)(buckets, sequence([column]), sequence([]))
    plain = rows._jdf.queryExecution().analyzed().relation()
    bucketed = plain.copy(
        plain.location(),
        plain.partitionSchema(),
        plain.dataSchema(),
        getattr(jvm, "scala.Some")(spec),
        plain.fileFormat(),
        plain.options(),
        _java(spark),
    )
    return DataFrame(_java(spark).baseRelationToDataFrame(bucketed), spark)


def _java(spark: SparkSession) -> Any:
    return spark._jsparkSession


def _clone(spark: SparkSession, settings: Mapping[str, str]) -> SparkSession:
    if "connect" in type(spark).__module__:
        raise InputError("sparkcrawl needs a classic Spark session, not Spark Connect")
    clone = SparkSession(spark.sparkContext, _java(spark).cloneSession())
    for name, value in settings.items():
        clone.conf.set(name, value)
    return clone
