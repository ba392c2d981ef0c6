"""The versions that the deployment tests run against."""

import sys
import tomllib

from tests.support.installs import (
    ROOT,
    conda_programs,
    installed,
    maven_jars,
    python_environment,
    run,
    uv_pip,
)

# The Hadoop client inside the newest pyspark; server and connector must match it.
HADOOP = "3.5.0"


def minicluster():
    return maven_jars(
        "minicluster",
        f"org.apache.hadoop:hadoop-client-minicluster:{HADOOP}",
        # It needs these, and does not declare them.
        "ch.qos.reload4j:reload4j:1.2.22",
        "org.bouncycastle:bcpkix-jdk18on:1.82",
        "org.junit.jupiter:junit-jupiter-api:5.13.4",
        "org.mockito:mockito-core:4.11.0",
        "org.slf4j:slf4j-simple:1.7.36",
    )


def s3_connector():
    return maven_jars("hadoop-aws", f"org.apache.hadoop:hadoop-aws:{HADOOP}")


def minio():
    return conda_programs("minio", "minio-server>=2025")


def kubernetes():
    return conda_programs("kubernetes", "kubernetes-server=1.34", "kubernetes-client=1.34", "etcd")


def airflow():
    """With the oldest provider that the docs allow."""
    provider = "apache-airflow-providers-apache-spark[cncf-kubernetes]==6.2.*"
    return python_environment("airflow", "apache-airflow==3.3.*", provider)


def project():
    return tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def dependencies():
    return project()["dependencies"]


def environment_archive():
    """The sparkcrawl in it may be old: the code that spark-submit.sh ships must come first."""
    script, name = ROOT / "deploy" / "build-environment.sh", "environment.tar.gz"
    recipe = (script.read_text(), dependencies())
    return installed("environment", recipe, lambda folder: run(script, folder / name)) / name


def pyspark(version):
    tools = ["hypothesis", "networkx", "psutil", "pytest", "scipy", "trustme"]
    wanted = [f"pyspark=={version}.*", *dependencies(), *tools]
    return python_environment(f"pyspark-{version}", *wanted)


def lowest_versions():
    """The bin/ of an environment with the oldest release of each dependency that we allow."""
    extras = project()["optional-dependencies"]
    wanted = dependencies()
    for name in ("pdf", "office", "render", "frontier", "delta"):
        wanted += extras[name]
    tools = [name for name in extras["test"] if not name.startswith("sparkcrawl")]

    def install(folder):
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        uv = uv_pip()
        into = ["--python", folder / "bin" / "python"]
        run(*uv, "install", *into, "--resolution", "lowest-direct", *wanted)
        frozen = run(*uv[:1], "pip", "freeze", *into, capture_output=True, text=True).stdout
        (folder / "lowest.txt").write_text(frozen)
        run(*uv, "install", *into, "--constraint", folder / "lowest.txt", *tools)

    return installed("lowest", (wanted, tools), install) / "bin"
