"""Turns Spark's pages of stack trace into one line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from py4j.protocol import Py4JError
from pyspark import SparkContext
from pyspark.errors import PySparkException

from sparkcrawl import errors
from sparkcrawl.errors import CrawlError, StorageError, damaged

_OUR_OWN = re.compile(r"sparkcrawl\.errors\.(\w+): (.*)")
_CANNOT_WRITE = re.compile(
    "No space left on device|Disk quota exceeded|Read-only file system|Permission denied"
    "|File too large|Mkdirs failed to create|QuotaExceededException|AccessDenied"
)
_CANNOT_READ = re.compile(
    "FAILED_READ_FILE|PATH_NOT_FOUND|FileNotFoundException|not a Parquet file"
    "|error while reading file|ParquetDecodingException"
)
_WRONG_PYTHON = re.compile(
    r"No module named '(?:sparkcrawl|pyarrow|pandas|numpy)'|PYTHON_VERSION_MISMATCH"
    r'|Cannot run program "[^"]*python[^"]*"'
)
_TABLE_FILE = re.compile(r"[a-z0-9]+:/[^\n]*?\.parquet")
_CAUSE = re.compile(r"^(?:Caused by: |: )?[\w.$]+(?:Exception|Error): (.+)", re.MULTILINE)


@contextmanager
def translate_errors(command: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        check_java_is_running(error)
        if isinstance(error, Py4JError | PySparkException | ConnectionError):
            raise explain(command, error) from error
        raise


def check_java_is_running(error: Exception) -> None:
    """Raises a clear error if Java has ended, which can otherwise show as any kind of error."""
    try:
        if jvm := SparkContext._jvm:
            jvm.java.lang.System.nanoTime()
    except (Py4JError, OSError):
        raise CrawlError(
            "Spark's Java process has ended: it was killed, perhaps for lack of memory. "
            "What was committed is kept, and the same command goes on from there"
        ) from error


def explain(command: str, error: Exception) -> CrawlError:
    text = _text_of(error)
    if ours := _OUR_OWN.search(text):
        kind: type[CrawlError] = getattr(errors, ours[1], CrawlError)
        return kind(ours[2])
    if cause := _WRONG_PYTHON.search(text):
        advice = "set PYSPARK_PYTHON to a Python like the driver's, with sparkcrawl installed"
        return CrawlError(f"{command} cannot run on Spark's workers ({cause[0]}): {advice}")
    if cause := _CANNOT_WRITE.search(text):
        return StorageError(f"{command} cannot write: {cause[0]}. The last commit stands")
    if "OutOfMemoryError" in text:
        return CrawlError(
            f"{command} ran out of memory: raise spark.executor.memory on a cluster, or else "
            "SPARK_DRIVER_MEMORY (spark.driver.memory); or lower generate.top_n"
        )
    if _CANNOT_READ.search(text) and (file := _TABLE_FILE.search(text)):
        return damaged(re.sub("^file:/+", "/", unquote(file[0])).replace("\\", ""))
    causes = _CAUSE.findall(text) or [text.strip().partition("\n")[0]]
    return CrawlError(f"{command} failed in Spark: {causes[-1][:400]}")


def first_sentence(error: Exception) -> str:
    """Returns what Spark says of a query, without its error class and the plan."""
    line = _text_of(error).strip().partition("\n")[0]
    return re.sub(r"^\[[\w.]+\] | SQLSTATE.*|; line.*", "", line).rstrip(".; ")


def _text_of(error: Exception) -> str:
    try:
        return str(error)
    except (Py4JError, OSError):  # the text lives in the JVM
        return "the Java process has ended"
