"""Crawls over HTTPS on several machines, with their state on S3, and faults in the network."""

import json
import ssl
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

from sparkcrawl.store.buckets import LEAST_URLS
from tests.deploy.submitting import succeeded
from tests.integration.deploy.standalone import standalone
from tests.support.web import Web

pytestmark = pytest.mark.integration

HOSTS = [f"site-{n}.test" for n in range(6)]
PATHS = ["/", *(f"/{n}" for n in range(1, 40))]
DELAY = 0.3
DRIVER_PORT = 7100

SETTINGS = """
[fetch]
resolver = "names:resolve"
allow_private = true
ca_bundle = "{authority}"
delay = {delay}
driver_port = {port}

[generate]
host_filter = "host NOT LIKE 'idle-%'"
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with standalone(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def web(cluster, tmp_path):
    """Each site is a tree, whose pages also link to the idle hosts."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(*HOSTS).configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    with cluster.services.entered():
        web = Web(address=cluster.services.address, tls=context)
    for host in HOSTS:
        for n, path in enumerate(PATHS):
            web.page(f"https://{host}{path}", links=[*PATHS[3 * n + 1 : 3 * n + 4], idle_url(n)])
    with web:
        yield web


@pytest.fixture
def run(cluster, web, tmp_path):
    """Runs a command on this test's crawl."""
    names, settings = tmp_path / "names.py", tmp_path / "crawl.toml"
    names.write_text(f"def resolve(host): return [{cluster.services.address!r}]")
    authority = tmp_path / "authority.pem"
    settings.write_text(SETTINGS.format(authority=authority, delay=DELAY, port=DRIVER_PORT))

    def run(command, *arguments):
        words = [command, f"s3a://crawls/{tmp_path.name}", *arguments, "--config", settings]
        return cluster.submit(*words, options=["--py-files", names])

    return run


def idle_url(number):
    return f"https://idle-{number // 50}.test/{number}"


def seeds(web):
    return [f"https://{host}:{web.port}/" for host in HOSTS]


def times_asked(web):
    return Counter((request.host, request.path) for request in web.requests())


def wait_until(condition, crawling):
    while not condition():
        assert not crawling.done(), crawling.result().stderr[-6000:]
        time.sleep(0.05)


def test_a_large_crawl_loses_nothing_and_stays_polite_when_an_executor_is_cut_off(
    cluster, web, run, tmp_path
):
    """The executor still reaches the sites and the store, and returns once it has been replaced."""
    file = tmp_path / "seeds.txt"
    file.write_text("\n".join([*seeds(web), *map(idle_url, range(LEAST_URLS))]))
    lost = f"ip saddr {cluster.workers[0].address}"
    with ThreadPoolExecutor(1) as pool:
        crawling = pool.submit(run, "crawl", "--seeds", file, "--follow")
        wait_until(lambda: {it.host for it in web.requests(path="/5")} == set(HOSTS), crawling)
        with cluster.driver.dropping(lost), cluster.services.dropping(f"{lost} tcp dport 7077"):
            wait_until(lambda: max(times_asked(web).values()) > 1, crawling)
        succeeded(crawling.result())

    asked = times_asked(web)
    assert asked.keys() == {(host, path) for host in HOSTS for path in PATHS}
    assert set(asked.values()) == {1, 2}
    repeated = {host for (host, _), times in asked.items() if times == 2}
    assert repeated < set(HOSTS), "the other executor's work was kept"
    assert all(asked[host, PATHS[-1]] == 1 for host in repeated), "the lost one stopped by itself"
    assert min(gap for host in HOSTS for gap in web.gaps(host)) >= DELAY

    query = """SELECT (SELECT count(*) FROM documents WHERE main_text LIKE '%The page%') documents,
        (SELECT count_if(outcome = 'fetched') FROM fetches) fetches,
        count(*) urls, count_if(status = 'fetched') fetched,
        count_if(host LIKE 'idle-%' AND score > 1) linked FROM crawldb"""
    pages = len(asked)
    assert json.loads(succeeded(run("sql", query, "--format", "json"))) == {
        **dict.fromkeys(["documents", "fetches", "fetched"], pages),
        "urls": LEAST_URLS + pages,
        "linked": len(PATHS),
    }
    succeeded(run("check"))


@pytest.mark.parametrize("blocked", [2, 1], ids=["all executors", "one executor"])
def test_a_blocked_port_is_one_message_before_any_request(cluster, web, run, blocked):
    addresses = [worker.address for worker in cluster.workers[:blocked]]
    with cluster.driver.dropping(f"ip saddr {{ {', '.join(addresses)} }} tcp dport {DRIVER_PORT}"):
        refused = run("crawl", "--seeds", *seeds(web), "--follow")
    assert (refused.returncode, web.log) == (1, []), refused.stderr[-6000:]
    said = refused.stdout + refused.stderr
    (message,) = [line for line in said.splitlines() if "driver_port" in line]
    assert f"{cluster.driver.address}:{DRIVER_PORT}" in message
    assert "Traceback" not in said and "Exception" not in said
