"""Chooses the file system that serves a path."""

import re
from typing import TYPE_CHECKING, Final

from sparkcrawl.store.filesystem import FileSystem, LocalFileSystem, is_local

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


# § Where the driver is, for a socket beside Spark's own.

_LOOPBACK = "127.0.0.1"


def is_local_master(master: str | None) -> bool:
    """Whether tasks run in the driver's own process."""
    return bool(re.fullmatch(r"local(\[.*\])?", master or ""))


def driver_addresses(spark: "SparkSession") -> tuple[str, str]:
    """The address to bind, and the host by which executors reach it."""
    context = spark.sparkContext
    if is_local_master(context.master):
        return _LOOPBACK, _LOOPBACK
    host = context.getConf().get("spark.driver.host", _LOOPBACK)
    return context.getConf().get("spark.driver.bindAddress", host).strip("[]"), host.strip("[]")


# § The files that spark-submit has put into the working folders of an application.

_LISTS: Final = (
    *("spark.files", "spark.archives"),
    *("spark.yarn.dist.files", "spark.yarn.dist.archives"),
)


def shipped_names(spark: "SparkSession") -> set[str]:
    """The name of each: what follows `#` in its URI, or else the end of its path."""
    conf = spark.sparkContext.getConf()
    uris = (uri for key in _LISTS for uri in conf.get(key, "").split(",") if uri)
    return {uri.partition("#")[2] or uri.rpartition("/")[2] for uri in uris}


# § Chooses the file system that serves a path.


def open_filesystem(
    spark: "SparkSession | None", path: str, *, single_writer: bool = False
) -> FileSystem:
    """A local path needs no Spark, which keeps `status` and `history` quick."""
    if is_local(path):
        return LocalFileSystem()
    from sparkcrawl.spark.hadoop import HadoopFileSystem

    assert spark is not None, "a Hadoop URI needs a session"
    return HadoopFileSystem(spark, path, single_writer)
