import re
from dataclasses import replace
from unittest.mock import Mock

import pytest
from pyspark import SparkConf

from sparkcrawl.config import Config
from sparkcrawl.spark import sizing
from sparkcrawl.spark.sizing import fitted_parser, within_overhead

FOUR_CORES = {"executor.memory": "10g", "executor.cores": "4"}


@pytest.mark.parametrize(
    ("master", "settings", "mib"),
    [
        ("local[2]", FOUR_CORES, 1000),
        ("yarn", {}, 234),
        ("yarn", FOUR_CORES, 106),
        ("yarn", FOUR_CORES | {"executor.memoryOverheadFactor": "0.4"}, 874),
        ("yarn", FOUR_CORES | {"executor.memoryOverhead": "400"}, 0),
        ("yarn", FOUR_CORES | {"executor.pyspark.memory": "1g", "task.cpus": "2"}, 874),
        ("k8s://https://127.0.0.1:1", FOUR_CORES, 874),
        ("k8s://https://127.0.0.1:1", FOUR_CORES | {"executor.memoryOverhead": "8g"}, 1000),
        ("k8s://https://127.0.0.1:1", {"kubernetes.memoryOverheadFactor": "1"}, 874),
    ],
)
def test_a_task_gets_at_most_its_share_of_the_overhead(spark, master, settings, mib):
    assert within_overhead(session_on(master, settings), 1000 * 2**20) == mib * 2**20


@pytest.mark.parametrize(
    ("master", "settings", "mib"),
    [
        ("local[2]", {}, 2048),
        ("yarn", {}, 0),
        ("yarn", FOUR_CORES | {"executor.memoryOverhead": "8g"}, 1498),
        ("k8s://https://127.0.0.1:1", {"executor.memoryOverhead": "1g"}, 474),
        ("k8s://https://127.0.0.1:1", {"executor.memoryOverhead": "8g"}, 2048),
    ],
)
def test_a_parser_gets_what_its_container_has_room_for(spark, master, settings, mib):
    assert fitted_parser(session_on(master, settings), Config().parsing).memory_mb == mib


@pytest.mark.parametrize(
    ("overhead", "wanted", "advice"),
    [("2g", 2048, None), ("1g", 2048, "1574m"), ("2g", 8000, "8550m"), ("1g", 400, None)],
)
def test_a_cut_that_may_cost_pages_is_told_once(spark, caplog, overhead, wanted, advice):
    sizing._warn_of_little_overhead.cache_clear()
    session = session_on("yarn", {"executor.memoryOverhead": overhead})
    for _ in range(2):
        fitted_parser(session, replace(Config().parsing, memory_mb=wanted))
    assert re.findall(r"memoryOverhead to (\w+)", caplog.text) == [advice] * bool(advice)


def session_on(master, settings):
    conf = SparkConf(loadDefaults=False).setMaster(master)
    conf.setAll([(f"spark.{name}", value) for name, value in settings.items()])
    session = Mock()
    session.sparkContext._jsc.sc().conf.return_value = conf._jconf
    return session
