"""A standalone Spark cluster, with its driver and each of two workers on a machine of its own."""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyspark

from tests.deploy.submitting import QUICK_JVM, conf, submit, users_environment
from tests.integration.deploy import servers, software
from tests.integration.deploy.machines import Machine, network
from tests.support.installs import server

HOME = Path(pyspark.__file__).parent


@dataclass
class Cluster:
    folder: Path
    services: Machine  # Spark's master and the store
    driver: Machine
    workers: list[Machine]
    store: servers.S3

    @property
    def master(self):
        return f"spark://{self.services.address}:7077"

    def submit(self, *command, options=()):
        connector = software.s3_connector() / "*"
        properties = {
            **{f"spark.hadoop.{name}": value for name, value in self.store.settings().items()},
            "spark.driver.host": self.driver.address,
            "spark.driver.bindAddress": self.driver.address,
            "spark.driver.extraClassPath": connector,
            "spark.executor.extraClassPath": connector,
            "spark.executor.extraJavaOptions": QUICK_JVM,
            "spark.cores.max": len(self.workers),
            "spark.scheduler.minRegisteredResourcesRatio": 1,
            # Spark would wait two minutes for an executor that has gone silent.
            "spark.network.timeout": "30s",
            "spark.network.timeoutInterval": "5s",
            "spark.executor.heartbeatInterval": "3s",
        }
        spark = ["--master", self.master, *conf(properties), *options]
        with self.driver.entered():
            own = _on(self.driver, self.folder)
            return submit(self.folder, "local", *spark, "--", *command, **own)


@contextmanager
def standalone(folder):
    software.minio(), software.s3_connector()  # the machines cannot install anything
    with network(4) as (services, driver, *workers), ExitStack() as running:
        with services.entered():
            store = running.enter_context(servers.s3(folder, services.address))
        cluster = Cluster(folder, services, driver, workers, store)
        running.enter_context(_daemon(services, folder, "master.Master", says="ALIVE"))
        for worker in workers:
            size = ["--cores", 1, "--memory", "2g", "--work-dir", folder / worker.address]
            arguments = ["worker.Worker", *size, cluster.master]
            running.enter_context(
                _daemon(worker, folder, *arguments, says="Successfully registered")
            )
        yield cluster


def _on(machine, folder):
    """The environment's proxies are out of reach, and the machines share no scratch folder."""
    scratch = folder / f"scratch-{machine.address}"
    scratch.mkdir(exist_ok=True)
    return {"SPARK_LOCAL_IP": machine.address, "SPARK_LOCAL_DIRS": scratch, "NO_PROXY": "*"}


@contextmanager
def _daemon(machine, folder, kind, *arguments, says):
    command = [HOME / "bin" / "spark-class", f"org.apache.spark.deploy.{kind}"]
    command += ["--host", machine.address, *arguments]
    spark = {"SPARK_HOME": HOME, "SPARK_DAEMON_JAVA_OPTS": QUICK_JVM}
    environment = users_environment(folder, **spark, **_on(machine, folder))
    log = folder / f"{machine.address}.log"
    with ExitStack() as running:
        with machine.entered():
            options = {"log": log, "env": environment, "cwd": folder}
            running.enter_context(server(command, ready=lambda: says in log.read_text(), **options))
        yield
