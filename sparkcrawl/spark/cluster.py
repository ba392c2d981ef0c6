"""What depends on where Spark runs: the driver's address, shipped files and the file system."""

import re
from typing import TYPE_CHECKING, Final

from sparkcrawl.store.filesystem import FileSystem, LocalFileSystem, is_local

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


_LOOPBACK: Final = "127.0.0.1"
_SHIPPED_FILE_SETTINGS: Final = (
    *("spark.files", "spark.archives"),
    *("spark.yarn.dist.files", "spark.yarn.dist.archives"),
)


def is_local_master(master: str | None) -> bool:
    """Returns whether tasks run in the driver's own process."""
    return bool(re.fullmatch(r"local(\[.*\])?", master or ""))


def driver_addresses(spark: "SparkSession") -> tuple[str, str]:
    """Returns the address at which the driver can listen, and the host that executors call."""
    context = spark.sparkContext
    if is_local_master(context.master):
        return _LOOPBACK, _LOOPBACK
    host = context.getConf().get("spark.driver.host", _LOOPBACK)
    return context.getConf().get("spark.driver.bindAddress", host).strip("[]"), host.strip("[]")


def shipped_names(spark: "SparkSession") -> set[str]:
    """Returns the names of the files that spark-submit has put into the working folders.

    A file's name is what follows `#` in its URI, or else the end of its path.
    """
    conf = spark.sparkContext.getConf()
    uris = (uri for name in _SHIPPED_FILE_SETTINGS for uri in conf.get(name, "").split(",") if uri)
    return {uri.partition("#")[2] or uri.rpartition("/")[2] for uri in uris}


def open_filesystem(
    spark: "SparkSession | None", path: str, *, single_writer: bool = False
) -> FileSystem:
    """Returns a path's file system. A local one needs no Spark, which keeps `status` quick."""
    if is_local(path):
        return LocalFileSystem()
    from sparkcrawl.spark.hadoop import HadoopFileSystem

    assert spark is not None, "a Hadoop URI needs a session"
    return HadoopFileSystem(spark, path, single_writer)
