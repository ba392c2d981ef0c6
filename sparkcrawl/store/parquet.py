"""Parquet files that Arrow reads and writes, on the driver or in a Python task.

The driver handles small parts itself, which saves a Spark job.

A task encodes files at a fraction of the cost of Java's writer. Only Java can reach every file
system, so the encoded bytes go on to Spark's text sink. That adds a separator after each row, so a
file is cut at the byte with which Parquet ends.
"""

import io
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, Final

import pyarrow as pa
import pyarrow.parquet as pq

from sparkcrawl.errors import damaged
from sparkcrawl.store.filesystem import FileSystem
from sparkcrawl.store.schema import CATALOG
from sparkcrawl.store.state import Part, TableParts

SMALL_BYTES: Final = 4 * 1024 * 1024
# Of larger files, the driver reads only narrow columns.
MAX_DRIVER_ROWS: Final = 250_000
MAX_DRIVER_FILES: Final = 64

_BATCH_ROWS: Final = 32_768
_LARGE_ROWS: Final = 4  # in a batch, where each may have 20 MB

FILE_NAME: Final = "rows.parquet"


# Columns that are not worth a dictionary, and those whose statistics let a reader skip rows.
ALL_DIFFERENT: Final = (
    *("url", "body", "text", "main_text", "minhash"),
    *("score", "share", "signature", "old_signature"),
)
SOUGHT_BY: Final = ("host", "segment", "round", "fetched_at", "next_fetch", "status")


# Reading and writing on the driver.


def stream_records(files: FileSystem, root: str, parts: TableParts) -> Iterator[dict[str, Any]]:
    """Yields the rows of some parts, however large they are. A map becomes a dictionary."""
    for path in (f"{root}/{part.folder}/{name}" for part in parts for name in part.files):
        with files.open(path) as file:
            for batch in pq.ParquetFile(file, pre_buffer=False).iter_batches(_LARGE_ROWS):
                maps = [column.name for column in batch.schema if pa.types.is_map(column.type)]
                for row in batch.to_pylist():
                    yield row | {name: dict(row[name]) for name in maps if row[name] is not None}


def read_small(files: FileSystem, root: str, parts: TableParts, columns: pa.Schema) -> pa.Table:
    """Reads parts on the driver. A column that a file lacks is null."""
    return _joined(stream(files, root, parts, columns), columns)


def read_if_few(
    files: FileSystem, root: str, parts: TableParts, columns: pa.Schema
) -> pa.Table | None:
    """Reads parts as `read_small` does, or returns None if they are large enough to need Spark."""
    if not are_few(parts):
        return None
    tables, room = [], MAX_DRIVER_ROWS
    for rows in stream(files, root, parts, columns):
        if (room := room - rows.num_rows) < 0:
            return None
        tables.append(rows)
    return _joined(tables, columns)


def are_few(parts: TableParts) -> bool:
    """Returns whether the driver reads a few narrow columns sooner than a job would."""
    count = sum(len(part.files) for part in parts)
    return count <= MAX_DRIVER_FILES or sum(part.size for part in parts) <= SMALL_BYTES


def stream(
    files: FileSystem, root: str, parts: TableParts, columns: pa.Schema
) -> Iterator[pa.Table]:
    """Yields the rows of some parts on the driver, a batch at a time."""
    for part in parts:
        for name, size in part.files.items():
            path = f"{root}/{part.folder}/{name}"
            with ExitStack() as stack:
                yield from read_batches(path, _open(files, path, size, stack), columns)


def write_small(
    files: FileSystem, root: str, folder: str, rows: pa.Table, name: str = FILE_NAME
) -> Part:
    sink = pa.BufferOutputStream()
    pq.write_table(rows, sink, **_writer_options(rows.schema))
    data = sink.getvalue().to_pybytes()
    files.write(f"{root}/{folder}/{name}", data)
    files.sync(f"{root}/{folder}")
    return Part(folder, {name: len(data)}, written_at=time.time())


def opened(path: str, source: BinaryIO | pa.BufferReader) -> pq.ParquetFile:
    with _naming_file(path):
        return pq.ParquetFile(source, page_checksum_verification=True, pre_buffer=False)


def read_batches(path: str, file: pq.ParquetFile, columns: pa.Schema) -> Iterator[pa.Table]:
    with _naming_file(path):
        for batch in file.iter_batches(_BATCH_ROWS, columns=columns.names, use_threads=False):
            yield _conformed(batch, columns)


def _joined(tables: Iterable[pa.Table], columns: pa.Schema) -> pa.Table:
    return pa.concat_tables(list(tables) or [columns.empty_table()])


def _open(files: FileSystem, path: str, size: int, stack: ExitStack) -> pq.ParquetFile:
    with _naming_file(path):
        if size <= SMALL_BYTES:  # one request, where the store is remote
            return opened(path, pa.BufferReader(files.read(path) or b""))
        return opened(path, stack.enter_context(files.open(path)))


def _conformed(stored: pa.RecordBatch, columns: pa.Schema) -> pa.Table:
    present = set(stored.schema.names)
    fields = columns or [pa.field("row", pa.null())]  # a table with no columns has no length
    return pa.table(
        {
            each.name: stored[each.name].cast(each.type)
            if each.name in present
            else pa.nulls(stored.num_rows, each.type)
            for each in fields
        }
    )


@contextmanager
def _naming_file(path: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise damaged(path) from error


# Encoding in a Python task.

SEPARATOR: Final = b"1"
PIECES: Final = "table string, value string"

ROW_GROUP_BYTES = 16 * 2**20  # before compression

# How many values are written between checks of a page's size.
_FEW_VALUES: Final = 32
_MANY_VALUES: Final = 4096
_NARROW_ROWS_AT_ONCE: Final = 131_072

# A task yields batches of rows, each with the name of its table.
TableTask = Callable[[Iterable[pa.RecordBatch]], Iterable[tuple[str, pa.RecordBatch]]]


def encode(
    batches: Iterable[pa.RecordBatch], task: TableTask, version: int
) -> Iterator[pa.RecordBatch]:
    """Runs a task, and yields one Parquet file for each table that it fills, as `PIECES`."""
    files: dict[str, _ParquetStream] = {}
    for table, rows in task(batches):
        if table not in files:
            files[table] = _ParquetStream(table, CATALOG[table].stored, _FEW_VALUES)
        yield from files[table].write(stamped(rows, version) if CATALOG[table].key else rows)
    for file in files.values():
        yield from file.close()


def encode_tables(tables: Iterable[tuple[str, pa.Table]]) -> Iterator[pa.RecordBatch]:
    """Yields one Parquet file, as `PIECES`, for each table that has rows. They must be narrow."""
    for name, rows in tables:
        if rows.num_rows:
            file = _ParquetStream(name, rows.schema, _MANY_VALUES)
            for batch in rows.to_batches(_NARROW_ROWS_AT_ONCE):
                yield from file.write(batch)
            yield from file.close()


def piece(table: str, data: bytes) -> pa.RecordBatch:
    value = pa.array([data], pa.binary()).view(pa.string())
    return pa.record_batch([pa.array([table]), value], ["table", "value"])


def stamped(rows: pa.RecordBatch | pa.Table, version: int) -> pa.RecordBatch | pa.Table:
    """Adds the `_version` and `_deleted` columns, which a table with a primary key stores."""
    rows = rows.append_column("_version", pa.repeat(version, rows.num_rows))
    return rows.append_column("_deleted", pa.repeat(False, rows.num_rows))


class _ParquetStream:
    """Encodes one table's file, and hands it on a row group at a time."""

    def __init__(self, table: str, columns: pa.Schema, values_at_once: int) -> None:
        self._table, self._schema = table, columns
        self._rows: list[pa.RecordBatch] = []
        self._bytes = 0
        self._sink = io.BytesIO()
        self._writer = pq.ParquetWriter(
            self._sink, columns, write_batch_size=values_at_once, **_writer_options(columns)
        )

    def write(self, rows: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        self._rows.append(rows)
        self._bytes += rows.nbytes
        if self._bytes >= ROW_GROUP_BYTES:
            self._write_row_group()
            yield from self._piece()

    def close(self) -> Iterator[pa.RecordBatch]:
        if self._rows:
            self._write_row_group()
        self._writer.close()
        yield from self._piece()

    def _write_row_group(self) -> None:
        self._writer.write_table(pa.Table.from_batches(self._rows, self._schema))
        self._rows, self._bytes = [], 0

    def _piece(self) -> Iterator[pa.RecordBatch]:
        data, separator, rest = self._sink.getvalue().rpartition(SEPARATOR)
        self._sink.seek(0)
        self._sink.truncate(self._sink.write(rest))
        if separator:
            yield piece(self._table, data)


def _writer_options(columns: pa.Schema) -> dict[str, Any]:
    """Returns the options with which Arrow writes every file, on the driver or in a task."""
    return {
        "compression": "zstd",
        "compression_level": 1,
        "use_dictionary": [name for name in _leaves(columns) if name not in ALL_DIFFERENT],
        "write_statistics": list(SOUGHT_BY),
        "write_page_checksum": True,
        "store_schema": False,
    }


def _leaves(fields: Iterable[pa.Field], parent: str = "") -> Iterator[str]:
    """Yields the paths by which Parquet knows the columns, including those in lists and maps."""
    for field in fields:
        path, kind = parent + field.name, field.type
        if pa.types.is_map(kind):
            yield from _leaves([kind.key_field, kind.item_field], f"{path}.key_value.")
        elif pa.types.is_list(kind):
            yield from _leaves([kind.value_field.with_name("element")], f"{path}.list.")
        elif pa.types.is_struct(kind):
            yield from _leaves(kind, f"{path}.")
        else:
            yield path
