"""Reads a Nutch database on executors.

Hadoop's own reader needs Nutch's classes. Spark's text source does not: with a file's sync marker
as the line separator, it splits the file and streams its stretches from any Hadoop file system.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from types import ModuleType
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark import AccumulatorParam
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkcrawl.bridges.nutch import crawldatum, hostdatum, seqfile
from sparkcrawl.bridges.nutch.seqfile import MALFORMED, FormatError
from sparkcrawl.errors import InputError
from sparkcrawl.spark import sql
from sparkcrawl.spark.optimizer import balanced_union
from sparkcrawl.store.filesystem import FileSystem

_HEAD_SIZE = 64 * 1024
_INDEX_TAIL_SIZE = 2 * 1024 * 1024  # holds an index's last block

_BATCH_ROWS = 10_000
_SPLIT_SIZE = "spark.sql.files.maxPartitionBytes"

NutchRow = tuple[Any, ...]
ToRow = Callable[[str, bytes], NutchRow | None]


class DataFile(NamedTuple):
    path: str
    size: int
    header: seqfile.Header


@dataclass
class Split:
    """Records what came of reading one byte range of a file."""

    size: int = 0  # of its stretches, with a marker each
    records: int = 0
    skipped: int = 0
    damage: tuple[int, str] | None = None  # the offset from its first stretch, and the cause


Splits = dict[tuple[int, int], Split]  # by the file's number and the range's start


class Database:
    """Reads a Nutch database as a DataFrame. `rows` skips damage, and `verify` raises for it."""

    def __init__(
        self, spark: SparkSession, files: FileSystem, path: str, codec: ModuleType
    ) -> None:
        self._spark, self._files = spark, files
        self._parts = parts = find_files(files, path, codec.CLASS)
        self._splits = splits = spark.sparkContext.accumulator(Splits(), _BySplit())
        columns, to_row = pa.schema(codec.COLUMNS), codec.to_row

        def decode(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            seen = Splits()
            yield from _in_batches(_decoded_rows(batches, parts, to_row, seen), columns)
            splits.add(seen)

        scans = [_stretches(spark, files, part, number) for number, part in enumerate(parts)]
        self.rows = balanced_union(scans).mapInArrow(decode, sql.ddl(columns))

    @property
    def identity(self) -> list[bytes]:
        """Returns the files' sync markers. Hadoop gives each file a new one."""
        return [part.header.marker for part in self._parts]

    @property
    def records(self) -> int:
        return sum(split.records for split in self._splits.value.values())

    @property
    def skipped(self) -> int:
        """Counts the records that name no web host."""
        return sum(split.skipped for split in self._splits.value.values())

    def verify(self) -> None:
        """Reads every record, and raises an error that locates the first damage."""
        with _small_splits(self._spark), _checksum_errors_as_damage():
            self.rows.count()
        sizes = [0] * len(self._parts)
        for (number, start), split in sorted(self._splits.value.items()):
            part = self._parts[number]
            if split.damage:
                base = _first_stretch(self._files, part, start) if start else 0
                raise damage(part.path, base + split.damage[0], split.damage[1])
            sizes[number] += split.size
        for part, size in zip(self._parts, sizes, strict=True):
            if size not in (part.size, part.size + seqfile.MARKER_SIZE):
                raise damage(part.path, min(size, part.size), "the file changed, or is unreadable")


def open_crawldb(spark: SparkSession, files: FileSystem, path: str) -> Database:
    return Database(spark, files, path, crawldatum)


def open_hostdb(spark: SparkSession, files: FileSystem, path: str) -> Database:
    return Database(spark, files, path, hostdatum)


def damage(path: str, offset: int, cause: object) -> InputError:
    return InputError(f"{path}, offset {offset}: {cause}")


def find_files(files: FileSystem, database: str, value_class: str) -> list[DataFile]:
    """Returns a database's data files, after the checks that are quick on the driver.

    `database` is the folder that Nutch's commands take, or its `current`.
    """
    if files.stat(database) is None:
        raise InputError(f"{database} does not exist")
    folder = f"{database}/current" if files.stat(f"{database}/current") else database
    found = [_data_file(files, path, value_class) for path in _part_paths(files, folder)]
    if not found:
        raise InputError(f"{database} is not a Nutch database: it has no current/part-*")
    return found


def _part_paths(files: FileSystem, folder: str) -> Iterator[str]:
    entry = files.stat(folder)
    for part in files.entries(folder) if entry and entry.is_folder else ():
        if part.name.startswith("part-"):
            yield f"{folder}/{part.name}/data" if part.is_folder else f"{folder}/{part.name}"


def _data_file(files: FileSystem, path: str, value_class: str) -> DataFile:
    entry = files.stat(path)
    if entry is None:
        raise InputError(f"{path} is missing")
    try:
        header = seqfile.read_header(_read_range(files, path, 0, _HEAD_SIZE))
    except FormatError as error:
        raise damage(path, 0, error) from None
    if (header.key_class, header.value_class) != (seqfile.TEXT, value_class):
        found = header.value_class if header.key_class == seqfile.TEXT else header.key_class
        raise damage(path, 0, f"the file holds {found!r}, not {value_class}")
    if path.endswith("/data") and _last_indexed(files, f"{path[:-4]}index") >= entry.size:
        raise damage(path, entry.size, "the file is cut: its index names records past this end")
    return DataFile(path, entry.size, header)


def _last_indexed(files: FileSystem, index: str) -> int:
    """Returns the offset of the last record that an index names, or 0 if there is no index.

    A file that was cut between two records looks whole, and only its index tells.
    """
    last = 0
    if entry := files.stat(index):
        with suppress(*MALFORMED):
            header = seqfile.read_header(_read_range(files, index, 0, _HEAD_SIZE))
            tail = _read_range(
                files, index, max(entry.size - _INDEX_TAIL_SIZE, 0), _INDEX_TAIL_SIZE
            )
            for stretch in [stretch for stretch in tail.split(header.marker)[1:] if stretch][-1:]:
                for _, _, value in seqfile.read_stretch(header, stretch):
                    (last,) = seqfile.LONG.unpack(value)
    return last


def _first_stretch(files: FileSystem, file: DataFile, start: int) -> int:
    """Returns where the reader of a split that begins at `start` finds its first stretch."""
    while start < file.size:
        window = _read_range(files, file.path, start, _HEAD_SIZE + seqfile.MARKER_SIZE)
        if (found := window.find(file.header.marker)) >= 0:
            return start + found + seqfile.MARKER_SIZE
        start += _HEAD_SIZE
    return file.size


def _read_range(files: FileSystem, path: str, start: int, size: int) -> bytes:
    with files.open(path) as stream:
        stream.seek(start)
        return stream.read(size)


@contextmanager
def _small_splits(spark: SparkSession) -> Iterator[None]:
    """Limits splits to 32 MB: decoding is slow, and a worker may hold a whole split at once."""
    with ExitStack() as restore:
        if spark.conf.get(_SPLIT_SIZE, None) is None:
            spark.conf.set(_SPLIT_SIZE, "32m")
            restore.callback(spark.conf.unset, _SPLIT_SIZE)
        yield


@contextmanager
def _checksum_errors_as_damage() -> Iterator[None]:
    """Reports the checksum errors that Hadoop raises before we see the damage."""
    try:
        yield
    except Exception as error:
        if found := re.search(r"Checksum error: (?:file:)?(.+?) at (\d+)", str(error)):
            raise damage(found[1], int(found[2]), "the file fails Hadoop's checksum") from error
        raise


class _BySplit(AccumulatorParam[Splits]):
    """Accumulates by split. A retried task overwrites its entries, so none counts twice."""

    def zero(self, value: Splits) -> Splits:
        return {}

    def addInPlace(self, value1: Splits, value2: Splits) -> Splits:
        value1.update(value2)
        return value1


def _stretches(spark: SparkSession, files: FileSystem, part: DataFile, number: int) -> DataFrame:
    pattern = re.sub(r"[][{}*?\\]", r"\\\g<0>", files.uri(part.path))
    reader = spark.read.option("encoding", "ISO-8859-1")  # of the separator alone
    return reader.text(pattern, lineSep=part.header.marker.decode("latin-1")).select(
        F.lit(number).alias("file"),
        F.col("_metadata.file_block_start").alias("start"),
        F.col("value").cast("binary").alias("data"),
    )


def _decoded_rows(
    batches: Iterable[pa.RecordBatch], parts: Sequence[DataFile], to_row: ToRow, splits: Splits
) -> Iterator[NutchRow]:
    for batch in batches:
        for number, start, stretch in zip(*batch.columns, strict=True):
            split = splits.setdefault((number.as_py(), start.as_py()), Split())
            data = stretch.as_py()
            is_header = start.as_py() == 0 and split.size == 0
            if not is_header and not split.damage:
                try:
                    yield from stretch_rows(parts[number.as_py()].header, data, to_row, split)
                except FormatError as error:
                    split.damage = split.size + error.offset, str(error)
            split.size += len(data) + seqfile.MARKER_SIZE


def stretch_rows(
    header: seqfile.Header, data: bytes, to_row: ToRow, split: Split
) -> Iterator[NutchRow]:
    for offset, stored_key, value in seqfile.read_stretch(header, data):
        try:
            key, end = seqfile.read_text(stored_key, 0)
            if end != len(stored_key):
                raise FormatError("a corrupt key")
            row = to_row(key, value)
        except MALFORMED as error:
            raise seqfile.located(error, offset) from None
        split.records += 1
        if row:
            yield row
        else:
            split.skipped += 1


def _in_batches(rows: Iterator[NutchRow], columns: pa.Schema) -> Iterator[pa.RecordBatch]:
    while some := list(islice(rows, _BATCH_ROWS)):
        values = zip(zip(*some, strict=True), columns.types, strict=True)
        yield pa.record_batch([pa.array(column, kind) for column, kind in values], schema=columns)
