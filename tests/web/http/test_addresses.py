import pytest

from sparkcrawl.config import Fetch
from sparkcrawl.errors import InputError
from sparkcrawl.web.http.addresses import (
    is_internal_name,
    is_private_literal,
    is_public,
    resolve_hosts,
)
from sparkcrawl.web.http.network import check_fetch_settings
from tests.support.fetching import cached_robots, fetch, url_row
from tests.support.web import RESOLVER, Web

PRIVATE = """127.0.0.1 10.1.2.3 172.16.0.1 192.168.0.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1
    ::1 :: fe80::1%eth0 fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::"""
REFUSED = ("denied", "private_address")


@pytest.mark.parametrize("address", PRIVATE.split())
def test_address_is_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["11.0.0.1", "2600::1", "::ffff:11.0.0.1", "64:ff9b::b00:1"])
def test_address_is_public(address):
    assert is_public(address)


def test_literals_are_judged_without_a_lookup():
    hosts = ["[::1]", "10.0.0.1", "localhost", "x.localhost", "a.test", "11.0.0.1"]
    assert [host for host in hosts if not is_private_literal(host)] == ["a.test", "11.0.0.1"]


@pytest.mark.parametrize("host", ["127.0.0.1", "2130706433", "a.test"])
def test_link_to_loopback_is_refused_unasked(web, host):
    result = fetch([f"http://{host}:{web.port}/"])
    assert result.outcomes == [REFUSED]
    assert result.fetches[0].started_at is None
    assert web.log == result.pacing == result.robots == []


def test_cached_robots_does_not_get_past_the_guard(web):
    origin = f"http://a.test:{web.port}"
    assert fetch([cached_robots("a.test", origin=origin), f"{origin}/"]).outcomes == [REFUSED]
    assert web.log == []


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_seed_that_is_private_as_written_opens_its_origin_alone(web, host, monkeypatch):
    monkeypatch.setattr("tests.support.web.resolve", lambda _: ["127.0.0.1"])
    with Web() as other:
        rows = [url_row(f"http://{host}:{web.port}/", seed=True), f"http://{host}:{other.port}/"]
        assert fetch(rows).outcomes == [("gone", "http_404"), REFUSED]
    assert other.log == []


@pytest.mark.parametrize("is_cached", [False, True])
def test_seed_whose_name_resolves_to_a_private_address_is_refused_with_advice(web, is_cached):
    origin = f"http://a.test:{web.port}"
    cache = [cached_robots("a.test", origin=origin)] * is_cached
    result = fetch([*cache, url_row(f"{origin}/", seed=True)])
    assert (result.outcomes, web.log) == ([REFUSED], [])
    assert result.fetches[0].detail == "to allow it, add a.test to fetch.allow_private"


def test_list_opens_the_hosts_and_ports_that_it_names(web):
    hosts = ["a.test", "b.test", "c.test", "www.a.test"]
    allowed = ("A.test", f"b.test:{web.port}", "c.test:1")
    result = fetch([f"http://{host}:{web.port}/" for host in hosts], allow_private=allowed)
    assert {row.host for row in result.fetches if row.outcome == "gone"} == {"a.test", "b.test"}
    assert {request.host for request in web.log} == {"a.test", "b.test"}


@pytest.mark.parametrize("entry", ["10.0.0.0/8", "*.a.test", ""])
def test_list_holds_only_hosts(entry):
    with pytest.raises(InputError, match="is not a host"):
        check_fetch_settings(Fetch(allow_private=(entry,)))


def test_internal_names_are_told_without_a_lookup():
    internal = ["wiki", "db.internal", "nas.local", "a.home.arpa", "web.default.svc", "x.corp."]
    public = ["a.test", "example.org", "internal.example.co.uk", "11.0.0.1", "[2600::1]"]
    assert list(filter(is_internal_name, internal + public)) == internal


def test_setting_opens_every_host(web):
    web.page("http://a.test/")
    assert fetch([f"http://a.test:{web.port}/"], allow_private=True).outcomes == [("fetched", None)]


def test_robots_redirect_from_a_seed_is_guarded(web):
    web.redirect("/robots.txt", f"http://inner.test:{web.port}/secret")
    result = fetch([url_row(f"{web.url}/", seed=True)])
    assert result.outcomes == [("failed", "robots_unavailable")]
    assert result.robots[0].reason == "private_address"
    assert web.paths("inner.test") == []


def test_behind_a_proxy_only_literals_are_checked_and_no_name_is_resolved(web):
    web.page("http://missing.test/")
    proxy = f"http://proxy.test:{web.port}"
    result = fetch([f"{web.url}/", "http://missing.test/"], proxy=proxy)
    assert result.outcomes == [REFUSED, ("fetched", None)]


def test_ipv6_seed_is_fetched():
    try:
        server = Web(address="::1")
    except OSError:
        pytest.skip("no IPv6 loopback")
    with server as web:
        web.page("http://[::1]/")
        assert fetch([url_row(f"{web.url}/", seed=True)]).outcomes == [("fetched", None)]


def test_hosts_resolve_in_order_and_failures_are_none():
    hosts = ["x.ip7.test", "missing.test", "127.0.0.9", "[::1]"]
    assert resolve_hosts(hosts, Fetch(resolver=RESOLVER)) == ["127.0.0.7", None, "127.0.0.9", "::1"]


def test_address_of_a_host_does_not_depend_on_the_order_of_answers(monkeypatch):
    answers = {"a.test": ["::1", "127.0.0.10", "127.0.0.9"], "b.test": ["127.0.0.9", "127.0.0.10"]}
    monkeypatch.setattr("tests.support.web.resolve", answers.get)
    found = resolve_hosts(["a.test", "b.test", "c.test"], Fetch(resolver=RESOLVER))
    assert found == ["127.0.0.9", "127.0.0.9", None]
