"""Real processes die or freeze at 100 random moments, and the crawl stays polite."""

import random
import signal
import sys
import time
from contextlib import contextmanager, suppress
from itertools import pairwise

import psutil
import pytest

from sparkcrawl.demo.server import Reply
from tests.deploy.submitting import QUICK_JVM, conf, users_environment
from tests.support.crawls import crawl_of
from tests.support.deaths import killed_at_the_end, wait_for
from tests.support.installs import ROOT
from tests.support.web import Web

# These mostly wait, so they run beside the other Spark tests.
pytestmark = pytest.mark.xdist_group("waiting")

DELAY = 0.2
LEARNT_WITHIN = 5  # seconds; a fault sooner after a response may lose what it said
STEADY = ("a.test", "b.test", "c.test")
TIRING = [f"tiring{number}.test" for number in range(20)]
# A new driver or executor costs a JVM's start, and a new Python worker next to nothing.
DRIVER_KILLS = 6
TASK_FAULTS = ["kill executor"] * 5 + ["freeze executor"] * 5 + ["kill worker"] * 84
CLUSTER = {
    "spark.executor.extraJavaOptions": QUICK_JVM,
    "spark.python.daemon.module": "sparkcrawl.spark.daemon",  # a new worker has nothing to import
    "spark.task.maxFailures": 1000,
    "spark.stage.maxConsecutiveAttempts": 1000,  # an executor takes its shuffle files with it
    "spark.deploy.maxExecutorRetries": -1,
    "spark.locality.wait": 0,
    "spark.executor.heartbeatInterval": "1s",
    "spark.storage.blockManagerHeartbeatTimeoutMs": "8s",
    "spark.network.timeoutInterval": "1s",
}


class StrictWeb(Web):
    """Every site has a Crawl-delay, and one after another asks for a day's rest."""

    def __init__(self):
        super().__init__()
        self.faults = []  # their times
        self._refusals = {}
        for host in (*STEADY, *TIRING):
            self.site(host, lambda *_: "<p>")
            self.robots(host, f"User-agent: *\nCrawl-delay: {DELAY}")
        self.robots("slow.test", "User-agent: *\nCrawl-delay: 86400")

    def tire_next_host(self):
        host = TIRING[len(self._refusals)]
        times = self._refusals[host] = []
        self.site(
            host, lambda *_: times.append(time.time()) or Reply(429, {"Retry-After": "86400"})
        )
        wait_for(lambda: times)

    def wait_for_new_attempt(self):
        """Nothing is committed, so each attempt starts from robots.txt."""
        since = len(self.log)
        wait_for(lambda: any(each.path == "/robots.txt" for each in self.log[since:]))
        since = len(self.log)
        wait_for(
            lambda: set(STEADY) <= {r.host for r in self.log[since:] if r.path != "/robots.txt"}
        )

    def assert_polite(self):
        assert self.paths("slow.test", robots=True) == ["/robots.txt"]
        for times in self._refusals.values():
            for told, _asked_again in pairwise(times):
                assert any(-DELAY < fault - told < LEARNT_WITHIN for fault in self.faults)
        assert min(gap for host in (*STEADY, *TIRING) for gap in self.gaps(host)) >= DELAY


@pytest.fixture
def web(spark, tmp_path):
    with StrictWeb() as served:
        crawl = crawl_of(spark, tmp_path / "crawl", served, {"partition.count": 1})
        crawl.inject(
            [f"http://{host}/{n}" for host in (*STEADY, *TIRING, "slow.test") for n in range(500)]
        )
        crawl.generate()
        yield served
        served.assert_polite()


@contextmanager
def fetching(web, folder, master, **properties):
    command = [ROOT / "spark-submit.sh", "local", "--master", master, *conf(properties), "--"]
    command += ["fetch", folder / "crawl", f"--set=fetch.proxy={web.proxy}", "--set=fetch.delay=0"]
    environment = users_environment(
        folder, SPARKCRAWL_PYTHON=sys.executable, SPARK_SUBMIT_OPTS=QUICK_JVM, PYTHONPATH=ROOT
    )
    with (
        (folder / "output.log").open("a") as log,
        killed_at_the_end(command, env=environment, stdout=log, stderr=log) as driver,
    ):
        web.wait_for_new_attempt()
        yield driver


def worker_at_work(driver, web):
    """The Python worker that is connected to the web."""
    for process in driver.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if any(
                each.raddr and each.raddr.port == web.port for each in process.net_connections()
            ):
                return process
    return None


@pytest.mark.slow
def test_the_driver_is_killed(web, tmp_path):
    chance = random.Random(1)
    for kill in range(DRIVER_KILLS):
        with fetching(web, tmp_path, "local[2]"):
            web.tire_next_host()
            time.sleep(chance.uniform(0, 3) + (0 if kill % 2 else LEARNT_WITHIN))
            web.faults.append(time.time())
    with fetching(web, tmp_path, "local[2]"):
        time.sleep(2 * DELAY)


@pytest.mark.parametrize(
    "step", [pytest.param(3, marks=pytest.mark.slow), pytest.param(1, marks=pytest.mark.long)]
)
def test_executors_and_their_workers_are_killed_or_frozen(web, tmp_path, step):
    faults = TASK_FAULTS[::step]
    chance = random.Random(2)
    with fetching(web, tmp_path, "local-cluster[2,1,2048]", **CLUSTER) as driver:
        for number, fault in enumerate(chance.sample(faults, len(faults))):
            if number % 5 == 0:
                web.tire_next_host()
            time.sleep(chance.uniform(0, 2 * DELAY))
            worker = wait_for(lambda: worker_at_work(driver, web))
            executor = next(each for each in worker.parents() if each.name() == "java")
            # A frozen executor's Python worker lives on, and goes on with its list.
            victim = worker if fault == "kill worker" else executor
            victim.send_signal(signal.SIGSTOP if fault == "freeze executor" else signal.SIGKILL)
            web.faults.append(time.time())
            web.wait_for_new_attempt()
