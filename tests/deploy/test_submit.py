"""spark-submit.sh, with a spark-submit that only tells what it was given."""

import json
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.parse import unquote

import pytest

from tests.deploy.submitting import submit, succeeded
from tests.support.installs import ROOT

AWKWARD = ["a b", "it's", 'say "hi"', "$HOME `id` $(id)", "{{PWD}}", "a\\b\n", "é", "", "base64:x"]
K8S = ["k8s", "--master", "k8s://https://127.0.0.1:1"]
CRAWL = "hdfs:///crawl"
DRIVER = "spark-kubernetes-driver"


def final_statuses(*names_and_codes):
    """The end of spark-submit's log, as the integration test gets it from the real one."""
    log = "INFO LoggingPodStatusWatcherImpl: Container final statuses:\n\n"
    for name, code in zip(names_and_codes[::2], names_and_codes[1::2], strict=True):
        state = "running" if code is None else f"terminated\n\t exit code: {code}"
        log += f"\n\t container name: {name}\n\t container state: {state}\n"
    return log


class Spark:
    def __init__(self, home):
        self.home = home
        (home / "conf").mkdir()
        (home / "bin").mkdir()
        (home / "dist.tar.gz").touch()
        self.ends(final_statuses(DRIVER, 0))

    def ends(self, log, status=0):
        program = self.home / "bin" / "spark-submit"
        program.write_text(
            f"#!{sys.executable}\nimport json, sys\nprint(json.dumps(sys.argv))\n"
            f"sys.stderr.write({log!r})\nsys.exit({status})"
        )
        program.chmod(0o755)

    def run(self, *arguments):
        return submit(self.home, *arguments, SPARK_HOME=self.home)

    def given(self, *arguments):
        return json.loads(succeeded(self.run(*arguments)))

    def yarn(self, *arguments):
        return self.given("yarn", "--environment", "dist.tar.gz", *arguments)


@pytest.fixture
def fake(tmp_path):
    return Spark(tmp_path)


def values(words, option):
    return [words[at + 1] for at, word in enumerate(words) if word == option]


def command(words):
    return words[next(at for at, word in enumerate(words) if word.endswith("application.py")) + 1 :]


def paths(words, option):
    return [
        Path(unquote(uri.removeprefix("file://"))) for uri in values(words, option)[0].split(",")
    ]


def test_arguments_reach_a_local_driver_as_they_are(fake):
    words = fake.given("local", "--", "sql", "crawl", *AWKWARD[:-1], "--run-id", "mine")
    assert command(words) == ["sql", "crawl", *AWKWARD[:-1], "--run-id", "mine"]


def test_arguments_that_a_cluster_would_rewrite_are_restored(fake):
    sent = command(fake.yarn("--", "sql", CRAWL, *AWKWARD))[2:-2]
    assert not set("".join(sent)) & set("$`\\{\né")
    decode = (
        "import application as a, json, sys; print(json.dumps([*map(a.decoded, sys.argv[1:])]))"
    )
    restored = subprocess.check_output([sys.executable, "-Bc", decode, *sent], cwd=ROOT / "deploy")
    assert json.loads(restored) == AWKWARD


def test_each_submission_gets_a_run_id_of_its_own(fake):
    first, second = (values(fake.given("local", "--", "crawl", "c"), "--run-id") for _ in range(2))
    assert len(first) == len(second) == 1
    assert first != second


def test_missing_java_is_one_line_that_says_how_to_get_it(tmp_path):
    for program in ("bash", "dirname"):
        (tmp_path / program).symlink_to(shutil.which(program))
    refused = submit(tmp_path, "local", "--", "status", "c", PATH=tmp_path, JAVA_HOME="")
    (line,) = refused.stderr.splitlines()
    assert (refused.returncode, "openjdk-17" in line) == (2, True)


def test_run_id_of_the_user_is_kept(fake):
    assert command(fake.given("local", "--", "crawl", "c", "--run-id=x"))[2:] == ["--run-id=x"]


def test_print_shows_the_command_that_would_run(fake):
    arguments = ["--", "sql", "c", "select 'a b'", "--run-id", "x"]
    printed = succeeded(fake.run("local", "--print", *arguments))
    assert shlex.split(printed) == fake.given("local", *arguments)


def test_clusters_defaults_are_neither_hidden_nor_dropped_from_lists(fake):
    (fake.home / "conf" / "spark-defaults.conf").write_text(
        "# spark.files no.txt\nspark.yarn.dist.files = hdfs:///a,\\\n  hdfs:///b\n"
    )
    (fake.home / "my.toml").touch()
    words = fake.yarn("--files", "hdfs:///c", "--", "status", CRAWL, "--config", "my.toml")
    assert "--properties-file" not in words
    assert values(words, "--files") == [f"hdfs:///a,hdfs:///b,hdfs:///c,file://{fake.home}/my.toml"]


def test_options_override_the_profile_and_unknown_ones_go_to_spark(fake):
    factor = "spark.executor.memoryOverheadFactor"
    words = fake.yarn("--queue", "a b", "--conf", f"{factor}=1", "--", "status", CRAWL)
    assert values(words, "--queue") == ["a b"]
    assert [pair for pair in values(words, "--conf") if factor in pair] == [f"{factor}=1"]
    assert "spark.speculation=false" in values(words, "--conf")


OVERHEAD = "spark.executor.memoryOverhead"


@pytest.mark.parametrize("profile", [["yarn", "--environment", "none"], K8S], ids=["yarn", "k8s"])
@pytest.mark.parametrize(
    ("options", "defaults", "asked"),
    [
        ([], f"{OVERHEAD}Factor 0.1875", ["2g"]),
        (["--executor-cores", "4"], "spark.executor.cores 2", ["8g"]),
        ([], "spark.executor.cores 3", ["6g"]),
        (["--conf", f"{OVERHEAD}=3g", "--executor-cores=4"], "", ["3g"]),
        (["--conf", f"{OVERHEAD}Factor=1"], "", []),
        (["--conf", "spark.kubernetes.memoryOverheadFactor=1"], "", []),
        (["--properties-file", "conf/spark-defaults.conf"], f"{OVERHEAD}Factor 1", []),
        ([], f"{OVERHEAD} 9g", []),
    ],
)
def test_python_gets_memory_for_each_core_unless_an_overhead_is_set(
    fake, profile, options, defaults, asked
):
    (fake.home / "conf" / "spark-defaults.conf").write_text(defaults)
    pairs = values(fake.given(*profile, *options, "--", "status", CRAWL), "--conf")
    assert [it.partition("=")[2] for it in pairs if it.startswith(f"{OVERHEAD}=")] == asked
    assert ("spark.executor.cores=4" in pairs) == ("--executor-cores" in " ".join(options))


@pytest.mark.parametrize("own", ["", "/my/python"])
def test_pods_get_the_images_python_unless_the_defaults_name_another(fake, own):
    (fake.home / "conf" / "spark-defaults.conf").write_text(own and f"spark.pyspark.python {own}")
    python = own or "/opt/sparkcrawl/environment/bin/python"
    assert f"spark.pyspark.python={python}" in fake.given(*K8S, "--", "status", CRAWL)


@pytest.mark.parametrize(
    ("mode", "driver"), [("cluster", "./environment/bin/python"), ("client", sys.executable)]
)
def test_yarn_gets_the_code_and_the_environment(fake, mode, driver):
    words = fake.yarn("--deploy-mode", mode, "--", "status", CRAWL)
    assert "sparkcrawl/store/schema.py" in zipfile.ZipFile(paths(words, "--py-files")[0]).namelist()
    assert values(words, "--archives") == [f"file://{fake.home}/dist.tar.gz#environment"]
    assert "spark.pyspark.python=./environment/bin/python" in values(words, "--conf")
    assert f"spark.pyspark.driver.python={driver}" in values(words, "--conf")


@pytest.mark.parametrize("start", [["inject", CRAWL, "--update"], ["crawl", CRAWL, "--seeds"]])
def test_seeds_and_settings_are_shipped_under_safe_names(fake, start):
    names = ["seeds.txt", "bin/seeds.txt", "a, b#1.txt.gz", "my.toml"]
    for name in names:
        (fake.home / name).write_text(name)
    rest = ["http://a.test/", "b.test", "--set", "a=b", f"--config={names[3]}", "--run-id", "x"]
    words = fake.yarn("--", *start, *names[:3], *rest)
    shipped = ["seeds.txt", "shipped-1-seeds.txt", "shipped-2-a__b_1.txt.gz", "my.toml"]
    assert command(words) == [*start, *shipped[:3], *rest]
    files = paths(words, "--files")
    assert {file.name: file.read_text() for file in files} == dict(zip(shipped, names, strict=True))


def test_crawl_that_is_no_uri_draws_a_warning_on_a_cluster(fake):
    assert "here is no URI" in fake.run(*K8S, "--", "hosts", "block", "here", "a.test").stderr
    assert "URI" not in fake.run(*K8S, "--", "hosts", "block", CRAWL, "a.test").stderr


@pytest.mark.parametrize(
    ("log", "own_status", "status"),
    [
        (final_statuses(DRIVER, 0), 0, 0),
        (final_statuses(DRIVER, 3), 0, 3),
        (final_statuses("sidecar", 143, DRIVER, 0), 0, 0),
        (final_statuses("sidecar", 0, "renamed", 137), 0, 137),
        (final_statuses(DRIVER, None, "sidecar", 0), 0, 1),
        ("container name: init\n\t exit code: 0\n", 0, 1),
        ("", 101, 101),
    ],
    ids=["done", "failed", "sidecar", "renamed", "deleted", "never ended", "not submitted"],
)
def test_on_kubernetes_the_exit_status_is_the_driver_pods(fake, log, own_status, status):
    fake.ends(log, own_status)
    result = fake.run(*K8S, "--", "status", CRAWL)
    assert (result.returncode, result.stderr[: len(log)]) == (status, log)


def test_a_submission_that_does_not_wait_needs_no_exit_code(fake):
    fake.ends("")
    no_wait = ["--conf", "spark.kubernetes.submission.waitAppCompletion=false"]
    assert fake.run(*K8S, *no_wait, "--", "status", CRAWL).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["local"], "give a sparkcrawl command after --"),
        (["mesos", "--", "status"], "invalid choice"),
        (["k8s", "--", "status", CRAWL], "name the API server"),
        (["yarn", "--environment", "no.tgz", "--", "status", CRAWL], "build-environment.sh"),
        ([*K8S, "--", "inject", CRAWL, "bin"], "cannot ship bin"),
        ([*K8S, "--", "inject", CRAWL, "dist.tar.gz"], "spark.kubernetes.file.upload.path"),
    ],
)
def test_bad_usage_is_explained_and_submits_nothing(fake, arguments, message):
    result = fake.run(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
