import socket
import ssl
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

from sparkcrawl.config import Fetch
from sparkcrawl.errors import InputError
from sparkcrawl.web.http.network import check_fetch_settings
from tests.support.fetching import cached_robots, fetch
from tests.support.web import Web


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"agent": "my bot/1"}, "fetch.agent"),
        ({"contact": "a\r\nX: y"}, "fetch.contact"),
        ({"user_agent": "a\r\nX: y"}, "fetch.user_agent"),
        ({"proxy": "socks5://me:hunter2@p.test:1"}, "fetch.proxy must look like"),
        ({"proxy": "http://me:hunter2@p.test:port"}, "fetch.proxy must look like"),
        ({"proxy": "http://me:${NOT_SET}@p.test"}, "environment variable NOT_SET"),
        ({"ca_bundle": "/no/such.pem"}, "No such file"),
        ({"ca_bundle": __file__}, "not a file of PEM certificates"),
        ({"resolver": "nowhere:f"}, "fetch.resolver"),
        ({"headers": {"a.test": {"X-Key": "${NOT_SET}"}}}, "environment variable NOT_SET"),
        ({"headers": {"a.test": {"X-Key": "hunter2\nX: y"}}}, "one line"),
        ({"headers": {"a.test": {"X Key": "1"}}}, "not a header"),
        ({"headers": {"a.test/path": {"X-Key": "1"}}}, "not a host"),
        ({"headers": {"*.a.test": {"X-Key": "1"}}}, "not a host"),
        ({"headers": {"me:hunter2@a.test": {"X-Key": "1"}}}, "user or password"),
    ],
)
def test_bad_setting_is_named_without_its_secret(settings, message):
    with pytest.raises(InputError, match=message) as caught:
        check_fetch_settings(Fetch(**settings))
    assert "hunter2" not in str(caught.value)


def test_user_agent_names_the_product_and_a_contact(web):
    fetch(["http://a.test/"], proxy=web.proxy, agent="mybot", contact="https://me.test/bot")
    (agent,) = {request.headers["user-agent"] for request in web.log}
    assert agent.startswith("mybot")
    assert agent.endswith(" (+https://me.test/bot)")


def test_own_user_agent_is_sent_whole_and_robots_txt_still_goes_by_the_agent(web):
    web.robots("a.test", "User-agent: mybot\nDisallow: /")
    result = fetch(["http://a.test/"], proxy=web.proxy, agent="mybot", user_agent="Mozilla/5.0 (x)")
    assert [request.headers["user-agent"] for request in web.log] == ["Mozilla/5.0 (x)"]
    assert result.outcomes == [("denied", "robots")]


def test_headers_reach_their_own_origin_only(web, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    web.redirect("http://a.test/robots.txt", "http://b.test/rules")
    result = fetch(
        ["http://a.test/", "http://a.test:8080/", "http://www.a.test/"],
        proxy=web.proxy,
        headers={"A.test": {"authorization": "Bearer ${TOKEN}"}},
    )
    sent = [(each.headers["host"], each.headers.get("authorization")) for each in web.log]
    assert {pair for pair in sent if pair[1]} == {("a.test", "Bearer hunter2")}
    assert {host for host, _ in sent} == {"a.test", "a.test:8080", "www.a.test", "b.test"}
    assert "hunter2" not in repr(result)


def test_proxy_password_reaches_the_proxy_and_no_row(web, monkeypatch):
    monkeypatch.setenv("PASSWORD", "hunter2")
    rows = ["http://a.test/", cached_robots("b.test", origin="https://b.test"), "https://b.test/"]
    result = fetch(rows, proxy=f"http://me:${{PASSWORD}}@127.0.0.1:{web.port}")
    assert web.log[0].headers["proxy-authorization"] == f"Basic {b64encode(b'me:hunter2').decode()}"
    assert "the proxy answered 501" in {row.detail for row in result.fetches}
    assert "hunter2" not in repr(result)


@pytest.fixture
def certificate(tmp_path):
    """A server's TLS context for a.test, and the bundle that makes it trusted."""
    authority, bundle = trustme.CA(), str(tmp_path / "ca.pem")
    authority.cert_pem.write_to_path(bundle)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("a.test").configure_cert(tls)
    return tls, bundle


def test_https_is_tunnelled_and_the_site_never_sees_the_proxy_password(certificate):
    tls, bundle = certificate

    def be_proxy_and_site(listener):
        with listener.accept()[0] as plain:
            connect = plain.recv(4096)
            plain.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            with tls.wrap_socket(plain, server_side=True) as tunnel:
                request = tunnel.recv(4096)
                tunnel.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi")
        return connect, request

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as thread:
        listener.settimeout(30)
        heard = thread.submit(be_proxy_and_site, listener)
        result = fetch(
            [cached_robots("a.test", origin="https://a.test"), "https://a.test/"],
            proxy=f"http://me:hunter2@127.0.0.1:{listener.getsockname()[1]}",
            ca_bundle=bundle,
        )
    connect, request = heard.result()
    assert connect.startswith(b"CONNECT a.test:443 ")
    assert b64encode(b"me:hunter2") in connect
    assert b"authorization" not in request.lower()
    assert [row.body for row in result.content] == [b"hi"]


def test_certificate_must_be_trusted_and_name_the_host(certificate):
    tls, bundle = certificate
    with Web(tls=tls) as web:
        web.page("https://a.test/")
        rows = [f"https://{name}.test:{web.port}/" for name in "ab"]
        untrusted = fetch(rows, allow_private=True)
        trusted = fetch(rows, allow_private=True, ca_bundle=bundle)
    assert [row.reason for row in untrusted.robots] == ["tls", "tls"]
    assert {row.host: row.reason for row in trusted.robots} == {"a.test": None, "b.test": "tls"}
    assert [row.host for row in trusted.content] == ["a.test"]
