"""A crawl as an Airflow 3 DAG. Copy it to the DAGs folder, and edit the call at the end."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

# The same for every try of a task, so a retry finishes what is left and repeats nothing.
RUN_ID = "{{ dag.dag_id }}-{{ run_id }}"

UNLESS_GIVEN = {
    # Or executors, which handle pages from the web, would get the driver's right to start pods.
    "spark.kubernetes.authenticate.executor.serviceAccountName": "sparkcrawl-executor",
}
ALWAYS = {
    # A second copy of a fetch task would ask every site twice.
    "spark.speculation": "false",
    # Or a task would end as soon as its driver was submitted.
    "spark.kubernetes.submission.waitAppCompletion": "true",
    "spark.yarn.submit.waitAppCompletion": "true",
}


def crawl_dag(
    dag_id: str,
    *,
    application: str,
    crawl: str,
    seeds: Sequence[str],
    conf: Mapping[str, str],
    rounds: int = 1,
    schedule: str | None = "@hourly",
    retry_delay: timedelta = timedelta(minutes=5),
) -> DAG:
    """Crawls, then frees space. The connection `spark_default` says where Spark runs."""

    def task(command: str, *arguments: str, after: str = "all_success") -> SparkSubmitOperator:
        return SparkSubmitOperator(
            task_id=command,
            name=f"{dag_id}-{command}",
            application=application,
            application_args=[command, crawl, *arguments, "--run-id", RUN_ID],
            conf={**UNLESS_GIVEN, **conf, **ALWAYS},
            trigger_rule=after,
            # On Kubernetes spark-submit exits with 0 when the driver fails. The operator goes by
            # the pod's exit code instead, but only if it knows of the cluster mode.
            deploy_mode=conf.get("spark.submit.deployMode"),
            # A retry submits anew, and takes the crawl over from a driver that still runs.
            durable=False,
            retries=3,
            retry_delay=retry_delay,
        )

    start = datetime(2026, 1, 1, tzinfo=UTC)
    with DAG(dag_id, schedule=schedule, start_date=start, catchup=False, max_active_runs=1) as dag:
        seed_arguments = ["--seeds", *seeds] if seeds else []
        crawling = task("crawl", *seed_arguments, "--rounds", str(rounds))
        # A crawl that failed on a full disk needs the space most.
        freeing = task("vacuum", after="all_done")
        crawling >> freeing
        # A run ends as its last tasks do, so a good vacuum alone would hide a failed crawl.
        [crawling, freeing] >> EmptyOperator(task_id="done")
    return dag


dag = crawl_dag(
    "sparkcrawl",
    application="hdfs:///apps/sparkcrawl/application.py",
    crawl="hdfs:///crawls/main",
    seeds=["hdfs:///crawls/seeds.txt"],
    conf={
        "spark.archives": "hdfs:///apps/sparkcrawl/environment.tar.gz#environment",
        "spark.pyspark.python": "./environment/bin/python",
        "spark.executor.memoryOverhead": "2g",  # for each of an executor's cores
    },
)
