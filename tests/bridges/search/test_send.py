"""What a real server does only under strain. The rest is in the integration tests."""

import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme

from sparkcrawl.bridges.search.send import prepare
from sparkcrawl.config import Index
from sparkcrawl.errors import CrawlError, InputError
from tests.support.installs import free_port
from tests.support.search_engines import deletion, document, send_rows

A, B, C = (f"http://a.test/{name}" for name in "abc")
HANG_UP = (None, {}, {})


class Scripted(BaseHTTPRequestHandler):
    """Gives the script's replies in order. After those, every change succeeds."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        lines = map(json.loads, self.rfile.read(int(self.headers["Content-Length"])).splitlines())
        actions = (line.get("index") or line.get("delete") for line in lines)
        urls = [action.get("_id") for action in actions if action]
        self.server.batches.append(urls)
        self.server.authorization = self.headers["Authorization"]
        status, headers, content = next(self.server.script, None) or bulk(*[200] * len(urls))
        if status is None:
            self.close_connection = True
            return
        body = json.dumps(content).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def bulk(*statuses):
    errors = {status: {"error": {"type": f"e{status}", "reason": "a\nb"}} for status in statuses}
    items = [{"status": s, **(errors[s] if s >= 400 else {})} for s in statuses]
    return 200, {}, {"items": [{"index": item} for item in items]}


@contextmanager
def serving(*script, tls=None):
    with HTTPServer(("127.0.0.1", 0), Scripted) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.script, server.batches = iter(script), []
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/pages"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def send(server, rows=None, engine="opensearch", **options):
    settings = Index(engine, server.url, retry_delay=0.001, **options)
    return send_rows(rows or [document(A), document(B), deletion(C)], settings)


def test_requests_are_bounded_in_documents_and_in_bytes():
    with serving() as server:
        send(server, batch_size=2)
        send(server, [document(A, text="x" * 2000), document(B), document(C)], batch_bytes=1000)
    assert server.batches == [[A, B], [C], [A], [B, C]]


def test_only_the_items_that_the_server_was_too_busy_for_are_repeated():
    with serving(bulk(429, 400, 503), bulk(200, 429)) as server:
        assert send(server) == {B: "e400: a b"}
    assert server.batches == [[A, B, C], [A, C], [C]]


def test_a_server_that_stays_busy_fails_the_step():
    with serving(*[bulk(429)] * 3) as server, pytest.raises(CrawlError, match=r"e429: a b$"):
        send(server, [document(A)], retries=2)
    assert len(server.batches) == 3


def test_a_request_is_repeated_after_a_hang_up_and_after_the_wait_asked_for(monkeypatch):
    pauses = []
    monkeypatch.setattr("time.sleep", pauses.append)
    script = HANG_UP, (429, {"Retry-After": "7"}, {}), (503, {"Retry-After": "9999"}, {})
    with serving(*script) as server:
        assert send(server) == {}
    assert server.batches == [[A, B, C]] * 4
    assert pauses[-2:] == [7, 60]


def test_a_request_is_repeated_so_often_whatever_retry_after_says():
    busy = 503, {"Retry-After": "soon"}, {"error": "overloaded"}
    with serving(*[busy] * 9) as server, pytest.raises(CrawlError, match=r"HTTP 503 overloaded$"):
        send(server, retries=2)
    assert len(server.batches) == 3


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((401, {}, {}), "check SPARKCRAWL_INDEX_USER"),
        ((403, {}, {"error": {"reason": "no permission"}}), "HTTP 403 no permission"),
        ((307, {"Location": "/elsewhere"}, {}), "HTTP 307"),
        ((200, {}, "a login page"), "not this engine's"),
        (bulk(200), "1 results came for 3 changes"),
    ],
)
def test_an_answer_that_will_not_improve_fails_at_once(reply, message):
    with serving(reply) as server, pytest.raises(CrawlError, match=message):
        send(server)
    assert len(server.batches) == 1


@pytest.mark.parametrize(
    ("engine", "reply"),
    [
        ("solr", (400, {}, {"error": {"msg": "no route"}})),
        ("solr", (200, {}, {"responseHeader": {"errors": [{"message": "no route"}]}})),
        ("opensearch", (413, {}, {"error": "no route"})),
    ],
)
def test_a_deletion_is_never_written_off(engine, reply):
    with serving(*[reply] * 3) as server, pytest.raises(CrawlError, match=f"delete {C}: .*route"):
        send(server, [document(A), deletion(C)], engine)


@pytest.mark.parametrize("engine", ["opensearch", "solr"])
def test_a_server_that_is_down_gets_one_line(engine):
    settings = Index(engine, f"http://127.0.0.1:{free_port()}/pages", retry_delay=0.001)
    message = rf"^cannot write to {engine} at {settings.url}: no answer \(.*refused\)$"
    with pytest.raises(CrawlError, match=message):
        prepare(settings)
    with pytest.raises(CrawlError, match=message):
        send_rows([document(A)], settings)


@pytest.mark.parametrize(
    ("engine", "variables", "header"),
    [
        ("opensearch", {}, None),
        ("opensearch", {"USER": "me", "PASSWORD": "pä:ss"}, "Basic bWU6cMOkOnNz"),
        ("opensearch", {"TOKEN": "abc\n"}, "Bearer abc"),
        ("elasticsearch", {"TOKEN": "abc"}, "ApiKey abc"),
    ],
)
def test_credentials_come_from_the_environment(monkeypatch, engine, variables, header):
    for name, value in variables.items():
        monkeypatch.setenv(f"SPARKCRAWL_INDEX_{name}", value)
    with serving() as server:
        send(server, engine=engine)
    assert server.authorization == header


def test_no_error_repeats_a_secret(monkeypatch):
    with pytest.raises(InputError, match="must hold no credentials") as in_url:
        Index("solr", "http://me:hunter2@127.0.0.1/solr/pages")
    monkeypatch.setenv("SPARKCRAWL_INDEX_TOKEN", "hunter2\nmore")
    with serving() as server, pytest.raises(InputError, match="one line") as in_token:
        send(server)
    assert "hunter2" not in f"{in_url.value} {in_token.value}"


def test_tls_is_verified(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    bundle = tmp_path / "ca.pem"
    authority.cert_pem.write_to_path(bundle)
    with serving(tls=context) as server:
        with pytest.raises(CrawlError, match=r"see index\.ca_bundle"):
            send(server)
        with pytest.raises(InputError, match=r"^index\.ca_bundle: cannot read"):
            send(server, ca_bundle=str(tmp_path / "missing.pem"))
        send(server, ca_bundle=str(bundle))
    assert server.batches == [[A, B, C]]


@pytest.mark.parametrize(
    "url", [None, "localhost:9200/pages", "http://localhost:9200", "http://localhost:x/pages"]
)
def test_the_url_must_name_a_server_and_an_index(url):
    with pytest.raises(InputError, match=r"index\.url"):
        Index("opensearch", url)
