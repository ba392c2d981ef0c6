"""Every trick on Spark's optimiser, each behind a name that says what it makes Spark do."""

from collections.abc import Sequence
from datetime import datetime
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.spark.sql import assign, instant

# A host's domain can change with the suffix list, so it is no part of a primary key. It always ends
# the host, and so can be aggregated as a length. Aggregating text would make Spark sort.
DOMAIN_OF_GROUP: Final = "right(host, max(domain_length))"

# False in every row that has a URL, for use as a join key. Spark would turn a constant into a join
# condition, which 3.5.0 gets wrong in a left join that hashes its left side.
UNFOLDED_FALSE: Final = "url IS NULL"

_MOST_TO_BROADCAST: Final = 200_000
_SPARK_SEED: Final = 42

_Words = NDArray[np.uint32]


def hashed(rows: DataFrame) -> DataFrame:
    """Makes these rows the build side of a hash join, so that neither side is sorted."""
    return rows.hint("shuffle_hash")


def broadcast_if_few(rows: DataFrame, count: int) -> DataFrame:
    """Makes a join send these narrow rows to the other side, unless `count` is too many."""
    return F.broadcast(rows) if count <= _MOST_TO_BROADCAST else hashed(rows)


def balanced_union(frames: Sequence[DataFrame]) -> DataFrame:
    """Returns a balanced union, since a chain of a thousand takes minutes to plan."""
    half = len(frames) // 2
    return balanced_union(frames[:half]).union(balanced_union(frames[half:])) if half else frames[0]


def parameter(constant: str, beside: str = "host") -> str:
    """Returns SQL for a value that differs from round to round. `beside` must never be null.

    Spark writes a plain constant into the code it generates, which Java must then compile afresh.
    """
    return f"array({constant})[int(`{beside}` IS NULL)]"


def at(time: datetime, plus_seconds: float = 0) -> str:
    """Returns SQL for an instant, as a `parameter` of rows that have a host."""
    return parameter(instant(time, plus_seconds))


def first_of_each(rows: DataFrame, group: str, order: str, count: int | str = 1) -> DataFrame:
    """Returns each group's first rows in some order, in a single pass. `count` may be a column."""
    place = f"row_number() OVER (PARTITION BY {group} ORDER BY {order})"
    # Written as `place <= count`, it would gain two more passes that only pay for large groups.
    return assign(rows, place=place).where(f"place - 1 < {count}").drop("place")


def row_at(rows: DataFrame, order: str, place: int) -> DataFrame:
    """Returns the row at a place in some order, counted from 1. The rows must have a `url`.

    Spark sorts on an executor, and can spill. With a plain constant it would build a heap.
    """
    numbered = rows.selectExpr("*", f"row_number() OVER (ORDER BY {order}) AS place")
    return numbered.where(f"place = {parameter(str(place), 'url')}")


def one_task_each(rows: DataFrame, partitions: int) -> DataFrame:
    """Shuffles the rows of each `partition` into a task of their own.

    Hashing their numbers would put some together, so each gets a text that hashes to its task.
    """
    tasks = np.empty(0, np.int32)
    while len(np.unique(tasks)) < partitions:
        texts = pa.array(np.arange(2 * len(tasks) + partitions)).cast(pa.string())
        tasks = buckets_of(pa.chunked_array([texts]), partitions)
    first_to_each = ", ".join(f"'{text}'" for text in np.unique(tasks, return_index=True)[1])
    return rows.repartition(partitions, F.expr(f"array({first_to_each})[`partition`]"))


def buckets_of(texts: pa.ChunkedArray, buckets: int) -> NDArray[np.int32]:
    """Returns the task or bucket that Spark gives each text: `pmod(hash(text), buckets)`."""
    runs = pc.run_end_encode(texts.combine_chunks())
    hashes = _murmur3(runs.values).view(np.int32)
    return np.repeat(hashes % buckets, np.diff(runs.run_ends, prepend=0))


def _murmur3(texts: pa.Array) -> _Words:
    """Returns Spark's variant, in which each byte after the last whole word is a word itself."""
    lengths = pc.binary_length(texts).to_numpy()
    hashes = np.full(len(texts), _SPARK_SEED, np.uint32)
    for length in map(int, np.unique(lengths[lengths > 0])):
        (places,) = np.nonzero(lengths == length)
        data = texts.take(places).cast(pa.binary()).cast(pa.binary(length)).buffers()[1]
        rows = np.frombuffer(data, np.int8, len(places) * length).reshape(-1, length)
        whole, tail = np.hsplit(rows, [length - length % 4])
        state = hashes[places]
        for word in (*whole.copy().view("<u4").T, *tail.astype(np.uint32).T):
            state ^= _rotated(word * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)
            state = _rotated(state, 13) * np.uint32(5) + np.uint32(0xE6546B64)
        hashes[places] = state
    hashes ^= lengths.astype(np.uint32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        hashes = (hashes ^ (hashes >> np.uint32(shift))) * np.uint32(factor)
    return hashes


def _rotated(words: _Words, bits: int) -> _Words:
    return (words << np.uint32(bits)) | (words >> np.uint32(32 - bits))
