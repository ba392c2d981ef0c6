"""The metrics against Debian's promtool and Pushgateway."""

import subprocess
from urllib.request import urlopen

import pytest
from prometheus_client import CollectorRegistry, Summary, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from sparkcrawl.cli.main import main
from sparkcrawl.errors import CrawlError
from sparkcrawl.metrics.prometheus import crawl_registry, metric_group, prometheus_text, push
from tests.support import installs
from tests.support.crawls import crawl_of
from tests.support.rounds import long_crawl, rounds_of
from tests.support.web import Web

pytestmark = pytest.mark.integration

TOTALS = {"hosts": 4, "fetched": 9}


@pytest.fixture(scope="module")
def programs():
    return installs.debian_files("prometheus", "prometheus", "prometheus-pushgateway") / "usr/bin"


@pytest.fixture
def gateway(programs, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    port = installs.free_port()
    command = [
        programs / "prometheus-pushgateway",
        f"--web.listen-address=127.0.0.1:{port}",
        "--persistence.file=",
    ]
    with installs.server(command, ready=port, log=tmp_path / "gateway.log"):
        yield f"http://127.0.0.1:{port}"


def samples(text, **group):
    """The crawler's samples that have the group's labels, without the gateway's own."""
    added = ("job", "crawl", "instance")
    return {
        (sample.name, *(v for k, v in sample.labels.items() if k not in added)): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name.startswith("sparkcrawl_") and group.items() <= sample.labels.items()
    }


def lint(programs, text):
    check = [programs / "promtool", "check", "metrics"]
    result = subprocess.run(check, input=text.encode(), capture_output=True, timeout=60)
    return result.returncode, result.stdout + result.stderr


def scrape(gateway):
    with urlopen(f"{gateway}/metrics", timeout=30) as response:
        return response.read().decode()


@pytest.mark.parametrize(
    "rounds",
    [rounds_of(), long_crawl(70), rounds_of((1, "fetch", {'reason.é"\\\n': 1}))],
    ids=["empty", "long", "odd label"],
)
def test_promtool_finds_no_fault(programs, rounds):
    assert lint(programs, prometheus_text(rounds, TOTALS, 1)) == (0, b"")


def test_the_command_pushes_what_it_prints(programs, gateway, spark, tmp_path, capsys):
    with Web() as web:
        web.page("http://a.test/")
        crawl_of(spark, tmp_path / "news", web).crawl("http://a.test/", rounds=1)

    assert main(["metrics", str(tmp_path / "news"), "--push", gateway]) == 0
    printed = capsys.readouterr().out
    assert lint(programs, printed) == (0, b"")
    assert samples(printed)["sparkcrawl_documents_total", "indexed"] == 1
    assert samples(scrape(gateway), crawl="news") == samples(printed)


def test_each_crawl_keeps_its_own_group_and_a_push_replaces_it(gateway):
    long, empty = (crawl_registry(rounds, TOTALS, 1) for rounds in (long_crawl(5), rounds_of()))
    odd = 'my "crawl"/é?'
    push(metric_group(gateway, "news"), long)
    push(metric_group(gateway, odd), long)
    push(metric_group(gateway, "news"), empty)

    assert samples(scrape(gateway), job="sparkcrawl", crawl=odd) == samples(
        generate_latest(long).decode()
    )
    assert samples(scrape(gateway), job="sparkcrawl", crawl="news") == samples(
        generate_latest(empty).decode()
    )


def test_a_refusal_carries_the_gateways_reason(gateway):
    clashing = CollectorRegistry()
    Summary("sparkcrawl_hosts", "Of another type.", registry=clashing)
    push(metric_group(f"{gateway}/metrics/job/other", "news"), clashing)
    with pytest.raises(CrawlError, match=r"answered 400: .*inconsistent"):
        push(metric_group(gateway, "news"), crawl_registry(rounds_of(), TOTALS, 0))
