"""Bucket tasks: Python tasks that work on a whole bucket in Arrow, far faster than Spark's rows.

Compaction, `stages/rescoring.py` and a first inject use them on a large crawl. Java only carries
bytes in and out. A bucket that is too large for a task is left to Spark SQL, which gives the same
rows.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sparkcrawl.spark.optimizer import buckets_of, one_task_each
from sparkcrawl.store import parquet
from sparkcrawl.store.schema import CATALOG
from sparkcrawl.store.state import State, TableParts
from sparkcrawl.store.tables import PartWriter, TableReader, bucket_of

# Gives some columns of one bucket's files, by the name of an input.
BucketReader = Callable[[str, pa.Schema], pa.Table]


MOST_SPLITS: Final = 8  # fewer than the files that Spark writes at once


# In a smaller crawl, the further jobs cost more than they save.
LEAST_URLS = 200_000

# Gives rows, each with the name of their output.
BucketTask = Callable[[BucketReader], Iterable[tuple[str, pa.Table]]]

_SLICES: Final = "partition int, rows binary"  # one file's rows for one bucket, in Arrow's format
_TOO_LARGE: Final = "too_large"  # the output by which a task hands its bucket back
_COPIES_OF_SLICES: Final = 4  # that a task holds at its peak
_BYTES_PER_FILE_BYTE: Final = 8  # a task needs about so many, so larger files are not even sent


@dataclass(frozen=True)
class BucketResults:
    outputs: Mapping[str, TableParts]
    too_large: frozenset[int]  # buckets

    def output(self, name: str) -> TableParts:
        return self.outputs.get(name, ())

    def rest_of(self, parts: TableParts) -> TableParts:
        """Returns the files of an input that are left to Spark."""
        return in_buckets(parts, self.too_large) if self.too_large else ()


def is_worth_bucket_tasks(state: State, name: str) -> bool:
    """Returns whether the crawl is large, and the table has narrow rows in one set of buckets."""
    counts = {part.buckets for part in state.table(name).parts}
    is_large = state.total("urls") >= LEAST_URLS
    return is_large and CATALOG[name].weight == 1 and len(counts) == 1 and 0 not in counts


def in_buckets(parts: TableParts, buckets: Collection[int]) -> TableParts:
    return tuple(
        replace(part, files={n: size for n, size in part.files.items() if bucket_of(n) in buckets})
        for part in parts
    )


@dataclass(frozen=True)
class BucketRunner:
    reader: TableReader
    writer: PartWriter
    root: str
    task_bytes: int

    def run(self, inputs: Mapping[str, TableParts], task: BucketTask, folder: str) -> BucketResults:
        parts = tuple(part for each in inputs.values() for part in each)
        (buckets,) = {part.buckets for part in parts}
        sizes: Counter[int] = Counter()
        for part in parts:
            for name, size in part.files.items():
                sizes[bucket_of(name)] += size
        fitting = {n for n, size in sizes.items() if size * _BYTES_PER_FILE_BYTE <= self.task_bytes}
        if not fitting:
            return BucketResults({}, frozenset(sizes))
        names = {part.folder: name for name, each in inputs.items() for part in each}
        work = partial(_run, task=task, root=self.root, inputs=names, task_bytes=self.task_bytes)
        pieces = self.reader.as_bytes(in_buckets(parts, fitting)).mapInArrow(work, parquet.PIECES)
        outputs = self.writer.by_bucket(pieces, folder, buckets)
        return BucketResults(outputs, frozenset(sizes.keys() - fitting) | _refused(outputs))

    def run_shuffled(
        self, parts: TableParts, buckets: int, task: BucketTask, folder: str
    ) -> BucketResults:
        """Runs a task on one input that has yet to be put into buckets by host."""
        slices = self.reader.as_bytes(parts).mapInArrow(partial(_sliced, buckets=buckets), _SLICES)
        work = partial(_run_on_slices, task=task, task_bytes=self.task_bytes)
        pieces = one_task_each(slices, buckets).mapInArrow(work, parquet.PIECES)
        outputs = self.writer.by_bucket(pieces, folder, buckets)
        return BucketResults(outputs, _refused(outputs))


def _refused(outputs: Mapping[str, TableParts]) -> frozenset[int]:
    return frozenset(bucket_of(name) for part in outputs.get(_TOO_LARGE, ()) for name in part.files)


def merge_bucket(
    read: BucketReader, name: str, is_base: bool, buckets: int, splits: int
) -> Iterator[tuple[str, pa.Table]]:
    """Compacts a bucket, and splits it if the table has grown. Only a base drops deletions."""
    spec = CATALOG[name]
    rows = read(name, spec.stored).combine_chunks()
    places = (_live_places if is_base else newest_places)(rows, spec.key)
    if splits == 1:
        yield name, rows.take(places)
        return
    split_of = buckets_of(rows[spec.key[0]].take(places), buckets * splits) // buckets
    for split in range(splits):
        yield f"{name}.{split}", rows.take(places.filter(split_of == split))


def newest_places(rows: pa.Table, key: Sequence[str]) -> pa.Array:
    """Returns the place of each row's last version, deletions included, in primary key order."""
    keys = {name: rows[name].combine_chunks() for name in (*key, "_version")}
    if len(key) > 1:  # many rows share a host, and numbers sort faster than texts
        first = keys[key[0]].dictionary_encode()
        keys[key[0]] = pc.rank(first.dictionary).take(first.indices)
    ways = [*((name, "ascending") for name in key), ("_version", "descending")]
    order = pc.sort_indices(pa.record_batch(keys), ways)
    is_first = np.arange(len(order)) == 0
    for name in key:
        values = keys[name].take(order)
        is_first[1:] |= pc.not_equal(values[1:], values[:-1]).fill_null(True).to_numpy(False)
    return order.filter(is_first)


def _live_places(rows: pa.Table, key: Sequence[str]) -> pa.Array:
    places = newest_places(rows, key)
    return places.filter(pc.invert(rows["_deleted"].take(places)).combine_chunks())


class _TooLargeError(Exception):
    pass


def _run(
    batches: Iterable[pa.RecordBatch],
    task: BucketTask,
    root: str,
    inputs: Mapping[str, str],
    task_bytes: int,
) -> Iterator[pa.RecordBatch]:
    """Runs a task on one bucket's files. `inputs` has the name of each folder's input."""
    files, room = list(_opened(batches, root, inputs)), task_bytes // 2  # tasks copy their rows

    def read(name: str, columns: pa.Schema) -> pa.Table:
        # Counted as they are decoded: no footer says how far a dictionary of texts will expand.
        nonlocal room
        tables = []
        for path, file in (each[1:] for each in files if each[0] == name):
            for rows in parquet.read_batches(path, file, columns):
                if (room := room - rows.get_total_buffer_size()) < 0:
                    raise _TooLargeError
                tables.append(rows)
        return pa.concat_tables(tables or [columns.empty_table()])

    yield from _encoded(task, read) if files else ()


def _encoded(task: BucketTask, read: BucketReader) -> Iterator[pa.RecordBatch]:
    try:
        outputs = list(task(read))
    except _TooLargeError:
        yield parquet.piece(_TOO_LARGE, b"")
    else:
        yield from parquet.encode_tables(outputs)


def _sliced(batches: Iterable[pa.RecordBatch], buckets: int) -> Iterator[pa.RecordBatch]:
    """Divides each file's rows among the buckets, as `_SLICES`."""
    for content in (each for batch in batches for each in batch["content"]):
        rows = pq.ParquetFile(pa.BufferReader(content.as_buffer())).read(use_threads=False)
        places = buckets_of(rows["host"], buckets).astype(np.uint16)  # these sort in linear time
        (in_order,) = rows.take(np.argsort(places, kind="stable")).combine_chunks().to_batches()
        counts = np.bincount(places)
        for bucket, (end, count) in enumerate(zip(counts.cumsum(), counts, strict=True)):
            if count:
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, rows.schema) as stream:
                    stream.write(in_order.slice(end - count, count))
                values = pa.array([bucket], pa.int32()), pa.array([sink.getvalue().to_pybytes()])
                yield pa.record_batch(list(values), ["partition", "rows"])


def _run_on_slices(
    batches: Iterable[pa.RecordBatch], task: BucketTask, task_bytes: int
) -> Iterator[pa.RecordBatch]:
    tables, room = [], task_bytes // _COPIES_OF_SLICES
    for data in (each.as_buffer() for batch in batches for each in batch["rows"]):
        if (room := room - data.size) >= 0:
            tables.append(pa.ipc.open_stream(data).read_all())

    def read(_: str, columns: pa.Schema) -> pa.Table:
        if room < 0:
            raise _TooLargeError
        return pa.concat_tables(tables).cast(columns)

    yield from _encoded(task, read) if tables or room < 0 else ()


def _opened(
    batches: Iterable[pa.RecordBatch], root: str, inputs: Mapping[str, str]
) -> Iterator[tuple[str, str, pq.ParquetFile]]:
    """Yields each file's input, path and content."""
    for batch in batches:
        for uri, content in zip(batch["path"].to_pylist(), batch["content"], strict=True):
            parent, _, name = uri.rpartition("/")
            (folder,) = (each for each in inputs if parent.endswith(f"/{each}"))
            path = f"{root}/{folder}/{name}"
            yield inputs[folder], path, parquet.opened(path, pa.BufferReader(content.as_buffer()))
