"""TLS and HTTP/2, against nginx where it is installed."""

import os
import socket
import ssl
import threading
import time
from types import SimpleNamespace

import pytest
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes

from sparkcrawl.config import Fetch
from sparkcrawl.errors import InputError
from sparkcrawl.web.http import tls
from sparkcrawl.web.http.network import check_fetch_settings
from tests.support.client import get, get_all
from tests.support.fetching import cached_robots, fetch
from tests.support.nginx import PROGRAM, running_nginx, write_certificates
from tests.support.web import Web

LARGE = os.urandom(1000).hex().encode() * 10_000  # more than a flow-control window
SERVERS = {
    "modern": """ssl http2;
        keepalive_requests 3; gzip on; gzip_min_length 1;
        location / { return 200 "$server_protocol $connection_requests $http_cookie"; }
        location /large { gzip off; }
        location /moved { add_header Set-Cookie a=1; add_header Set-Cookie b=2; return 302 /; }
        location /posted { return 200 "$server_protocol $request_method $content_length"; }
        location /dropped { return 444; }""",
    "old": """ssl;
        ssl_protocols TLSv1.2; ssl_ciphers ECDHE-ECDSA-AES128-SHA;
        return 200 "$server_protocol $ssl_cipher";""",
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """An authority's bundle, and its certificate for a.test as a file and as a TLS context."""
    folder = tmp_path_factory.mktemp("tls")
    write_certificates(folder)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "site.pem")
    return SimpleNamespace(folder=folder, bundle=str(folder / "ca.pem"), context=context)


@pytest.fixture(scope="module")
def nginx(site):
    if not PROGRAM:
        pytest.skip("needs nginx")
    (site.folder / "large").write_bytes(LARGE)
    with running_nginx(site.folder, SERVERS) as ports:
        yield SimpleNamespace(**{name: f"https://a.test:{port}" for name, port in ports.items()})


def test_http2_connection_is_kept_until_the_server_retires_it(nginx, site):
    results = get_all([nginx.modern] * 5, ca_bundle=site.bundle)
    assert [each.body.split() for each in results] == [
        [b"HTTP/2.0", b"%d" % count] for count in (1, 2, 3, 1, 2)
    ]
    assert results[0].headers["content-encoding"] == "gzip"


def test_http2_carries_redirects_and_cookies_and_logs_none(nginx, site, caplog):
    caplog.set_level("DEBUG")
    moved, page = get_all([f"{nginx.modern}/moved", nginx.modern], ca_bundle=site.bundle)
    assert (moved.status, moved.location) == (302, f"{nginx.modern}/")
    assert page.body == b"HTTP/2.0 2 a=1; b=2"
    assert "opened an HTTP/2 connection" in caplog.text
    assert "a=1" not in caplog.text


@pytest.mark.parametrize("size", [0, 10, 64_000])
def test_http2_carries_a_post(nginx, site, size):
    results = get_all([f"{nginx.modern}/posted"] * 2, post=b"x" * size, ca_bundle=site.bundle)
    assert [each.body for each in results] == [b"HTTP/2.0 POST %d" % size] * 2


def test_http2_body_is_whole_or_cut_at_the_limit(nginx, site):
    urls = [f"{nginx.modern}/large", nginx.modern]
    whole, _ = get_all(urls, limit=len(LARGE), ca_bundle=site.bundle)
    cut, following = get_all(urls, limit=1000, ca_bundle=site.bundle)
    assert (whole.body == LARGE, whole.truncated) == (True, False)
    assert (cut.body, cut.truncated, following.status) == (LARGE[:1000], True, 200)


def test_dropped_http2_stream_costs_one_result(nginx, site):
    dropped, page = get_all([f"{nginx.modern}/dropped", nginx.modern], ca_bundle=site.bundle)
    assert (dropped.status, bool(dropped.failure), page.status) == (None, True, 200)


def test_old_cipher_that_browsers_accept_is_accepted(nginx, site):
    assert get(nginx.old, ca_bundle=site.bundle).body == b"HTTP/1.1 ECDHE-ECDSA-AES128-SHA"


def test_server_that_refuses_http2_is_asked_over_http1_after_the_delay(site):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(site.folder / "site.pem")
    context.set_alpn_protocols(["h2", "http/1.1"])
    asked = []

    def serve(listener):
        for _ in range(2):
            with context.wrap_socket(listener.accept()[0], server_side=True) as connection:
                request = connection.recv(4096)
                asked.append((connection.selected_alpn_protocol(), time.time()))
                if asked[-1][0] == "h2":
                    server = H2Connection(H2Configuration(client_side=False))
                    server.initiate_connection()
                    server.receive_data(request)
                    server.reset_stream(1, ErrorCodes.HTTP_1_1_REQUIRED)
                    connection.sendall(server.data_to_send())
                    connection.recv(4096)
                else:  # with no length, and no proper end to TLS
                    connection.sendall(b"HTTP/1.0 200 OK\r\n\r\nthe page")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        origin = f"https://a.test:{listener.getsockname()[1]}"
        rows = [cached_robots("a.test", origin=origin), f"{origin}/"]
        result = fetch(rows, ca_bundle=site.bundle, delay=0.1, allow_private=True)
    assert [(row.body, row.truncated) for row in result.content] == [(b"the page", False)]
    assert [protocol for protocol, _ in asked] == ["h2", "http/1.1"]
    assert asked[1][1] - asked[0][1] >= 0.1


def test_proxy_may_speak_tls(site):
    with Web(tls=site.context) as web:
        web.page("http://b.test/")
        proxy = f"https://a.test:{web.port}"
        assert get("http://b.test/", proxy=proxy, ca_bundle=site.bundle).status == 200


@pytest.fixture
def moved_python(monkeypatch):
    """As in an unpacked environment: OpenSSL's built-in paths lead nowhere."""
    monkeypatch.setenv("SSL_CERT_FILE", "/no/such/cert.pem")
    monkeypatch.setenv("SSL_CERT_DIR", "/no/such/certs")
    monkeypatch.setattr(tls, "SYSTEM_BUNDLES", ())


def test_moved_python_trusts_the_public_authorities(moved_python):
    assert tls.tls_context(None).cert_store_stats()["x509_ca"] > 100


@pytest.mark.parametrize("source", ["certifi", "system", "variable"])
def test_each_source_of_authorities_is_trusted(site, moved_python, monkeypatch, source):
    if source == "certifi":
        monkeypatch.setattr("certifi.where", lambda: site.bundle)
    elif source == "system":
        monkeypatch.setattr(tls, "SYSTEM_BUNDLES", ["/no/such/bundle", site.bundle])
    else:
        monkeypatch.setenv("SSL_CERT_FILE", site.bundle)
    with Web(tls=site.context) as web:
        assert get(f"https://a.test:{web.port}/").status == 404


def test_own_bundle_holds_the_only_authorities(site):
    assert tls.tls_context(site.bundle).cert_store_stats()["x509_ca"] == 1


def test_fetch_with_no_authority_refuses_to_start(moved_python, monkeypatch):
    monkeypatch.setattr("certifi.where", lambda: os.devnull)
    with pytest.raises(InputError, match="no certificate authority"):
        check_fetch_settings(Fetch())
