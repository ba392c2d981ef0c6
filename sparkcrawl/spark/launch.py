"""The command line's Spark session: the one that spark-submit prepared, or a quiet local one."""

import logging
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Final

from sparkcrawl.errors import CrawlError
from sparkcrawl.spark.cluster import is_local_master
from sparkcrawl.web.allocator import KEEP_FREED_MEMORY

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


_COMMON_SETTINGS: Final = {
    "spark.speculation": "false",  # a second copy of a fetch task would repeat its requests
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.codegen.cache.maxEntries": "2000",  # a round compiles more than Spark's 100 classes
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}

_LOCAL_SETTINGS: Final = {
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": "16",
    "spark.sql.catalogImplementation": "in-memory",
    # With no UI, nobody reads the record of finished jobs.
    "spark.sql.ui.retainedExecutions": "20",
    "spark.ui.retainedJobs": "100",
    "spark.ui.retainedStages": "200",
    # Spark frees old shuffles and broadcasts only after a full collection.
    "spark.cleaner.periodicGC.interval": "1min",
    **{f"spark.executorEnv.{name}": value for name, value in KEEP_FREED_MEMORY.items()},
}

_LOCAL_ENVIRONMENT: Final = {
    "PYSPARK_PYTHON": sys.executable,
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_DRIVER_MEMORY": "2600m",
    "MALLOC_ARENA_MAX": "2",  # or each of Java's threads keeps the native memory that it has freed
}
_OPTION_VARIABLES: Final = (
    *("MASTER", "PYSPARK_SUBMIT_ARGS", "SPARK_SUBMIT_OPTS"),
    *("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"),
)


# These options make a local Java start sooner, and spend less time in its compiler.
JAVA_OPTIONS: Final = (
    "-XX:+IgnoreUnrecognizedVMOptions -XX:+UseParallelGC -XX:+UseTransparentHugePages "
    "-XX:-DontCompileHugeMethods "
    # Left to itself, Java's compiler takes a third of the CPU time of a session's first minutes.
    "-XX:InlineSmallCode=1000 -XX:MaxInlineLevel=9 -XX:FreqInlineSize=120 -XX:LoopOptsCount=5 "
    # Spark loads 25,000 classes of its own, which would be verified and cause full collections.
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote -XX:MetaspaceSize=256m"
)
# In a few rounds on little data, Java's optimising compiler costs more time than it wins back.
# Nor should the heap grow to save the last few percent of garbage collection.
QUICK_START: Final = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:GCTimeRatio=19"


def debugging() -> bool:
    return os.environ.get("SPARKCRAWL_DEBUG", "0") not in ("", "0")


@contextmanager
def spark_session(*, small: bool = False) -> Iterator["SparkSession"]:
    """Yields the active session, or else starts one and stops it afterwards.

    For a `small` crawl, a local Java is set to start quickly, not to reach its top speed.
    """
    from pyspark.sql import SparkSession

    if not debugging():
        _silence_pyspark()
    if running := SparkSession.getActiveSession():  # the caller's, and so not ours to stop
        yield running
        return
    on_interrupt = signal.getsignal(signal.SIGINT)
    spark = (
        _submitted_session() if "PYSPARK_GATEWAY_PORT" in os.environ else _launched_session(small)
    )
    with suppress(ValueError):  # pyspark has put its own handler in place of ours
        signal.signal(signal.SIGINT, on_interrupt)
    if not debugging():
        spark.sparkContext.setLogLevel("ERROR")
        # This server's thread would print a traceback when Java is killed.
        server: Any = spark.sparkContext._accumulatorServer
        server.handle_error = lambda *_: None
    try:
        yield spark
    finally:
        with suppress(Exception):
            spark.stop()


def use_this_python_locally(spark: "SparkSession") -> None:
    """Runs a local session's workers on this interpreter, unless the user has named one.

    Spark's default is the `python3` on the PATH, which lacks our packages when the virtual
    environment is not activated.
    """
    context = spark.sparkContext
    is_default = context.pythonExec == "python3" and "PYSPARK_PYTHON" not in os.environ
    if is_default and str(context.master).startswith("local"):
        context.pythonExec = sys.executable


@cache
def _silence_pyspark() -> None:
    """Stops the tracebacks that PySpark logs for a bad query, and Py4J for an interruption."""
    with suppress(ImportError):  # before Spark 4
        from pyspark.logger import PySparkLogger

        for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
            PySparkLogger.getLogger(name).disabled = True
    logging.getLogger().addFilter(lambda record: "py4j" not in record.pathname)
    logging.getLogger("py4j").addHandler(logging.NullHandler())
    logging.getLogger("py4j").propagate = False


def _submitted_session() -> "SparkSession":
    from pyspark.sql import SparkSession

    return SparkSession.builder.config(map=dict(_COMMON_SETTINGS)).getOrCreate()


def _launched_session(small: bool) -> "SparkSession":
    import pyspark

    check_java(pyspark.__version__)
    settings, own = dict(_COMMON_SETTINGS), _users_own_options()
    if not _names_a_cluster(own):
        for name, value in _LOCAL_ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        settings |= _local_settings(own, os.environ.get("SPARK_HOME", pyspark.__path__[0]), small)
    builder = pyspark.sql.SparkSession.builder.appName("sparkcrawl").config(map=dict(settings))
    with tempfile.TemporaryFile() as noise:
        try:
            with _output_into(noise):
                return builder.getOrCreate()
        except Exception as error:
            noise.seek(0)
            said = [
                line
                for line in noise.read().decode(errors="replace").splitlines()
                if "rror" in line
            ]
            raise CrawlError(
                f"Spark did not start: {(said or str(error).splitlines())[0]}"
            ) from error


def _local_settings(own: str, spark_home: str, small: bool) -> dict[str, str]:
    """Returns a local session's settings, less those that clash with the user's `own` options."""
    settings = dict(_LOCAL_SETTINGS)
    if not re.search(r"\+Use\w+GC|defaultJavaOptions", own):  # Java refuses two collectors
        settings["spark.driver.defaultJavaOptions"] = f"{JAVA_OPTIONS} {QUICK_START * small}"
    if not re.search("extraClassPath|class-path", own):
        settings["spark.driver.extraClassPath"] = class_path(spark_home)
    if os.environ["PYSPARK_PYTHON"] == sys.executable and "daemon.module" not in own:
        settings["spark.python.daemon.module"] = "sparkcrawl.spark.daemon"
    return settings


def _users_own_options() -> str:
    """Returns all the options that the user has given to Spark's launcher and Java, as text."""
    folder = os.environ.get("SPARK_CONF_DIR") or f"{os.environ.get('SPARK_HOME', '')}/conf"
    defaults = Path(folder, "spark-defaults.conf")
    lines = defaults.read_text().splitlines() if defaults.is_file() else []
    lines += [f"{name}={os.environ[name]}" for name in _OPTION_VARIABLES if name in os.environ]
    return "\n".join(line for line in lines if not line.lstrip().startswith("#"))


def _names_a_cluster(options: str) -> bool:
    masters = re.findall(r"(?:--master|spark\.master|MASTER)[ \t=:]+(\S+)", options)
    return not all(map(is_local_master, masters))


@contextmanager
def _output_into(file: IO[bytes]) -> Iterator[None]:
    """Sends stdout and stderr to a file for the length of the block.

    The JVM keeps the streams that it starts with, so its log never reaches the terminal.
    """
    streams = () if debugging() else (1, 2)
    saved = {stream: os.dup(stream) for stream in streams}
    try:
        for stream in streams:
            os.dup2(file.fileno(), stream)
        yield
    finally:
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)


# The Java that a launch needs.

_JAVA_ADVICE = (
    "install Java 17, as with `apt install openjdk-17-jre-headless`, or set JAVA_HOME to it"
)


def check_java(spark_version: str) -> None:
    """Raises an error that says what to install, if Java is missing or cannot run this Spark."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(f"{home}/bin/java" if home else "java")
    if java is None:
        where = f"JAVA_HOME ({home}) holds no Java" if home else "Java is not installed"
        raise CrawlError(f"{where}: {_JAVA_ADVICE}")
    found, (oldest, newest) = _java_version(java), supported(spark_version)
    if found is None:
        raise CrawlError(f"{java} does not run: {_JAVA_ADVICE}")
    if not oldest <= found <= newest:
        raise CrawlError(f"Spark {spark_version} does not run on Java {found}: {_JAVA_ADVICE}")


def supported(spark_version: str) -> tuple[int, int]:
    """Returns the oldest and the newest version of Java on which this Spark runs."""
    release = tuple(map(int, spark_version.split(".")[:2]))
    if release < (4, 0):
        return 8, 17
    return (17, 21) if release < (4, 2) else (17, 25)


def _java_version(java: str) -> int | None:
    release = Path(java).resolve().parent.parent / "release"
    try:
        if release.is_file():  # quicker than starting a JVM
            text = release.read_text()
        else:
            text = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    except OSError:
        return None
    found = re.search(r'(?:JAVA_VERSION=|version )"(?:1\.)?(\d+)', text)
    return int(found[1]) if found else None


# The jars from which a crawl loads most classes come first.
_BUSIEST_JARS: Final = (
    *("spark-catalyst_", "scala-library", "spark-core_", "scala-reflect", "spark-sql_"),
    *("log4j-core", "spark-sql-api_", "parquet-", "hadoop-client-", "jackson-databind"),
    *("arrow-", "janino", "spark-common-", "spark-config_", "spark-network-common_"),
    *("netty-common", "netty-transport-4", "antlr4-runtime", "jackson-module-scala", "ivy"),
)


def class_path(spark_home: str) -> str:
    """Returns the jars to search first. Java looks for each class in some 280 jars, in turn."""
    folder = Path(spark_home, "jars")
    jars = (jar for prefix in _BUSIEST_JARS for jar in sorted(folder.glob(f"{prefix}*.jar")))
    return os.pathsep.join(map(str, jars))
