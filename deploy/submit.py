"""Turns the arguments of spark-submit.sh into a spark-submit command, and runs it.

Uses the standard library alone: in cluster mode the submitting machine needs nothing else.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from driver_pod import run_and_follow_pod, waits_for_pod
from shipping import UsageError, cache_folder, link, protected, with_shipped_files, zipped_code

ROOT = Path(__file__).resolve().parents[1]
APPLICATION_IN_IMAGE = "local:///opt/sparkcrawl/application.py"
PYTHON_IN_IMAGE = "/opt/sparkcrawl/environment/bin/python"
UPLOAD_PATH = "spark.kubernetes.file.upload.path"
OVERHEAD = "spark.executor.memoryOverhead"
FACTOR = re.compile(r"spark\.(executor|kubernetes)\.memoryOverheadFactor")

# An option replaces these properties, so what they list must be repeated in it.
LISTS = {
    "--py-files": ("spark.submit.pyFiles", "spark.yarn.dist.pyFiles"),
    "--files": ("spark.files", "spark.yarn.dist.files"),
    "--archives": ("spark.archives", "spark.yarn.dist.archives"),
}


def parser() -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(
        prog="spark-submit.sh",
        usage="%(prog)s local|yarn|k8s [SPARK OPTIONS] -- COMMAND...",
        description="Runs a sparkcrawl command. Options not listed here go to spark-submit.",
        allow_abbrev=False,
    )
    add = options.add_argument
    add("profile", choices=["local", "yarn", "k8s"], help="a .properties file in conf/")
    add("--print", action="store_true", help="print the command and run nothing")
    add(
        "--environment",
        metavar="ARCHIVE",
        help="the nodes' Python: a file, a URI or 'none' (yarn: dist/environment.tar.gz)",
    )
    for name in ("--master", "--deploy-mode", "--properties-file", "--executor-cores"):
        add(name, help=argparse.SUPPRESS)
    add("--conf", "-c", action="append", default=[], help=argparse.SUPPRESS)
    for name in LISTS:
        add(name, dest=name, action="append", default=[], help=argparse.SUPPRESS)
    return options


def read_properties(file: Path) -> dict[str, str]:
    text = re.sub(r"\\\n\s*", "", file.read_text()) if file.is_file() else ""
    return dict(re.findall(r"^[ \t]*(spark\.[^\s=:]+)[ \t=:]+(.*?)[ \t]*$", text, re.MULTILINE))


def spark_submit(master: str) -> Path:
    """The cluster's own spark-submit if there is one, else that of the installed pyspark."""
    pyspark = importlib.util.find_spec("pyspark")
    on_path = shutil.which("spark-submit")
    if os.environ.get("SPARK_HOME"):
        return Path(os.environ["SPARK_HOME"], "bin", "spark-submit")
    if on_path and not Path(on_path).with_name("find_spark_home.py").exists():
        return Path(on_path)
    if pyspark is None or pyspark.origin is None:
        raise UsageError("found no Spark: set SPARK_HOME, or install pyspark")
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise UsageError("found no Java: install Java 17 (`apt install openjdk-17-jre-headless`)")
    home = Path(pyspark.origin).parent
    return (linked(home) if master.startswith("local-cluster") else home) / "bin" / "spark-submit"


def linked(home: Path) -> Path:
    """A stand-in for Spark's home, since workers write into it and site-packages is no place."""
    links = cache_folder(bytes(home))
    for name in ("bin", "jars", "python"):
        link(home / name, name, links)
    return links


def environment_archive(options: argparse.Namespace) -> str | None:
    default = str(ROOT / "dist" / "environment.tar.gz") if options.profile == "yarn" else "none"
    archive: str = options.environment or default
    if archive == "none":
        return None
    if "://" in archive:
        return archive
    if not (options.print or Path(archive).is_file()):
        raise UsageError(f"{archive} does not exist: build it with deploy/build-environment.sh")
    return Path(archive).resolve().as_uri()


def python_properties(
    profile: str, on_cluster: bool, has_archive: bool, defaults: dict[str, str]
) -> dict[str, str]:
    properties = {}
    if has_archive:
        properties["spark.pyspark.python"] = "./environment/bin/python"
    elif profile == "local":
        properties["spark.pyspark.python"] = sys.executable
    elif profile == "k8s":  # or Spark would copy this machine's PYSPARK_PYTHON into the pods
        properties["spark.pyspark.python"] = defaults.get("spark.pyspark.python", PYTHON_IN_IMAGE)
    if not on_cluster:
        properties["spark.pyspark.driver.python"] = sys.executable
    elif has_archive:
        properties["spark.pyspark.driver.python"] = properties["spark.pyspark.python"]
    return properties


def with_run_id(command: list[str]) -> list[str]:
    """A second attempt gets the same arguments, and so resumes the first."""
    if any(word.partition("=")[0] == "--run-id" for word in command):
        return command
    run_id = time.strftime("submit-%Y%m%dT%H%M%SZ-", time.gmtime()) + secrets.token_hex(3)
    end = command.index("--") if "--" in command else len(command)
    return [*command[:end], "--run-id", run_id, *command[end:]]


def cluster_defaults(options: argparse.Namespace) -> dict[str, str]:
    home = spark_submit(master="").resolve().parents[1]
    folder = Path(os.environ.get("SPARK_CONF_DIR") or home / "conf")
    return read_properties(Path(options.properties_file or folder / "spark-defaults.conf"))


def profile_properties(
    options: argparse.Namespace, chosen: dict[str, str], defaults: dict[str, str]
) -> dict[str, str]:
    """The profile, with its memory overhead taken once for each of an executor's cores."""
    properties = read_properties(ROOT / "conf" / f"{options.profile}.properties")
    for_one = properties.pop(OVERHEAD, None)
    given = {**defaults, **properties, **chosen}
    # A cluster's own factor is meant for Java, but one given for this command is meant for us.
    for_us = given if options.properties_file else {**properties, **chosen}
    has_factor = any(map(FACTOR.fullmatch, for_us))
    if for_one and OVERHEAD not in given and not has_factor:
        cores = given.get("spark.executor.cores", "1").strip()
        if not cores.isdecimal():
            raise UsageError(f"an executor's cores must be a whole number, not {cores!r}")
        properties[OVERHEAD] = re.sub(r"\d+", lambda size: str(int(size[0]) * int(cores)), for_one)
    return properties


def placement(
    options: argparse.Namespace, properties: dict[str, str], defaults: dict[str, str]
) -> tuple[str, str]:
    """The master and the deploy mode, which are taken out of the properties."""
    master = properties.pop("spark.master", defaults.get("spark.master", ""))
    mode = properties.pop("spark.submit.deployMode", "client")
    master, mode = options.master or master, options.deploy_mode or mode
    if options.profile == "k8s" and not master.startswith("k8s://"):
        raise UsageError("name the API server: --master k8s://https://HOST:PORT")
    return master, mode


def build(options: argparse.Namespace, others: list[str], command: list[str]) -> list[str]:
    defaults = cluster_defaults(options)
    chosen = dict(pair.partition("=")[::2] for pair in options.conf)
    if options.executor_cores:
        chosen["spark.executor.cores"] = options.executor_cores
    # Given as --conf pairs, because --properties-file would hide spark-defaults.conf.
    properties = {**profile_properties(options, chosen, defaults), **chosen}
    master, mode = placement(options, properties, defaults)
    on_cluster = mode == "cluster"
    in_image = on_cluster and options.profile == "k8s"

    archive = environment_archive(options)
    command, files = with_shipped_files(command) if on_cluster else (command, [])
    if in_image and files and UPLOAD_PATH not in {**defaults, **properties}:
        raise UsageError(f"to ship {files[0].name}, add --conf {UPLOAD_PATH}=URI")
    shipped = {
        "--py-files": [] if in_image else [zipped_code().as_uri()],
        "--files": [file.as_uri() for file in files],
        "--archives": [f"{archive}#environment"] if archive else [],
    }
    pythons = python_properties(options.profile, on_cluster, bool(archive), defaults)
    properties = {**pythons, **properties}

    words = [str(spark_submit(master)), "--master", master, "--deploy-mode", mode]
    for name, keys in LISTS.items():
        inherited = [properties.pop(key, defaults.get(key)) for key in keys]
        if listed := [*filter(None, inherited), *vars(options)[name], *shipped[name]]:
            words += [name, ",".join(listed)]
    for key, value in properties.items():
        words += ["--conf", f"{key}={value}"]
    if options.properties_file:
        words += ["--properties-file", options.properties_file]
    application = APPLICATION_IN_IMAGE if in_image else str(ROOT / "deploy" / "application.py")
    arguments = [protected(word, on_cluster) for word in with_run_id(command)]
    return [*words, *others, application, *arguments]


def warn_of_local_crawl(command: list[str]) -> None:
    has_verb = command[0] in ("hosts", "warc", "nutch", "frontier")
    for crawl in command[1 + has_verb :][:1]:
        if ":/" not in crawl and not crawl.startswith("-"):
            tell(f"{crawl} is no URI: it must be an absolute path that every node has mounted")


def lend_standard_error() -> None:
    """Spark joins a Python driver's two streams. application.py parts them, through this pipe."""
    pipe = Path(tempfile.mkdtemp(prefix="sparkcrawl-"), "stderr")
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    os.set_inheritable(os.open(pipe, os.O_WRONLY), True)  # keeps `cat` alive as long as Spark
    os.set_blocking(reader, True)
    relay = ["sh", "-c", 'cat >&2; rm -r "$0"', str(pipe.parent)]
    subprocess.Popen(relay, stdin=reader, stdout=subprocess.DEVNULL, start_new_session=True)
    os.environ["SPARKCRAWL_STDERR"] = str(pipe)


def tell(message: object) -> None:
    print(f"spark-submit.sh: {message}", file=sys.stderr)


def main(arguments: list[str]) -> int:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options, others = parser().parse_known_args(arguments[:split])
    command = arguments[split + 1 :]
    try:
        if not command:
            raise UsageError("give a sparkcrawl command after --")
        words = build(options, others, command)
        if options.profile == "local":
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        else:
            warn_of_local_crawl(command)
        if options.print:
            print(shlex.join(words))
            return 0
        if waits_for_pod(words, cluster_defaults(options)):
            return run_and_follow_pod(words, tell)
        lend_standard_error()
        os.execv(words[0], words)
    except (UsageError, OSError) as error:
        tell(error)
        return 2 if isinstance(error, UsageError) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
