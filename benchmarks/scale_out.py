"""The database round on one executor process and on two, and the driver's share of it."""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

from benchmarks import database
from benchmarks.fixtures import EVEN
from benchmarks.meter import Cost, in_own_process, measured
from sparkcrawl import Crawl
from sparkcrawl.spark.launch import JAVA_OPTIONS

_ROUNDS = 2  # the first warms Java up


def figures(folder: Path) -> Iterator[tuple[str, Cost]]:
    database.inject(EVEN, folder)
    for executors in (1, 2):
        path = shutil.copytree(folder / "crawl", folder / f"on-{executors}")
        yield f"round at 5M, executors: {executors}", in_own_process(_last_round, path, executors)


def _last_round(path: Path, executors: int) -> Cost:
    """Each executor has one core. The driver's share is the time in which no job runs."""
    with _cluster(path.with_suffix(".home"), executors) as spark:
        spans: list[tuple[float, float]] = []

        @contextmanager
        def meter() -> Iterator[Cost]:
            started = time.time()
            with measured() as cost:
                yield cost
            spans.append((started, time.time()))

        crawl = Crawl(spark, path, database.SETTINGS)
        for _ in range(_ROUNDS):
            spans.clear()
            cost = database.one_round(crawl, EVEN, meter).cost
        jobs = _job_spans(spark)
    idle = sum(_uncovered(span, jobs) for span in spans)
    return cost + Cost(notes={"driver": round(idle, 1), "share": f"{idle / cost.seconds:.0%}"})


def _cluster(home: Path, executors: int) -> SparkSession:
    home.mkdir()  # workers write into Spark's home
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__path__[0], name))
    scala = next((home / "jars").glob("scala-library-*")).name.split("-")[2].rpartition(".")[0]
    os.environ.update(
        SPARK_HOME=str(home),
        SPARK_SCALA_VERSION=scala,
        SPARK_LOCAL_IP="127.0.0.1",
        PYSPARK_PYTHON=sys.executable,
    )
    settings = {
        "spark.master": f"local-cluster[{executors},1,2048]",
        "spark.executor.memory": "2g",
        "spark.executor.extraJavaOptions": JAVA_OPTIONS,
        "spark.driver.extraJavaOptions": JAVA_OPTIONS,
        "spark.sql.codegen.cache.maxEntries": "2000",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
    }
    return SparkSession.builder.config(map=settings).getOrCreate()


def _job_spans(spark: SparkSession) -> list[tuple[float, float]]:
    context = spark._jsc.sc()
    context.listenerBus().waitUntilEmpty()
    listed = context.statusStore().jobsList(None)
    jobs = (listed.apply(number) for number in range(listed.size()))
    times = ((job.submissionTime().get(), job.completionTime().get()) for job in jobs)
    return sorted((start.getTime() / 1000, end.getTime() / 1000) for start, end in times)


def _uncovered(span: tuple[float, float], jobs: list[tuple[float, float]]) -> float:
    """The seconds of a span that lie outside all jobs, which come in order of their start."""
    (reached, end), idle = span, 0.0
    for job_start, job_end in jobs:
        idle += max(min(job_start, end) - reached, 0)
        reached = max(reached, job_end)
    return idle + max(end - reached, 0)
