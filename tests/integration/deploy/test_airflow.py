"""deploy/airflow_dag.py under `dag.test()`, in Airflow's own environment."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pyspark
import pytest

from sparkcrawl.store.filesystem import LocalFileSystem
from sparkcrawl.store.log import CommitLog
from tests.deploy.submitting import QUICK_JVM, SEEDS, settings, succeeded, users_environment
from tests.integration.deploy import software
from tests.integration.deploy.faults import kill_driver_once
from tests.support.installs import ROOT

pytestmark = pytest.mark.integration

TRIAL = """
import json
from datetime import timedelta
from pathlib import Path
from airflow_dag import crawl_dag

trial = crawl_dag("trial", retry_delay=timedelta(0), **{arguments!r})  # an airflow DAG

if __name__ == "__main__":
    run = trial.test()
    tasks = {{task.task_id: [task.state, task.try_number] for task in run.get_task_instances()}}
    del tasks["done"]
    outcome = dict(tasks=tasks, run_id=run.run_id, state=run.state)
    outcome["max_active_runs"] = trial.max_active_runs
    Path("outcome.json").write_text(json.dumps(outcome))
"""


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    home, programs = tmp_path_factory.mktemp("airflow"), software.airflow()
    (home / "dags").mkdir()
    shutil.copy(ROOT / "deploy" / "airflow_dag.py", home / "dags")
    environment = users_environment(
        home,
        AIRFLOW_HOME=home,
        AIRFLOW__CORE__LOAD_EXAMPLES=False,
        AIRFLOW_CONN_SPARK_DEFAULT=json.dumps({"conn_type": "spark", "host": "local[2]"}),
        PATH=f"{Path(pyspark.__file__).parent / 'bin'}:{os.environ['PATH']}",
        SPARK_SUBMIT_OPTS=QUICK_JVM,
    )

    def call(program, *arguments, **variables):
        options = {
            "cwd": home,
            "env": environment | variables,
            "capture_output": True,
            "text": True,
        }
        succeeded(subprocess.run([programs / program, *arguments], timeout=1200, **options))

    def run_dag(crawl, seeds, rounds, conf=None, **variables):
        conf = conf or {"spark.pyspark.python": sys.executable, "spark.ui.enabled": "false"}
        application = str(ROOT / "deploy" / "application.py")
        arguments = {"crawl": str(crawl), "seeds": seeds, "rounds": rounds}
        arguments |= {"application": application, "conf": conf}
        (home / "dags" / "trial.py").write_text(TRIAL.format(arguments=arguments))
        call("python", "dags/trial.py", **variables)
        return json.loads((home / "outcome.json").read_text())

    call("airflow", "db", "migrate")
    return run_dag


@pytest.fixture
def crawl(web, tmp_path):
    (tmp_path / "crawl.toml").write_text(settings(web))
    return tmp_path


def test_task_that_dies_midway_is_retried_and_repeats_no_round(airflow, web, crawl):
    kill_driver_once(web, psutil.Process())
    outcome = airflow(crawl, [*SEEDS, "http://once.test/"], rounds=2)
    assert outcome["tasks"] == {"crawl": ["success", 2], "vacuum": ["success", 1]}
    assert outcome["max_active_runs"] == 1
    paths = web.paths("a.test")
    assert (paths[0], set(paths[1:])) == ("/", {"/1"})
    state = CommitLog(LocalFileSystem(), str(crawl)).read()
    assert (state.last_segment, state.segments) == (2, ())
    assert state.run(f"trial-{outcome['run_id']}").rounds == 2


# As the real one does, it logs the pod's exit code, and exits with 0.
SPARK_SUBMIT = """#!/bin/sh
echo "$@" >> {folder}/submitted
case "$*" in *"application.py {failing} "*) code=1;; *) code=0;; esac
printf '\\t exit code: %s\\n' $code >&2
"""


@pytest.mark.parametrize("failing", [None, "crawl", "vacuum"])
def test_on_kubernetes_vacuum_always_runs_and_a_failed_pod_fails_the_run(
    airflow, tmp_path, failing
):
    (tmp_path / "spark-submit").write_text(SPARK_SUBMIT.format(folder=tmp_path, failing=failing))
    (tmp_path / "spark-submit").chmod(0o755)
    connection = {"conn_type": "spark", "host": "k8s://https://127.0.0.1:1"}
    outcome = airflow(
        "s3a://crawls/main",
        [],
        rounds=1,
        conf={"spark.submit.deployMode": "cluster"},
        AIRFLOW_CONN_SPARK_DEFAULT=json.dumps(connection),
        PATH=f"{tmp_path}:{os.environ['PATH']}",
    )
    assert outcome["tasks"] == {
        name: ["failed", 4] if name == failing else ["success", 1] for name in ("crawl", "vacuum")
    }
    assert outcome["state"] == ("failed" if failing else "success")
    for line in (tmp_path / "submitted").read_text().splitlines():
        assert "executor.serviceAccountName=sparkcrawl-executor " in line


def test_nothing_due_is_a_success(airflow, web, crawl):
    with (crawl / "crawl.toml").open("a") as file:
        file.write("[generate]\nmin_score = 100\n")
    outcome = airflow(crawl, SEEDS, rounds=1)
    assert outcome["tasks"] == {"crawl": ["success", 1], "vacuum": ["success", 1]}
    assert web.urls() == []
