"""Task sizing: how many tasks, buckets and rows to a batch, how much memory, whether to compile.

A stage says how many rows it expects, and the rest is decided here.
"""

import logging
import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Final

from pyspark.sql import SparkSession

from sparkcrawl.config import Parse, ParseWithFields
from sparkcrawl.spark.cluster import is_local_master
from sparkcrawl.store.schema import TableSpec

ROWS_PER_TASK: Final = 400_000
# Below this many rows, another task costs more than it saves.
ROWS_WORTH_A_TASK: Final = 20_000
# Fewer rows are interpreted in less time than it takes to compile code for them.
ROWS_WORTH_COMPILING: Final = 50_000
# Java may never compile a method of more bytes, so Spark must not fuse so many steps into one.
LONGEST_METHOD: Final = 8000
# A batch for Python ends at so many bytes (from Spark 4 on), and so may always have this many rows.
ARROW_BYTES: Final = 16 * 2**20
ARROW_ROWS: Final = 32
MAX_BUCKETS: Final = 65_536  # Spark refuses more than 100,000


@dataclass(frozen=True)
class Workload:
    """A workload is the size of the next jobs."""

    rows: int = 0  # that are shuffled
    crawldb_rows: int = 0
    most_tasks: int = 1
    batch_rows: int = 4096

    def settings(self, cores: int) -> dict[str, str]:
        tasks = min(_shares(self.rows, ROWS_PER_TASK, cores), self.most_tasks)
        compiled = max(self.crawldb_rows, self.rows) >= ROWS_WORTH_COMPILING
        return {
            "spark.sql.shuffle.partitions": str(tasks),
            "spark.sql.parquet.columnarReaderBatchSize": str(self.batch_rows),
            "spark.sql.execution.arrow.maxRecordsPerBatch": str(max(self.batch_rows, ARROW_ROWS)),
            "spark.sql.execution.arrow.maxBytesPerBatch": str(ARROW_BYTES),
            # Or Parquet's writer, misled by small rows, buffers thousands of large ones unchecked.
            "parquet.page.size.row.check.max": str(self.batch_rows),
            "spark.sql.codegen.wholeStage": str(compiled).lower(),
            "spark.sql.codegen.hugeMethodLimit": str(LONGEST_METHOD),
            "spark.sql.codegen.factoryMode": "FALLBACK" if compiled else "NO_CODEGEN",
        }


class TaskSizer:
    """Keeps a session's settings in step with the work at hand."""

    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        self._cores = task_slots(spark)
        self._workload = Workload()

    def expect(self, rows: int, crawldb_rows: int, crawldb_buckets: int) -> None:
        """Sizes the next jobs. No shuffle is wider than CrawlDb, or that would be shuffled too."""
        self._cores = task_slots(self._spark)
        self._apply(Workload(rows, crawldb_rows, crawldb_buckets))

    def include(self, table: TableSpec) -> None:
        """Notes that the work touches a table, whose rows may be larger than any so far."""
        if table.batch_rows < self._workload.batch_rows:
            self._apply(replace(self._workload, batch_rows=table.batch_rows))

    def buckets(self, table: TableSpec, rows: int, rows_per_bucket: int) -> int:
        return min(_shares(rows * table.weight, rows_per_bucket, self._cores), MAX_BUCKETS)

    def _apply(self, workload: Workload) -> None:
        self._workload = workload
        for name, value in workload.settings(self._cores).items():
            self._spark.conf.set(name, value)


def shuffle_width(spark: SparkSession) -> int:
    """Returns how many tasks the next shuffle has."""
    return int(str(spark.conf.get("spark.sql.shuffle.partitions")))


def _shares(load: int, most_in_each: int, cores: int) -> int:
    """Returns how many tasks or buckets share a load.

    It is a power of two, so that tasks and buckets line up and need no shuffle between them.
    """
    wanted = max(1, math.ceil(load / most_in_each), min(cores, load // ROWS_WORTH_A_TASK))
    return 1 << (wanted - 1).bit_length()


# The cores and the memory that a cluster offers.

# Dynamic allocation may have no maximum, or one in the thousands that stands for none.
EXECUTORS_IF_UNLIMITED: Final = 32
MOST_SLOTS: Final = 1024


def task_slots(spark: SparkSession, rows: int = MOST_SLOTS) -> int:
    """Returns how many tasks can run at once.

    That is the cores at hand or, if more, those that dynamic allocation can reach, up to one for
    each row.
    """
    return max(spark.sparkContext.defaultParallelism, min(_allocatable_cores(spark), rows))


def executor_cores(spark: SparkSession) -> int:
    """Returns an executor's cores, or those of the whole cluster if it takes all of a machine's."""
    master = spark.sparkContext.master or ""
    given = not is_local_master(master) and spark.conf.get("spark.executor.cores", None)
    return int(given or (1 if master.startswith(("yarn", "k8s")) else task_slots(spark)))


def _allocatable_cores(spark: SparkSession) -> int:
    def setting(name: str) -> str:
        return spark.conf.get(f"spark.{name}", None) or ""

    if setting("dynamicAllocation.enabled").lower() != "true" or setting("default.parallelism"):
        return 0
    if is_local_master(setting("master")):  # where Spark allocates nothing
        return 0
    executors = int(setting("dynamicAllocation.maxExecutors") or EXECUTORS_IF_UNLIMITED)
    each = int(float(setting("executor.cores") or 1) / float(setting("task.cpus") or 1))
    return min(executors * each, MOST_SLOTS)


_INTERPRETER_MIB: Final = 150
_BESIDE_PARSER_MIB: Final = 400  # the bodies that a task holds, and Java's memory outside its heap
_LARGEST_PAGE_MIB: Final = 1024  # to parse dense markup of the default `fetch.max_body`
_LEAST_OVERHEAD_MIB: Final = 384
_PYTHON_OVERHEAD_FACTORS: Final = {"yarn": 0.1, "k8s": 0.4}  # Spark's defaults


def within_overhead(spark: SparkSession, wanted_bytes: int) -> int:
    """Returns how many of the wanted bytes a Python task may take.

    YARN and Kubernetes kill an executor that exceeds its memory overhead, so there a task gets at
    most its share of that.
    """
    conf = spark.sparkContext._jsc.sc().conf()
    if not (usual := _PYTHON_OVERHEAD_FACTORS.get(conf.get("spark.master").partition(":")[0])):
        return wanted_bytes
    usual = conf.getDouble("spark.kubernetes.memoryOverheadFactor", usual)
    factor = conf.getDouble("spark.executor.memoryOverheadFactor", usual)
    by_factor = max(factor * conf.getSizeAsMb("spark.executor.memory", "1g"), _LEAST_OVERHEAD_MIB)
    overhead = conf.getSizeAsMb("spark.executor.memoryOverhead", "0") or by_factor
    overhead += conf.getSizeAsMb("spark.executor.pyspark.memory", "0")
    tasks = conf.getInt("spark.executor.cores", 1) / conf.getDouble("spark.task.cpus", 1.0)
    return min(wanted_bytes, int(max(overhead / tasks - _INTERPRETER_MIB, 0) * 2**20))


def fitted_parser(spark: SparkSession, settings: ParseWithFields) -> ParseWithFields:
    """Cuts a parser's memory to what there is, so that a huge page costs a row, not an executor."""
    wanted = settings.memory_mb
    share = within_overhead(spark, (wanted + _BESIDE_PARSER_MIB) * 2**20) // 2**20
    room = max(share - _BESIDE_PARSER_MIB, 0)
    if room < (needed := _LARGEST_PAGE_MIB if wanted == Parse.memory_mb else wanted):
        _warn_of_little_overhead(needed)
    return replace(settings, memory_mb=room)


@cache
def _warn_of_little_overhead(needed_mib: int) -> None:
    logging.getLogger("sparkcrawl").warning(
        f"executors have no room for parsers of {needed_mib} MiB, so large pages may fail: raise "
        f"spark.executor.memoryOverhead to {needed_mib + _BESIDE_PARSER_MIB + _INTERPRETER_MIB}m "
        "for each core"
    )
