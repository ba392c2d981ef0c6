import os
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from sparkcrawl.errors import CrawlError
from sparkcrawl.spark.launch import JAVA_OPTIONS, check_java
from sparkcrawl.store.filesystem import LocalFileSystem
from sparkcrawl.store.log import CommitLog
from tests.support.installs import ROOT

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")

# Python workers must find this interpreter, and the functions that tests name in settings.
os.environ["PYSPARK_PYTHON"] = sys.executable
os.environ["PYTHONPATH"] = str(ROOT)
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"


def pytest_configure():
    """Says once that Java is missing, where a thousand tests would each fail."""
    try:
        check_java(version("pyspark"))
    except CrawlError as error:
        raise pytest.UsageError(str(error)) from None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process runs most tests that need a Spark session, and a second the others meanwhile.

    The slow ones are too many for one process, so there the second has those of `whole` too.
    """
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            is_whole = item.path.parent.name == "whole" and item.get_closest_marker("slow")
            with_spark = "whole" if is_whole else "spark"
            group = with_spark if "spark" in item.fixturenames else item.path.stem
            item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    session = (
        SparkSession.builder.master("local[2,2]")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.sql.codegen.cache.maxEntries", "2000")
        .config("spark.sql.ui.retainedExecutions", "20")
        .config("spark.driver.memory", "2g")
        .config("spark.driver.extraJavaOptions", JAVA_OPTIONS)
        .config("spark.python.sql.dataFrameDebugging.enabled", "false")
        .config("spark.sql.shuffle.partitions", "2")
        .config("spark.sql.session.timeZone", "UTC")
        .config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("warehouse")))
        .getOrCreate()
    )
    session.sparkContext.setLogLevel("OFF")
    yield session
    session.stop()


@pytest.fixture(scope="session")
def corpus():
    folder = os.environ.get("SPARKCRAWL_CORPUS")
    if not folder:
        pytest.skip("SPARKCRAWL_CORPUS is not set")
    return Path(folder)


@pytest.fixture
def log(tmp_path):
    # Each of these characters means something to a URI or a glob.
    return CommitLog(LocalFileSystem(), str(tmp_path / "a crawl [1] 100% {x}#"))
