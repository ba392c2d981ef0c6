"""Builds deploy/Dockerfile with buildah. No registry is asked: its two bases are stand-ins."""

import os
import platform
import shutil
import ssl
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pyspark

from tests.support.installs import CACHE, ROOT, debian_program, installed, run

BASES = Path(__file__).with_name("bases")
STORE = CACHE / "images"
AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"

# Needs no container runtime: crun refuses a machine that mixes both versions of cgroups.
ISOLATION = "--isolation=chroot"


def buildah_command(*arguments):
    storage = ["--root", STORE / "root", "--runroot", STORE / "run", "--storage-driver", "overlay"]
    return [str(word) for word in (debian_program("buildah", "buildah"), *storage, *arguments)]


def buildah(*arguments):
    return run(*buildah_command(*arguments), stdout=subprocess.PIPE, text=True).stdout.strip()


def build(dockerfile, tag, context, *options):
    always = ["--pull-never", ISOLATION, "--no-cache", "--force-rm"]
    run(*buildah_command("build", *always, "--file", dockerfile, "--tag", tag, *options, context))


def debian():
    """The root of a minimal system, from where this machine's apt gets its own."""

    def install(folder):
        debootstrap = debian_program("debootstrap", "debootstrap")
        query = ["apt-get", "indextargets", "--no-release-info", "--format=$(RELEASE) $(REPO_URI)"]
        sources = run(*query, capture_output=True, text=True).stdout.splitlines()
        mirror = dict(map(str.split, sources))[release]
        run(debootstrap, "--variant=minbase", release, folder, mirror)

    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    return installed("debian-root", release, install)


def build_spark():
    """Tagged with pyspark's version, so that the Dockerfile finds no base if it names another."""
    sources = {"debian": debian(), "pyspark": Path(pyspark.__file__).parent}
    contexts = [f"--build-context={name}={path}" for name, path in sources.items()]
    build(BASES / "spark.Dockerfile", f"apache/spark:{pyspark.__version__}", BASES, *contexts)


def build_miniforge(files, variables):
    machine = STORE / "machine"
    for name, source in files.items():
        (machine / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, machine / name)
    options = [f"--build-context=debian={debian()}", f"--build-context=machine={machine}"]
    options += [f"--env={name}={value}" for name, value in variables.items()]
    build(BASES / "miniforge.Dockerfile", "condaforge/miniforge3", BASES, *options)


def package_settings():
    """The files and variables with which this machine reaches its package indexes."""
    files = {
        AUTHORITIES[1:]: Path(ssl.get_default_verify_paths().cafile or AUTHORITIES),
        "etc/pip.conf": Path("/etc/pip.conf"),
        "root/.config/pip/pip.conf": Path.home() / ".config/pip/pip.conf",
        "root/.condarc": Path.home() / ".condarc",
    }
    names = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_DEFAULT_TIMEOUT", "CONDA_CHANNEL_ALIAS")
    variables = {name: os.environ[name] for name in names if name in os.environ}
    variables |= dict.fromkeys(("PIP_CERT", "SSL_CERT_FILE", "MAMBA_SSL_VERIFY"), AUTHORITIES)
    return {name: file for name, file in files.items() if file.is_file()}, variables


def install_bases():
    files, variables = package_settings()

    def install(_):
        build_spark()
        build_miniforge({**files, "usr/bin/micromamba": shutil.which("micromamba")}, variables)

    texts = [file.read_text() for file in (*sorted(BASES.iterdir()), *files.values())]
    installed(STORE.name, (pyspark.__version__, variables, texts), install)


@contextmanager
def image(tag):
    """Every step runs each time; only downloads are kept."""
    install_bases()
    volumes = []
    for name, place in {"conda": "/opt/conda/pkgs", "pip": "/root/.cache/pip"}.items():
        (STORE / name).mkdir(exist_ok=True)
        volumes.append(f"--volume={STORE / name}:{place}")
    build(ROOT / "deploy" / "Dockerfile", tag, ROOT, *volumes)
    try:
        yield tag
    finally:
        buildah("rmi", tag)


@contextmanager
def container_of(tag):
    name = buildah("from", "--pull-never", tag)
    try:
        yield name
    finally:
        buildah("rm", name)
