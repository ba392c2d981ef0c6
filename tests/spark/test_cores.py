from types import SimpleNamespace

import pytest

from sparkcrawl.spark.sizing import task_slots

DYNAMIC = {"spark.dynamicAllocation.enabled": "true", "spark.executor.cores": "4"}
UP_TO_20 = DYNAMIC | {"spark.dynamicAllocation.maxExecutors": "20"}


@pytest.mark.parametrize(
    ("master", "settings", "rows", "slots"),
    [
        ("yarn", {}, 50_000, 2),
        ("yarn", UP_TO_20, 50_000, 80),
        ("yarn", UP_TO_20, 7, 7),
        ("yarn", UP_TO_20, 1, 2),
        ("yarn", UP_TO_20 | {"spark.task.cpus": "2"}, 50_000, 40),
        ("yarn", UP_TO_20 | {"spark.default.parallelism": "2"}, 50_000, 2),
        ("yarn", DYNAMIC, 50_000, 128),
        ("yarn", DYNAMIC | {"spark.dynamicAllocation.maxExecutors": "10000"}, 50_000, 1024),
        ("local[2]", UP_TO_20, 50_000, 2),
    ],
)
def test_slots_follow_what_a_cluster_of_two_cores_can_grow_to(master, settings, rows, slots):
    context, conf = SimpleNamespace(defaultParallelism=2), settings | {"spark.master": master}
    assert task_slots(SimpleNamespace(sparkContext=context, conf=conf), rows) == slots
