"""The proxies that the environment names."""

from base64 import b64encode

import pytest

from sparkcrawl.config import Fetch
from sparkcrawl.errors import InputError
from sparkcrawl.web.http.network import check_fetch_settings
from sparkcrawl.web.http.proxies import Proxies
from sparkcrawl.web.urls.normalize import parse
from tests.support.fetching import fetch, url_row
from tests.support.web import Web

MISSING = [("gone", "http_404")]


@pytest.mark.parametrize("name", ["http_proxy", "HTTP_PROXY"])
def test_proxy_gets_the_requests_and_its_login_reaches_no_row_or_log(
    web, monkeypatch, caplog, name
):
    caplog.set_level("DEBUG")
    monkeypatch.setenv(name, f"me:hunter2@127.0.0.1:{web.port}")
    result = fetch(["http://a.test/"])
    login = b64encode(b"me:hunter2").decode()
    assert result.outcomes == MISSING
    assert {each.headers["proxy-authorization"] for each in web.log} == {f"Basic {login}"}
    assert not any(secret in repr(result) + caplog.text for secret in ("hunter2", login))


def test_setting_wins_over_the_environment(web, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "socks5://127.0.0.1:9")
    monkeypatch.setenv("NO_PROXY", "*")
    assert fetch(["http://a.test/"], proxy=web.proxy).outcomes == MISSING


def test_drivers_variables_win_over_the_executors(web, monkeypatch):
    with Web() as executors:
        monkeypatch.setenv("HTTP_PROXY", executors.proxy)
        result = fetch(["http://a.test/"], {"proxy_variables": {"http": web.proxy}})
    assert (result.outcomes, executors.log) == (MISSING, [])


def test_exempt_host_goes_direct_behind_the_guard_and_so_does_a_loopback_seed(web, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", web.proxy)
    monkeypatch.setenv("no_proxy", "a.test")
    with Web() as site:
        named = fetch([f"http://a.test:{site.port}/"])
        loopback = fetch([url_row(f"{site.url}/", seed=True)])
    assert (named.outcomes, loopback.outcomes) == ([("denied", "private_address")], MISSING)
    assert web.log == []


@pytest.mark.parametrize(
    ("exempt", "url", "proxy"),
    [
        ("", "http://a.test/", "plain.test"),
        ("", "https://a.test/", "secure.test"),
        ("", "http://[::1]/", None),
        ("*", "http://a.test/", None),
        ("b.test, A.test", "http://www.a.test/", None),
        ("*.a.test", "http://www.a.test/", None),
        (".a.test,", "http://aa.test/", "plain.test"),
        ("a.test:443", "https://a.test/", None),
        ("a.test:443", "http://a.test/", "plain.test"),
        ("10.0.0.0/8", "http://10.1.2.3/", None),
        ("fd00::1", "http://[fd00::1]/", None),
    ],
)
def test_scheme_and_no_proxy_choose_the_proxy(exempt, url, proxy):
    variables = {"http": "plain.test:1", "https": "secure.test:1", "no": exempt}
    chosen = Proxies(Fetch(), variables).of(parse(url))
    assert (chosen and chosen.host) == proxy


def test_unusable_variable_is_refused_by_name_and_not_quoted(monkeypatch):
    monkeypatch.setenv("https_proxy", "socks5://me:hunter2@127.0.0.1:9")
    with pytest.raises(InputError, match=r"^HTTPS_PROXY must look like") as caught:
        check_fetch_settings(Fetch())
    assert "hunter2" not in str(caught.value)
