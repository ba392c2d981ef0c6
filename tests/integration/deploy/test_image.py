"""The image of deploy/Dockerfile, as the driver and the executor that Spark asks Kubernetes for."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sparkcrawl import connect_duckdb
from tests.deploy.submitting import QUICK_JVM, SEEDS, conf, settings, submit, succeeded
from tests.integration.deploy import images
from tests.integration.deploy.kubernetes import api_server
from tests.integration.deploy.node import Node
from tests.support.installs import ROOT, free_port

pytestmark = pytest.mark.integration

ENVIRONMENT = "/opt/sparkcrawl/environment"


@pytest.fixture(scope="module")
def image():
    with images.image("sparkcrawl:0.1.0") as tag:
        yield tag


@pytest.fixture
def cluster(image, tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("kubernetes")) as cluster:
        cluster.kubectl("apply", "--filename", ROOT / "deploy" / "k8s-rbac.yaml")
        yield cluster


def one_machine(cluster, shared):
    """The options for pods that share this machine's loopback, and a folder."""
    properties = {
        "spark.kubernetes.driver.master": cluster.url,
        "spark.kubernetes.file.upload.path": f"file://{shared}/uploads",
        "spark.kubernetes.driverEnv.SPARK_LOCAL_IP": "127.0.0.1",
        "spark.executorEnv.SPARK_LOCAL_IP": "127.0.0.1",
        "spark.driver.port": free_port(),
        "spark.driver.blockManager.port": free_port(),
        "spark.executor.instances": 1,
        "spark.ui.enabled": "false",
    }
    for role in ("driver", "executor"):
        volume = f"spark.kubernetes.{role}.volumes.hostPath.shared"
        properties |= {f"{volume}.mount.path": shared, f"{volume}.options.path": shared}
        properties[f"spark.{role}.extraJavaOptions"] = QUICK_JVM
    return ["--master", f"k8s://{cluster.url}", *conf(properties)]


def run_pods(cluster, home, *arguments):
    """Submits, runs the pods until the driver ends, and gives the executor's name."""
    with ThreadPoolExecutor(1) as pool, Node(cluster, home / "pods") as node:
        submitter = {"KUBECONFIG": cluster.admin, "PYSPARK_PYTHON": "/not/in/the/image"}
        submitted = pool.submit(submit, home, "k8s", *arguments, **submitter)
        try:
            name, driver = node.start("driver", while_=lambda: not submitted.done())
            executor, _ = node.start("executor", while_=lambda: driver.poll() is None)
            cluster.end_pod(name, driver.wait(timeout=400))
        except BaseException:
            cluster.kubectl("delete", "pods", "--all")  # or spark-submit would wait for ever
            raise
        finally:
            print(node.logs(), submitted.result().stderr[-2000:])
    succeeded(submitted.result())
    return executor


def test_python_starts_without_compiling_anything(image):
    """The image's user cannot store bytecode, so every worker would compile it again."""
    imports = "import pandas, pyarrow, sparkcrawl.cli.main"
    with images.container_of(image) as container:
        python = ["sh", "-c", f'"$PYSPARK_PYTHON" -v -c "{imports}" 2>&1']
        said = images.buildah("run", images.ISOLATION, container, "--", *python)
    sources = re.findall(r"^# code object from '?(.*?)'?$", said, re.MULTILINE)
    assert {Path(source).suffix for source in sources} == {".pyc"}


def test_pods_crawl_as_the_images_user_and_with_its_python(cluster, web, tmp_path):
    shared = tmp_path / "shared"
    shared.mkdir()
    shared.chmod(0o777)
    (tmp_path / "crawl.toml").write_text(settings(web))
    (tmp_path / "seeds.txt").write_text("\n".join(SEEDS))
    options = one_machine(cluster, shared)
    options += ["--py-files", Path(__file__).with_name("whereabouts.py")]
    command = ["crawl", shared / "crawl", "--seeds", "seeds.txt", "--config", "crawl.toml"]
    command += ["--rounds", 2, "--set", "parse.function=whereabouts:fields"]
    executor = run_pods(cluster, tmp_path, *options, "--", *command)

    pages = sorted(seed + path for seed in SEEDS for path in ("", "1"))
    assert sorted(web.urls()) == pages
    with connect_duckdb(str(shared / "crawl")) as tables:
        documents = dict(tables.sql("select url, fields from documents").fetchall())
    assert sorted(documents) == pages
    for fields in documents.values():
        assert fields.pop("code").startswith(f"{ENVIRONMENT}/")
        python = f"{ENVIRONMENT}/bin/python"
        assert fields == {"user": "185:185 spark", "pod": executor, "python": python}
    assert {file.stat().st_uid for file in (shared / "crawl").rglob("*")} == {185}
    assert [each for each in cluster.requests("sparkcrawl-driver") if each[2] in (401, 403)] == []
