import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from prometheus_client import CollectorRegistry, Gauge

from sparkcrawl.errors import CrawlError, InputError
from sparkcrawl.metrics.prometheus import PASSWORD, USER, metric_group, push


def gauge(value):
    registry = CollectorRegistry()
    Gauge("a", "A gauge.", registry=registry).set(value)
    return registry


class Recorder(BaseHTTPRequestHandler):
    def do_PUT(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.pushes.append(
            (self.path, self.headers.get("Authorization"), body.splitlines()[-1])
        )
        self.wfile.write(self.server.answer)


@pytest.fixture
def gateway(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv(USER, raising=False)
    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.pushes, server.answer = [], b"HTTP/1.0 200 OK\r\n\r\n"
        server.address = f"127.0.0.1:{server.server_port}"
        server.group = metric_group(f"{server.address}/metrics/job/j", "news")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("address", "gateway", "job", "labels"),
    [
        ("gate.test:9091", "http://gate.test:9091", "sparkcrawl", {"crawl": "news"}),
        ("http://gate.test/metrics", "http://gate.test", "sparkcrawl", {"crawl": "news"}),
        ("https://gate.test/p/", "https://gate.test/p", "sparkcrawl", {"crawl": "news"}),
        ("http://gate.test/metrics/job/mine/a/b%2Bc", "http://gate.test", "mine", {"a": "b+c"}),
        ("gate.test/metrics/job@base64/YS9i/c@base64/=", "http://gate.test", "a/b", {"c": ""}),
    ],
)
def test_a_crawl_has_its_own_group_unless_the_address_names_one(address, gateway, job, labels):
    assert metric_group(address, "news") == (gateway, job, labels)


def test_a_label_with_no_value_is_refused():
    with pytest.raises(InputError, match="JOB/LABEL/VALUE"):
        metric_group("gate.test/metrics/job/mine/a", "news")


def test_a_space_in_the_crawls_name_does_not_become_a_plus(gateway):
    push(metric_group(gateway.address, "my news"), gauge(1))
    assert gateway.pushes[0][0] == "/metrics/job/sparkcrawl/crawl@base64/bXkgbmV3cw=="


@pytest.mark.parametrize(
    "address", ["", "file:///x", "gate.test:port", "http://[", "a..test", "a.test/?x", "a b.test"]
)
def test_what_is_no_address_is_refused(address):
    with pytest.raises(InputError, match="HOST:PORT"):
        metric_group(address, "news")


def test_a_password_in_the_address_is_refused_and_not_repeated():
    with pytest.raises(InputError, match=PASSWORD) as refusal:
        metric_group("http://me:hunter2@gate.test", "news")
    assert "hunter2" not in str(refusal.value)


def test_credentials_come_from_the_environment(gateway, monkeypatch):
    push(gateway.group, gauge(1))
    monkeypatch.setenv(USER, "me")
    monkeypatch.setenv(PASSWORD, "pw")
    push(gateway.group, gauge(2))
    assert gateway.pushes == [
        ("/metrics/job/j", None, b"a 1.0"),
        ("/metrics/job/j", "Basic bWU6cHc=", b"a 2.0"),
    ]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (b"HTTP/1.0 400 Bad\r\n\r\nwrong\ntype\n", "answered 400: wrong type$"),
        (b"HTTP/1.0 401 No\r\n\r\n", f"answered 401: check {USER}"),
        (b"HTTP/1.0 302 Moved\r\nLocation: /login\r\n\r\n", "answered 302"),
        (b"", "cannot reach the Pushgateway at 127.0.0.1"),
    ],
)
def test_a_push_that_did_not_land_fails_in_one_line(gateway, answer, message):
    gateway.answer = answer
    with pytest.raises(CrawlError, match=message):
        push(gateway.group, gauge(1))
    assert len(gateway.pushes) == 1
