"""What tests install for themselves, each thing once under .cache/, and the servers they run."""

import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".cache"

POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>test</groupId><artifactId>jars</artifactId><version>0</version>
  <dependencies>{}</dependencies>
</project>"""
DEPENDENCY = (
    "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
)


def run(*command, **options):
    return subprocess.run([str(word) for word in command], check=True, **options)


def installed(name, recipe, install):
    """The folder .cache/`name`, made by `install(folder)` unless it already holds this recipe."""
    folder, receipt = CACHE / name, CACHE / f"{name}.receipt"
    CACHE.mkdir(exist_ok=True)
    with receipt.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder.exists() and receipt.read_text() == repr(recipe)):
            receipt.write_text("")
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            receipt.write_text(repr(recipe))
    return folder


def maven_jars(name, *coordinates):
    """A folder with the jars of each group:artifact:version, and of all that they depend on."""

    def install(folder):
        folder.mkdir()
        pom = folder / "pom.xml"
        pom.write_text(POM.format("".join(DEPENDENCY.format(*c.split(":")) for c in coordinates)))
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
        run("mvn", "-q", "-B", "-f", pom, goal, f"-DoutputDirectory={folder}")

    return installed(name, coordinates, install)


def conda_programs(name, *packages):
    """The bin/ of an environment of conda-forge packages."""

    def install(folder):
        channel = ["--override-channels", "-c", "conda-forge"]
        run("micromamba", "create", "-q", "-y", "-p", folder, *channel, *packages)

    return installed(name, packages, install) / "bin"


def python_environment(name, *requirements):
    """The bin/ of a virtual environment."""

    def install(folder):
        run(sys.executable, "-m", "venv", folder)
        run(folder / "bin" / "pip", "install", "-q", "--no-compile", *requirements)

    return installed(name, requirements, install) / "bin"


def uv_pip():
    """The command `uv pip`. Left to itself, uv would download any Python that it is asked about."""
    uv = python_environment("uv", "uv") / "uv"
    return [uv, "--quiet", "--system-certs", "--no-python-downloads", "pip"]


def python_packages(name, *requirements):
    """A folder for PYTHONPATH, which adds these packages to the running environment."""

    def install(folder):
        pip = [sys.executable, "-m", "pip", "install", "-q", "--no-compile"]
        run(*pip, "--target", folder, *requirements)

    return installed(name, requirements, install)


def go_program(source, *modules):
    """The program that one Go file makes, with these modules."""

    def install(folder):
        folder.mkdir()
        shutil.copy(source, folder)
        for command in (("mod", "init", source.stem), ("get", *modules), ("build", "-mod=mod")):
            run("go", *command, cwd=folder)

    return installed(source.stem, (source.read_text(), modules), install) / source.stem


def debian_files(name, *packages):
    """The root of these packages, unpacked without their dependencies; no service is started."""

    def install(folder):
        lists, archives = folder / "lists", folder / "archives"
        (lists / "partial").mkdir(parents=True)
        archives.mkdir()
        apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={lists}", "-o", f"Dir::Cache={folder}"]
        run(*apt, "update")
        run(*apt, "download", *packages, cwd=archives)
        for archive in archives.glob("*.deb"):
            run("dpkg-deb", "--extract", archive, folder / "root")

    return installed(name, packages, install) / "root"


def debian_program(program, *packages):
    """A program on the PATH. If it is missing, its packages are installed, which takes root."""
    if not shutil.which(program):
        apt = ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=600"]
        quiet = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        run(*apt, "update")
        run(*apt, "install", "-y", "--no-install-recommends", *packages, env=quiet)
    return Path(shutil.which(program))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listening(port, address="127.0.0.1"):
    with suppress(OSError), socket.create_connection((address, port), timeout=1):
        return True
    return False


@contextmanager
def server(command, *, ready, log, timeout=180, **options):
    """Runs a server and its children for the block. `ready` is its port, or a function to ask."""
    is_ready = ready if callable(ready) else lambda: listening(ready)
    words = [str(word) for word in command]
    with Path(log).open("wb") as output:
        process = subprocess.Popen(
            words, stdout=output, stderr=subprocess.STDOUT, process_group=0, **options
        )
    try:
        deadline = time.monotonic() + timeout
        while not is_ready():
            if process.poll() is not None or time.monotonic() > deadline:
                ending = Path(log).read_text(errors="replace")[-4000:]
                raise RuntimeError(f"{words[0]} did not start:\n{ending}")
            time.sleep(0.2)
        yield process
    finally:
        _stop_group(process)


def _stop_group(process):
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(timeout=10)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
