import random
from collections import Counter

import pytest

from sparkcrawl.config import Partition
from sparkcrawl.spark.optimizer import one_task_each
from sparkcrawl.stages import partitioning
from sparkcrawl.stages.partitioning import nutch_partition, pack, partition
from sparkcrawl.store import schema
from tests.support.frames import frame

PICKED = schema.columns(
    host=schema.TEXT, key=schema.TEXT, pause=schema.DOUBLE, latency=schema.DOUBLE
)


def picked(session, urls_by_host, key=lambda host: host):
    rows = [
        {"host": host, "key": key(host), "pause": 1.0, "latency": 0.5}
        for host, urls in urls_by_host.items()
        for _ in range(urls)
    ]
    return frame(session, PICKED, rows)


def test_the_hash_is_javas(spark):
    java_hash = spark._jvm.java.util.Objects.hashCode
    for key in ("example.com", "", "10.0.0.1", "b\u00fccher.test", "\U0001f600.test"):
        for seed in (0, 42, -7):
            assert nutch_partition(key, seed, 13) == ((java_hash(key) ^ seed) & 0x7FFFFFFF) % 13


@pytest.mark.parametrize("partitions", [2, 7, 32])
def test_packing_is_within_a_tenth_of_even(partitions):
    chance = random.Random(partitions)
    weights = {f"h{n}.test": min(chance.paretovariate(1.2), 60) for n in range(1000)}
    loads = Counter()
    for key, place in pack(weights, [0] * partitions).items():
        loads[place] += weights[key]
    even = sum(weights.values()) / partitions
    assert len(loads) == partitions
    assert all(0.9 * even <= load <= 1.1 * even for load in loads.values())


def test_a_key_is_computed_once_for_each_host_and_not_for_each_url(session, monkeypatch):
    computed = []

    def counting(key, seed, partitions):
        computed.append(key)
        return nutch_partition(key, seed, partitions)

    monkeypatch.setattr(partitioning, "nutch_partition", counting)
    rows = picked(session, {"a.test": 50, "b.test": 50})
    placed = partition(rows, Partition(strategy="hash", seed=3), 5)

    assert Counter(map(tuple, placed.rows.select("host", "partition").collect())) == {
        (host, nutch_partition(host, 3, 5)): 50 for host in ("a.test", "b.test")
    }
    assert sorted(computed) == ["a.test", "b.test"]
    assert "BroadcastHashJoin" in placed.rows._jdf.queryExecution().executedPlan().toString()


def test_past_its_size_the_map_holds_the_heavy_keys_and_the_rest_are_hashed(session):
    heavy = {f"{sub}.big{n}.test": 20 for n in range(2) for sub in "ab"}
    light = {f"{sub}.small{n}.test": 1 for n in range(6) for sub in "ab"}
    rows = picked(session, heavy | light, key=lambda host: host[2:])
    placed = partition(rows, Partition(mode="domain", map_size=5, seed=77), 4)  # cuts a key in two

    found = [tuple(row) for row in placed.rows.select("key", "partition").collect()]
    places = dict(found)
    assert len(set(found)) == 8
    assert places["big0.test"] != places["big1.test"]
    assert all(places[key] == nutch_partition(key, 77, 4) for key in places if "small" in key)
    assert placed.hosts == 16
    assert placed.urls == [[place for _, place in found].count(each) for each in range(4)]


def test_each_list_gets_a_task_of_its_own_even_under_adaptive_plans(spark):
    rows = spark.range(18).selectExpr("int(id % 9) AS `partition`")
    tasks = one_task_each(rows, 9).selectExpr("`partition`", "spark_partition_id()").collect()
    assert sorted(map(tuple, tasks)) == sorted([(n, n) for n in range(9)] * 2)
