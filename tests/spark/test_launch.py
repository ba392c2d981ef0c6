"""The workers' Python, in a session that the caller made."""

import os
import sys
import venv
from pathlib import Path

import pyspark
import pytest

from sparkcrawl import CrawlError
from sparkcrawl.spark.launch import class_path
from tests.support.crawls import crawl_of


@pytest.fixture
def seeds(spark, monkeypatch):
    """Seeds in a DataFrame are cleaned on the workers."""
    monkeypatch.setattr(spark.sparkContext, "pythonExec", "python3")
    monkeypatch.delenv("PYSPARK_PYTHON")
    return spark.sql("SELECT 'http://a.test/' AS url")


def test_local_workers_get_the_drivers_python_if_none_is_named(spark, seeds, tmp_path):
    crawl_of(spark, tmp_path)
    assert spark.range(1).rdd.map(lambda _: sys.executable).collect() == [sys.executable]


def test_a_named_python_without_our_packages_gets_one_line(spark, seeds, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    spark.sparkContext.pythonExec = str(tmp_path / "bare/bin/python")
    with pytest.raises(
        CrawlError, match=r"^inject [^\n]*No module named[^\n]*PYSPARK_PYTHON[^\n]*$"
    ):
        crawl_of(spark, tmp_path / "crawl").inject(seeds)


def test_the_busiest_jars_come_first_on_the_class_path():
    jars = [Path(jar) for jar in class_path(pyspark.__path__[0]).split(os.pathsep)]
    assert jars[0].name.startswith("spark-catalyst")
    assert all(jar.is_file() for jar in jars)
