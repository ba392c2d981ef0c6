"""Turns our tables into the files of a Nutch database, as chunks of (name, data)."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkcrawl.bridges.nutch import crawldatum, hostdatum, seqfile

_INDEX_INTERVAL = 128
_OFFSET = "org.apache.hadoop.io.LongWritable"
_RECORDS = "slot long, part int, key string, value binary"
_RECORD_COLUMNS = pa.schema(
    [("slot", pa.int64()), ("part", pa.int32()), ("key", pa.string()), ("value", pa.binary())]
)

ToDatum = Callable[[Mapping[str, Any]], bytes]
_Batches = Iterator[pa.RecordBatch]


def crawldb_chunks(crawldb: DataFrame, parts: int) -> DataFrame:
    """Returns CrawlDb as MapFiles. Each partition holds one part's `data` and `index`."""
    records = _placed(crawldb, "url", crawldatum.to_datum, parts)
    return records.mapInArrow(partial(_part, crawldatum.CLASS, True), "name string, data binary")


def hostdb_chunks(hostdb: DataFrame, parts: int) -> DataFrame:
    """Returns HostDb as plain SequenceFiles, one for each partition."""
    records = _placed(hostdb, "host", hostdatum.to_datum, parts)
    return records.mapInArrow(partial(_part, hostdatum.CLASS, False), "name string, data binary")


def part_of(key: str, parts: int) -> int:
    """Returns a record key's part by Hadoop's HashPartitioner. Nutch looks in no other."""
    hashed = 1
    for byte in memoryview(key.encode()).cast("b"):
        hashed = (31 * hashed + byte) & 0x7FFFFFFF
    return hashed % parts


def _placed(table: DataFrame, key: str, to_datum: ToDatum, parts: int) -> DataFrame:
    spark = table.sparkSession
    slots = _slots(spark, parts)
    in_micros = [
        F.unix_micros(name).alias(name) if kind == "timestamp" else F.col(name)
        for name, kind in table.dtypes
    ]
    records = table.select(in_micros).mapInArrow(partial(_records, key, to_datum, slots), _RECORDS)
    # Nutch counts the parts to place a key, so empty ones must be written too.
    heads = spark.range(parts, numPartitions=1).select(
        F.expr(f"bigint(array({', '.join(map(str, slots))})[int(id)])"),
        F.col("id").cast("int"),
        F.lit(None),
        F.lit(None),
    )
    return records.union(heads).repartition(parts, "slot").sortWithinPartitions("key")


def _slots(spark: SparkSession, parts: int) -> list[int]:
    """Returns numbers that `repartition` sends to a partition each."""
    candidates = spark.range(40 * parts, numPartitions=1)
    slots = candidates.groupBy(F.pmod(F.hash("id"), F.lit(parts))).min("id").collect()
    assert len(slots) == parts
    return [slot for _, slot in sorted(slots)]


def _records(key: str, to_datum: ToDatum, slots: list[int], batches: _Batches) -> _Batches:
    for batch in batches:
        rows = batch.to_pylist()
        parts = [part_of(row[key], len(slots)) for row in rows]
        columns = [slots[part] for part in parts], parts, batch[key], [*map(to_datum, rows)]
        yield pa.record_batch(list(columns), schema=_RECORD_COLUMNS)


def _part(value_class: str, indexed: bool, batches: _Batches) -> _Batches:
    data, index = seqfile.SequenceFileWriter(value_class), seqfile.SequenceFileWriter(_OFFSET)
    files: dict[str, seqfile.SequenceFileWriter] = {}
    count = 0
    for batch in batches:
        name = f"current/part-r-{batch['part'][0].as_py():05}"
        files = {f"{name}/data": data, f"{name}/index": index} if indexed else {name: data}
        for key, value in zip(batch["key"].to_pylist(), batch["value"].to_pylist(), strict=True):
            if key is not None:
                if indexed and count % _INDEX_INTERVAL == 0:
                    index.append(key, seqfile.LONG.pack(data.position))
                data.append(key, value)
                count += 1
        yield _chunks({name: writer.take() for name, writer in files.items()})
    yield _chunks({name: writer.finish() for name, writer in files.items()})


def _chunks(files: Mapping[str, bytes]) -> pa.RecordBatch:
    columns = [pa.array(files.keys(), pa.string()), pa.array(files.values(), pa.binary())]
    return pa.record_batch(columns, ["name", "data"])
