"""Reads the files that a commit names as DataFrames, and writes DataFrames as new parts."""

import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, Final

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from sparkcrawl.config import Schedule
from sparkcrawl.errors import StorageError
from sparkcrawl.spark import sql
from sparkcrawl.spark.optimizer import hashed
from sparkcrawl.spark.session import as_bucketed, call_site
from sparkcrawl.spark.sizing import TaskSizer
from sparkcrawl.store import schema
from sparkcrawl.store.dialects import SPARK
from sparkcrawl.store.filesystem import FileStatus, FileSystem, is_local
from sparkcrawl.store.migrations import upgraded_rows
from sparkcrawl.store.parquet import (
    ALL_DIFFERENT,
    FILE_NAME,
    SEPARATOR,
    SOUGHT_BY,
    are_few,
    read_if_few,
    read_small,
    stream,
    write_small,
)
from sparkcrawl.store.schema import CATALOG, versioned
from sparkcrawl.store.state import Part, State, TableParts
from sparkcrawl.store.views import VIEWS

# Reading.

_READ_OPTIONS: Final = {
    "ignoreMissingFiles": "false",
    "ignoreCorruptFiles": "false",
    "datetimeRebaseMode": "CORRECTED",  # files that Arrow wrote do not name their calendar
    "parquet.page.verify-checksum.enabled": "true",
}

_REPEATS_TO_BROADCAST_BYTES: Final = 2 * 1024 * 1024

# Escaped, because with globbing off Spark reads each such path once for every other.
_GLOB_CHARACTER: Final = re.compile(r"[][{}*?\\]")


class TableReader:
    """Reads tables as DataFrames, or on the driver where they are small."""

    def __init__(
        self, spark: SparkSession, files: FileSystem, root: str, tuned: bool = True
    ) -> None:
        """Makes a reader. Unless the session is `tuned` for buckets, Spark chooses the joins."""
        self.spark = spark
        self.schedule: Schedule | None = None  # by which an unmigrated CrawlDb is read
        self._tuned = tuned
        self.sizer = TaskSizer(spark)
        self._files = files
        self._root = root

    def expect(self, state: State, rows: int | None = None) -> None:
        """Sizes the next jobs for about so many rows; by default, as many as CrawlDb has."""
        urls = state.total("urls")
        self.sizer.expect(urls if rows is None else rows, urls, state.table("crawldb").buckets)

    def table(self, state: State, name: str) -> DataFrame:
        """Returns a table's rows, less those of hosts that are taken down but not yet erased."""
        rows = upgraded_rows(name, self.current(state, name), state, self.schedule)
        hidden = state.unerased() if CATALOG[name].erased else []
        return rows.where(~F.col("host").isin(hidden)) if hidden else rows

    def current(self, state: State, name: str) -> DataFrame:
        """Returns a table's rows as they are stored. Those of `content` include its repeats."""
        rows = self.rows(name, state.table(name).parts)
        return with_repeats(self, rows, state.table("repeats").parts) if name == "content" else rows

    def rows(self, name: str, parts: TableParts) -> DataFrame:
        """Returns the current rows of these parts of a table, without old or deleted ones."""
        spec = CATALOG[name]
        if not spec.key:
            return self.scan(name, parts)
        return self.newest(name, parts).where("NOT _deleted").drop("_version", "_deleted")

    def newest(self, name: str, parts: TableParts, columns: pa.Schema | None = None) -> DataFrame:
        """Returns the newest row for each primary key, even if that row marks a deletion."""
        return self._unsuperseded(self.scan(name, parts, columns), name, parts)

    def look_up(self, name: str, parts: TableParts, wanted: DataFrame) -> DataFrame:
        """Adds a table's columns to rows that have its primary key, as a left join does.

        Old versions are dropped after the join, so that only the rows found pay for it.
        """
        spec = CATALOG[name]
        found = hashed(wanted).join(self.scan(name, parts), list(spec.key), "left")
        added = (column for column in spec.schema.names if column not in spec.key)
        return self._unsuperseded(found, name, parts).selectExpr(
            *(f"`{column}`" for column in wanted.columns),
            *(f"if(_deleted, NULL, `{column}`) `{column}`" for column in added),
        )

    def scan(self, name: str, parts: TableParts, columns: pa.Schema | None = None) -> DataFrame:
        """Returns every stored row of some parts. `columns` may name more than the table's own."""
        spec = CATALOG[name]
        if self._tuned:
            self.sizer.include(spec)
        stored = spec.schema if columns is None else columns
        rows = self.files(parts, versioned(stored) if spec.key else stored)
        return self.in_place(rows, parts, spec.key[0]) if spec.key else rows

    def files(self, parts: TableParts, columns: pa.Schema) -> DataFrame:
        if not (paths := list(paths_of(self._root, parts))):
            return self.spark.sql(f"SELECT {', '.join(sql.casts(columns))} WHERE false")
        ddl = sql.ddl(columns) or "unused int"  # a count needs no column, but Spark wants one
        return read_parquet(self.spark, self._files, paths, ddl)

    def in_place(self, rows: DataFrame, parts: TableParts, column: str) -> DataFrame:
        """Tells Spark that what `files` gave is in buckets by a column, if it is."""
        buckets = {part.buckets for part in parts if part.files}
        if self._tuned and len(buckets) == 1 and 0 not in buckets:
            return as_bucketed(rows, buckets.pop(), column)
        return rows

    def as_bytes(self, parts: TableParts) -> DataFrame:
        """Returns the `path` and `content` of each file, in its bucket's task."""
        files = self.spark.read.options(**_READ_OPTIONS).load(
            _literal(self._files, paths_of(self._root, parts)), "binaryFile"
        )
        return self.in_place(files, parts, "path").select("path", "content")

    def on_driver(self, parts: TableParts, columns: pa.Schema) -> pa.Table | None:
        """Reads narrow columns on the driver to save a job, or returns None if rows are many."""
        return read_if_few(self._files, self._root, parts, columns)

    def small(self, parts: TableParts, columns: pa.Schema) -> pa.Table:
        """Reads a table that is always small, on the driver."""
        return read_small(self._files, self._root, parts, columns)

    def totals(
        self, parts: TableParts, columns: pa.Schema, by: Sequence[str] = ()
    ) -> list[dict[str, Any]]:
        """Returns each group's `rows`, and its sum of every other column. Groups must be few.

        The driver adds up a few files itself. Tasks add up many, and the driver adds their sums.
        """
        if are_few(parts):
            batches = stream(self._files, self._root, parts, columns)
            return list(_totals(batches, columns, by).to_pylist())

        def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            tables = (pa.Table.from_batches([batch]) for batch in batches)
            yield from _totals(tables, columns, by).to_batches()

        summed = _totals((), columns, by).schema
        sums = self.files(parts, columns).mapInArrow(task, sql.ddl(summed)).collect()
        by_task = pa.Table.from_pylist([row.asDict() for row in sums], summed)
        return list(_add_up(by_task, by).to_pylist())

    def count(self, parts: TableParts) -> int:
        return int(self.totals(parts, schema.columns())[0]["rows"])

    def _unsuperseded(self, rows: DataFrame, name: str, parts: TableParts) -> DataFrame:
        if len(parts) < 2:
            return rows
        key = CATALOG[name].key
        later = self.scan(name, parts[1:]).selectExpr(
            *(f"`{column}` later_{column}" for column in (*key, "_version"))
        )
        same_row = " AND ".join(f"`{column}` = later_{column}" for column in key)
        superseded = F.expr(f"{same_row} AND _version < later__version")
        later = hashed(later) if self._tuned else later
        return rows.join(later, superseded, how="left_anti")


def read_parquet(
    spark: SparkSession, files: FileSystem, paths: Iterable[str], columns: str | StructType
) -> DataFrame:
    return spark.read.schema(columns).options(**_READ_OPTIONS).parquet(*_literal(files, paths))


def _literal(files: FileSystem, paths: Iterable[str]) -> list[str]:
    return [_GLOB_CHARACTER.sub(r"\\\g<0>", files.uri(path)) for path in paths]


def with_repeats(
    reader: TableReader, content: DataFrame, repeats: TableParts, earlier: DataFrame | None = None
) -> DataFrame:
    """Returns stored rows of `content`, and some repeats with their bodies.

    The bodies are sought in `earlier`, or else in the same rows.
    """
    if not repeats:
        return content
    bodies = sql.assign(content if earlier is None else earlier, body_segment="segment")
    rows = reader.scan("repeats", repeats)
    is_small = sum(part.size for part in repeats) <= _REPEATS_TO_BROADCAST_BYTES
    whole = bodies.select(*schema.BODY_KEY, "body").join(
        F.broadcast(rows) if is_small else hashed(rows), list(schema.BODY_KEY)
    )
    shown = content.where("is_expired IS NOT TRUE")
    return shown.unionByName(whole.drop("body_segment"), allowMissingColumns=True)


def derived(view: str, rows: DataFrame) -> DataFrame:
    """Returns one of `VIEWS`, given the rows of its table."""
    for columns in VIEWS[view].selects(SPARK):
        rows = rows.selectExpr(*columns)
    return rows


def paths_of(root: str, parts: TableParts) -> Iterable[str]:
    return (f"{root}/{part.folder}/{name}" for part in parts for name in part.files)


def _totals(batches: Iterable[pa.Table], columns: pa.Schema, by: Sequence[str]) -> pa.Table:
    total = _add_up(_countable(columns.empty_table(), columns, by), by)
    for rows in batches:
        total = _add_up(pa.concat_tables([total, _countable(rows, columns, by)]), by)
    return total


def _countable(rows: pa.Table, columns: pa.Schema, by: Sequence[str]) -> pa.Table:
    """Returns the columns `by`, the others as numbers, and `rows`, which is 1 in each row."""
    numbers = {name: rows[name].cast(schema.LONG) for name in columns.names if name not in by}
    ones = pa.repeat(1, rows.num_rows)
    return pa.table({name: rows[name] for name in by} | numbers | {"rows": ones})


def _add_up(rows: pa.Table, by: Sequence[str]) -> pa.Table:
    """Returns the sums of `_countable` rows, in the same columns."""
    summed, zero_if_none = rows.column_names[len(by) :], pc.ScalarAggregateOptions(min_count=0)
    sums = [(name, "sum", zero_if_none) for name in summed]
    groups = rows.group_by(list(by), use_threads=False).aggregate(sums)
    return groups.select([*by, *(f"{name}_sum" for name in summed)]).rename_columns(
        rows.column_names
    )


# Writing.

_WRITE_OPTIONS: Final = {
    "compression": "zstd",
    "parquet.compression.codec.zstd.level": "1",
    "parquet.block.size": str(32 * 1024 * 1024),
    "parquet.page.size.row.check.min": "4",  # a row may be a body of 10 MB
    "mapreduce.fileoutputcommitter.marksuccessfuljobs": "false",
    **{f"parquet.enable.dictionary#{name}": "false" for name in ALL_DIFFERENT},
    "parquet.size.statistics.enabled": "false",
    "parquet.column.statistics.enabled": "false",
    **{f"parquet.column.statistics.enabled#{name}": "true" for name in SOUGHT_BY},
}

# Parquet's page checksums stand in for Hadoop's hidden .crc files.
_LOCAL_OPTIONS: Final = _WRITE_OPTIONS | {
    "fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
    "fs.file.impl.disable.cache": "true",
}

_AS_BYTES: Final = {"format": "text", "compression": "none", "lineSep": SEPARATOR.decode()}

_TASK_FILE = re.compile(r"part-(\d+)-.*\.(parquet|txt)")
_LARGEST_EMPTY_FILE: Final = 32 * 1024
_RENAMES_AT_ONCE: Final = 16  # on S3 each is a copy, which the driver waits for


def write_options(local: bool) -> Mapping[str, str]:
    return _LOCAL_OPTIONS if local else _WRITE_OPTIONS


def bucket_file(bucket: int, piece: int = 0) -> str:
    """Returns the name of a bucket's file. Spark reads the bucket from the digits that end it."""
    return f"bucket{piece or ''}_{bucket:05}.parquet"


def bucket_of(name: str) -> int:
    return int(name.removesuffix(".parquet").rpartition("_")[2])


class PartWriter:
    """Writes DataFrames as parts. A write of no rows gives no part."""

    def __init__(self, files: FileSystem, root: str) -> None:
        self._files = files
        self._root = root

    def plain(self, rows: DataFrame, folder: str) -> TableParts:
        self._write(rows, folder)
        return self._part(folder, {file.name: file.size for file in self._written(folder)})

    def from_driver(self, rows: pa.Table, folder: str, *, is_bucket: bool) -> TableParts:
        """Writes one file with no Spark job. With `is_bucket`, it is a table's only bucket."""
        name = bucket_file(0) if is_bucket else FILE_NAME
        part = write_small(self._files, self._root, folder, rows, name)
        return (replace(part, buckets=int(is_bucket)),)

    def uploaded(self, local: Path, folder: str) -> TableParts:
        """Copies a local folder's files to where executors can read them."""
        sizes = {}
        for file in sorted(local.iterdir()):
            self._files.write(f"{self._root}/{folder}/{file.name}", file.read_bytes())
            sizes[file.name] = file.stat().st_size
        return (Part(folder, sizes),)

    def bucketed(
        self, rows: DataFrame, folder: str, key: Sequence[str], buckets: int, *, sort: bool
    ) -> TableParts:
        # Spark drops the shuffle where the rows are in their buckets already.
        placed = rows.repartition(buckets, key[0])
        self._write(placed.sortWithinPartitions(*key) if sort else placed, folder)
        names = {file: bucket_file(_task_of(file)) for file in self._written(folder)}
        return self._part(folder, self._move(folder, folder, names), buckets)

    def split(self, pieces: DataFrame, folder: str, names: Sequence[str]) -> dict[str, TableParts]:
        """Stores several tables' files in one action, from the pieces of `parquet.encode`."""
        self._write(pieces, folder, "table", **_AS_BYTES)
        return {name: self._as_parquet(f"{folder}/table={name}") for name in names}

    def by_bucket(self, pieces: DataFrame, folder: str, buckets: int) -> dict[str, TableParts]:
        """Stores the files that each bucket's task encoded, as one part for each output.

        An output called `NAME.2` is part of `NAME`, and goes to bucket `task + 2 * buckets`.
        """
        self._write(pieces, folder, "table", **_AS_BYTES)
        targets: dict[str, str] = {}
        sizes: dict[str, dict[str, int]] = {}
        for written in sorted(self._files.names(f"{self._root}/{folder}")):
            output, _, split = written.removeprefix("table=").partition(".")
            source = f"{folder}/{written}"
            target = targets.setdefault(output, source)
            first = int(split or 0) * buckets
            names = {file: bucket_file(first + _task_of(file)) for file in self._task_files(source)}
            sizes.setdefault(output, {}).update(self._move(source, target, names))
            if source != target:
                self._files.delete(f"{self._root}/{source}")
        return {name: self._part(targets[name], files, buckets) for name, files in sizes.items()}

    def joined(self, first: TableParts, second: TableParts) -> TableParts:
        """Makes one part of two that have the same buckets, and no primary key in common."""
        if not (first and second):
            return first or second
        (kept,), (moved,) = first, second
        files = (FileStatus(name, False, size, 0) for name, size in moved.files.items())
        names = {f: bucket_file(bucket_of(f.name), piece=int(f.name in kept.files)) for f in files}
        sizes = {**kept.files, **self._move(moved.folder, kept.folder, names)}
        return self._part(kept.folder, sizes, kept.buckets)

    def _move(self, source: str, target: str, names: Mapping[FileStatus, str]) -> dict[str, int]:
        """Moves files between folders under new names, and returns their sizes by new name."""
        old = [f"{self._root}/{source}/{file.name}" for file in names]
        new = [f"{self._root}/{target}/{name}" for name in names.values()]
        with ThreadPoolExecutor(_RENAMES_AT_ONCE) as threads:
            list(threads.map(self._files.rename, old, new))
        return {name: file.size for file, name in names.items()}

    def _as_parquet(self, folder: str) -> TableParts:
        files = self._task_files(folder)
        names = {file: f"{file.name.removesuffix('.txt')}.parquet" for file in files}
        return self._part(folder, self._move(folder, folder, names))

    def _write(self, rows: DataFrame, folder: str, *split_by: str, **options: str) -> None:
        options = {"format": "parquet", **write_options(is_local(self._root)), **options}
        target = self._files.uri(f"{self._root}/{folder}")
        with call_site(rows.sparkSession, f"write {folder}"):
            rows.write.save(target, partitionBy=list(split_by), **options)

    def _task_files(self, folder: str) -> list[FileStatus]:
        entries = self._files.entries(f"{self._root}/{folder}")
        return [entry for entry in entries if _TASK_FILE.fullmatch(entry.name)]

    def _written(self, folder: str) -> list[FileStatus]:
        """Returns the files that have rows, and deletes the empty one that a first task leaves."""
        files = self._task_files(folder)
        if not files:
            raise StorageError(
                f"what the executors wrote did not arrive in {self._root}: "
                "on a cluster, give the crawl a URI that all machines share, such as hdfs:///crawl"
            )
        first = f"{self._root}/{folder}/{files[0].name}"
        if files[0].size <= _LARGEST_EMPTY_FILE and self._is_empty(first):
            self._files.delete(first)
            return files[1:]
        return files

    def _is_empty(self, path: str) -> bool:
        with self._files.open(path) as file:
            return not pq.read_metadata(file).num_rows

    def _part(self, folder: str, sizes: dict[str, int], buckets: int = 0) -> TableParts:
        if not sizes:
            return ()
        self._files.sync(f"{self._root}/{folder}")
        return (Part(folder, sizes, buckets, time.time()),)


def _task_of(file: FileStatus) -> int:
    return int(file.name.split("-")[1])
