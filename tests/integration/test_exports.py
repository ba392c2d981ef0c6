"""Exports, read back by the programs that they are for."""

import json
import os
import subprocess

import duckdb
import pandas
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from sparkcrawl.demo.sites import SEEDS, demo_web
from sparkcrawl.spark.hadoop import HadoopFileSystem
from tests.integration.deploy import servers
from tests.integration.deploy.test_s3 import s3, spark  # noqa: F401 - fixtures
from tests.support.crawls import crawl_of
from tests.support.feeds import by_key, exported, records
from tests.support.indexing import page, updated_round
from tests.support.installs import maven_jars, python_environment, run

pytestmark = pytest.mark.integration

# Delta's jars trail Spark, so they run in an older one.
READ_WITH_DELTAS_JARS = """
import glob, sys
from pyspark.sql import SparkSession

jars, table, out = sys.argv[1:]
spark = SparkSession.builder.master("local[1]").config(map={
    "spark.jars": ",".join(glob.glob(jars + "/*.jar")),
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.databricks.delta.snapshotPartitions": 1,
    "spark.ui.enabled": False,
}).getOrCreate()
spark.read.format("delta").load(table).write.parquet(out)
"""
LOAD_IN_DATASETS = """
import json, sys
import datasets

format, files, cache = sys.argv[1:]
load = datasets.Dataset.from_parquet if format == "parquet" else datasets.Dataset.from_json
print(json.dumps(list(load(files, cache_dir=cache)["url"])))
"""


def read_with_deltas_jars(table, out):
    python = python_environment("delta-reader", "pyspark==4.1.*") / "python"
    jars = maven_jars("delta-spark", "io.delta:delta-spark_4.1_2.13:4.4.1")
    ours = ("PYTHONPATH", "PYSPARK_PYTHON", "SPARK_HOME")
    env = {name: value for name, value in os.environ.items() if name not in ours}
    run(python, "-c", READ_WITH_DELTAS_JARS, jars, table, out, env=env, cwd=out.parent)
    return records(pq.read_table(out))


def download(files, source, target):
    target.mkdir()
    for entry in files.entries(source):
        if entry.is_folder:
            download(files, f"{source}/{entry.name}", target / entry.name)
        else:
            (target / entry.name).write_bytes(files.read(f"{source}/{entry.name}"))


def test_a_delta_table_on_disk_and_in_a_bucket_follows_the_crawl(spark, s3, tmp_path):  # noqa: F811
    local, remote = tmp_path / "a lake [1] 100%", "s3a://crawls/lake"
    crawl = crawl_of(spark, tmp_path / "crawl", settings={"parse.main_text": "off"})
    urls = [f"http://a.test/{number:03}" for number in range(500)]
    rounds = (
        {url: page(url, fields=[("é", "1")], optouts=[]) for url in urls},
        {urls[0]: page("edited"), urls[1]: None, "http://a.test/new": page("new")},
        {urls[0]: page("edited again"), urls[499]: page("opts out", optouts=["noai"])},
    )
    for pages in rounds:
        updated_round(crawl, pages)
        crawl.index()
        summaries = [crawl.export("documents", folder, "delta") for folder in (local, remote)]
    for summary in summaries:
        assert summary.items() >= {"changed": 1, "deleted": 1, "delta_version": 2}.items()

    fresh = by_key(exported(crawl, tmp_path)[1])
    assert len(fresh) == 499
    options = {
        "endpoint": f"http://127.0.0.1:{s3.port}",
        "allow_http": "true",
        "region": "us-east-1",
        "access_key_id": servers.ACCESS_KEY,
        "secret_access_key": servers.SECRET_KEY,
    }
    in_bucket = DeltaTable("s3://crawls/lake", storage_options=options)
    assert by_key(records(in_bucket.to_pyarrow_dataset().to_table())) == fresh
    download(HadoopFileSystem(spark, remote), remote, tmp_path / "downloaded")
    for table in (local.rename(tmp_path / "lake"), tmp_path / "downloaded"):
        assert by_key(read_with_deltas_jars(table, table.with_suffix(".read"))) == fresh


@pytest.fixture(scope="module")
def demo(spark, tmp_path_factory):  # noqa: F811
    with demo_web() as web:
        crawl = crawl_of(spark, tmp_path_factory.mktemp("demo"), web)
        crawl.crawl(SEEDS, rounds=3)
    return crawl


WITHOUT_MAPS = (
    "url, title, main_text AS text, to_json(fields) fields"  # `datasets` has no such type
)


@pytest.mark.parametrize(
    ("format", "select"), [("parquet", WITHOUT_MAPS), ("jsonl", WITHOUT_MAPS), ("jsonl", None)]
)
def test_a_corpus_loads_in_datasets_pandas_and_duckdb(demo, tmp_path, format, select):
    demo.export("documents", folder := tmp_path / "corpus", format, select=select)
    urls, files = sorted(by_key(exported(demo, tmp_path)[1])), f"{folder}/*.{format}"
    assert sorted(duckdb.sql(f"SELECT url FROM '{files}'").df().url) == urls
    if format == "parquet":
        frame = pandas.read_parquet(folder)
    else:
        frame = pandas.concat(pandas.read_json(it, lines=True) for it in folder.glob("*.jsonl"))
    assert sorted(frame.url) == urls
    python = python_environment("datasets", "datasets") / "python"
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "home")}
    arguments = format, files, tmp_path / "cache"
    done = run(python, "-c", LOAD_IN_DATASETS, *arguments, env=offline, stdout=subprocess.PIPE)
    assert sorted(json.loads(done.stdout)) == urls
