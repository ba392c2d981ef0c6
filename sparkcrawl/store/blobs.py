"""Binary files, written by executors to any Hadoop file system.

Spark has no binary sink, but its text sink copies bytes as they are and adds a separator after
each row. So a file is cut at zero bytes, which the sink puts back.
"""

import re
from collections.abc import Iterable, Iterator

import pyarrow as pa
from pyspark import AccumulatorParam, TaskContext
from pyspark.sql import DataFrame, SparkSession

from sparkcrawl.errors import StorageError
from sparkcrawl.spark.cluster import open_filesystem
from sparkcrawl.store.filesystem import FileSystem, locate, temporary_name

_SEPARATOR = b"\0"


def write_blobs(spark: SparkSession, chunks: DataFrame, folder: str) -> list[str]:
    """Writes each partition of `chunks` (name, data) as `folder/name`, and returns the names.

    A partition holds one file's chunks in order, or none. A file's last byte must be zero, as is
    that of a gzip member of under 16 MiB. A file of the same name is replaced.
    """
    folder = locate(folder)
    files = open_filesystem(spark, folder, single_writer=True)
    drafts = f"{folder}/{temporary_name()}"
    names = spark.sparkContext.accumulator(dict[int, str](), _ByPartition())

    def cut(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        task = TaskContext.get()
        assert task is not None
        for name, line in _lines(batches):
            names.add({task.partitionId(): name})
            yield pa.record_batch([pa.array([line], pa.binary()).view(pa.string())], ["value"])

    lines = chunks.select("name", "data").mapInArrow(cut, "value string")
    try:
        lines.write.option("maxRecordsPerFile", 0).text(
            files.uri(drafts), compression="none", lineSep=_SEPARATOR.decode()
        )
        parts = (re.fullmatch(r"part-(\d+)-.*", draft) for draft in files.names(drafts))
        written = {int(part[1]): part[0] for part in parts if part}
        if names.value.keys() - written.keys():
            raise StorageError(
                f"what the executors wrote did not arrive in {folder}: "
                "on a cluster, give a URI that all machines share"
            )
        for partition, name in names.value.items():
            _move(files, f"{drafts}/{written[partition]}", f"{folder}/{name}")
    finally:
        files.delete(drafts)
    return sorted(names.value.values())


class _ByPartition(AccumulatorParam[dict[int, str]]):
    """Collects a file name for each partition, so that a retried task replaces its own entry."""

    def zero(self, value: dict[int, str]) -> dict[int, str]:
        return {}

    def addInPlace(self, value1: dict[int, str], value2: dict[int, str]) -> dict[int, str]:
        value1.update(value2)
        return value1


def _lines(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[str, bytes]]:
    names: set[str] = set()
    pending = bytearray()
    for batch in batches:
        names.update(batch["name"].unique().to_pylist())
        if len(names) > 1:
            raise ValueError(f"one partition holds several files: {sorted(names)}")
        for chunk in batch["data"]:
            pending += chunk.as_py()
            if (end := pending.rfind(_SEPARATOR)) >= 0:
                yield min(names), bytes(pending[:end])
                del pending[: end + 1]
    if pending:
        raise ValueError(f"{min(names)} does not end with a zero byte")


def _move(files: FileSystem, source: str, target: str) -> None:
    parent, _, name = target.rpartition("/")
    files.write(target, b"")  # makes the folders above it
    files.delete(target)
    files.delete(f"{parent}/.{name}.crc")  # Hadoop would check the new file against an old sum
    files.rename(source, target)
