from pathlib import Path

import pyspark
import pytest

from sparkcrawl import Crawl
from sparkcrawl.spark.hadoop import HadoopFileSystem
from sparkcrawl.store.log import CommitLog
from tests.deploy.submitting import QUICK_JVM, SEEDS, conf, settings, submit, succeeded
from tests.integration.deploy import software
from tests.integration.deploy.faults import kill_driver_once

pytestmark = pytest.mark.integration

CLUSTER = {
    "spark.yarn.jars": f"local:{Path(pyspark.__file__).parent}/jars/*",
    "spark.executor.instances": 2,
    "spark.ui.enabled": "false",
    "spark.driver.extraJavaOptions": QUICK_JVM,
    "spark.executor.extraJavaOptions": QUICK_JVM,
    "spark.yarn.am.extraJavaOptions": QUICK_JVM,
    "spark.yarn.appMasterEnv.SPARK_LOCAL_IP": "127.0.0.1",
    "spark.executorEnv.SPARK_LOCAL_IP": "127.0.0.1",
}


@pytest.fixture
def yarn(hadoop, tmp_path):
    """Submits to a cluster that works only if its own spark-defaults.conf is kept."""
    defaults = "".join(f"{name} {value}\n" for name, value in CLUSTER.items())
    (tmp_path / "spark-defaults.conf").write_text(defaults)
    folders = {"HADOOP_CONF_DIR": hadoop.conf, "SPARK_CONF_DIR": tmp_path}
    archive = ["--environment", software.environment_archive()]
    return lambda *arguments: submit(tmp_path, "yarn", *archive, *arguments, **folders)


@pytest.fixture
def crawl(hadoop, tmp_path):
    return f"{hadoop.setting('fs.defaultFS')}/crawls/{tmp_path.name}"


def test_second_attempt_in_cluster_mode_resumes_the_crawl(
    spark, hadoop, yarn, crawl, web, tmp_path
):
    killed = kill_driver_once(web, hadoop.process)
    (tmp_path / "my settings.toml").write_text(settings(web))
    (tmp_path / "seeds.txt").write_text("\n".join([*SEEDS, "http://once.test/"]))
    # Only a rule that arrives unharmed is true: a shell or YARN would change its length.
    awkward = 'a "b" $HOME `id` {{PWD}} é'
    rule = f"generate.url_filter=length('{awkward}') = {len(awkward)}"
    command = ["crawl", crawl, "--seeds", "seeds.txt", "--rounds", 3, "--set", rule]
    succeeded(yarn("--", *command, "--config", "my settings.toml"))

    assert killed[0][0] == "./environment/bin/python"
    paths = web.paths("a.test")
    assert (paths[0], set(paths[1:-1]), paths[-1]) == ("/", {"/1"}, "/2")
    state = CommitLog(HadoopFileSystem(spark, crawl), crawl).read()
    assert (state.last_segment, state.segments, state.claim) == (3, (), None)


def test_client_mode_runs_python_on_the_executors(spark, yarn, crawl, tmp_path):
    options = ["--deploy-mode", "client", *conf({"spark.executor.instances": 1})]
    succeeded(yarn(*options, "--", "inject", crawl, *SEEDS))
    assert CommitLog(HadoopFileSystem(spark, crawl), crawl).read().table("crawldb").parts


def test_executors_fetch_over_https_and_know_the_public_authorities(
    spark, hadoop, yarn, crawl, https
):
    assert not [name for name in hadoop.process.environ() if "CERT" in name or "CA_BUNDLE" in name]
    settings = [f"fetch.ca_bundle={https.authority}", "fetch.allow_private=true"]
    settings += ["parse.function=trust:fields"]
    command = ["crawl", crawl, "--seeds", https.url, "--rounds", 1]
    command += [word for setting in settings for word in ("--set", setting)]
    options = [
        "--py-files",
        Path(__file__).with_name("trust.py"),
        *conf({"spark.executor.instances": 1}),
    ]
    succeeded(yarn(*options, "--", *command))

    (page,) = Crawl(spark, crawl).table("documents").collect()
    assert page.title == "Over HTTPS"
    assert page.fields.pop("prefix").startswith(str(hadoop.folder))
    assert page.fields == {"python": "true", "fetcher": "true"}
