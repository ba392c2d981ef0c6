"""Spreads a segment over fetch lists, through a broadcast map from host to partition.

All the URLs of a key go to one list, so that one task can pace them. Where the key is an IP
address, `resolve` first looks up each host's.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.config import Fetch, Partition
from sparkcrawl.spark.optimizer import at, hashed, parameter
from sparkcrawl.spark.sql import assign
from sparkcrawl.store import schema
from sparkcrawl.values import DAY

_WORD = 0xFFFFFFFF
_POSITIVE = 0x7FFFFFFF


@dataclass(frozen=True)
class Partitioned:
    rows: DataFrame  # with `partition`
    hosts: int
    urls: list[int]  # by partition
    seconds: list[float]  # that each partition is expected to take


def partition(picked: DataFrame, settings: Partition, partitions: int) -> Partitioned:
    """Assigns each key to one fetch list: the heaviest by the map, and any others by hash."""
    loads = _host_loads(picked, settings)
    by_weight = loads.orderBy(F.desc("key_seconds"), "key")
    heaviest: Any = by_weight.limit(settings.map_size + 1).toPandas()
    urls, seconds, hosts, light = [0] * partitions, [0.0] * partitions, 0, None
    if len(heaviest) > settings.map_size:
        edge = heaviest.iloc[-1]  # its key may have more hosts, so it stays out of the map
        heaviest = heaviest[heaviest.key != edge.key]
        light = _hashed_from(loads, float(edge.key_seconds), edge.key, settings.seed, partitions)
        sums = light.groupBy("hashed").agg(F.sum("urls"), F.sum("seconds"), F.count("host"))
        for place, its_urls, its_seconds, its_hosts in sums.collect():
            urls[place], seconds[place], hosts = its_urls, its_seconds, hosts + its_hosts

    weights = dict(zip(heaviest.key, heaviest.key_seconds, strict=True))
    if settings.strategy == "balanced":
        places = pack(weights, seconds)
    else:
        places = {key: nutch_partition(key, settings.seed, partitions) for key in weights}
    heaviest = heaviest.assign(partition=[places[key] for key in heaviest.key])
    for place, load in heaviest.groupby("partition")[["urls", "seconds"]].sum().iterrows():
        urls[place] += int(load.urls)
        seconds[place] += float(load.seconds)

    spark = picked.sparkSession
    host_map = spark.createDataFrame(heaviest[["host", "partition"]], "host string, mapped bigint")
    rows = picked.join(F.broadcast(host_map), "host", how="left")
    if light is None:
        rows = rows.withColumnRenamed("mapped", "partition")
    else:
        rows = rows.join(hashed(light.select("host", "hashed")), "host", how="left")
        rows = rows.withColumn("partition", F.coalesce("mapped", "hashed")).drop("mapped", "hashed")
    return Partitioned(rows, hosts + len(heaviest), urls, seconds)


def pack(weights: Mapping[str, float], loads: Iterable[float]) -> dict[str, int]:
    """Gives each key, heaviest first, to the partition with the least load so far."""
    lightest = [(load, 0, place) for place, load in enumerate(loads)]
    heapq.heapify(lightest)
    places = {}
    for key, weight in Counter(weights).most_common():
        load, keys, places[key] = lightest[0]
        heapq.heapreplace(lightest, (load + weight, keys + 1, places[key]))
    return places


def nutch_partition(key: str, seed: int, partitions: int) -> int:
    """Returns a key's partition by Nutch's formula, which uses Java's hash of a string."""
    code = 0
    for unit in memoryview(key.encode("utf-16")).cast("H")[1:]:
        code = (31 * code + unit) & _WORD
    return ((code ^ seed) & _POSITIVE) % partitions


def _host_loads(picked: DataFrame, settings: Partition) -> DataFrame:
    # Decimals add up to the same in any order, so the map is the same in every run.
    """Returns each host's `urls` and expected `seconds`, and the `key_seconds` of its whole key."""
    loads = picked.groupBy("host", "key").agg(
        F.expr("count(*) urls"), F.expr("count(*) * max(pause + latency) seconds")
    )
    shared = "double(sum(CAST(seconds AS decimal(24, 6))) OVER (PARTITION BY key))"
    return loads.selectExpr("*", f"{'seconds' if settings.mode == 'host' else shared} key_seconds")


def _hashed_from(
    loads: DataFrame, seconds: float, key: str, seed: int, partitions: int
) -> DataFrame:
    """Returns this key's hosts and all later ones by weight, each with its partition by hash."""
    weight = F.col("key_seconds")
    light = loads.where((weight < seconds) | ((weight == seconds) & (F.col("key") >= key)))
    # This is `nutch_partition` in SQL, since calling Python would add 50 ms to each of many tasks.
    step = f"(code, at) -> (31 * code + ascii(substr(key, at, 1))) & {_WORD}"
    code = f"aggregate(sequence(1, length(key)), 0L, {step})"
    place = f"(({code} ^ {seed & _WORD}) & {_POSITIVE}) % {partitions}"
    return light.selectExpr("host", "urls", "seconds", f"{place} hashed")


def fetch_list(partitioned: DataFrame, segment: int) -> DataFrame:
    """Returns the URLs as rows of `fetchlist`, each with its link context."""
    link_context = f"struct({', '.join(field.name for field in schema.LINK_CONTEXT)})"
    rows = assign(
        partitioned, segment=parameter(str(segment)), lineage=link_context, generation="0"
    )
    return rows.select(*schema.FETCHLIST.names)


def resolve(hostdb: DataFrame, wanted: DataFrame, settings: Fetch, now: datetime) -> DataFrame:
    """Returns new HostDb rows for the wanted hosts that were not looked up in the last day.

    The result asks DNS each time that it is computed.
    """

    def look_up(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        from sparkcrawl.web.http.addresses import resolve_hosts

        for batch in batches:
            found = resolve_hosts(batch["host"].to_pylist(), settings)
            yield batch.append_column("found", pa.array(found, pa.string()))

    stale = hostdb.where(f"(resolved_at > {at(now, -DAY)}) IS NOT TRUE").select("host")
    hosts = stale.join(hashed(wanted.select("host").distinct()), "host", how="left_semi")
    found = hosts.mapInArrow(look_up, "host string, found string")
    return assign(
        hostdb.join(hashed(found), "host"),
        ip="found",
        resolved_at=at(now),
        dns_failures="if(found IS NULL, dns_failures + 1, 0)",
        unresolved="found IS NULL",
    ).drop("found")
